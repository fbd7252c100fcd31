"""Looks at a GPU from outside, through NVML. Without that library there is nothing to see."""

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, median_low
from typing import Any

from rlbench.model.codes import Throttle
from rlbench.model.observations import GpuState, GpuUse
from rlbench.processes import tree

_PERIOD_SECONDS = 0.2
_LOOK_BACK_SECONDS = 1.0  # NVML's utilisation is the mean over up to this long
PASS_SECONDS = 1.5
_LEAST_SIGHTINGS = 3  # the last job's worker stays listed for a moment
_REASONS = {Throttle.POWER: 0x04 | 0x80, Throttle.HEAT: 0x20 | 0x40, Throttle.HARDWARE: 0x08}


@dataclass(frozen=True)
class _GpuSample:
    moment: float  # Unix seconds
    percent_busy: int | None
    millijoules: int | None
    clock_mhz: int | None
    memory_clock_mhz: int | None
    reasons: int | None
    pids: list[int] | None


def _asked(question: Callable[..., Any], *arguments: Any) -> Any:
    """Ask NVML, and return None for what this GPU or driver does not tell."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        return question(*arguments)
    return None


def _median(values: Iterable[int | None]) -> int | None:
    return median_low(list(filter(None, values)) or [0]) or None


@contextlib.contextmanager
def watching(bus_id: str | None) -> Iterator["GpuWatch | None"]:
    """Poll a GPU in a thread. Enter this before any worker uses it, to tell others' processes."""
    gpu = None
    if bus_id:
        import pynvml

        _asked(pynvml.nvmlInit)
        gpu = _asked(pynvml.nvmlDeviceGetHandleByPciBusId, bus_id)
    if gpu is None:
        yield None
        return
    watch, ended = GpuWatch(pynvml, gpu), threading.Event()

    def keep_looking() -> None:
        while not ended.wait(_PERIOD_SECONDS):
            watch.look()

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield watch
    finally:
        ended.set()
        thread.join()


def joint_use(uses: list[GpuUse]) -> GpuUse | None:
    """Several GPUs are as busy as their mean, and draw the sum of their power."""
    busy = [each.busy for each in uses if each.busy is not None]
    watts = [each.watts for each in uses if each.watts is not None]
    has_all_watts = len(watts) == len(uses)
    found = GpuUse(fmean(busy) if busy else None, sum(watts) if has_all_watts else None)
    return found if uses else None


class GpuWatch:
    """Collects readings of one GPU while a case runs."""

    def __init__(self, nvml: Any, gpu: Any) -> None:
        self._nvml, self._handle = nvml, gpu
        self._looks: list[_GpuSample] = []
        self._ours = {os.getpid()}
        self.look()

    def look(self) -> None:
        """Note what the GPU is doing now."""
        nvml, gpu = self._nvml, self._handle
        self._ours.update(tree.descendants_of(os.getpid()))
        rates = _asked(nvml.nvmlDeviceGetUtilizationRates, gpu)
        processes = _asked(nvml.nvmlDeviceGetComputeRunningProcesses, gpu)
        reasons = _asked(nvml.nvmlDeviceGetCurrentClocksEventReasons, gpu)
        if reasons is None:  # its name before driver 535
            reasons = _asked(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, gpu)
        look = _GpuSample(
            time.time(),
            rates and rates.gpu,
            _asked(nvml.nvmlDeviceGetTotalEnergyConsumption, gpu),
            _asked(nvml.nvmlDeviceGetClockInfo, gpu, nvml.NVML_CLOCK_SM),
            _asked(nvml.nvmlDeviceGetClockInfo, gpu, nvml.NVML_CLOCK_MEM),
            reasons,
            None if processes is None else [process.pid for process in processes],
        )
        self._looks.append(look)

    def use(self, start: float, end: float, clocked_seconds: float) -> GpuUse:
        """Sum up the GPU's use between two moments. It is taken to rest while off the clock."""
        looks = [look for look in self._looks if start <= look.moment <= end]
        settled = [look for look in looks if look.moment >= start + _LOOK_BACK_SECONDS]
        busy = watts = None
        if percents := [look.percent_busy for look in settled if look.percent_busy is not None]:
            busy = min(fmean(percents) / 100 * (end - start) / clocked_seconds, 1.0)
        if settled and looks[0].millijoules and looks[-1].millijoules and len(looks) > 1:
            joules = (looks[-1].millijoules - looks[0].millijoules) / 1000
            watts = joules / (looks[-1].moment - looks[0].moment)
        return GpuUse(busy, watts)

    def state(self) -> GpuState:
        """What the looks so far add up to."""
        nvml, looks = self._nvml, self._looks
        at_work = [look for look in looks if look.percent_busy] or looks
        return GpuState(
            _asked(nvml.nvmlSystemGetDriverVersion),
            _median(look.clock_mhz for look in at_work),
            _asked(nvml.nvmlDeviceGetMaxClockInfo, self._handle, nvml.NVML_CLOCK_SM),
            _median(look.memory_clock_mhz for look in at_work),
            [why for why, bits in _REASONS.items() if any((e.reasons or 0) & bits for e in looks)],
            self._other_processes(),
        )

    def _other_processes(self) -> int | None:
        before = self._looks[0].pids
        if before is None:
            return None
        sightings = Counter(pid for look in self._looks for pid in set(look.pids or []))
        least = min(_LEAST_SIGHTINGS, len(self._looks))
        others = {pid for pid, count in sightings.items() if count >= least} - self._ours
        # In a container NVML gives the host's ids. Then only the earlier ones are surely others.
        knows_ours = not self._ours.isdisjoint(sightings)
        return len(others if knows_ours else others.intersection(before))
