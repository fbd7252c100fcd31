"""What a campaign keeps between its steps, in results/campaigns/NAME/."""

import contextlib
import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rlbench.errors import UsageError
from rlbench.locations import CAMPAIGNS, RESULTS
from rlbench.model.campaign import LedgerEntry
from rlbench.pipeline.lock import take_lock
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room
from rlbench.store.records import try_record, write_record
from rlbench.workspace.sources.snapshots import Snapshots

DEFAULT_NAME = "default"
_LOCK, _RECORD = CAMPAIGNS / ".rlbench-lock", "campaign.json"
_SEEDS = 1_000_000  # a script may multiply its seed by its number of envs


@dataclass(frozen=True)
class StoredTry:
    """A ledger's entry, with what later steps need of it."""

    entry: LedgerEntry
    snapshot: str
    fingerprint: str
    row: dict[str, Any]  # of comparisons.parquet
    cut_at: int | None = None


@dataclass
class CampaignState:
    """The rules that `start` fixed, and all that has happened since."""

    benchmark: dict[str, Any]  # as in a config, without its arms
    context: dict[str, Any]
    cluster: str | None
    protected: list[str]
    command: str  # that started it
    place: list[str]  # the working directory, from the project's root and from the results
    start: str  # a snapshot
    seeds: list[int] = field(default_factory=list)  # the first of each step's own
    follows_the_seed: bool = False
    cut_at: int | None = None  # of the start
    tries: list[StoredTry] = field(default_factory=list)
    confirmations: int = 0

    @property
    def kept(self) -> list[StoredTry]:
        """The tries that became the best, in order."""
        return [each for each in self.tries if each.entry.kept]

    @property
    def best(self) -> int:
        """The number of the best attempt, which is 0 for the start."""
        return max((each.entry.attempt for each in self.kept), default=0)

    def snapshot_of(self, attempt: int) -> str:
        """Return an attempt's snapshot."""
        return self.tries[attempt - 1].snapshot if attempt else self.start

    def new_seed(self) -> int:
        """Pick an unused seed. It is random, so that no edit can hold its answer beforehand."""
        # A step may use several seeds in a row.
        room = max(100, int(self.benchmark["timing"].get("seeds", 1)))
        if (given := self.benchmark["params"].get("seed")) is not None:
            seed = int(given) + room * len(self.seeds)
        else:
            draws = iter(lambda: secrets.randbelow(_SEEDS + 2 * room * len(self.seeds)), None)
            seed = next(n for n in draws if all(abs(n - used) >= room for used in self.seeds))
        self.seeds.append(seed)
        return seed


class CampaignFolder:
    """One campaign's files."""

    def __init__(self, name: str | None) -> None:
        """Without a name, it is the only campaign here, or else the default one."""
        self.others = sorted(path.parent.name for path in CAMPAIGNS.glob(f"*/{_RECORD}"))
        if name is None:
            name = self.others[0] if len(self.others) == 1 else DEFAULT_NAME
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise UsageError(f"{name!r} cannot name a campaign; use letters, digits, '_' and '-'")
        self.name, self.path, self.snapshots = name, CAMPAIGNS / name, Snapshots(name)
        self.report, self._record = self.path / "report", self.path / _RECORD

    @property
    def place(self) -> list[str]:
        """The working directory, in a form that stays true when the project is moved."""
        return [os.path.relpath(".", each) for each in (self.snapshots.root, RESULTS.resolve())]

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Hold the lock, and make the folder. Raises a UsageError if it has a campaign."""
        require_room(CAMPAIGNS, MOVE_THE_RESULTS, lambda _: _LOCK.exists())
        CAMPAIGNS.mkdir(parents=True, exist_ok=True)
        with _locked():
            if self._record.exists():
                raise UsageError(
                    f"the campaign {self.name} has started already; go on with `rlbench campaign "
                    f"try`, start another with --name NAME, or delete {self.path} to start over"
                )
            require_room(self.path, "choose another --name", lambda _: self._has_snapshots())
            (CAMPAIGNS / ".gitignore").write_text("*\n")
            self.snapshots.create()
            yield

    def _has_snapshots(self) -> bool:
        return self.snapshots.git_dir.is_dir()

    @contextlib.contextmanager
    def opened(self) -> Iterator[CampaignState]:
        """Hold the lock, and give the state. Raises a UsageError if there is no such campaign."""
        if not self._record.exists() and self.others:
            raise UsageError(f"choose a campaign with --name; here: {', '.join(self.others)}")
        if not self._record.exists():
            raise UsageError(
                f"there is no campaign in {CAMPAIGNS}/; go to the folder where it was started, or "
                'begin one with `rlbench campaign start "python train.py --seed {seed}"`'
            )
        with _locked():
            state = try_record(self._record, CampaignState)
            if state is None or not self._has_snapshots():
                raise UsageError(
                    f"{self.path} is damaged, or from another release; delete it and start again"
                )
            if state.place != self.place:
                raise UsageError(
                    f"the campaign {self.name} was started in another folder or repository; run "
                    f"this in {os.path.normpath(RESULTS.resolve() / state.place[1])}"
                )
            yield state

    def save(self, state: CampaignState) -> None:
        """Store the state in one step, so that a kill leaves the old one or the new one."""
        write_record(self._record, state)


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    """All campaigns share one lock, since one would be timed on top of the other."""
    descriptor = take_lock(_LOCK, "another step of a campaign")
    try:
        yield
    finally:
        os.close(descriptor)
