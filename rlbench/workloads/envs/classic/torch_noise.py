"""The numbers of noise.py in torch, where each device's own generator would draw others.

torch has no arithmetic on uint32, so the same bits are kept in int32.
"""

from __future__ import annotations

from typing import SupportsInt

import torch

from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.classic import noise


def _signed(bits: SupportsInt) -> int:
    return (int(bits) + 2**31) % 2**32 - 2**31


_FIRST, _SECOND, _WEYL = map(_signed, (noise.FIRST_FACTOR, noise.SECOND_FACTOR, noise.WEYL))


def _shifted(x: Array, bits: int) -> Array:
    return (x >> bits).bitwise_and_(2 ** (32 - bits) - 1)  # without the copies of the sign


def mix(x: Array) -> Array:
    """Hash each 32-bit integer, so that neighbours give unrelated bits."""
    x = _shifted(x, 16).bitwise_xor_(x).mul_(_FIRST)
    x = _shifted(x, 13).bitwise_xor_(x).mul_(_SECOND)
    return _shifted(x, 16).bitwise_xor_(x)


def spread(indices: Array) -> Array:
    """The part of `uniform` that is the same in every step."""
    return indices.to(torch.int32) * _WEYL


def uniform(keys: Array, spread_indices: Array) -> Array:
    """A number in [0, 1) for each key and index, the same on every device."""
    return _shifted(mix(keys ^ spread_indices), 8).float().mul_(2.0**-24)


class StepCounter:
    """`base` on the device, plus the steps that Python has counted since.

    Counting costs no launch. A graph has those small numbers built in, and moves `base` on at its
    end, so that the next replay draws anew.
    """

    def __init__(self, device: str) -> None:
        self.base, self.since = torch.zeros(1, dtype=torch.int32, device=device), 0

    def restart(self, seed: int) -> None:
        """Go to this seed's first step."""
        self.base.fill_(_signed(noise.first_counter(seed)))
        self.since = 0

    def count(self) -> int:
        """Count a step, and say how many the device has not been told of."""
        self.since += 1
        return self.since

    def settle(self) -> None:
        """Add the steps counted on the host to the counter on the device."""
        self.base += self.since
        self.since = 0
