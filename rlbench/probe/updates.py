"""Counts the updates: each step of a torch optimiser, or call of the function in `probe.update`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from rlbench.model.cut import UPDATES
from rlbench.probe import state, torch_graphs
from rlbench.probe.log import EventKind


class StepObserver:
    """It is told of the steps of torch's optimisers, in a run whose outputs are compared."""

    def before(self, optimiser: Any, given: Any, named: Any) -> tuple[Any, Any]:
        """Return the arguments that the step is to get."""
        return given, named

    def after(self, optimiser: Any) -> None:
        """The weights have moved."""

    def note_unseen(self) -> None:
        """Steps are made in a graph, where nothing can be read."""


observer = StepObserver()
_stepping: set[int] = set()  # the optimisers, since a subclass's step may call its base's


def _count_update(start: float | None = None) -> None:
    now, is_background = state.clock(), threading.current_thread() is not threading.main_thread()
    start = start or now
    state.log.write(EventKind.UPDATE, 0, start, now - start, flag=is_background)
    if state.heartbeat:
        state.heartbeat()
    if state.after_update:
        state.after_update()
    if state.after_work and state.settings.unit == UPDATES:
        state.after_work(1)


def watched_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function whose calls are the updates."""

    @functools.wraps(function)
    def update(*given: Any, **named: Any) -> Any:
        if state.is_traced():
            torch_graphs.after_each_run(_count_update)
            return function(*given, **named)
        start = state.clock()
        result = function(*given, **named)
        _count_update(start)
        return result

    state.log.write(EventKind.OPTIMISER, 0, state.clock())
    return update


def watch_optimisers(library: Any) -> None:
    """`library` is torch.optim.optimizer, which has wrapped every class's step since 2.0.

    Ours goes round that wrapper. torch's own hooks lie within it, where Dynamo would trace them.
    """
    if not hasattr(library.Optimizer, "profile_hook_step"):
        return
    construct, with_hooks = library.Optimizer.__init__, library.Optimizer.profile_hook_step

    @functools.wraps(construct)
    def note_and_construct(*given: Any, **named: Any) -> None:
        if not state.is_traced():
            state.log.write(EventKind.OPTIMISER, 0, state.clock())
        construct(*given, **named)

    library.Optimizer.__init__ = note_and_construct
    library.Optimizer.profile_hook_step = staticmethod(lambda step: _watched_step(with_hooks(step)))


def _watched_step(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def step(optimiser: Any, *given: Any, **named: Any) -> Any:
        if state.is_traced():
            torch_graphs.break_if_watched()
            torch_graphs.after_each_run(_count_step_in_a_graph)
            return original(optimiser, *given, **named)
        if id(optimiser) in _stepping or _is_known_to_be_skipped(optimiser):
            return original(optimiser, *given, **named)
        start = state.clock()
        given, named = observer.before(optimiser, given, named)
        _stepping.add(id(optimiser))
        try:
            result = original(optimiser, *given, **named)
        finally:
            _stepping.discard(id(optimiser))
        observer.after(optimiser)
        if not state.settings.update:
            _count_update(start)
        return result

    return step


def _count_step_in_a_graph() -> None:
    observer.note_unseen()
    if not state.settings.update:
        _count_update()


def _is_known_to_be_skipped(optimiser: Any) -> bool:
    """A GradScaler calls a fused optimiser even when the gradients have overflowed.

    A timed run must not wait for a GPU to say so.
    """
    flag = vars(optimiser).get("found_inf")
    return flag is not None and (state.is_watched or not flag.is_cuda) and bool(flag)
