"""Looks at a worker's process tree from outside, during its warm-up."""

import time
from dataclasses import dataclass
from statistics import median_low

from rlbench.measure.call_watch import CallWatch
from rlbench.model.observations import TreeUse
from rlbench.processes import tree
from rlbench.processes.memory import MemorySampler

_PERIOD_SECONDS = 0.005
_MEMORY_SHARE = 0.1  # of the time; no rate comes from a warm-up, so it can afford more
_LEAST_LOOKS = 3
_MOST_IDLE_SHARE = 0.01


@dataclass(frozen=True)
class _TreeSample:
    runnable: int  # processes
    seconds: float  # since the look before
    cpu_seconds: float

    @property
    def idle_seconds(self) -> float:
        """Count time as idle only if nothing was runnable and no CPU time was used either."""
        return 0.0 if self.runnable else max(self.seconds - self.cpu_seconds, 0.0)


class TreeWatch:
    """Collects readings of a process tree's memory and use of CPUs."""

    def __init__(self, cpus: int, holds_the_workload: bool = True) -> None:
        """A worker that does not hold the workload is idle, and samples its children's memory."""
        self._cpus, self._holds_the_workload, self._uses_gpu = cpus, holds_the_workload, False
        self.memory = MemorySampler(_MEMORY_SHARE)
        self._looks: list[_TreeSample] = []
        self._of_first_run: list[_TreeSample] = []
        self._last: tuple[float, float] | None = None  # a moment, and the CPU time until then
        self._last_pids: set[int] = set()
        self._next_look = self._next_children = 0.0

    def look(self, pid: int, is_in_runs: bool, calls: CallWatch | None = None) -> float:
        """Look at the tree if it is time to, and return the seconds until the next look."""
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + _PERIOD_SECONDS
            pids = [pid, *tree.descendants_of(pid)]
            cpu = sum(tree.process_cpu_seconds(p) + tree.reaped_cpu_seconds(p) for p in pids)
            # An ended child's CPU time is rounded down to ticks, which would pass for idleness.
            if is_in_runs and self._last and self._last_pids.issubset(pids):
                runnable = sum(map(tree.is_runnable, pids))
                runnable = runnable or bool(
                    calls and calls.has_held_up_within(time.monotonic() - now)
                )
                self._looks.append(_TreeSample(runnable, now - self._last[0], cpu - self._last[1]))
            self._last = (now, cpu) if is_in_runs else None
            self._last_pids = set(pids)
            if pids[1:] and now >= self._next_children:
                self.sample_children(pids)
                self._next_children = now + (time.monotonic() - now) / _MEMORY_SHARE
        return max(self._next_look - time.monotonic(), 0.0)

    def sample_children(self, pids: list[int]) -> None:
        """Note what the worker, which is first in `pids`, cannot see of its children."""
        if self._holds_the_workload:
            self.memory.sample(pids)
        else:
            self._uses_gpu = self._uses_gpu or any(map(tree.uses_a_gpu, pids))

    def first_run_ended(self) -> None:
        """A first run loads files and starts children, so it counts only if no other follows."""
        self._of_first_run, self._looks = self._looks, []

    def found(self) -> TreeUse:
        """What the looks say of the whole tree's use of the machine."""
        looks = self._looks if len(self._looks) >= _LEAST_LOOKS else self._of_first_run
        if len(looks) < _LEAST_LOOKS:
            return TreeUse(uses_gpu=self._uses_gpu)
        usual = median_low([look.runnable for look in looks if look.runnable] or [0])
        idle_share = sum(look.idle_seconds for look in looks) / sum(look.seconds for look in looks)
        crowd = usual if usual > self._cpus else None
        return TreeUse(crowd, idle_share <= _MOST_IDLE_SHARE, self._uses_gpu)
