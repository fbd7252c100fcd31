"""The units of a training's progress, and where its run ends early.

The probe loads this file, so it imports next to nothing.
"""

from __future__ import annotations

from typing import NamedTuple

# A run's unit is the first of these in which its training does any work.
STEPS, TOKENS, UPDATES = "steps", "tokens", "updates"


class Cut(NamedTuple):
    """With all fields None, the run goes on to its own end."""

    steps: int | None = None  # `max_steps`, in the run's unit
    cut_points: int | None = None  # before those steps, for a compiled run that counts no steps
    search_seconds: float | None = None  # for which `max_steps: auto` looks for the steps
    least_seconds: float = 0.0  # of training, before which it does not look
    starts: float = 1.0  # how much steady training it looks for, in times the run's start-up
