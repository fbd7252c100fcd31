"""What kept a case from having its CPUs to itself while it was being timed."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import psutil

from rlbench.measure.cpus import cores_of, cpu_quota, throttled_seconds
from rlbench.measure.machine import times_by_cpu, usable_cpus
from rlbench.model.observations import Load


def _own_cpu_seconds() -> float:
    """Sum the CPU time of the supervisor, its workers, and all that they started."""
    seconds, supervisor = 0.0, psutil.Process()
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def _busy_seconds(times: object) -> float:
    # Guest time is part of user time already. Stolen time is a neighbour's, so it counts.
    kinds = ("user", "nice", "system", "steal")
    return sum(getattr(times, kind, 0.0) for kind in kinds)


@dataclass(frozen=True)
class CpuCounters:
    """The kernel's counts of CPU time at one moment. Two of them give the load in between."""

    moment: float
    own: float
    busy: dict[int, float]
    throttled: float = 0.0

    @staticmethod
    def now() -> "CpuCounters":
        """Reads the counts."""
        own, moment = _own_cpu_seconds(), time.monotonic()
        busy = {cpu: _busy_seconds(times) for cpu, times in times_by_cpu().items()}
        return CpuCounters(moment, own, busy, throttled_seconds())

    def others_since(self, start: "CpuCounters", pinned: Sequence[int]) -> Load:
        """Return other programs' load. Our own time is taken off in full, so this errs low."""

        def others(cpus: Iterable[int]) -> float:
            busy = sum(self.busy.get(cpu, 0.0) - start.busy.get(cpu, 0.0) for cpu in cpus)
            return busy - (self.own - start.own)

        usable, cores = usable_cpus(), cores_of(pinned)
        # A program on a core's other hardware thread slows this one too.
        on_its_cores = others(cpu for core in cores for cpu in core)
        load = Load(
            self.moment - start.moment, on_its_cores / len(pinned), others(usable) / len(usable)
        )
        if len(cores) < len(pinned):
            load = replace(load, shared_cores=len(cores))
        if paused := self.throttled - start.throttled:
            load = replace(load, throttled=paused / len(pinned), quota=cpu_quota())
        return load
