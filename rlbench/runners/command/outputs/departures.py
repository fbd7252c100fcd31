"""How close two runs' values must be, and the places at which they are not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlbench.model.codes import Obstacle, Outputs
from rlbench.model.observations import Difference
from rlbench.model.specs import Tolerance
from rlbench.probe.fingerprints import Fingerprint
from rlbench.probe.learner_notes import LIMIT

# For what lockstep compares and does not replace: observations, rewards and saved weights.
STRICT_LIMIT = 1e-4
ROUNDING = 1e-6  # about eight spacings of single precision
_FLOOR = ROUNDING / STRICT_LIMIT  # of the usual size, under which a number may be all rounding
_LARGEST_WHOLE = 2**23  # beyond it, every float is a whole number


@dataclass(frozen=True)
class Departure:
    """The first place at which one part of two runs' outputs is further apart than allowed."""

    when: float  # after how many steps of all envs
    difference: Difference
    is_sure: bool = False  # nothing that went wrong before could have caused it
    excused: int = 0  # how many values there are like it, if rounding is taken to have tipped them

    def softened(self, obstacle: Obstacle) -> Departure:
        """Return it as a reason for doubt, and no longer as evidence."""
        difference = replace(self.difference, outputs=Outputs.UNVERIFIED, note=obstacle)
        return replace(self, difference=difference, is_sure=False)


@dataclass
class Closeness:
    """Asks for equal bits, unless it has the user's tolerance or the runs were in lockstep."""

    tolerance: Tolerance | None = None
    in_lockstep: bool = False
    # Of the values that agreed. It is a share in lockstep, and absolute under a tolerance.
    largest_error: float | None = None

    def errors(
        self, old: Any, new: Any, usual: float, are_actions: bool = False
    ) -> tuple[Any, Any]:
        """Return each number's error, and whether that is too large. `usual` is the usual size."""
        with np.errstate(all="ignore"):
            differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
            errors = np.where(differs, np.nan_to_num(abs(old - new), nan=np.inf, posinf=np.inf), 0)
            room: Any = 0.0
            if self.in_lockstep:
                floor = usual if are_actions else _FLOOR * usual
                errors = np.where(differs, errors / np.fmax(abs(old), floor), 0)
                room = LIMIT if are_actions else STRICT_LIMIT
            elif self.tolerance:
                room = self.tolerance.atol + self.tolerance.rtol * abs(old)
            # Rounding never turns one whole number into another.
            are_off = differs & (~(errors <= room) | np.isinf(errors) | are_whole(old, new))
        if (agree := differs & ~are_off).any():
            self.note(float(errors[agree].max()))
        return errors, are_off

    def agrees_in_all(self, old: Fingerprint, new: Fingerprint) -> bool:
        """Judge two arrays of one size as wholes, by the length of their difference."""
        if old.checksum == new.checksum or not (self.in_lockstep or self.tolerance):
            return old.checksum == new.checksum
        gap, room = gap_between(old, new), STRICT_LIMIT * old.length
        if self.tolerance:
            room += self.tolerance.rtol * old.length + self.tolerance.atol * old.size**0.5
        return gap <= room

    def note(self, error: float) -> None:
        """Count the error of values that agreed."""
        self.largest_error = max(error, self.largest_error or 0.0)

    def note_agreement(self, old: Fingerprint, new: Fingerprint) -> None:
        """Count the error of two arrays that `agrees_in_all`."""
        if old.checksum != new.checksum:
            self.note(gap_between(old, new) / (old.length or 1) if self.in_lockstep else 0.0)


def are_whole(old: Any, new: Any) -> Any:
    """Whether both are whole numbers, element by element."""
    return (old == np.round(old)) & (new == np.round(new)) & (abs(old) < _LARGEST_WHOLE)


def gap_between(old: Fingerprint, new: Fingerprint) -> float:
    """Estimate the length of the difference of two arrays."""
    kept = float(np.linalg.norm(np.subtract(old.numbers, new.numbers)))
    gaps = kept, abs(old.projection - new.projection), abs(old.length - new.length)
    return float(np.max(gaps))  # NaN if either array has one


def shown(values: Sequence[float]) -> str:
    """Write a few numbers, each with the digits that tell it from its neighbours."""
    texts = list(map(_digits, map(float, values[:8])))
    return texts[0] if len(values) == 1 else f"[{', '.join(texts + ['…'] * (len(values) > 8))}]"


def _digits(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return (
        f"{value:.0f}" if value.is_integer() else str(single if float(single) == value else value)
    )
