"""Counts the updates: each step of a torch optimiser, or call of the function in `probe.update`."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.log import EventKind


class _Stepping(threading.local):
    start = 0.0


_stepping = _Stepping()


def _write_update(start: float) -> None:
    is_background = threading.current_thread() is not threading.main_thread()
    state.log.write(EventKind.UPDATE, 0, start, state.clock() - start, flag=is_background)
    if state.after_update:
        state.after_update()


def watched_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function whose calls are the updates."""

    @functools.wraps(function)
    def update(*given: Any, **named: Any) -> Any:
        start = state.clock()
        result = function(*given, **named)
        _write_update(start)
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
    if state.settings.update or not hasattr(library, "register_optimizer_step_pre_hook"):
        return
    construct = library.Optimizer.__init__

    @functools.wraps(construct)
    def note_and_construct(*given: Any, **named: Any) -> None:
        state.log.write(EventKind.OPTIMISER, 0, state.clock())
        construct(*given, **named)

    library.Optimizer.__init__ = note_and_construct
    library.register_optimizer_step_pre_hook(_before_step)
    library.register_optimizer_step_post_hook(_after_step)


def is_compiling() -> bool:
    """Whether Dynamo is tracing this call."""
    torch = sys.modules["torch"]
    compiler: Any = getattr(torch, "compiler", None)  # it has the function since torch 2.3
    return bool((compiler if hasattr(compiler, "is_compiling") else torch._dynamo).is_compiling())


def is_captured() -> bool:
    """Whether a CUDA graph is being captured. Its replays will be the updates."""
    cuda = sys.modules["torch"].cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


def is_skipped(optimiser: Any) -> bool:
    """A GradScaler calls a fused optimiser even when the gradients have overflowed."""
    return bool(vars(optimiser).get("found_inf"))


def _before_step(optimiser: Any, given: Any, named: Any) -> None:
    if is_compiling() or is_captured():
        _note_unseen()
    else:
        _stepping.start = state.clock()


def _after_step(optimiser: Any, given: Any, named: Any) -> None:
    if not (is_compiling() or is_captured() or _is_known_to_be_skipped(optimiser)):
        _write_update(_stepping.start)


def _is_known_to_be_skipped(optimiser: Any) -> bool:
    """A timed run must not wait for a GPU to say so."""
    flag = vars(optimiser).get("found_inf")
    return flag is not None and (state.is_watched or not flag.is_cuda) and is_skipped(optimiser)
