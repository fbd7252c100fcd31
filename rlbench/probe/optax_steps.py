"""Counts the updates that optax makes in a watched run, and records the weights that they move."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlbench.model.cut import UPDATES
from rlbench.probe import jax_runtime, state, weights
from rlbench.probe.learner_notes import Point
from rlbench.probe.lockstep import learner
from rlbench.probe.lockstep.leader import Description
from rlbench.probe.lockstep.matching import distance, length
from rlbench.probe.lockstep.traced import through_the_host
from rlbench.probe.log import EventKind
from rlbench.probe.registry import call_site
from rlbench.worker.places import users_line

# These make a whole move of a gradient that is all rounding, so they must get the leader's.
_ADAPTIVE = (
    *("adam", "amsgrad", "adamax", "adadelta", "adan", "belief", "lion", "novograd", "radam"),
    *("rms", "rss", "stddev", "yogi"),
)
_SAME_NETWORK = 0.5  # of its length. Two that began independently are 1.4 apart.
_TF32 = 2.0**-10


class _Tree(NamedTuple):
    """The floats of a pytree. They go to the host as one flat array, which is far quicker."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    spacings: tuple[float, ...]

    @staticmethod
    def of(tree: Any) -> tuple[_Tree, list[Any]]:
        jax = sys.modules["jax"]
        found = [each for each in jax.tree_util.tree_leaves_with_path(tree) if _is_float(each[1])]
        names = ("".join(map(_step_of, path)).lstrip(".") or "the weights" for path, _ in found)
        leaves = [jax.numpy.asarray(leaf) for _, leaf in found]
        spacings = (float(jax.numpy.finfo(each.dtype).eps) for each in leaves)
        return _Tree((*names,), (*(each.shape for each in leaves),), (*spacings,)), leaves

    def split(self, flat: Any) -> list[Any]:
        """Take a flat array apart again. The axes that `vmap` added stay in front."""
        ends = list(itertools.accumulate(map(math.prod, self.shapes)))
        parts = zip([0, *ends], ends, self.shapes)
        return [
            flat[..., start:end].reshape(flat.shape[:-1] + shape) for start, end, shape in parts
        ]

    def put_back(self, flat: Any, tree: Any) -> Any:
        """Return the pytree with these floats in place of its own."""
        parts = iter(self.split(flat))
        jax = sys.modules["jax"]
        return jax.tree.map(
            lambda each: (
                next(parts).astype(jax.numpy.result_type(each)) if _is_float(each) else each
            ),
            tree,
        )


def _step_of(key: Any) -> str:
    return f".{key.key}" if isinstance(getattr(key, "key", None), str) else str(key)


def _is_float(leaf: Any) -> bool:
    numpy = sys.modules["jax"].numpy
    return bool(numpy.issubdtype(numpy.result_type(leaf), np.floating) and numpy.size(leaf))


def _flat(leaves: list[Any]) -> Any:
    numpy = sys.modules["jax"].numpy
    return numpy.concatenate([numpy.zeros(0, "float32"), *(each.reshape(-1) for each in leaves)])


class _Network:
    """Weights that are updated together. Only their values identify them in a program."""

    def __init__(self, latest: Any) -> None:
        self.latest = latest
        self.tensors: list[Any] = []


def _network_of(known: list[_Network], before: Any) -> _Network:
    """Find the network that the last update left like this, or else begin a new one."""
    gaps = [distance(before, each.latest) for each in known]
    if not gaps or min(gaps) > _SAME_NETWORK * length(before):
        known.append(_Network(before))
        return known[-1]
    return known[gaps.index(min(gaps))]


def watch_updates(library: Any) -> None:
    """Every optimiser's step ends in `apply_updates`."""
    original = library.apply_updates
    are_the_work = state.settings.unit == UPDATES and not state.settings.update

    @functools.wraps(original)
    def apply_updates(params: Any, updates: Any) -> Any:
        if are_the_work:
            jax_runtime.note_work()
        moved = original(params, updates)
        if state.is_watched:
            moved = _watched_move(params, moved)
        if are_the_work:
            jax_runtime.end_work(moved)
        return moved

    if state.is_watched or are_the_work:
        library.apply_updates = apply_updates
    if state.is_compared:
        _watch_products()


def _watched_move(params: Any, moved: Any) -> Any:
    """Hand an update to the host, and return the weights that are to come of it."""
    tree, compared = None, None
    if state.is_compared:
        (tree, before), after = _Tree.of(params), _Tree.of(moved)[1]
        if state.settings.lockstep and after:
            change = functools.partial(_exchange_moves, tree, users_line())
            (flat,) = through_the_host(change, [_flat(after)], _flat(before))
            moved = tree.put_back(flat, moved)
            after = _Tree.of(moved)[1]
        samples = [[weights.sample_of(e.reshape(-1)) for e in each] for each in (before, after)]
        tree = tree._replace(shapes=(*(each.shape for each in samples[0]),))
        compared = list(map(_flat, samples))
        _note_numerics(tree)
    record = functools.partial(_record_update, tree)
    jax_runtime.on_the_host(record, (jax_runtime.device_number(), compared))
    return moved


def _note_numerics(tree: _Tree) -> None:
    jax = sys.modules["jax"]
    weights.notes.has_our_callbacks = True
    weights.note_precision(max(tree.spacings, default=0.0))
    is_exact = jax.config.jax_default_matmul_precision in ("highest", "float32")
    if jax.default_backend() != "cpu" and not is_exact:
        weights.note_precision(_TF32)


def _watch_products() -> None:
    """A network may keep its weights in single precision, and compute in half."""
    jax = sys.modules["jax"]

    def bind_and_note(bind: Any, left: Any, *given: Any, **named: Any) -> Any:
        if _is_float(left):
            weights.note_precision(float(jax.numpy.finfo(jax.numpy.result_type(left)).eps))
        return bind(left, *given, **named)

    for primitive in (jax.lax.dot_general_p, jax.lax.conv_general_dilated_p):
        primitive.bind = functools.partial(bind_and_note, primitive.bind)


_recorded: dict[Any, list[_Network]] = {}
_has_updated = False


def _record_update(tree: _Tree | None, arrays: Any) -> None:
    device = np.asarray(arrays[0])
    if tree is not None:
        _record_weights(tree, device, arrays[1])
    # Each training under a `vmap` has its own updates. Several devices make the same ones.
    if not (state.settings.update or device.min()):
        with jax_runtime.lock:
            _count_updates(device.size)


def _count_updates(count: int) -> None:
    global _has_updated
    if jax_runtime.has_stepped and not _has_updated:  # the cut may not know of those steps yet
        state.after_update = None
    _has_updated = True
    for _ in range(count):
        state.log.write(EventKind.UPDATE, 0, state.clock(), value=True)
        if state.after_update:
            state.after_update()
    if state.settings.unit == UPDATES:
        jax_runtime.count(count)


def _record_weights(tree: _Tree, device: Any, flats: Any) -> None:
    with weights.guarded():
        before, after = map(np.array, flats)
        network = _network_of(_recorded.setdefault((tree, before.shape, device.min()), []), before)
        if not network.tensors:
            for at, name in enumerate(tree.names):
                read = functools.partial(_latest_values, tree, network, at)
                network.tensors.append(weights.Weights(name, True, read))
                network.tensors[-1].before_first_update()
        network.latest = after
        weights.notes.updates += 1
        for each in network.tensors:
            each.after_update()
        weights.end_update()


def _latest_values(tree: _Tree, network: _Network, at: int) -> Any:
    start = sum(map(math.prod, tree.shapes[:at]))
    return network.latest[..., start : start + math.prod(tree.shapes[at])]


_paired: dict[Any, Any] = {}
_moves = [0]  # that have been exchanged. The callbacks that count updates may run later.


def _exchange_moves(tree: _Tree, line: str, device: int, flats: list[Any], before: Any) -> Any:
    after = flats[0].copy()
    with weights.guarded():
        side, starts, sample = learner.side(), tree.split(before), weights.sample_of(before.ravel())
        network = _network_of(_paired.setdefault((tree, before.shape, device), []), sample)
        network.tensors = network.tensors or [
            side.meet(Description(name, [Point.MOVE], [], spacing, e, e.shape, e.dtype.str))
            for name, spacing, e in zip(tree.names, tree.spacings, starts)
        ]
        _moves[0] += 1
        side.begin(Point.MOVE, _moves[0], line)
        _exchange(network.tensors, tree.split(after), {}, starts)
        network.latest = weights.sample_of(after.ravel()).copy()
    return [after]


def _exchange(tensors: list[Any], ours: list[Any], settings: Any, starts: list[Any]) -> None:
    """`ours` are views, which get the leader's values."""
    side = learner.side()
    for tensor, values, start in zip(tensors, ours, starts):
        if (theirs := side.exchange(tensor, values, settings, start)) is not None:
            values[...] = theirs
    side.end()


def watch_transformations(library: Any) -> None:
    """In lockstep, exchange the gradients that an adaptive optimiser gets, and all settings."""
    if state.settings.lockstep:
        for name in (
            f"scale_by_{each}" for each in _ADAPTIVE if hasattr(library, f"scale_by_{each}")
        ):
            setattr(library, name, _exchanging(getattr(library, name), Point.GRADIENT))
        library.scale_by_learning_rate = _exchanging(library.scale_by_learning_rate, Point.SETTING)


def _exchanging(make: Callable[..., Any], point: Point) -> Callable[..., Any]:
    @functools.wraps(make)
    def make_exchanging(*given: Any, **named: Any) -> Any:
        made, arguments = make(*given, **named), inspect.signature(make).bind(*given, **named)
        arguments.apply_defaults()

        def update(gradients: Any, own_state: Any, *rest: Any, **extras: Any) -> Any:
            settings = _settings_among(arguments.arguments, own_state)
            tree, leaves = _Tree.of(gradients)
            if leaves:
                key = point, tree, _place_in_the_program((point, tree))
                change = functools.partial(_exchange_gradients, key, users_line())
                (flat,) = through_the_host(change, [_flat(leaves)], settings)
                gradients = tree.put_back(flat, gradients)
            return made.update(gradients, own_state, *rest, **extras)

        return made._replace(update=update)

    return make_exchanging


def _settings_among(arguments: dict[str, Any], own_state: Any) -> dict[str, Any]:
    jax, found = sys.modules["jax"], {}
    for name, value in arguments.items():
        value = value(own_state.count) if name == "learning_rate" and callable(value) else value
        if isinstance(value, (numbers.Real, jax.Array)) and not isinstance(value, bool):
            found[name] = jax.numpy.asarray(value, "float32")
    return found


_sites: dict[Any, list[int]] = {}


def _place_in_the_program(key: Any) -> int:
    """Tell apart twin networks in one program, since XLA may update them in either order."""
    if (program := jax_runtime.program_being_traced()) is None:
        return 0
    sites, site = _sites.setdefault((program, key), []), call_site()
    sites += [site] * (site not in sites)
    return sites.index(site)


def _exchange_gradients(key: Any, line: str, device: int, flats: list[Any], given: Any) -> Any:
    """Gradients come without their weights, so they are paired by their names and shapes."""
    (point, tree, place), flat = key, flats[0].copy()
    with weights.guarded():
        side, settings = learner.side(), {name: float(e.mean()) for name, e in given.items()}
        ours = tree.split(flat) if point is Point.GRADIENT else [np.zeros(1, flat.dtype)]
        if (key, flat.shape, device) not in _paired:
            label = f"{tree.names}{tree.shapes}{place}-{device}"
            _paired[key, flat.shape, device] = [
                side.meet(
                    Description(name, [point], [*settings], 0, None, e.shape, e.dtype.str, label)
                )
                for name, e in zip(tree.names, ours)
            ]
        side.begin(point, _moves[0] + 1, line)
        _exchange(_paired[key, flat.shape, device], ours, settings, [None] * len(ours))
    return [flat]
