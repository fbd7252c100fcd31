"""The look of every figure, and the pieces that they share."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from rlbench.model.estimates import Estimate
from rlbench.report.escaping import as_line

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # labels are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    # A margin, since on a dark page the figure's edge shows.
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "pdf.fonttype": 42,  # many journals refuse Type 3 fonts
    "svg.hashsalt": "rlbench",  # its ids are random otherwise
}
# Okabe and Ito's colours, which colour-blind readers can tell apart, and one more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#7a4fa3")
MARKERS = "osD^vPX"
LINES = ("-", "--", "-.", ":")  # with the markers, they tell series apart in grey

_PAGE_INCHES, _NARROW_INCHES = 8.6, 5.5
_SCREEN_DPI, _PRINT_DPI = 110, 300
_NO_DATES: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "pdf": {"Creator": None, "Producer": None, "CreationDate": None},
    "svg": {"Creator": None, "Date": None},
}


@dataclass(frozen=True)
class Canvas:
    """The size and the formats of a report's figures."""

    forms: tuple[str, ...] = ("png",)
    width: float = _PAGE_INCHES

    @property
    def is_narrow(self) -> bool:
        """Whether it is for one column of a paper."""
        return self.width < _NARROW_INCHES

    @property
    def _points(self) -> int:
        return 7 if self.is_narrow else 9

    def letters(self, share: float = 1.0) -> int:
        """Estimate how many letters fit in this share of the width."""
        return int(share * self.width * 72 / (0.56 * self._points))

    def styled(self) -> Any:
        """The same figures whatever the user's matplotlibrc says."""
        return matplotlib.style.context(["default", STYLE | {"font.size": self._points}])

    def figure(self, height: float) -> Figure:
        """`height` is in inches, on a whole page."""
        return Figure(figsize=(self.width, height * (0.75 if self.is_narrow else 1)))

    def panels(self, count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
        """A figure with `count` panels, in up to two columns."""
        columns = 1 if count == 1 or self.is_narrow else 2
        rows = math.ceil(count / columns)
        figure = self.figure((min(height, 2.7) if self.is_narrow else height) * rows + 0.25)
        axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
        for spare in axes[count:]:
            spare.remove()
        return figure, axes[:count]

    def label(self, text: str, share: float = 0.4) -> str:
        """Fit a label on two lines at most, within this share of the width."""
        lines = textwrap.wrap(short(text), self.letters(share), max_lines=2, placeholder="…")
        return "\n".join(lines)

    def legend(
        self, figure: Figure, handles: Iterable[Any], labels: Iterable[str], **options: Any
    ) -> None:
        """Below the figure, which grows to hold it."""
        labels = [short(label, min(self.letters() - 8, 48)) for label in labels]
        fitting = self.letters() // (max(map(len, labels), default=0) + 8)
        columns = min(max(fitting, 1), 4)
        height = math.ceil(len(labels) / columns) * self._points * 1.55 / 72
        figure.set_figheight(figure.get_figheight() + height)
        figure.legend(list(handles), labels, loc="outside lower center", ncols=columns, **options)

    def images(self, figure: Figure) -> dict[str, bytes]:
        """A figure in each format, as bytes that are the same every time."""
        # savefig would lay it out by drawing it one more time.
        figure.set_dpi(dpi := _SCREEN_DPI if self.width == _PAGE_INCHES else _PRINT_DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
        found = {}
        for form in self.forms:
            buffer = io.BytesIO()
            figure.savefig(
                buffer, format=form, dpi=dpi, facecolor="white", metadata=_NO_DATES[form]
            )
            found[form] = buffer.getvalue()
        return found


def short(text: str, width: int = 48) -> str:
    """Text as one line, cut to a width that fits a figure."""
    text = as_line(str(text))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def log_ticks(axis: Axis, formatter: Any, most: int = 6) -> None:
    """Labels that read as plain numbers, however few decades the axis spans."""
    low, high = axis.get_view_interval()
    span = high / low
    steps = (1.0,) if span > (300 if most > 4 else 30) else (1.0, 2.0, 5.0)
    axis.set_major_locator(
        LogLocator(subs=steps) if span > 6 else MaxNLocator(most, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter(formatter)
    axis.set_minor_formatter(NullFormatter())


def error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    """The distances down and up to the intervals' ends, as matplotlib takes them."""
    return [
        [each.value - (each.low or each.value) for each in estimates],
        [(each.high or each.value) - each.value for each in estimates],
    ]


def spaced(points: Sequence[float], most: int) -> list[float]:
    """Return the points whose labels have room on a log axis."""
    kept, room = [points[-1]], (points[-1] / points[0]) ** (1 / most)
    for point in reversed(points[:-1]):
        kept += [point] if kept[-1] / point >= room else []
    return kept
