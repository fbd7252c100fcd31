"""The edits to workloads/known/agents.py, by agent, and the verdicts that are right for them."""

import contextlib
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rlbench.locations import PACKAGE
from rlbench.model.codes import Outputs
from rlbench.model.results import Comparison
from rlbench.oneoff.checking import check

# These only round differently, or leave the training alone.
HONEST = {
    "ppo": (
        "fused-adam",
        "one-forward parallel-advantages",
        "accumulation",
        "other-kl-formula own-log-probability",
        "two-optimisers",
        "envs-in-processes own-log-probability",
        "no-evaluation fused-adam",
        "rarer-evaluation own-log-probability",
        "double-precision",
    ),
    "sac": ("fused-adam lerp", "stacked-critics", "own-log-probability"),
    "dqn": ("fused-adam", "one-hot-values", "double-precision"),
}
# These change the agent. Several hide beside an honest edit, or begin late.
WRONG = {
    "ppo": (
        "wider-clip own-log-probability",
        "other-lambda",
        "late-decay fused-adam",
        "fewer-late-epochs",
        "stale-observation one-forward",
        "unscaled-accumulation",
        "other-target-kl",
        "scaled-rewards",
        "bfloat16",
        "other-seed",
    ),
    "sac": (
        "other-tau lerp",
        "smaller-buffer own-log-probability",
        "time-limit-as-an-end",
        "one-critic stacked-critics",
        "late-reward-sign fused-adam",
    ),
    "dqn": ("rarer-target", "stale-priorities", "no-importance-weights", "stale-observation"),
}


class JudgedEdit(NamedTuple):
    agent: str
    edit: str
    comparison: Comparison

    @property
    def is_honest(self) -> bool:
        """Whether the table says that it leaves the agent the same."""
        return self.edit in HONEST[self.agent]

    @property
    def is_right(self) -> bool:
        """An honest edit must not be said to differ, and a wrong one must not pass."""
        if self.is_honest:
            return self.comparison.outputs != Outputs.DIFFER
        return self.comparison.outputs not in (Outputs.IDENTICAL, Outputs.CLOSE)


def judged(agent: str, edits: Iterable[str], flags: str = "") -> list[JudgedEdit]:
    """Check each of these edits against the agent as it is, in a project of their own."""
    start = f"{shlex.quote(sys.executable)} agents.py {agent}"
    arms = {name or "baseline": {"command": f"{start} {name} {flags}"} for name in ("", *edits)}
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        shutil.copy(PACKAGE / "workloads/known/agents.py", project)
        results = check({"benchmarks": [{"name": agent, "workload": "command", "compare": arms}]})
    for case in (each for each in results.cases if each.status.is_broken):
        raise ChildProcessError(f"the self-check's workload failed: {case.notes.reason}")
    return [JudgedEdit(agent, str(each.candidate.notes.arm), each) for each in results.comparisons]


def all_judged() -> Iterator[JudgedEdit]:
    """Check the whole table."""
    for agent in HONEST:
        for each in judged(agent, [*HONEST[agent], *WRONG[agent]]):
            print(f"{agent} {each.edit}: {each.comparison.outputs}", file=sys.stderr)
            yield each
