"""Where a command's run ends early. The probe loads this file, so it imports next to nothing."""

from __future__ import annotations

from typing import NamedTuple


class Cut(NamedTuple):
    """With all fields None, the run goes on to its own end."""

    steps: int | None = None  # `max_steps`
    cut_points: int | None = None  # before those steps, for a compiled run that counts no steps
    search_seconds: float | None = None  # for which `max_steps: auto` looks for the steps
