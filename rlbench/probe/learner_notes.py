"""What a process notes about its learner. It writes them to a file of their own, beside its log."""

from __future__ import annotations

import enum
import io
import pickle
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlbench.probe.fingerprints import Fingerprint

SUFFIX = ".learner"
SINGLE_PRECISION = 2.0**-23
# Of an action, a gradient or a move. Edits that only round differently stay under a tenth of this,
# and changes to an agent reach thirty times as much.
LIMIT = 0.01


@dataclass
class TensorHistory:
    """The course of one tensor of weights."""

    name: str
    is_optimised: bool  # otherwise it only belongs to a module, and may be trained by hand
    updates: int = 0  # in which it had a gradient
    settings: int = 0  # a running checksum of its optimiser's numeric settings
    # Its values before its first update, and after its updates 1, 2, 4, 8 and so on. Each comes
    # with the number of the process's update, and with `settings` as they were then.
    snapshots: dict[int, tuple[int, Fingerprint, int]] = field(default_factory=dict)
    last: Fingerprint | None = None  # at the end of the run, or at its cut

    @property
    def has_learned(self) -> bool:
        """Whether it changed, or may have changed in updates that were not seen."""
        seen = [each for _, each, _ in self.snapshots.values()] + [self.last] * bool(self.last)
        return not self.snapshots or len({each.checksum for each in seen if each}) > 1


class Point(enum.IntEnum):
    """What lockstep compares in an update."""

    GRADIENT = 0
    MOVE = 1
    SETTING = 2

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Early Pythons 3.11 would pickle it through `getattr`, which `decoded` refuses."""
        return Point, (int(self),)


class Stray(NamedTuple):
    """An update in which the follower was further from the leader than rounding usually is."""

    update: int
    point: Point
    name: str  # of the worst tensor, or of the setting
    error: float
    expected: float  # the element that differs most, in the leader
    actual: float
    line: str
    may_be_a_tip: bool  # the gradients were not the leader's, so a kink could have caused it


@dataclass
class Following:
    """How the follower's updates compared with the leader's."""

    strays: list[Stray] = field(default_factory=list)
    largest_error: float = 0.0  # of those that are no strays
    first_rounded_gradient: int | None = None  # the first update with such an error
    # For each `stride` of updates, the largest errors of a gradient and of a move.
    errors: list[list[float]] = field(default_factory=list)
    stride: int = 1
    coarse_moves: int = 0  # updates that were off, but by no more than the floats' spacing
    first_other_draws: int | None = None  # the update at which the random generators parted
    updates_by_stream: dict[str, int] = field(default_factory=dict)  # of the tensor that follows it
    unmatched: str | None = None  # a tensor that the leader does not have
    has_another_layout: bool = False  # some of its tensors are stacked, joined or transposed


@dataclass
class LearnerNotes:
    rank: str = ""  # in a distributed training
    updates: int = 0  # of all optimisers
    is_final: bool = False  # otherwise the process was killed, and these are its last notes
    tensors: list[TensorHistory] = field(default_factory=list)
    has_a_late_end: bool = False  # its cut was chosen afterwards, so it ran on beyond that
    checksum: int = 0  # of all optimised weights and their settings, at the end
    # By file, the updates before its last `torch.save`, and the tensors in that.
    saved: dict[str, tuple[int, dict[str, Fingerprint]]] = field(default_factory=dict)
    precision: float = SINGLE_PRECISION  # the spacing at 1 of the coarsest floats in use
    has_unseen_updates: bool = False  # an optimiser stepped in a CUDA graph
    has_our_callbacks: bool = False  # in compiled code, where they can change the rounding
    uses_torch_compile: bool = False  # which draws other numbers in lockstep than when free
    trouble: str | None = None  # why some weights could not be read
    # A leader's tensors that learned: by stream, the name and the number of updates.
    led: dict[str, tuple[str, int]] = field(default_factory=dict)
    following: Following | None = None


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """A script's process has the package under another name, and may name no other class."""
        return getattr(sys.modules[__name__], name)


def decoded(pickled: bytes) -> LearnerNotes:
    """Read what a process wrote."""
    return _Unpickler(io.BytesIO(pickled)).load()
