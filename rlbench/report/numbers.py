"""Numbers with only the digits that their interval supports."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from rlbench.model.estimates import Estimate
from rlbench.model.labels import TOO_FEW_RUNS

NOTHING = "–"
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_MOST_DIGITS = 4


@dataclass(frozen=True)
class ShownNumber:
    """Prints as its value."""

    value: str
    interval: str | None
    is_vague: bool = False

    @property
    def span(self) -> str | None:
        """The interval, or words in its place if it is too wide to tell anything."""
        return TOO_FEW_RUNS if self.is_vague else self.interval

    def __str__(self) -> str:
        return self.value


def _magnitude(value: float) -> int:
    return math.floor(math.log10(value)) if value > 0 else 0


def _last_place(value: float, low: float | None, high: float | None) -> int:
    """The power of ten of the last digit to show: that of the interval's nearer half."""
    top = _magnitude(value)
    if low is None or high is None:
        return top - 1
    reach = min(value - low, high - value)
    place = _magnitude(reach / 2) if reach > 0 else top - _MOST_DIGITS
    return max(min(place, top), top - _MOST_DIGITS + 1)


def _digits(value: float, place: int, rounding: Callable[[float], int] = round) -> str:
    place = min(place, _magnitude(value))  # never round a bound away to zero
    return f"{rounding(round(value / 10.0**place, 6)) * 10.0**place:,.{max(-place, 0)}f}"


def _shown(estimate: Estimate, scale: float, suffix: str) -> ShownNumber:
    value, bounds = estimate.value / scale, [bound / scale for bound in estimate.bounds]
    if not bounds:
        return ShownNumber(_digits(value, _last_place(value, None, None)) + suffix, None)
    low, high = bounds
    place = _last_place(value, low, high)
    interval = f"{_digits(low, place, math.floor)}–{_digits(high, place, math.ceil)}"
    return ShownNumber(_digits(value, place) + suffix, interval + suffix, estimate.is_vague)


def rate(estimate: Estimate) -> ShownNumber:
    """Such as `9.3 M`, with the interval `8.9–9.8 M`."""
    for scale, prefix in _PREFIXES:
        if estimate.value >= scale:
            return _shown(estimate, scale, f" {prefix}")
    return _shown(estimate, 1.0, "")


def ratio(estimate: Estimate) -> ShownNumber:
    """A ratio as it is printed, such as 1.15×."""
    return _shown(estimate, 1.0, "×")


def duration(seconds: float | None, spread: float | None = None) -> str | None:
    """Print seconds, with the digits that an interval of this relative half-width supports."""
    if seconds is None:
        return None
    scale, unit = next((u for u in _TIME_UNITS if seconds >= u[0]), _TIME_UNITS[-1])
    value = seconds / scale
    bounds = (None, None) if spread is None else (value * (1 - spread), value * (1 + spread))
    digits = _digits(value, _last_place(value, *bounds))
    if digits == "1,000" and unit != "s":  # rounded up into the next unit
        return duration(scale * 1000.001, spread)
    return f"{digits} {unit}"


def size(count: int | None) -> str | None:
    """A number of bytes in MiB or GiB."""
    if count is None:
        return None
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def singular(unit: str) -> str:
    """`policy_calls` as `policy call`."""
    one = re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", unit))
    return one.replace("_", " ")


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 case" or "3 processes"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
