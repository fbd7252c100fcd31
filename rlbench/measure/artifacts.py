"""Whether the checkouts, builds and Pythons that a case needs have been made."""

from collections.abc import Iterable
from pathlib import Path

from rlbench.measure.failure import Failure
from rlbench.workspace.sources.reuse import last_made


def require_made(folders: Iterable[str]) -> None:
    """Raise a Failure if one of these artifacts is missing, or could not be made."""
    for folder in folders:
        made = last_made(Path(folder))
        if made is None:
            raise Failure(f"{folder} is missing")
        if made.fault:
            raise Failure(made.fault.reason, made.fault.status, log=made.fault.log)
