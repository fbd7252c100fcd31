"""How much CPU time other programs took while a case was being timed."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

from rlbench.measure.machine import usable_cpus
from rlbench.model.observations import Load


def _own_cpu_seconds() -> float:
    """Of the supervisor, its workers, and all that they started."""
    seconds, supervisor = 0.0, psutil.Process()
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def _busy_seconds(times: object) -> float:
    # Guest time is part of user time already. Stolen time is a neighbour's, so it counts.
    kinds = ("user", "nice", "system", "steal")
    return sum(getattr(times, kind, 0.0) for kind in kinds)


def _busy_by_cpu() -> dict[int, float]:
    with contextlib.suppress(OSError), open("/proc/stat") as file:
        # psutil's list has no gaps where CPUs are offline.
        numbers = [
            int(line.split()[0][3:]) for line in file if line[:3] == "cpu" and line[3] != " "
        ]
        return dict(zip(numbers, map(_busy_seconds, psutil.cpu_times(percpu=True)), strict=False))
    return dict(enumerate(map(_busy_seconds, psutil.cpu_times(percpu=True))))


@dataclass(frozen=True)
class Reading:
    moment: float
    own: float
    busy: dict[int, float]

    @staticmethod
    def now() -> "Reading":
        own = _own_cpu_seconds()
        return Reading(time.monotonic(), own, _busy_by_cpu())

    def others_since(self, start: "Reading", pinned: Sequence[int]) -> Load:
        """Seconds per CPU. All of our own time is taken off both, so they err on the low side."""

        def others(cpus: Sequence[int]) -> float:
            busy = sum(self.busy.get(cpu, 0.0) - start.busy.get(cpu, 0.0) for cpu in cpus)
            return (busy - (self.own - start.own)) / len(cpus)

        return Load(self.moment - start.moment, others(pinned), others(usable_cpus()))
