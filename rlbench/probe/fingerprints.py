"""A few numbers that stand for an array of any size, so that two runs can be compared later."""

from __future__ import annotations

import math
import struct
import zlib
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

KEPT_NUMBERS = 64  # of each array, evenly spaced
_HEAD = struct.Struct("<HIIcdd")  # the length of the name, and then the fields of a Fingerprint
_LONGEST_NAME = 200


class Fingerprint(NamedTuple):
    size: int
    checksum: int
    kind: bytes  # FLOATS, WHOLE_NUMBERS or TEXT
    length: float  # Euclidean
    # Its product with `pattern`. A change to any element shows here at about its own size.
    projection: float
    numbers: tuple[float, ...]  # those at `kept_places`


FLOATS, WHOLE_NUMBERS, TEXT = b"f", b"i", b"t"


@lru_cache(maxsize=256)
def kept_places(size: int) -> Any:
    """Return the places of the numbers that a fingerprint keeps."""
    return np.linspace(0, size - 1, min(size, KEPT_NUMBERS)).astype(int)


@lru_cache(maxsize=32)
def pattern(size: int) -> Any:
    """Return signs that look random. They are worked out, as NumPy's generators may change."""
    mixed = np.arange(size, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return 1 - 2 * (mixed >> np.uint64(63)).astype(np.int8)


def packed(name: str, numbers: Any, kind: bytes) -> bytes:
    """Encode the fingerprint of a flat array of doubles, under a name."""
    text, size, kept = name.encode(errors="replace")[:_LONGEST_NAME], numbers.size, numbers
    length = projection = 0.0  # the reader of a small array has all of its numbers
    if size > KEPT_NUMBERS:
        kept = numbers[kept_places(size)]
        if kind == FLOATS:  # einsum starts no threads, so its rounding never varies
            length = math.sqrt(np.einsum("i,i", numbers, numbers))
            projection = np.einsum("i,i", numbers, pattern(size))
    head = _HEAD.pack(len(text), size, zlib.crc32(numbers), kind, length, projection)
    return head + text + kept.tobytes()


def unpacked(payload: bytes) -> dict[str, Fingerprint]:
    """Read the fingerprints that `packed` encoded, by name."""
    found, at = {}, 0
    while at < len(payload):
        name_bytes, size, checksum, kind, length, projection = _HEAD.unpack_from(payload, at)
        at += _HEAD.size + name_bytes
        numbers = struct.unpack_from(f"<{min(size, KEPT_NUMBERS)}d", payload, at)
        length = length if size > KEPT_NUMBERS else math.hypot(*numbers)
        name = payload[at - name_bytes : at].decode(errors="replace")
        found[name] = Fingerprint(size, checksum, kind, length, projection, numbers)
        at += 8 * len(numbers)
    return found


def of_weights(sample: Any) -> Fingerprint:
    """Take the fingerprint of an array of weights."""
    return unpacked(packed("", np.asarray(sample, np.float64).ravel() + 0.0, FLOATS))[""]
