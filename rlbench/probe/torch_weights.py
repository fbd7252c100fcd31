"""Finds the weights of a script that uses torch, their names, and the files they are saved to."""

from __future__ import annotations

import functools
import os
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from rlbench.probe import fingerprints, state, weights
from rlbench.probe.registry import calling_frames
from rlbench.probe.weights import Weights, notes

# The weights of modules are kept until the end, which a function's locals are not. Beyond this
# much, that could cost memory that the script needs.
_MOST_KEPT_BYTES = 2**26
_MOST_LEVELS = 6  # of containers in a checkpoint
_TF32 = 2.0**-10


class TorchWeights(Weights):
    def __init__(self, tensor: Any, name: str) -> None:
        self._tensor, key = weakref.ref(tensor, lambda _: _by_id.pop(key, None)), id(tensor)
        super().__init__(name, False, self._sample)
        _by_id[key] = self

    def _sample(self) -> Any:
        tensor = self._tensor()
        return None if tensor is None else _sample_of(tensor)


_by_id: dict[int, TorchWeights] = {}
_kept: list[Any] = []
_kept_bytes = 0
os.register_at_fork(after_in_child=_by_id.clear)


def recorded(tensor: Any, name: str = "a tensor") -> TorchWeights:
    """Return the record of a tensor, which begins now if it has none."""
    return _by_id.get(id(tensor)) or TorchWeights(tensor, name)


def in_numpy(tensor: Any) -> Any:
    """Return a tensor's values in single or double precision. On a CPU that is often no copy."""
    torch, tensor = sys.modules["torch"], tensor.detach()
    tensor = tensor.to_dense() if tensor.is_sparse else tensor
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return (tensor if tensor.dtype is torch.float64 else tensor.float()).cpu().numpy()


def _sample_of(tensor: Any) -> Any:
    return in_numpy(weights.sample_of(tensor.detach().reshape(-1)))


def watch(torch: Any) -> None:
    """Record the tensors of every optimiser and module, so that a step by hand shows too."""
    add_group = torch.optim.Optimizer.add_param_group

    @functools.wraps(add_group)
    def add_and_record(optimiser: Any, *given: Any, **named: Any) -> None:
        add_group(optimiser, *given, **named)
        tensors = list(optimiser.param_groups[-1]["params"])
        for tensor in tensors:
            recorded(tensor).history.is_optimised = True
        weakref.finalize(optimiser, _read_before_they_go, tensors).atexit = False

    torch.optim.Optimizer.add_param_group = add_and_record
    if register := getattr(
        torch.nn.modules.module, "register_module_parameter_registration_hook", None
    ):
        register(_on_new_parameter)
    if state.is_compared:
        _watch_saving(torch)
        _watch_autocast(torch)


def _read_before_they_go(tensors: list[Any]) -> None:
    for tensor in tensors:
        if found := _by_id.get(id(tensor)):
            found.note_last_values()


def _on_new_parameter(module: Any, name: str, tensor: Any) -> None:
    global _kept_bytes
    if tensor is None or sys.modules["torch"].nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return
    if _kept_bytes + (size := tensor.numel() * tensor.element_size()) <= _MOST_KEPT_BYTES:
        _kept_bytes += size + 2**14  # so that there is room for a few thousand at most
        _kept.append(tensor)
        recorded(tensor, f"{type(module).__name__}.{name}")


def note_first_update(tensors: list[Any]) -> None:
    """Name these tensors after the script's variables, and note their values and precision."""
    torch, names = sys.modules["torch"], _names()
    for tensor in tensors:
        found = recorded(tensor)
        found.history.name = names.get(id(tensor), found.history.name)
        found.before_first_update()
        weights.note_precision(torch.finfo(tensor.dtype).eps)
        if tensor.is_cuda and _uses_tf32(torch.backends, is_a_convolution=tensor.ndim > 2):
            weights.note_precision(_TF32)


def _uses_tf32(backends: Any, is_a_convolution: bool) -> bool:
    backend = backends.cudnn if is_a_convolution else backends.cuda.matmul
    if precision := getattr(getattr(backend, "conv", backend), "fp32_precision", None):
        return bool(precision == "tf32")
    return bool(backend.allow_tf32)  # before torch 2.9


def _names() -> dict[int, str]:
    """Name the weights that the calling frames can reach. An outer frame's names come first."""
    torch = sys.modules["torch"]
    names: dict[int, str] = {}
    frames = [each for each in calling_frames() if "/torch/" not in each.f_code.co_filename]
    scopes = [scope for each in frames[::-1] for scope in (each.f_locals, each.f_globals)]
    for name, value in (pair for scope in scopes for pair in _variables(scope, 2)):
        if issubclass(type(value), torch.nn.Module):
            for inner, tensor in value.named_parameters():
                names.setdefault(id(tensor), f"{name}.{inner}")
        elif issubclass(type(value), torch.Tensor):
            names.setdefault(id(value), name)
    return {key: re.sub(r"^self\.|\._orig_mod\b", "", name) for key, name in names.items()}


def _variables(scope: Mapping[str, Any], levels: int) -> Iterator[tuple[str, Any]]:
    """Yield a scope's variables, and then what their lists and plain objects hold."""
    items = list(scope.items())
    yield from items
    for name, value in items if levels > 1 else ():
        if type(value) in (list, tuple):
            yield from ((f"{name}[{at}]", each) for at, each in enumerate(value[:256]))
        elif type(value).__dictoffset__ and not issubclass(type(value), (type, type(sys))):
            inner = object.__getattribute__(value, "__dict__")  # a property could do anything
            yield from ((f"{name}.{key}", each) for key, each in _variables(inner, levels - 1))


def _watch_autocast(torch: Any) -> None:
    construct = torch.autocast.__init__

    @functools.wraps(construct)
    def construct_and_note(context: Any, *given: Any, **named: Any) -> None:
        construct(context, *given, **named)
        if context._enabled:
            _note_half_precision(context.fast_dtype is torch.bfloat16)

    torch.autocast.__init__ = construct_and_note


def _note_half_precision(is_bfloat16: bool) -> bool:
    weights.note_precision(2.0**-7 if is_bfloat16 else 2.0**-10)
    return True


# torch.compile then calls it while it traces, and leaves it out of the graph.
_note_half_precision._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _watch_saving(torch: Any) -> None:
    save = torch.save

    @functools.wraps(save)
    def save_and_note(obj: Any, f: Any, *given: Any, **named: Any) -> None:
        save(obj, f, *given, **named)
        try:
            if name := _file_name(f):
                prints = {
                    k: fingerprints.of_weights(_sample_of(e)) for k, e in _tensors(obj, "", 0)
                }
                notes.saved[name] = notes.updates, prints
        except Exception as error:
            weights.note_trouble(error)

    torch.save = save_and_note


def _file_name(file: Any) -> str | None:
    """Name a file alike in both arms. The digits in its folders are often a date or a process."""
    if member := getattr(file, "_zinfo", None):  # Stable-Baselines3 saves into a zip
        return member.filename
    path = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    if not isinstance(path, (str, os.PathLike)):
        return None
    path = os.path.relpath(path)
    folder, name = os.path.split(path)
    return name if path.startswith(os.pardir) else os.path.join(re.sub(r"\d+", "#", folder), name)


def _tensors(value: Any, name: str, level: int) -> Iterator[tuple[str, Any]]:
    torch = sys.modules["torch"]
    value = value.state_dict() if isinstance(value, torch.nn.Module) else value
    if isinstance(value, torch.Tensor):
        if value.is_floating_point() and value.numel() and not value.is_sparse:
            yield name or "the tensor", value
    elif isinstance(value, (Mapping, list, tuple)) and level < _MOST_LEVELS:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _tensors(item, f"{name}.{key}" if name else str(key), level + 1)
