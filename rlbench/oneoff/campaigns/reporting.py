"""A campaign's report: confirms the best against the start, and writes the results folder.

The tries only choose, and the luckiest of them look better than they are. So the one figure that
is claimed comes from runs that took no part in the choice.
"""

import contextlib
import logging
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from rlbench.errors import UsageError, in_words
from rlbench.model.campaign import Ledger
from rlbench.model.results import Results
from rlbench.oneoff.campaigns.edits import Edit
from rlbench.oneoff.campaigns.runs import CampaignRuns
from rlbench.oneoff.campaigns.state import CampaignFolder, CampaignState
from rlbench.oneoff.campaigns.trying import way_back
from rlbench.oneoff.direct import write_report
from rlbench.publishing.derived import read_results
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.folder import ResultsError
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room, require_writable

_log = logging.getLogger(__name__)


class Confirmed(NamedTuple):
    """The confirmation, with the ledger in its manifest, and what to print."""

    results: Results
    is_written: bool
    text: str


def report(folder: CampaignFolder) -> Confirmed:
    """Measure the confirmation, unless this best has one already, and write the report."""
    with folder.opened() as state:
        require_room(folder.report, MOVE_THE_RESULTS)
        require_writable(folder.report)
        if (results := (earlier := _recorded(folder, state))) is None:
            results = CampaignRuns(folder, state).confirmation()
            state.confirmations += bool(results.comparisons[0].speedup)
            folder.save(state)
        results = replace(
            results, manifest=replace(results.manifest, campaign=_ledger(folder, state))
        )
        now = Edit(folder.snapshots, state.snapshot_of(state.best), folder.snapshots.take())
        undo, is_written = way_back(folder, now), True
        try:
            write_report(results, folder.report)
        except (OSError, UsageError) as error:  # an exception would lose the verdict
            _log.error("The report could not be written: %s", in_words(error))
            is_written = False
    text = Terminal().page(
        "campaign-report.txt.j2",
        overview=Overview(results),
        name=folder.name,
        folder=folder.report if is_written else None,
        is_recorded=earlier is not None,
        undo=undo,
        paths=now.paths,
    )
    return Confirmed(results, is_written, text.rstrip())


def _recorded(folder: CampaignFolder, state: CampaignState) -> Results | None:
    """Return the last report's results if they are of this best, so that none can fish for luck."""
    with contextlib.suppress(ResultsError):
        results = read_results(folder.report)
        ledger, has_failed = results.manifest.campaign, Overview(results).failures
        if ledger and len(ledger.kept) == len(state.kept) and not has_failed:
            return results
    return None


def _ledger(folder: CampaignFolder, state: CampaignState) -> Ledger:
    steps = pairwise([state.start, *(each.snapshot for each in state.kept)])
    patches = [Edit(folder.snapshots, *step).patch().decode(errors="replace") for step in steps]
    entries = [each.entry for each in state.tries]
    return Ledger(entries, patches, state.protected, state.follows_the_seed, state.confirmations)
