"""Drives a PureEnv: one scan for a whole run, or one jitted call per batch step."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from rlbench.workloads.arrays import Array, arrays_for
from rlbench.workloads.envs.batched import BatchEnv, PureEnv, Totals, Transition
from rlbench.workloads.envs.steps.policies import Policy


def key_for(seed: int) -> Array:
    """JAX's random key for a seed of any size."""
    return jax.random.key(jnp.uint32(seed % 2**32))


class Carry(NamedTuple):
    """XLA drops what nothing uses. In the carry, every step must produce all of it."""

    state: Any
    transition: Transition
    totals: Totals
    step: Array


def _like(template: Any, values: Any) -> Any:
    """Fixed dtypes: a weakly typed leaf would compile again on the second call."""
    return jax.tree.map(lambda old, new: _cast(new, old.dtype), template, values)


def _cast(values: Any, dtype: Any) -> Array:
    is_key = jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)
    return values if is_key else jax.lax.convert_element_type(values, dtype)


class JaxLoop:
    def __init__(self, env: PureEnv, policy: Policy, scan: bool) -> None:
        self._policy, self._scan = policy, scan

        def transit(data: Any, state: Any, observations: Any, step: Any) -> tuple[Any, Transition]:
            return env.step(state, policy.act(data, observations, env.mask(state), step))

        def start(data: Any, key: Array) -> Carry:
            state, observations = env.reset(key)
            stepped, shapes = jax.eval_shape(transit, data, state, observations, 0)
            rest = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes[1:])
            totals = Totals.zeros(arrays_for("jax"), env.num_envs)
            transition = (_like(shapes[0], observations), *rest)
            return Carry(_like(stepped, state), transition, totals, jnp.int32(0))

        def advance(data: Any, carry: Carry) -> Carry:
            state, transition = transit(data, carry.state, carry.transition[0], carry.step)
            _, reward, terminated, truncated = transition
            rewards, episodes = carry.totals
            totals = Totals(rewards + reward, episodes + (terminated | truncated))
            return _like(carry, Carry(state, transition, totals, carry.step + 1))

        def scanned(data: Any, carry: Carry, steps: int) -> Carry:
            return jax.lax.scan(lambda now, _: (advance(data, now), None), carry, length=steps)[0]

        self._start, self._advance = jax.jit(start), jax.jit(advance)
        self._scanned = jax.jit(scanned, static_argnums=2)

    def reset(self, seed: int, burn_in: int) -> None:
        self._carry = self._start(self._policy.data, key_for(seed))
        if burn_in:
            fresh = self._carry.totals
            self.run(burn_in)
            self._carry = self._carry._replace(totals=fresh)

    def run(self, steps: int) -> tuple[Any, Totals]:
        data, carry = self._policy.data, self._carry
        if self._scan:
            carry = self._scanned(data, carry, steps)
        else:
            for _ in range(steps):
                carry = self._advance(data, carry)
        self._carry = carry
        return carry.transition[0], carry.totals

    def reset_only_calls(self, episodes: int) -> int:
        """None: these envs reset within the step that ends an episode."""
        return 0


class Stateful(BatchEnv):
    """A PureEnv for callers that JAX cannot trace."""

    def __init__(self, env: PureEnv) -> None:
        super().__init__(arrays_for("jax"), env.num_envs, env.observation_space, env.action_space)
        self._env, self._reset, self._step = env, jax.jit(env.reset), jax.jit(env.step)

    def reset(self, seed: int) -> Any:
        self._state, observations = self._reset(key_for(seed))
        self.mask = self._env.mask(self._state)
        return observations

    def examples(self, seed: int, real: bool) -> tuple[Any, Array]:
        if real:
            return super().examples(seed, real)
        state, observations = jax.eval_shape(self._env.reset, key_for(seed))  # compiles nothing
        shapes = observations, jax.eval_shape(self._env.mask, state)
        return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)

    def step(self, actions: Any) -> Transition:
        self._state, transition = self._step(self._state, actions)
        self.mask = self._env.mask(self._state)
        return transition
