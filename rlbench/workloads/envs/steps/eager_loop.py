"""Drives a BatchEnv: one Python call per batch step."""

from __future__ import annotations

from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.workloads.arrays import Array, to_numpy, tree_map
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.steps.policies import CYCLE, Policy


def _add_in_place(totals: Totals, reward: Array, terminated: Array, truncated: Array) -> Totals:
    rewards, episodes = totals
    rewards += reward
    episodes += terminated | truncated
    return totals


def _copy(values: Array) -> Array:
    return values.clone() if hasattr(values, "clone") else values.copy()


class EagerLoop:
    def __init__(self, env: BatchEnv, policy: Policy, steps: int) -> None:
        self._env, self._policy = env, policy
        self._script = None
        if policy.is_open_loop:  # views into one table
            self._script = [
                policy.act(policy.data, None, None, t) for t in range(min(steps, CYCLE))
            ]
        self._add, self._step_env = _add_in_place, env.step
        if env.may_change_actions and policy.reuses_actions and env.arrays.name != "jax":
            is_nested = isinstance(env.action_space, spaces.Dict | spaces.Tuple)
            copy = partial(tree_map, _copy) if is_nested else _copy
            self._step_env = lambda actions: env.step(copy(actions))
        if env.arrays.name == "jax":
            import jax

            self._add = jax.jit(lambda t, r, a, b: Totals(t[0] + r, t[1] + (a | b)))

    def reset(self, seed: int, burn_in: int) -> None:
        self._policy.reset()
        self._observations = self._env.reset(seed)
        self._step = 0
        self._last: Transition | None = None
        self._clear_totals()
        if burn_in:
            self.run(burn_in)
            self._clear_totals()

    def _clear_totals(self) -> None:
        self._env.clear_totals()
        self._totals = Totals.zeros(self._env.arrays, self._env.num_envs)
        self._waiting_at_start = self._waiting()

    def run(self, steps: int) -> tuple[Any, Totals]:
        env, first, totals = self._env, self._step, self._totals
        step, add, adds = self._step_env, self._add, not env.keeps_totals
        if self._script is not None:
            start = first % CYCLE
            for actions in islice(cycle(self._script), start, start + steps):
                last = step(actions)
                if adds:
                    totals = add(totals, last[1], last[2], last[3])
        else:
            act, data, observations = self._policy.act, self._policy.data, self._observations
            for number in range(first, first + steps):
                last = step(act(data, observations, env.mask, number))
                observations = last[0]
                if adds:
                    totals = add(totals, last[1], last[2], last[3])
        self._step, self._last, self._observations, self._totals = (
            first + steps,
            last,
            last[0],
            totals,
        )
        return last[0], totals if adds else env.totals

    def _waiting(self) -> int:
        """How many envs the next call would only reset."""
        if self._last is None or not self._env.resets_next_step:
            return 0
        return int(np.count_nonzero(to_numpy(self._last[2] | self._last[3])))

    def reset_only_calls(self, episodes: int) -> int:
        """How many calls only reset an env, and so count as no step."""
        if self._env.keeps_totals:
            return self._env.reset_only_calls()
        return (
            self._waiting_at_start + episodes - self._waiting() if self._env.resets_next_step else 0
        )
