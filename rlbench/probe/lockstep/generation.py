"""Gives the follower the leader's completions, so that both learn from the same tokens."""

from __future__ import annotations

import pickle
import struct
import sys
from collections import Counter
from typing import Any

from rlbench.probe.lockstep import role
from rlbench.probe.lockstep.channel import Signal, Topic

_SIZE = struct.Struct("<Q")
_sent: Counter[Topic] = Counter()  # or taken
_parted: set[str] = set()  # the sources whose calls cannot be paired, which then run freely


def in_step(key: str, tokens: list[Any], result: Any) -> tuple[list[Any], Any]:
    """Return the tokens to record, and the result that the script is to get.

    Once one token differs, the rest of its completion says nothing. So only that one is recorded.
    """
    own = role.own()
    partner = own.other_keys.get(key, key)
    if partner is None or key in _parted:
        return tokens, result
    if own.leads:
        _send(partner, (tokens, _pickled(result), _generators()))
        return tokens, result
    theirs, pickled, generators = _take(partner) or ([], None, [])
    if len(theirs) != len(tokens):
        _parted.add(key)
    if key in _parted or theirs == tokens or pickled is None:
        return tokens, result
    _restore(generators)  # a completion of another length has drawn more or fewer numbers
    return list(map(_with_the_first_other_token, theirs, tokens)), pickle.loads(pickled)


def _with_the_first_other_token(theirs: list[int], ours: list[int]) -> list[int]:
    at = next((at for at, pair in enumerate(zip(theirs, ours)) if pair[0] != pair[1]), None)
    return ours if at is None else [*theirs[:at], ours[at], *theirs[at + 1 :]]


def _pickled(result: Any) -> bytes | None:
    try:
        return pickle.dumps(result)
    except Exception:  # the follower then keeps its own
        return None


def _generators() -> list[bytes]:
    torch = sys.modules["torch"]
    libraries = [torch, torch.cuda][: 1 + torch.cuda.is_initialized()]
    return [each.get_rng_state().numpy().tobytes() for each in libraries]


def _restore(generators: list[bytes]) -> None:
    torch = sys.modules["torch"]
    for library, saved in zip([torch, torch.cuda][: 1 + torch.cuda.is_initialized()], generators):
        library.set_rng_state(torch.frombuffer(bytearray(saved), dtype=torch.uint8))


def _next(name: str, size: int) -> tuple[Topic, int]:
    """A stream's messages have one size, so each goes to that of the next power of two."""
    topic = Topic(name, 1 << (size - 1).bit_length())
    _sent[topic] += 1
    return topic, _sent[topic] - 1


def _send(key: str, value: Any) -> None:
    message = pickle.dumps(value)
    role.sender().send(*_next(f"size-{key}", _SIZE.size), _SIZE.pack(len(message)))
    topic, index = _next(f"tokens-{key}", len(message))
    role.sender().send(topic, index, message.ljust(topic.size))


def _take(key: str) -> Any:
    receiver = role.receiver()
    receiver.signals[Signal.STEPS] += 1
    size = receiver.take(*_next(f"size-{key}", _SIZE.size))
    message = size and receiver.take(*_next(f"tokens-{key}", *_SIZE.unpack(size)))
    return message and pickle.loads(message)
