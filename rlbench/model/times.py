"""Spans of time that are only guessed."""


def roughly(seconds: float) -> str:
    """Word a duration in seconds, minutes or hours."""
    if seconds < 57.5:
        return f"{max(round(seconds / 5), 1) * 5} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
