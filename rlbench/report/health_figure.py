"""Draws one case's memory along its run, and the times of its single steps."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter

from rlbench.model.health import Health
from rlbench.report.plotting import COLOURS, LINES, log_ticks


def draw_health(panels: list[Axes], health: Health, row: int) -> Any:
    """Memory in the first panel, and step times in the second. Returns a line for the legend."""
    style: dict[str, Any] = {"color": COLOURS[row], "lw": 1.4, "ls": LINES[row]}
    work, resident = ([point[at] for point in health.memory] for at in (0, 1))
    (line,) = panels[0].plot(work, [each / 2**20 for each in resident], **style)
    if times := health.step_times:
        panels[1].plot(times.seconds, [1 - share for share in times.shares], **style)
    return line


def finish_health(panels: list[Axes]) -> None:
    """Label the panels, once all cases are drawn."""
    panels[0].set_ylim(0, 1.08 * panels[0].get_ylim()[1])
    panels[0].xaxis.set_major_formatter(EngFormatter())
    panels[0].locator_params("x", nbins=5)
    for axes in panels[1:]:
        axes.set(xscale="log", yscale="log")
        log_ticks(axes.xaxis, EngFormatter("s"), 4)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
