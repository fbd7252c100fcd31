"""A campaign's try: judges the work tree against the best so far, and records the answer."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from rlbench.model.campaign import LedgerEntry, Ruling
from rlbench.model.codes import Outputs, Verdict
from rlbench.model.estimates import Estimate
from rlbench.model.results import Comparison, Results
from rlbench.oneoff.campaigns.edits import Edit, undo_command
from rlbench.oneoff.campaigns.runs import CampaignRuns
from rlbench.oneoff.campaigns.starting import cut_of
from rlbench.oneoff.campaigns.state import CampaignFolder, CampaignState, StoredTry
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_plain, with_valid_text
from rlbench.store.columns import COLUMNS
from rlbench.store.files import write_atomically
from rlbench.store.rows import decoded, derived_rows

# A failure is run again, since a missing library or a full disk is no fault of the content.
_NO_ANSWER_FOR_ITS_CONTENT = (Ruling.PROTECTED, Ruling.REPEATED, Ruling.FAILED)
_EXIT_WORK = "exit-work"
_terminal = cache(Terminal)  # compiling its templates takes longer than a try that runs nothing


@dataclass(frozen=True, repr=False)
class Tried:
    """The answer to one try. `row` is what `--json` prints."""

    attempt: int
    kept: bool
    ruling: Ruling
    reason: str
    undo: str | None  # the command that takes the work tree back to the best
    log: str | None  # the end of what a failed run printed
    row: dict[str, Any]
    text: str

    @property
    def passed(self) -> bool:
        """Whether the command would have exited with status 0."""
        return self.kept

    def __getitem__(self, column: str) -> Any:
        return self.row[column]

    def __repr__(self) -> str:
        return self.text


def ruling_on(comparison: Comparison) -> Ruling:
    """Say whether a comparison keeps its candidate, or else give the gravest reason."""
    reasons = {
        Ruling.MISMATCH: comparison.verdict == Verdict.MISMATCH,
        Ruling.FAILED: comparison.verdict == Verdict.UNMEASURED,
        Ruling.UNVERIFIED: comparison.outputs == Outputs.UNVERIFIED,
        Ruling.IN_DOUBT: comparison.doubts,
        Ruling.NOT_FASTER: not comparison.accepted,
        Ruling.OVER_A_LIMIT: comparison.passed is False,
    }
    return next((ruling for ruling, holds in reasons.items() if holds), Ruling.KEPT)


def comparison_row(results: Results) -> dict[str, Any]:
    """Return the row of the one comparison, as `rlbench compare --json` prints it."""
    (row,) = derived_rows(results, str)["comparisons"]
    return to_plain(decoded("comparisons", row))


def way_back(folder: CampaignFolder, edit: Edit) -> str | None:
    """Store an edit's patch, and return the command that takes it back."""
    if not edit.paths:
        return None
    # It is named by its content, so a command that was printed earlier never takes back more.
    patch = edit.patch(binary=True)
    path = folder.path / "undo" / f"{hashlib.sha256(patch).hexdigest()[:12]}.patch"
    write_atomically(path, patch)
    return undo_command(path, folder.snapshots.root)


def try_the_work_tree(folder: CampaignFolder, description: str) -> Tried:
    """Take a snapshot, judge it, and add it to the ledger."""
    terminal = _terminal()
    with folder.opened() as state:
        snapshot, best = folder.snapshots.take(), state.snapshot_of(state.best)
        judge = _TryJudge(folder, state, snapshot, description)
        stored = with_valid_text(judge.by_its_files() or judge.by_its_runs())
        entry, edit = stored.entry, Edit(folder.snapshots, best, snapshot)
        undo = None if entry.kept else way_back(folder, edit)
        state.tries.append(stored)
        folder.save(state)
    own = {name: getattr(entry, name) for name in ("attempt", "kept", "ruling", "reason")}
    failed = judge.overview if entry.ruling is Ruling.FAILED else None
    log = terminal.what_went_wrong(failed) if failed else None
    own |= {"undo": undo, "log": log}
    row = own | {"repeats": entry.repeats, "seed": entry.seed} | stored.row
    names = {"entry": entry, "undo": undo, "paths": edit.paths, "overview": judge.overview}
    text = terminal.page("campaign-try.txt.j2", **names).rstrip()
    return Tried(**own, row=row, text=text)


class _TryJudge:
    """Rules on one snapshot."""

    def __init__(
        self, folder: CampaignFolder, state: CampaignState, snapshot: str, description: str
    ) -> None:
        self._folder, self._state = folder, state
        self._snapshot, self._description = snapshot, description
        self._attempt = len(state.tries) + 1
        self._edit = Edit(folder.snapshots, state.start, snapshot)
        self._fingerprint = self._edit.fingerprint()
        self.overview: Overview | None = None  # if it was run

    def by_its_files(self) -> StoredTry | None:
        """Give the answer that needs no run, if there is one."""
        state, edit = self._state, self._edit
        if files := edit.protected_files(state.protected):
            return self._ruled(Ruling.PROTECTED, "protected", files)
        if words := edit.looks_for_rlbench():
            found = self._ruled(Ruling.LOOKS_FOR_RLBENCH, "looks_for_rlbench", words)
            return replace(found, row=found.row | {"doubts": [Ruling.LOOKS_FOR_RLBENCH]})
        if state.cut_at and (words := edit.exit_hooks()):  # a cut run never times its exit
            found = self._ruled(Ruling.IN_DOUBT, "exit_work", words)
            return replace(found, row=found.row | {"doubts": [_EXIT_WORK]})
        if self._fingerprint == Edit(self._folder.snapshots, *[state.start] * 2).fingerprint():
            found = self._ruled(Ruling.REPEATED, "as_the_start", state.best)
            return replace(found, entry=replace(found.entry, repeats=0))
        for earlier in state.tries:
            is_an_answer = earlier.entry.ruling not in _NO_ANSWER_FOR_ITS_CONTENT
            if is_an_answer and earlier.fingerprint == self._fingerprint:
                found = self._ruled(Ruling.REPEATED, "repeated", earlier.entry)
                entry = replace(found.entry, repeats=earlier.entry.attempt)
                return replace(found, entry=entry, row=earlier.row)
        return None

    def by_its_runs(self) -> StoredTry:
        """Compare it with the best so far."""
        results = CampaignRuns(self._folder, self._state).of_a_try(self._attempt, self._snapshot)
        (comparison,), self.overview = results.comparisons, Overview(results)
        ruling, speed = ruling_on(comparison), comparison.speedup
        found = self._ruled(ruling, "compared", comparison, ruling)
        entry = replace(
            found.entry,
            seed=self._state.seeds[-1],
            outputs=None if ruling is Ruling.FAILED else comparison.outputs,
            speedup=speed and Estimate(speed.value, speed.low, speed.high),
        )
        row, cut_at = comparison_row(results), cut_of(comparison.baseline)
        return replace(found, entry=entry, row=row, cut_at=cut_at)

    def _ruled(self, ruling: Ruling, macro: str, *arguments: object) -> StoredTry:
        reason = _terminal().phrase("campaign", macro, *arguments)
        entry = LedgerEntry(self._attempt, self._description, self._state.best, ruling, reason)
        row = dict.fromkeys(COLUMNS["comparisons"]) | {"accepted": False, "doubts": []}
        return StoredTry(entry, self._snapshot, self._fingerprint, row)
