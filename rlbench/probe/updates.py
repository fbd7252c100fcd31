"""The learner: each step of a torch optimiser, or call of the function in `probe.update`."""

from __future__ import annotations

import functools
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.log import EventKind

FIRST_UPDATES = 20  # whose moves are recorded, for each tensor
# A move's payload begins with the tensor's size, the spacing of floats at its weights, and its
# gradient's share of the largest. The moves of some of its weights follow.
MOVE_HEAD = struct.Struct("<3d")

_KEPT_WEIGHTS = 128  # of each tensor, evenly spaced
_MOST_OPTIMISERS = 16  # later ones are only counted


class _Optimiser:
    def __init__(self, number: int) -> None:
        self.number = number
        self.start = 0.0
        self.moves: dict[int, int] = {}  # by tensor, how many are recorded
        self.before: list[tuple[int, Any, Any, float]] = []  # tensors, their weights and gradients
        self.moving = b""  # for each tensor, whether it has a gradient


_optimisers: weakref.WeakKeyDictionary[Any, _Optimiser] = weakref.WeakKeyDictionary()
_count = 0


def _write_update(number: int, start: float, payload: bytes = b"") -> None:
    is_aside = threading.current_thread() is not threading.main_thread()
    state.log.write(EventKind.UPDATE, number, start, state.clock() - start, 0, 0, is_aside, payload)
    if state.after_update:
        state.after_update()


def watched_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function whose calls are the updates."""

    @functools.wraps(function)
    def update(*given: Any, **named: Any) -> Any:
        start = state.clock()
        result = function(*given, **named)
        _write_update(_MOST_OPTIMISERS, start)
        return result

    state.log.write(EventKind.OPTIMISER, 0, state.clock())
    return update


def _note_unseen() -> bool:
    state.log.write(EventKind.OPTIMISER, 0, state.clock(), flag=True)
    return True


# So torch.compile calls it while it traces, and leaves it out of the graph.
_note_unseen._dynamo_marked_constant = True  # type: ignore[attr-defined]


def watch_optimisers(library: Any) -> None:
    """`library` is torch.optim.optimizer, which has had hooks for all optimisers since 2.0."""
    if not hasattr(library, "register_optimizer_step_pre_hook"):
        return
    torch, construct = sys.modules["torch"], library.Optimizer.__init__

    @functools.wraps(construct)
    def note_and_construct(*given: Any, **named: Any) -> None:
        state.log.write(EventKind.OPTIMISER, 0, state.clock())
        construct(*given, **named)

    def before(optimiser: Any, given: Any, named: Any) -> None:
        if torch._dynamo.is_compiling() if is_old else torch.compiler.is_compiling():
            _note_unseen()
        else:
            _before_step(torch, optimiser)

    def after(optimiser: Any, given: Any, named: Any) -> None:
        if not (torch._dynamo.is_compiling() if is_old else torch.compiler.is_compiling()):
            _after_step(optimiser)

    is_old = tuple(map(int, sys.modules["torch.version"].__version__.split(".")[:2])) < (2, 3)
    library.Optimizer.__init__ = note_and_construct
    library.register_optimizer_step_pre_hook(before)
    library.register_optimizer_step_post_hook(after)


def _before_step(torch: Any, optimiser: Any) -> None:
    global _count
    seen = _optimisers.get(optimiser)
    if seen is None:
        seen = _optimisers[optimiser] = _Optimiser(min(_count, _MOST_OPTIMISERS))
        _count += 1
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        _note_unseen()  # the graph's replays will be the updates
    elif state.is_compared and seen.number < _MOST_OPTIMISERS:
        try:
            _note_weights(seen, optimiser)
        except Exception:  # such as sharded tensors
            seen.before = []
            _note_unseen()
    seen.start = state.clock()


def _note_weights(seen: _Optimiser, optimiser: Any) -> None:
    tensors = [tensor for group in optimiser.param_groups for tensor in group["params"]]
    seen.moving = bytes(tensor.grad is not None for tensor in tensors)
    for number, tensor in enumerate(tensors):
        is_wanted = seen.moves.get(number, 0) < FIRST_UPDATES
        if is_wanted and tensor.grad is not None and tensor.numel():
            gradient = tensor.grad.coalesce().values() if tensor.grad.is_sparse else tensor.grad
            seen.before.append((number, tensor, _sample(tensor), float(gradient.abs().max())))


def sample_of(flat: Any, size: int) -> Any:
    """Some of a tensor's weights. The stride is odd, so that it does not keep to one column."""
    return flat[:: size // _KEPT_WEIGHTS | 1][: 2 * _KEPT_WEIGHTS]


def _sample(tensor: Any) -> Any:
    return sample_of(tensor.detach().reshape(-1), tensor.numel()).cpu().double().clone()


def _after_step(optimiser: Any) -> None:
    seen = _optimisers[optimiser]
    before, seen.before = seen.before, []
    _write_update(seen.number, seen.start, seen.moving)
    largest = max((gradient for *_, gradient in before), default=0.0)
    for number, tensor, weights, gradient in before:
        move = _sample(tensor) - weights
        if gradient or move.any():
            seen.moves[number] = seen.moves.get(number, 0) + 1
            spacing = sys.modules["torch"].finfo(tensor.dtype).eps * float(weights.norm())
            head = MOVE_HEAD.pack(tensor.numel(), spacing, gradient / largest if largest else 1)
            payload = head + struct.pack(f"<{len(move)}d", *move.tolist())
            state.log.write(EventKind.MOVE, seen.number, state.clock(), 0, number, payload=payload)
