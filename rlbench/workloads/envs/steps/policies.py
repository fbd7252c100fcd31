"""The built-in policies, written once for the three array libraries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, Space

from rlbench.workloads.arrays import Array, Arrays, converted, tree_leaves, tree_map
from rlbench.workloads.envs.steps import spaces
from rlbench.workloads.envs.steps.legal import Choices

NETWORKS = {"mlp": (64, 2), "controller": (256, 3)}  # width and depth
BUILT_IN = ("random", "zero", "constant", *NETWORKS)
CYCLE = 1024  # batch steps after which random actions repeat
SPAN = 4096  # each step takes a window of a table this much longer than the batch
POOL = 262_147  # numbers in each pool; a prime, so that reusing the pool lines nothing up


def make_corpus(seed: int) -> dict[str, Array]:
    """Free of any space or batch size, so that every backend draws from the same numbers."""
    generator = np.random.default_rng(seed)
    return {
        "uniform": generator.random(POOL, np.float32),
        "offsets": generator.permutation(SPAN)[:CYCLE].astype(np.int32),
        "weights": generator.standard_normal(POOL, np.float32),
    }


@dataclass(frozen=True)
class Policy:
    """`act(data, observations, mask, step)`. JAX gets `data` as an argument, so cannot fold it."""

    data: Any
    act: Callable[[Any, Any, Array, Any], Any]
    is_open_loop: bool = False  # it never looks at the observations or the mask
    can_trace: bool = True
    reuses_actions: bool = True  # so that an env which changed them would change later ones
    reset: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Setting:
    """What a policy is built for."""

    arrays: Arrays
    num_envs: int
    observation_space: Space[Any]
    action_space: Space[Any]
    observations: Any  # an example batch
    mask: Array  # an example, or None

    @property
    def observation_size(self) -> int:
        """How many numbers one env's observation has."""
        leaves = spaces.numeric_leaves(self.observation_space, self.observations)
        return sum(math.prod(leaf.shape[1:]) for leaf in leaves)


def _offsets(arrays: Arrays, corpus: Mapping[str, Array]) -> Any:
    return arrays.convert(corpus["offsets"]) if arrays.name == "jax" else corpus["offsets"].tolist()


def _window(setting: Setting, data: Any, step: Any) -> Any:
    """A step's rows of a table. `data` is the table and the offsets."""
    table, offsets = data
    start, count = offsets[step % CYCLE], setting.num_envs
    return tree_map(lambda rows: setting.arrays.window(rows, start, count), table)


def _choices(setting: Setting) -> Choices:
    return Choices(setting.arrays, setting.action_space, setting.mask)


def random_policy(setting: Setting, corpus: Mapping[str, Array]) -> Policy:
    """A policy that plays actions which were drawn from the corpus beforehand."""
    arrays, rows, uniform = setting.arrays, setting.num_envs + SPAN, corpus["uniform"]
    offsets, window = _offsets(arrays, corpus), partial(_window, setting)
    table = spaces.random_actions(spaces.ranges_of(setting.action_space), uniform, rows)
    table = tree_map(arrays.convert, table)
    if setting.mask is None:
        data = table, offsets
        return Policy(data, lambda data, seen, mask, step: window(data, step), is_open_loop=True)
    choices, count = _choices(setting), setting.num_envs
    is_nested = isinstance(table, dict | tuple)  # so it may have parts that no mask covers
    units = arrays.convert(np.resize(uniform, (rows, len(choices.groups))))

    def act(data: Any, seen: Any, mask: Array, step: Any) -> Any:
        table, units, offsets = data
        others = window((table, offsets), step) if is_nested else None
        return choices.drawn(others, mask, arrays.window(units, offsets[step % CYCLE], count))

    return Policy((table, units, offsets), act)


def constant_policy(setting: Setting, action: Any) -> Policy:
    """`action` is one element of the space. Where it is illegal, the first legal one is played."""
    batch = tree_map(lambda one: np.repeat(np.asarray(one)[None], setting.num_envs, 0), action)
    data = tree_map(setting.arrays.convert, batch)
    if setting.mask is None:
        return Policy(data, lambda data, seen, mask, step: data, is_open_loop=True)
    choices = _choices(setting)
    return Policy(data, lambda data, seen, mask, step: choices.corrected(data, mask, lambda _: 0))


def chosen_action(space: Space[Any], policy: str, action: Any, corpus: Mapping[str, Array]) -> Any:
    """The one action that the `zero` or `constant` policy repeats."""
    ranges = spaces.ranges_of(space)
    if policy == "zero":
        return tree_map(lambda leaf: leaf.zero, ranges)
    if action is None:
        return tree_map(lambda rows: rows[0], spaces.random_actions(ranges, corpus["uniform"], 1))
    try:
        given = spaces.given_action(ranges, action)
    except (ValueError, TypeError, KeyError):
        given = None
    if given is None or not space.contains(given):
        raise ValueError(f"action {action!r} is not in the env's action space, {space}")
    return given


def _noise(leaves: list[spaces.Range], uniform: Array, rows: int) -> Array:
    """Added to a network's outputs, it turns the best action into a sampled one."""
    is_choice = [bool(leaf.choices) for leaf in leaves for _ in range(leaf.choices or leaf.size)]
    unit = np.resize(uniform, (rows, len(is_choice))).clip(1e-7)
    return np.where(
        is_choice, -np.log(-np.log(unit)), np.log(unit / (1 - unit))
    )  # Gumbel, logistic


def mlp_policy(
    setting: Setting, corpus: Mapping[str, Array], hidden: int, depth: int, sample: bool = False
) -> Policy:
    """A tanh network. It plays the best legal choice, or its outputs squashed into the bounds."""
    arrays, xp, count = setting.arrays, setting.arrays.module, setting.num_envs
    ranges = spaces.ranges_of(setting.action_space)

    choices = None if setting.mask is None else _choices(setting)
    masks_logits = choices is not None and isinstance(setting.action_space, Discrete)

    def width(leaf: spaces.Range) -> int:
        return leaf.choices or leaf.size

    def head(leaf: spaces.Range, start: int) -> Callable[[Array, Array], Array]:
        scale, columns, first = leaf.scaler(arrays), slice(start, start + width(leaf)), leaf.low

        def choose(outputs: Array, mask: Array) -> Array:
            logits = outputs[:, columns]
            if masks_logits:
                logits = xp.where(mask.reshape(count, -1), logits, -np.inf)
            best = logits.argmax(1)
            return arrays.cast(best + int(first) if first else best, leaf.dtype)

        if leaf.choices:
            return choose
        return lambda outputs, mask: scale(xp.tanh(outputs[:, columns]) * 0.5 + 0.5)

    def features(observations: Any) -> Array:
        leaves = spaces.numeric_leaves(setting.observation_space, observations)
        parts = [arrays.cast(leaf, np.float32).reshape(count, -1) for leaf in leaves]
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)

    heads = spaces.map_with_offsets(head, ranges, width)
    if not setting.observation_size:
        raise ValueError(
            f"a built-in network has no numbers to read in {setting.observation_space}"
        )
    sizes = [setting.observation_size, *[hidden] * depth]
    sizes.append(sum(map(width, tree_leaves(ranges))))

    def act(data: Any, observations: Any, mask: Array, step: Any) -> Any:
        (layers, noise), values = data, features(observations)
        for weight, bias in layers[:-1]:
            values = values @ weight
            values += bias  # in place: large temporaries go back to the system, and fault in anew
            values = xp.tanh(values) if arrays.name == "jax" else xp.tanh(values, out=values)
        outputs = values @ layers[-1][0] + layers[-1][1]
        if sample:
            outputs = outputs + _window(setting, noise, step)
        actions = tree_map(lambda head: head(outputs, mask), heads)
        if choices and not masks_logits:
            return choices.corrected(actions, mask, lambda share: share)
        return actions

    noise = None
    if sample:
        table = _noise(tree_leaves(ranges), corpus["uniform"], count + SPAN)
        noise = arrays.convert(table), _offsets(arrays, corpus)
    layers = tree_map(arrays.convert, seeded_layers(corpus["weights"], sizes))
    return Policy((layers, noise), act, reuses_actions=False)


def across(arrays: Arrays, setting: Setting, make: Callable[[Setting], Policy]) -> Policy:
    """A policy in other arrays than its env's. Each step copies observations and actions over."""
    inner = make(replace(setting, arrays=arrays))

    def act(data: Any, observations: Any, mask: Array, step: Any) -> Any:
        mask = None if mask is None else arrays.convert(mask)
        actions = inner.act(data, converted(arrays, observations), mask, step)
        return tree_map(setting.arrays.convert, actions)

    return Policy(inner.data, act, can_trace=False, reuses_actions=False)


def seeded_layers(pool: Array, sizes: list[int]) -> list[tuple[Array, Array]]:
    """The weights and biases of a network, from the corpus's pool of numbers."""
    layers, used = [], 0
    for inputs, outputs in pairwise(sizes):
        values = np.resize(np.roll(pool, -used), (inputs + 1, outputs))
        layers.append((values[1:] * np.float32(inputs**-0.5), values[0] * np.float32(0.01)))
        used += values.size
    return layers
