"""`rlbench campaign start`, `try` and `report`: words in, and text or JSON out."""

import sys
from collections.abc import Sequence

from rlbench import campaign
from rlbench.commands.flags import flag_values
from rlbench.commands.one_off import command_line
from rlbench.commands.options import Given
from rlbench.errors import UsageError
from rlbench.oneoff.campaigns import starting
from rlbench.oneoff.campaigns.state import DEFAULT_NAME, CampaignFolder
from rlbench.oneoff.campaigns.trying import comparison_row
from rlbench.pipeline.signals import supervise
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json


def start(words: Sequence[str], flags: Given, protect: Sequence[str], name: str | None) -> int:
    """Begin a campaign, and print the brief."""
    if len(words) != 1:
        raise UsageError(
            "give one command, function or class, and put it and each --protect pattern in "
            f"quotes; found {len(words)} such words"
        )
    supervise()
    folder, values = CampaignFolder(name or DEFAULT_NAME), flag_values(flags, words)
    found = starting.start(folder, words[0], values, protect, {}, command_line())
    print(found.brief, file=None if found.has_begun else sys.stderr)
    return int(not found.has_begun)


def try_(description: str, name: str | None, as_json: bool) -> int:
    """Judge the work tree. The status is 0 if it is kept."""
    supervise()
    tried = campaign.try_(description, name=name)
    print(tried.log or "", end="", file=sys.stderr)
    _print(tried, tried.row if as_json else None)
    return int(not tried.kept)


def report(name: str | None, as_json: bool) -> int:
    """Confirm the best against the start, and print what may be claimed."""
    supervise()
    outcome = campaign.report(name=name)
    if (overview := Overview(outcome.results)).failures:
        print(Terminal().what_went_wrong(overview), end="", file=sys.stderr)
    _print(outcome, comparison_row(outcome.results) if as_json else None)
    return int(not outcome.passed)


def _print(text: object, row: object) -> None:
    """With a row to print as JSON, the text goes to standard error."""
    print(text, file=sys.stderr if row else None)
    if row:
        print(to_json(row, indent=1))
