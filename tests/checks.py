"""Runs `rlbench check` on the variants of one script."""

from scripts import PYTHON

from rlbench.oneoff import checking
from rlbench.report.wording import Wording

# Collecting garbage takes a third of a short script that uses torch.
WITHOUT_GC = "import atexit, gc; gc.disable(); atexit.register(gc.freeze); "


def check(project, text, *changes, arguments="", params=(), **keys):
    """Return each later change's comparison with the first. The script gets it as an argument."""
    if text:
        project.write("train.py", WITHOUT_GC + text.lstrip("\n") if "torch" in text else text)
    arms = {each: {"command": f"{PYTHON} train.py {arguments} {each}"} for each in changes}
    benchmark = {"name": "b", "workload": "command", "params": dict(params), "compare": arms}
    results = checking.check({"benchmarks": [benchmark | keys]})
    broken = [each.notes for each in results.cases if each.status.is_broken]
    assert not broken, f"{broken[0].reason}\n{broken[0].log_tail}"
    return {each.candidate.notes.arm: each for each in results.comparisons}


def outputs(found):
    return {change: each.outputs for change, each in found.items()}


def words(comparison):
    return Wording().phrase("findings", "comparison", comparison)
