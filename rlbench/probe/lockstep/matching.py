"""Finds the leader's tensors that make up one of the follower's.

Names, order and layout may all have changed, so tensors are matched by their first values. Ties,
as among biases that begin at zero, go to the one whose first gradient or move agrees.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

# First values are equal but for rounding: an orthogonal start depends on the number of threads.
_SAME_START = 1e-4
_CHUNK = 2**20  # elements, so that no large temporary array is made


class Region(NamedTuple):
    """A slice of a tensor along one axis."""

    axis: int
    start: int
    stop: int

    def of(self, array: Any) -> Any:
        """Return a view of this part of an array."""
        return array[(slice(None),) * self.axis + (slice(self.start, self.stop),)]

    def overlaps(self, other: Region | None) -> bool:
        """Whether the two share an element. None stands for the whole tensor."""
        if other is None or other.axis != self.axis:
            return True
        return self.start < other.stop and other.start < self.stop


class Piece(NamedTuple):
    """Elements that the leader and the follower both have. At most one side has a region."""

    leader: Any  # the Announcement of the leader's tensor
    ours: Region | None
    theirs: Region | None
    is_transposed: bool

    def own_part(self, array: Any) -> Any:
        """Return a view of these elements in an array of the follower's."""
        return self.ours.of(array) if self.ours else array

    def laid_out(self, theirs: Any, shape: tuple[int, ...]) -> Any:
        """Return these elements of an array of the leader's, in the shape of `own_part`."""
        theirs = self.theirs.of(theirs) if self.theirs else theirs
        if self.is_transposed:
            theirs = np.swapaxes(np.squeeze(theirs), -1, -2)
        return theirs.reshape(shape)


def length(array: Any) -> float:
    """Return an array's Euclidean length."""
    return distance(array, None)


def distance(first: Any, second: Any) -> float:
    """Return the length of the difference of two arrays of one shape."""
    first, total = first.reshape(-1), 0.0
    second = None if second is None else second.reshape(-1)
    for at in range(0, first.size, _CHUNK):
        part = first[at : at + _CHUNK]
        part = part if second is None else part - second[at : at + _CHUNK]
        total += float(part.dot(part))
    return math.sqrt(total)


def pieces_between(ours: Any, leader: Any, theirs: Any) -> Iterator[Piece]:
    """Yield each way in which one array of first values equals the other, or a part of it."""
    is_ours_whole = ours.size > theirs.size
    whole, part = (ours, theirs) if is_ours_whole else (theirs, ours)
    for region in [None] if whole.size == part.size else _regions(whole, part):
        regions = (region, None) if is_ours_whole else (None, region)
        their_part = region.of(theirs) if region and not is_ours_whole else theirs
        own, squeezed = region.of(ours) if region and is_ours_whole else ours, their_part.squeeze()
        # A transposed array is copied to be compared, so one more element is looked at first.
        may_be_transposed = squeezed.ndim > 1 and may_be_equal(
            own.flat[1], squeezed.swapaxes(-1, -2).flat[1]
        )
        for is_transposed in (False, True)[: 1 + bool(may_be_transposed)]:
            piece = Piece(leader, regions[0], regions[1], is_transposed)
            if distance(own, piece.laid_out(theirs, own.shape)) <= _SAME_START * length(own):
                yield piece


def _regions(whole: Any, part: Any) -> Iterator[Region]:
    """Yield the slices of the right size that begin with the part's first element."""
    for axis, extent in enumerate(whole.shape):
        width, rest = divmod(part.size * extent, whole.size)
        if width and not rest:
            edge = np.moveaxis(whole, axis, 0)[(slice(None),) + (0,) * (whole.ndim - 1)]
            fits = may_be_equal(edge[: extent - width + 1], part.flat[0])
            yield from (Region(axis, at, at + width) for at in np.flatnonzero(fits).tolist())


def may_be_equal(first: Any, second: Any) -> Any:
    """A quick look at single elements, which spares comparing most pairs of tensors."""
    return abs(first - second) <= _SAME_START * (1 + abs(second))


def covering(
    ours: Any, pieces: Iterable[Piece], is_free: Callable[[Piece], bool]
) -> list[Piece] | None:
    """Take pieces in the order given, until they make up the follower's tensor."""
    taken: list[Piece] = []
    left = ours.size
    for piece in filter(is_free, pieces):
        is_new = all(piece.leader != each.leader for each in taken)
        if is_new and not any(piece.ours is None or piece.ours.overlaps(e.ours) for e in taken):
            taken.append(piece)
            left -= piece.own_part(ours).size
            if not left:
                return taken
    return None
