"""What happens round a step of a torch optimiser, in a run whose outputs are compared."""

from __future__ import annotations

import numbers
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlbench.probe import state, torch_weights, updates, weights
from rlbench.probe.learner_notes import Point
from rlbench.probe.lockstep import learner
from rlbench.probe.lockstep.leader import Description
from rlbench.probe.torch_weights import in_numpy, recorded
from rlbench.worker.arrivals import when_imported
from rlbench.worker.places import users_line

_NO_SETTINGS = ("params", "initial_lr")  # a scheduler adds the second, and a schedule by hand not
_before: dict[int, Any] = {}  # by tensor, the leader's copy of its values before this step


class _Recorder(updates.StepObserver):
    def before(self, optimiser: Any, given: Any, named: Any) -> tuple[Any, Any]:
        """A closure makes the gradients only once the step has begun."""
        closure = given[0] if given else named.get("closure")
        if not callable(closure):
            _with_gradients(optimiser)
            return given, named

        def closure_and_look() -> Any:
            loss = closure()
            _with_gradients(optimiser)
            return loss

        if given:
            return (closure_and_look, *given[1:]), named
        return given, {**named, "closure": closure_and_look}

    def after(self, optimiser: Any) -> None:
        with weights.guarded():
            _record_move(optimiser)

    def note_unseen(self) -> None:
        weights.notes.has_unseen_updates = True


def watch(torch: Any) -> None:
    """Record the steps of all optimisers."""
    updates.observer = _Recorder()
    if state.settings.lockstep:  # compiled code stays compiled, but draws eager's numbers
        when_imported("torch._inductor.config", lambda e: setattr(e, "fallback_random", True))


def _settings_of(group: dict[str, Any]) -> dict[str, float]:
    """Return the numbers that say how an optimiser moves. Its flags only choose a kernel."""
    found, tensor = {}, sys.modules["torch"].Tensor
    for name, value in group.items():
        is_several = isinstance(value, (tuple, list))
        for at, each in enumerate(() if name in _NO_SETTINGS else value if is_several else [value]):
            is_a_number = isinstance(each, numbers.Real) and not isinstance(each, bool)
            if is_a_number or (isinstance(each, tensor) and each.numel() == 1):
                found[f"{name}[{at}]" if is_several else name] = float(each)
    return found


def _learning(optimiser: Any) -> Iterator[tuple[Any, dict[str, float]]]:
    """Yield the tensors that have a gradient, each with its settings."""
    for group in optimiser.param_groups:
        settings = _settings_of(group)
        yield from ((e, settings) for e in group["params"] if e.grad is not None and e.numel())


def _with_gradients(optimiser: Any) -> None:
    with weights.guarded():
        tensors = list(_learning(optimiser))
        if new := [each for each, _ in tensors if not recorded(each).history.snapshots]:
            torch_weights.note_first_update(new)
        if state.settings.lockstep:
            _exchange_gradients(tensors, vars(optimiser).get("grad_scale"))


def _exchange_gradients(tensors: list[tuple[Any, dict[str, float]]], scale: Any) -> None:
    """`scale` is a GradScaler's factor, which a fused optimiser takes out by itself."""
    torch, side = sys.modules["torch"], learner.side()
    for tensor, settings in tensors:
        if (found := recorded(tensor)).in_lockstep is None:
            first, points = in_numpy(tensor), [Point.GRADIENT, Point.MOVE]
            facts = list(settings), torch.finfo(tensor.dtype).eps, first, first.shape
            found.in_lockstep = side.meet(
                Description(found.history.name, points, *facts, first.dtype.str)
            )
    side.begin(Point.GRADIENT, weights.notes.updates + 1, users_line(), _draws())
    for tensor, settings in tensors:
        ours = in_numpy(tensor.grad if scale is None else tensor.grad / scale)
        theirs = side.exchange(recorded(tensor).in_lockstep, ours, settings)
        if theirs is not None and not tensor.grad.is_sparse:
            _put(theirs if scale is None else theirs * float(scale), tensor.grad)
        if side.needs_the_values_before and id(tensor) not in _before:
            _before[id(tensor)] = in_numpy(tensor).copy()
    side.end()


def _put(values: Any, tensor: Any) -> None:
    torch, tensor = sys.modules["torch"], tensor.detach()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    tensor.copy_(torch.from_numpy(np.asarray(values)))


def _draws() -> int:
    """Return a checksum of the global random generators, to tell when the arms drew differently."""
    torch = sys.modules["torch"]
    checksum = zlib.crc32(torch.get_rng_state().numpy())
    if torch.cuda.is_initialized():
        checksum = zlib.crc32(torch.cuda.get_rng_state().numpy(), checksum)
    return checksum


def _record_move(optimiser: Any) -> None:
    """Record the weights that have moved, once a follower has taken the leader's."""
    weights.notes.updates += 1
    tensors = [each for each in _learning(optimiser) if recorded(each[0]).history.snapshots]
    if state.settings.lockstep:
        side = learner.side()
        side.begin(Point.MOVE, weights.notes.updates, users_line())
        for tensor, _ in tensors:
            paired, before = recorded(tensor).in_lockstep, _before.pop(id(tensor), None)
            if (theirs := side.exchange(paired, in_numpy(tensor), {}, before)) is not None:
                _put(theirs, tensor)
        side.end()
    for tensor, settings in tensors:
        recorded(tensor).after_update(np.array([*settings.values()], np.float32).tobytes())
    weights.end_update()
