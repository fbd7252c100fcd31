"""`rlbench.campaign`: `start`, `try_` and `report`, the steps of `rlbench campaign`."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from rlbench.api import Outcome, Subject, named, succeeded
from rlbench.errors import UsageError
from rlbench.oneoff.campaigns import reporting, starting, trying
from rlbench.oneoff.campaigns.state import DEFAULT_NAME, CampaignFolder
from rlbench.oneoff.campaigns.trying import Tried
from rlbench.oneoff.configs import as_texts

__all__ = ["Tried", "report", "start", "try_"]


def start(
    subject: Subject,
    /,
    *,
    protect: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    name: str = DEFAULT_NAME,
    **flags: Any,
) -> Outcome:
    """Begin a campaign on a command, a function or a class. The outcome prints as the brief.

    The other keywords are those of `compare`. Bad usage raises a ValueError.
    """
    patterns = as_texts(list(protect) if isinstance(protect, tuple) else protect)
    with named([subject], flags, "a snapshot") as ((text,), context):
        folder, command = CampaignFolder(name), "rlbench.campaign.start()"
        found = starting.start(folder, text, flags, patterns, context, command)
    return Outcome(found.has_begun, found.results, lambda: found.brief)


def try_(description: str, /, *, name: str | None = None) -> Tried:
    """Judge the files as they are now against the best so far, and record the answer."""
    if not description.strip():
        raise UsageError('say what the edit does, as in `rlbench campaign try "Fuse Adam"`')
    return trying.try_the_work_tree(CampaignFolder(name), description)


def report(*, name: str | None = None) -> Outcome:
    """Compare the best with the start in new runs, and write a folder that `publish` takes."""
    found = reporting.report(CampaignFolder(name))
    passed = found.is_written and succeeded(found.results)
    return Outcome(passed, found.results, lambda: found.text)
