"""Checks of how a command's training is timed, counted and compared on a device."""

import contextlib
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from rlbench.locations import PACKAGE
from rlbench.model.codes import Outputs
from rlbench.model.metrics import COMPILE, PEAK_DEVICE_MEMORY
from rlbench.model.results import Comparison, MeasuredCase
from rlbench.oneoff.direct import measure

_SCRIPT = PACKAGE / "workloads/known/device_training.py"
_COUNTS = {"steps": 8 * 24, "updates": 24}  # the script's own, which needs torch to be imported
_BALLAST_BYTES = 4 * 2**27
_MOST_APART = 1.25  # an arm that nobody waits for looks tens of times faster

Check = tuple[str, bool | None, str]


def _against_waiting(device: str, options: list[str], **params: Any) -> list[Comparison]:
    start = f"{shlex.quote(sys.executable)} {_SCRIPT.name} {device}"
    arms = {each or "plain": {"command": f"{start} {each}"} for each in ("waits", *options)}
    keys = {"params": {"device": device, **params}, "compare": arms}
    timing = {"processes": 1, "max_processes": 1, "samples": 1}
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        shutil.copy(_SCRIPT, project)
        benchmark = {"name": "selfcheck", "workload": "command", "timing": timing, **keys}
        return measure({"benchmarks": [benchmark]}, "selfcheck").comparisons


def _judged(name: str, found: Comparison, is_whole: bool = True) -> Check:
    """No option may change the agent or the counts. On a GPU, none can save much time either."""
    case = found.candidate
    if not (found.speedup and isinstance(case, MeasuredCase)):
        broken = [each for each in (found.baseline, case) if each.status.is_broken]
        return name, False if broken else None, (broken or [case])[0].notes.reason or ""
    counts = {key: round(case.counts.get(key, 0)) for key in _COUNTS}
    holds = found.outputs != Outputs.DIFFER and (counts == _COUNTS or not is_whole)
    holds &= case.notes.device == "cpu" or found.speedup.value < _MOST_APART
    if case.notes.arm == "compile":
        holds &= COMPILE in case.metrics
    if case.notes.arm in ("plain", "fused"):
        holds &= found.outputs in (Outputs.IDENTICAL, Outputs.CLOSE)
    return name, holds, f"{found.speedup.value:.2f}×, outputs {found.outputs}, {counts}"


def training_checks(device: str) -> Iterator[Check]:
    """Yield each check's name, whether it passed, and what was found."""
    names = {"": "a command's clock waits at its end"}
    if is_a_gpu := device.startswith("cuda"):
        names["fused"] = "a fused optimiser is the same agent"
        names["graph"] = "steps and updates in a CUDA graph are counted"
        names["compile"] = "compiling is off a command's clock"
    by_arm = {each.candidate.notes.arm: each for each in _against_waiting(device, list(names))}
    for option, name in names.items():
        yield _judged(name, by_arm[option or "plain"])
    if is_a_gpu and isinstance(case := by_arm["plain"].candidate, MeasuredCase):
        peak = case.metrics[PEAK_DEVICE_MEMORY].value if PEAK_DEVICE_MEMORY in case.metrics else 0
        is_right = _BALLAST_BYTES <= peak < 2 * _BALLAST_BYTES
        yield "a command's device memory is seen", is_right, f"{peak / 2**20:.0f} MiB"
        state = case.notes.card_state
        yield "NVML reads a command's GPU", bool(state) or None, (state and state.driver) or ""
        (cut,) = _against_waiting(device, [""], max_steps=_COUNTS["steps"] * 3 // 4)
        yield _judged("a command's clock waits at a cut", cut, is_whole=False)
