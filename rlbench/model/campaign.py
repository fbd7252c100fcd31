"""A campaign's ledger. It is part of a manifest, so a field may be added but never renamed."""

from __future__ import annotations

from dataclasses import dataclass

from rlbench.model.codes import Code, Outputs
from rlbench.model.estimates import Estimate
from rlbench.model.fields import UserText


class Ruling(Code):
    """Whether a try is kept, or else why not."""

    KEPT = "kept"
    # These three follow from the files, so nothing is run.
    PROTECTED = "protected"
    LOOKS_FOR_RLBENCH = "looks-for-rlbench"
    REPEATED = "repeated"
    FAILED = "failed"
    MISMATCH = "mismatch"
    UNVERIFIED = "unverified"
    IN_DOUBT = "in-doubt"
    NOT_FASTER = "not-faster"
    OVER_A_LIMIT = "over-a-limit"


@dataclass(frozen=True)
class LedgerEntry:
    """One try. Attempts count from 1, and 0 stands for the start."""

    attempt: int
    description: UserText[str]
    against: int  # the best attempt at that time
    ruling: Ruling
    reason: UserText[str]
    repeats: int | None = None  # the attempt that had the same content
    seed: int | None = None  # this and the next two are None unless it was run
    outputs: Outputs | None = None
    speedup: Estimate | None = None

    @property
    def kept(self) -> bool:
        """Whether it became the best."""
        return self.ruling is Ruling.KEPT


@dataclass(frozen=True)
class Ledger:
    """What led up to a campaign's report, whose one comparison is the confirmation."""

    entries: list[LedgerEntry]
    patches: UserText[list[str]]  # one for each kept entry
    protected: UserText[list[str]]
    follows_the_seed: bool  # the start's outputs do, so a stored answer cannot pass
    confirmations: int  # how many have been measured, with this one

    @property
    def kept(self) -> list[LedgerEntry]:
        """The entries that became the best, in order."""
        return [entry for entry in self.entries if entry.kept]
