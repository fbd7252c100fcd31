"""Finds the weights of a script that uses torch, their names, and the files they are saved to."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from rlbench.probe import fingerprints, state, torch_graphs, weights
from rlbench.probe.registry import calling_frames
from rlbench.probe.weights import Weights, notes

# Weights are held until the end, which a function's locals are not. Beyond this much, that could
# cost memory that the script needs, so those of an optimiser go with it, and others are not seen.
_MOST_KEPT_BYTES = 2**26
_LEAST_BYTES = 2**14  # that a tensor counts for, so that a few thousand are held at most
_MOST_LEVELS = 6  # of containers in a checkpoint
_HELD_BY_US_ALONE = 2  # its record, and the call that counts
_TF32 = 2.0**-10


class TorchWeights(Weights):
    """It holds its tensor, since torch cannot swap one to which there is a weak reference."""

    def __init__(self, tensor: Any, name: str) -> None:
        global _kept_bytes
        super().__init__(name, False, self._sample)
        self.tensor, self.is_kept = tensor, _has_room_for(tensor)
        _kept_bytes += _bytes_of(tensor) if self.is_kept else 0
        _by_id[id(tensor)] = self

    def _sample(self) -> Any:
        return None if self.tensor is None else _sample_of(self.tensor)

    def let_go(self) -> None:
        """Stop holding the tensor. If it learns again, that begins another record."""
        _by_id.pop(id(self.tensor), None)
        self.tensor = None


_by_id: dict[int, TorchWeights] = {}
_kept_bytes = 0
_seed_at_import: int | None = None  # until a module is built under another
os.register_at_fork(after_in_child=_by_id.clear)


def _bytes_of(tensor: Any) -> int:
    return max(tensor.numel() * tensor.element_size(), _LEAST_BYTES)


def _has_room_for(tensor: Any) -> bool:
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy(tensor)  # so it has no size yet
    return not is_lazy and _kept_bytes + _bytes_of(tensor) <= _MOST_KEPT_BYTES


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
    global _seed_at_import
    _seed_at_import = torch.initial_seed()
    add_group = torch.optim.Optimizer.add_param_group

    @functools.wraps(add_group)
    def add_and_record(optimiser: Any, *given: Any, **named: Any) -> None:
        add_group(optimiser, *given, **named)
        records = list(map(recorded, optimiser.param_groups[-1]["params"]))
        for each in records:
            each.history.is_optimised = True
        weakref.finalize(optimiser, _let_large_ones_go, records).atexit = False
        _forget_discarded_modules()

    torch.optim.Optimizer.add_param_group = add_and_record
    modules = torch.nn.modules.module
    if hasattr(modules, "register_module_parameter_registration_hook"):  # since torch 2.0
        modules.register_module_parameter_registration_hook(_on_new_parameter)
    if state.is_compared:
        _watch_saving(torch)
        _watch_autocast(torch)


def _let_large_ones_go(records: list[TorchWeights]) -> None:
    for each in (each for each in records if not each.is_kept):
        each.note_last_values()
        each.let_go()


def _forget_discarded_modules() -> None:
    """A script may build a module for its shapes alone, before it has set its seed."""
    for each in list(_by_id.values()):
        if not each.history.is_optimised and sys.getrefcount(each.tensor) <= _HELD_BY_US_ALONE:
            each.let_go()


def _on_new_parameter(module: Any, name: str, tensor: Any) -> None:
    global _seed_at_import
    if state.is_traced():
        return
    if _seed_at_import not in (None, sys.modules["torch"].initial_seed()):
        _seed_at_import = None
        _forget_discarded_modules()
    if tensor is not None and not tensor.is_meta and _has_room_for(tensor):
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
            with contextlib.suppress(AttributeError):  # it is still being built
                for inner, tensor in value.named_parameters():
                    names.setdefault(id(tensor), f"{name}.{inner}")
        elif issubclass(type(value), torch.Tensor):
            names.setdefault(id(value), name)
    return {key: re.sub(r"^self\.|\._orig_mod\b", "", name) for key, name in names.items()}


def _variables(scope: Mapping[str, Any], levels: int) -> Iterator[tuple[str, Any]]:
    """Yield a scope's variables, and then what their lists, dicts and plain objects hold."""
    items = list(scope.items())
    yield from items
    for name, value in items if levels > 1 else ():
        if type(value) in (list, tuple):
            yield from ((f"{name}[{at}]", each) for at, each in enumerate(value[:256]))
        elif type(value) is dict and not name.startswith("__"):
            yield from (
                (f"{name}[{k!r}]", e) for k, e in list(value.items())[:256] if type(k) is str
            )
        elif not issubclass(type(value), (type, type(sys))):
            with contextlib.suppress(Exception):  # it has no attributes of its own
                inner = object.__getattribute__(value, "__dict__")  # a proxy could do anything
                yield from ((f"{name}.{key}", each) for key, each in _variables(inner, levels - 1))


def _watch_autocast(torch: Any) -> None:
    construct = torch.autocast.__init__

    @functools.wraps(construct)
    def construct_and_note(context: Any, *given: Any, **named: Any) -> None:
        construct(context, *given, **named)
        if context._enabled:
            _note_half_precision(context.fast_dtype is torch.bfloat16)

    torch.autocast.__init__ = construct_and_note


@torch_graphs.at_trace_time
def _note_half_precision(is_bfloat16: bool) -> bool:
    weights.note_precision(2.0**-7 if is_bfloat16 else 2.0**-10)
    return True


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
