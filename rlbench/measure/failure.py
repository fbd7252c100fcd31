"""The exception for a case that cannot be measured."""

from pathlib import Path

from rlbench.model.codes import Status
from rlbench.model.observations import Facts
from rlbench.model.records import Fault
from rlbench.worker.messages import Cause

_TAIL_LINES, _TAIL_WIDTH = 25, 300


class Failure(Exception):
    """Ends one case, with its status and the cause. The other cases go on."""

    def __init__(
        self,
        reason: str,
        status: Status = Status.FAILED,
        facts: Facts | None = None,
        log: str | None = None,
        cause: Cause | None = None,
    ) -> None:
        """A failure whose cause lies in an earlier stage names that stage's `log`."""
        super().__init__(reason)
        self.reason, self.status, self.cause = reason, status, cause
        self.facts, self.log = facts, log

    @property
    def is_the_workloads(self) -> bool:
        """Whether the workload raised, hung or died, rather than being refused by us."""
        return self.cause is not None

    def as_fault(self, log: Path | None) -> Fault:
        """The record of this failure, with the end of the worker's log."""
        log = Path(self.log) if self.log else log
        lines = log.read_text(errors="replace").splitlines() if log and log.exists() else []
        tail = "\n".join(line[:_TAIL_WIDTH] for line in lines[-_TAIL_LINES:])
        return Fault(self.status, self.reason, str(log) if log else None, tail)
