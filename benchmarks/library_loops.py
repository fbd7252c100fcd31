"""Our rate on each library over that of the loop which its own docs recommend, timed in turns.

Run it from this folder, with the backends to measure as arguments, or none for all. Each loop
plays random actions, and keeps its observations and rewards.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.locations import PACKAGE
from rlbench.oneoff.direct import measure

Loop = Callable[[], int]  # returns its transitions


def _scanned(reset: Any, step: Any, draw: Any, num_envs: int, steps: int) -> Loop:
    """`step` maps a state, actions and a key to the next state, observations and rewards."""
    import jax

    def advance(carry: Any, key: Any) -> Any:
        state, seen, total = carry
        own, other = jax.random.split(key)
        state, seen, rewards = step(state, draw(own, seen), other)
        return (state, seen, total + rewards), None

    start = *jax.jit(reset)(jax.random.PRNGKey(0)), jax.numpy.zeros(num_envs)
    keys = jax.random.split(jax.random.PRNGKey(1), steps)
    run = jax.jit(lambda carry, keys: jax.lax.scan(advance, carry, keys)[0])
    return lambda: jax.block_until_ready(run(start, keys)) and num_envs * steps


def _uniform(*shape: int) -> Any:
    import jax

    return lambda key, seen: jax.random.uniform(key, shape, minval=-1)


def jumanji_loop(name: str, num_envs: int, steps: int) -> Loop:
    import jax
    import jumanji
    from jumanji.wrappers import AutoResetWrapper

    env = AutoResetWrapper(jumanji.make(name))

    def reset(key: Any) -> Any:
        state, first = jax.vmap(env.reset)(jax.random.split(key, num_envs))
        return state, first.observation

    def step(state: Any, actions: Any, key: Any) -> Any:
        state, timestep = jax.vmap(env.step)(state, actions)
        return state, timestep.observation, timestep.reward

    def draw(key: Any, seen: Any) -> Any:
        return jax.random.categorical(key, jax.numpy.where(seen.action_mask, 0, -np.inf))

    return _scanned(reset, step, draw, num_envs, steps)


def craftax_loop(name: str, num_envs: int, steps: int) -> Loop:
    """With optimistic resets: each step makes one world for every 16 envs, and they share them."""
    import jax
    from craftax.craftax_env import make_craftax_env_from_name

    env, worlds = make_craftax_env_from_name(name, False), num_envs // 16

    def reset(key: Any, count: int = num_envs) -> Any:
        return jax.vmap(env.reset)(jax.random.split(key, count))[::-1]

    def step(state: Any, actions: Any, key: Any) -> Any:
        keys = jax.random.split(key, num_envs + 1)
        seen, state, rewards, ended, _ = jax.vmap(env.step)(keys[1:], state, actions)
        world, pick = ended.cumsum() % worlds, jax.vmap(jax.numpy.where)
        both = jax.tree.map(
            lambda a, b: pick(ended, a[world], b), reset(keys[0], worlds), (state, seen)
        )
        return *both, rewards

    def draw(key: Any, seen: Any) -> Any:
        return jax.random.randint(key, (num_envs,), 0, env.num_actions)

    return _scanned(reset, step, draw, num_envs, steps)


def brax_loop(name: str, num_envs: int, steps: int) -> Loop:
    from brax import envs

    env = envs.create(name, batch_size=num_envs, backend="mjx")

    def reset(key: Any) -> Any:
        return (state := env.reset(key)), state.obs

    def step(state: Any, actions: Any, key: Any) -> Any:
        return (state := env.step(state, actions)), state.obs, state.reward

    return _scanned(reset, step, _uniform(num_envs, env.action_size), num_envs, steps)


def mjx_loop(name: str, num_envs: int, steps: int) -> Loop:
    """It has no episodes, and so no resets."""
    import jax
    import mujoco
    from mujoco import mjx

    loaded = mujoco.MjModel.from_xml_path(str(PACKAGE / "workloads/envs/physics/models" / name))
    model, first = mjx.put_model(loaded), mjx.make_data(loaded)

    def reset(key: Any) -> Any:
        speeds = _uniform(num_envs, model.nv)(key, None) / 100
        return (data := jax.vmap(lambda qvel: first.replace(qvel=qvel))(speeds)), data.qpos

    def step(data: Any, actions: Any, key: Any) -> Any:
        data = jax.vmap(mjx.step, (None, 0))(model, data.replace(ctrl=actions))
        return data, data.qpos, 1.0

    return _scanned(reset, step, _uniform(num_envs, model.nu), num_envs, steps)


def pettingzoo_loop(name: str, num_envs: int, steps: int) -> Loop:
    import pettingzoo

    is_parallel = name in pettingzoo.parallel_registry
    env = pettingzoo.make("parallel" if is_parallel else "aec", name)
    env.reset(seed=0)

    def together() -> int:
        for _ in range(steps):
            env.step({agent: env.action_space(agent).sample() for agent in env.agents})
            if not env.agents:
                env.reset()
        return steps

    def in_turns() -> int:
        moves = 0
        while moves < steps:
            for agent in env.agent_iter():
                seen, _, terminated, truncated, _ = env.last()
                is_over = terminated or truncated
                env.step(None if is_over else env.action_space(agent).sample(seen["action_mask"]))
                moves += not is_over
            env.reset()
        return moves

    return together if is_parallel else in_turns


def dm_env_loop(name: str, num_envs: int, steps: int) -> Loop:
    from dm_control import suite

    env, random = suite.load(*name.split("/")), np.random.default_rng(0)
    spec = env.action_spec()
    actions = (random.uniform(spec.minimum, spec.maximum, spec.shape) for _ in iter(int, 1))
    return lambda: sum(not env.step(next(actions)).first() for _ in range(steps))


def torchrl_loop(name: str, num_envs: int, steps: int) -> Loop:
    import torch

    env = pendulum()
    first = env.reset(env.gen_params(batch_size=[num_envs]))

    @torch.no_grad()
    def run() -> int:
        given = {"tensordict": first.clone(), "auto_reset": False, "break_when_any_done": False}
        return env.rollout(steps, **given).numel()

    return run


def pendulum() -> Any:
    from torchrl.envs import PendulumEnv

    return PendulumEnv()


class Plain:
    def __init__(self, backend: str, env: str, num_envs: int, steps: int) -> None:
        self._loop: Loop = globals()[f"{backend}_loop"](env, num_envs, steps)

    def run(self) -> int:
        return self._loop()

    def counts(self, steps: int) -> dict[str, int]:
        return {"steps": steps}


CASES = (
    ("pettingzoo", "classic/connect_four-v3", 1, 256),
    ("pettingzoo", "sisl/pursuit-v6", 1, 32),
    ("dm_env", "cartpole/balance", 1, 500),
    ("torchrl", "library_loops:pendulum", 256, 64),
    ("jumanji", "Snake-v1", 256, 64),
    ("craftax", "Craftax-Classic-Symbolic-v1", 32, 200),
    ("brax", "inverted_pendulum", 32, 32),
    ("mjx", "crawler.xml", 32, 32),
)


def main(backends: list[str]) -> None:
    for case in (case for case in CASES if case[0] in backends or not backends):
        params = dict(zip(("backend", "env", "num_envs", "steps"), case, strict=True))
        arms = {"plain": {"workload": "library_loops:Plain"}, "ours": {"workload": "steps"}}
        if case[0] == "brax":
            arms["ours"]["env_kwargs.backend"] = "mjx"
        benchmark = {"name": "loops", "params": params, "compare": arms, "outputs": "ignore"}
        timing = {"processes": 3, "max_processes": 3}
        (found,) = measure({"benchmarks": [benchmark], "timing": timing}, __file__).comparisons
        if speedup := found.speedup:
            print(
                *case, "{:.2f}× ({:.2f}–{:.2f})".format(speedup.value, *speedup.bounds), flush=True
            )
        else:
            print(*case, found.baseline.notes.reason or found.candidate.notes.reason, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
