"""An arm that is being timed: where its workers come from, and what they have produced."""

from dataclasses import dataclass, field, replace

from rlbench.measure.arm import Arm
from rlbench.measure.interpreters import Parent
from rlbench.measure.process import Worker
from rlbench.model.observations import Calibration, CardState, Difference, Peaks
from rlbench.model.records import TimedArm, TimedProcess, WarmArm
from rlbench.stats.paired import Work


def worse(old: Difference | None, new: Difference | None) -> Difference | None:
    """The more severe of two differences, or the older one if they are alike."""
    return new if new and (old is None or new.severity > old.severity) else old


@dataclass
class LiveArm:
    """One arm's state while its experiment is timed."""

    arm: Arm
    warm: WarmArm
    processes: list[TimedProcess] = field(default_factory=list)
    difference: Difference | None = None  # the worst, between a run and the arm's reference
    against_baseline: Difference | None = None  # the worst, among runs with fresh seeds
    card_state: CardState | None = None

    def __post_init__(self) -> None:
        self._preloads = list(self.warm.preloads)  # those that have not failed yet
        self._parent: Parent | None = None
        self._parent_has: list[dict[str, str]] = []

    def prepare_parent(self, is_due: bool = False) -> None:
        """Returns at once. `is_due` asks for a new one."""
        if is_due or self._parent_has != self._preloads[:1]:
            self.close()
        if self._parent is None and self._preloads:
            self._parent = self.arm.start_parent(self._preloads[0])
            self._parent_has = self._preloads[:1]

    def start(self, reroutes: bool) -> Worker:
        """Start a worker for timed runs: a fork if the parent gives one."""
        fork = None
        while self._parent and not (fork := self._parent.fork()):
            self.preload_less()
            self.prepare_parent()
        return self.arm.start(is_watched=False, reroutes=reroutes, fork=fork)

    def preload_less(self) -> None:
        """Fall back to the next, safer choice of modules to import before a fork."""
        del self._preloads[0]

    def close(self) -> None:
        """End the parent of its forks."""
        parent, self._parent = self._parent, None
        if parent:
            parent.close()

    def as_if_fresh(self, peaks: Peaks) -> Peaks:
        """A fork's RSS lacks the pages of libraries that only their import touched."""
        lacking = max(self.warm.file_rss_bytes - peaks.file_bytes, 0)
        return replace(peaks, rss_bytes=peaks.rss_bytes and peaks.rss_bytes + lacking)

    @property
    def work(self) -> list[Work]:
        """The work that each of its processes counted."""
        return [process.work for process in self.processes]

    @property
    def calibration(self) -> Calibration:
        """At the pace of its last process, which unlike its warm-up ran beside the other arms."""
        samples = self.processes[-1].samples if self.processes else []
        if not samples:
            return self.warm.calibration
        seconds = sum(s.seconds for s in samples) / sum(s.runs for s in samples)
        return replace(self.warm.calibration, run_seconds=max(seconds, 1e-9))

    def note_difference(self, found: Difference | None) -> None:
        """Keep the worst difference in outputs so far, with the process that showed it."""
        found = found and replace(found, process=len(self.processes) - 1)
        self.difference = worse(self.difference, found)

    def record(self) -> TimedArm:
        """What is stored of this arm."""
        facts, seeds = self.arm.facts, self.arm.seeds_used
        return TimedArm(
            facts,
            None,
            self.processes,
            self.difference,
            seeds,
            self.against_baseline,
            self.card_state,
        )
