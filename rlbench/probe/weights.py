"""Records the course of a learner's weights, whichever library holds them."""

from __future__ import annotations

import contextlib
import os
import pickle
import posix
import threading
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from rlbench.probe import fingerprints, state, torch_graphs
from rlbench.probe.learner_notes import SUFFIX, LearnerNotes, TensorHistory
from rlbench.probe.log import EventKind
from rlbench.worker.tracking.interpose import unwatched

_MOST_SAMPLED = 2**18  # weights of one tensor, so that a fingerprint takes about a millisecond
_MOST_TENSORS = 20_000  # a search over architectures makes new ones without end
_PICKLE_PROTOCOL = 4  # any Python that runs a script can write it


def sample_of(flat: Any, about: int = _MOST_SAMPLED) -> Any:
    """Take some of a flat tensor. The stride is odd, so that it does not keep to one column."""
    return flat[:: flat.shape[0] // about | 1]


class Weights:
    """One tensor that is being recorded."""

    def __init__(self, name: str, is_optimised: bool, read: Callable[[], Any]) -> None:
        """`read` returns a sample of the present values in NumPy, or None once they are gone."""
        self.history, self.read = TensorHistory(name, is_optimised), read
        self.checksum = 0  # as of its latest update, in a run that searches for its cut
        self.in_lockstep: Any = None  # what the Leader or the Follower keeps of it
        if not _recorded:
            _begin()
        if len(_recorded) < _MOST_TENSORS:
            _recorded.append(self)
            notes.tensors.append(self.history)
        else:
            notes.trouble = f"it has over {_MOST_TENSORS:,} tensors"

    def before_first_update(self) -> None:
        """Note the values that it starts from."""
        self.history.is_optimised = True
        self._take_snapshot()

    def after_update(self, settings: bytes = b"") -> None:
        """Count an update, which the optimiser made with these settings."""
        history = self.history
        history.updates += 1
        history.settings = zlib.crc32(settings, history.settings)
        if _is_a_power_of_two(history.updates):
            self._take_snapshot()
        if state.settings.cut.search_seconds:
            self.checksum = self._checksum()

    def _take_snapshot(self) -> None:
        history, values = self.history, fingerprints.of_weights(self.read())
        history.snapshots[history.updates] = notes.updates, values, history.settings

    def _checksum(self) -> int:
        sample = self.read()
        return 0 if sample is None else zlib.crc32(sample.tobytes(), self.history.settings)

    def note_last_values(self) -> None:
        """Read it for the last time, unless it is gone."""
        try:
            if (sample := self.read()) is not None:
                self.history.last = fingerprints.of_weights(sample)
                self.checksum = self._checksum()
        except Exception as error:  # such as a tensor that is sharded, or has no values yet
            if self.history.is_optimised:
                note_trouble(error)


notes = LearnerNotes()
_lock = threading.RLock()  # devices and learners call from threads of their own
before_saving: list[Callable[[], None]] = []
_recorded: list[Weights] = []


def note_trouble(error: Exception) -> None:
    """What the probe cannot read must not break the script, and must not pass for equal."""
    notes.trouble = notes.trouble or f"{type(error).__name__}: {error}".partition("\n")[0][:200]


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Work on the weights in one thread at a time, and note an error in place of raising it."""
    with _lock:
        try:
            yield
        except Exception as error:
            note_trouble(error)


def note_precision(spacing: float) -> None:
    """Note that the script computes with floats of this spacing at 1."""
    notes.precision = max(notes.precision, spacing)


def end_update() -> None:
    """All tensors of an update have been counted."""
    checksum = _checksum_of_all() if state.settings.cut.search_seconds else 0
    state.log.write(EventKind.WEIGHTS_MOVED, 0, state.clock(), value=checksum)
    if _is_a_power_of_two(notes.updates):  # so that a process that is killed leaves some notes
        save()


def _checksum_of_all() -> int:
    return sum(each.checksum for each in _recorded if each.history.updates)


def _is_a_power_of_two(number: int) -> bool:
    return number & (number - 1) == 0


def _begin() -> None:
    notes.rank, notes.has_a_late_end = state.rank(), bool(state.settings.cut.search_seconds)
    state.at_the_end.append(_finish)


def _finish() -> None:
    if _recorded and not notes.is_final:
        for each in list(_recorded):
            each.note_last_values()
        notes.checksum, notes.is_final = _checksum_of_all(), True
        save()


def save() -> None:
    """Write the notes as they are now."""
    for act in before_saving:
        act()
    notes.uses_torch_compile = torch_graphs.has_compiled
    notes.has_our_callbacks |= torch_graphs.has_other_graphs
    path = os.path.join(state.settings.folder, f"{os.getpid()}{SUFFIX}")
    temporary = f"{path}.{threading.get_ident()}-{notes.is_final}"  # a signal may interrupt this
    with unwatched():
        with open(temporary, "wb") as file:
            pickle.dump(notes, file, _PICKLE_PROTOCOL)
        posix.replace(temporary, path)


def _start_anew() -> None:
    """A forked child notes only the weights that it goes on to train."""
    global _lock
    _lock = threading.RLock()
    _recorded.clear()
    before_saving.clear()
    vars(notes).update(vars(LearnerNotes()))


os.register_at_fork(after_in_child=_start_anew)
