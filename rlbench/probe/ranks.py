"""Notes a process's rank in torch.distributed, and when it reaches each call that all ranks make.

The ranks make those calls in one order, so the nth shows who was waiting for whom. That holds on a
GPU too, where the call itself returns at once.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.log import EventKind

_COLLECTIVES = (
    *("all_reduce", "all_gather", "all_gather_into_tensor", "all_gather_object", "barrier"),
    *("broadcast", "broadcast_object_list", "reduce_scatter_tensor"),
)
_replicas: weakref.WeakSet[Any] = weakref.WeakSet()  # the modules that average their gradients


def watch(torch: Any) -> None:
    """A process that joins no group pays nothing."""
    library = torch.distributed
    if not library.is_available():
        return
    join = library.init_process_group

    @functools.wraps(join)
    def join_and_note(*given: Any, **named: Any) -> None:
        join(*given, **named)
        state.log.go_on_as(library.get_rank())
        _watch_replicas(torch)

    library.init_process_group = join_and_note
    for name in (each for each in _COLLECTIVES if hasattr(library, each)):
        setattr(library, name, _watched_collective(library, getattr(library, name)))


def _arrive() -> None:
    state.log.write(EventKind.COLLECTIVE, 0, state.clock())


def _watched_collective(library: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    names = list(inspect.signature(original).parameters)

    @functools.wraps(original)
    def collective(*given: Any, **named: Any) -> Any:
        if not state.is_traced():
            arguments = dict(zip(names, given), **named)
            is_of_all_ranks = arguments.get("group") in (None, library.group.WORLD)
            if is_of_all_ranks and not arguments.get("async_op"):
                _arrive()
        return original(*given, **named)

    return collective


@functools.lru_cache(maxsize=None)
def _watch_replicas(torch: Any) -> None:
    """DistributedDataParallel makes its calls in C++: in a backward pass, and for its buffers."""
    kind, backward = torch.nn.parallel.DistributedDataParallel, torch.autograd.backward
    construct, share_buffers = kind.__init__, kind._sync_buffers

    @functools.wraps(construct)
    def construct_and_note(module: Any, *given: Any, **named: Any) -> None:
        construct(module, *given, **named)
        _replicas.add(module)

    @functools.wraps(backward)
    def arrive_and_backward(*given: Any, **named: Any) -> None:
        if not state.is_traced() and any(each.require_backward_grad_sync for each in _replicas):
            _arrive()
        backward(*given, **named)

    def arrive_and_share_buffers(module: Any) -> None:
        if not state.is_traced():
            _arrive()
        share_buffers(module)

    kind.__init__, kind._sync_buffers = construct_and_note, arrive_and_share_buffers
    torch.autograd.backward = arrive_and_backward
