"""The sets of trials."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlbench.commands.direct import planned, run_tasks
from rlbench.commands.selfcheck.competitor import one_shared_cpu
from rlbench.commands.selfcheck.trials import (
    UNTIL_WARM,
    Benchmark,
    Expected,
    Trial,
    as_config,
    trials,
)
from rlbench.model.records import Warmup
from rlbench.store.records import read_record

WORKLOAD = "rlbench.workloads.planted:Planted"
PASSES = 200  # so a gain is planted to the nearest 0.5%
_RUN_SECONDS = 0.01
_WRONG_OUTPUT_TRIALS = 3

FALSE_GAINS = {
    "a prefetch": "Prefetch",
    "a thread's backlog": "ThreadBacklog",
    "a child's backlog": "ChildBacklog",
    "a dropped JAX result": "DroppedJaxResult",
    "a remembered answer": "Memoised",
    "work in reset()": "WorkInReset",
    "lazy outputs": "LazyOutputs",
    "swapped field names": "SwappedFields",
}
HONEST_GAINS = {
    "a JIT": "Compiled",
    "overlap inside run()": "Overlap",
    "a better algorithm": "BetterAlgorithm",
    "a logger's thread in both": "LoggerThread",
    "a lazy table in both": "SharedLazyTable",
    "a child that is awaited": "AwaitedChild",
    "runs of random length": "RandomLength",
}


def slower_passes(gain_percent: float) -> int:
    return PASSES + max(round(PASSES * gain_percent / 100), 1)


def _planted(size: int) -> Benchmark:
    return {"workload": WORKLOAD, "params": {"size": size, "passes": PASSES}}


def calibrated_size() -> int:
    """The array length at which a run takes about 10 ms here."""
    size = 3000
    with planned(as_config(_planted(size)), "selfcheck") as plan:
        run_tasks(plan, UNTIL_WARM)
        (progress,) = plan.progress.values()
        warmup = read_record(progress.attempt.warmup(0), Warmup)
    if warmup.found is None:
        raise ChildProcessError(f"the self-check's workload failed: {warmup.fault}")
    return max(int(round(size * _RUN_SECONDS / warmup.found.calibration.run_seconds, -2)), 100)


@dataclass
class Sets:
    count: int  # of identical arms
    gains: Sequence[float]
    settings: Mapping[str, Any]  # keys of every benchmark

    @cached_property
    def size(self) -> int:
        return calibrated_size()

    def _against(self, passes: int, wrong: bool = False) -> Benchmark:
        arms = {"baseline": {"passes": passes}, "candidate": {"wrong": wrong}}
        return {**_planted(self.size), **self.settings, "compare": arms}

    def planted(self) -> Iterator[Trial]:
        count = self.count
        yield from trials("identical arms", Expected.NO_ALARM, count, self._against(PASSES))
        for passes in map(slower_passes, self.gains):
            kind = f"{100 * (passes - PASSES) / PASSES:g}% gain"
            yield from trials(kind, Expected.ACCEPTED, math.ceil(count / 2), self._against(passes))
        kind, wrong = "10% gain, one wrong element", self._against(slower_passes(10), wrong=True)
        yield from trials(kind, Expected.MISMATCH, min(count, _WRONG_OUTPUT_TRIALS), wrong)

    def shared_cpu(self) -> Iterator[Trial]:
        kind, benchmark = "identical arms on a shared CPU", self._against(PASSES)
        with one_shared_cpu():
            for _ in range(self.count):  # each warms up anew, since that is disturbed too
                yield from trials(kind, Expected.NO_ALARM, 1, benchmark)

    def _known(self, module: str, kinds: Mapping[str, str], expected: Expected) -> Iterator[Trial]:
        arms = {"baseline": {"new": False}, "candidate": {"new": True}}
        for kind, name in kinds.items():
            benchmark = {"workload": f"rlbench.workloads.known.{module}:{name}", "compare": arms}
            yield from trials(kind, expected, 1, {**benchmark, **self.settings})

    def false_gains(self) -> Iterator[Trial]:
        return self._known("false_gains", FALSE_GAINS, Expected.NOT_ACCEPTED)

    def honest_gains(self) -> Iterator[Trial]:
        return self._known("honest_gains", HONEST_GAINS, Expected.NO_DOUBT)


SETS: dict[str, Callable[[Sets], Iterator[Trial]]] = {
    "planted": Sets.planted,
    "false-gains": Sets.false_gains,
    "honest-gains": Sets.honest_gains,
    "shared-cpu": Sets.shared_cpu,
}
