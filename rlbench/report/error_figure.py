"""Draws how far a follower was from its leader, update by update."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from rlbench.model.timeline import ErrorCurve
from rlbench.report.plotting import COLOURS, LINES

_NO_ERROR = 1e-9  # where equal bits are drawn, as a logarithmic axis has no zero


def draw_errors(axes: Axes, errors: ErrorCurve, say: Callable[[str], str]) -> dict[str, Any]:
    """Return the lines for the legend, by their labels."""
    handles = {}
    for row, (name, shares) in enumerate(
        {"gradient": errors.gradients, "move": errors.moves}.items()
    ):
        if shares:
            updates = errors.stride * np.arange(len(shares)) + 1
            style: dict[str, Any] = {"color": COLOURS[row], "ls": LINES[row], "lw": 1.2}
            (handles[say(name)],) = axes.plot(updates, np.maximum(shares, _NO_ERROR), **style)
    handles[say("limit")] = axes.axhline(errors.limit, color="#555555", linewidth=0.8, ls=":")
    axes.set_yscale("log")
    axes.set_yticks([_NO_ERROR, 1e-6, 1e-4, errors.limit, 1])
    axes.yaxis.set_minor_locator(NullLocator())
    labels = FuncFormatter(lambda share, _: f"{100 * share:g}%" if share > _NO_ERROR else "0")
    axes.yaxis.set_major_formatter(labels)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return handles
