"""An arm that is being timed, and what its workers have produced."""

from dataclasses import dataclass, field, replace

from rlbench.measure.arm import Arm
from rlbench.model.observations import Calibration, CardState, Difference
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
