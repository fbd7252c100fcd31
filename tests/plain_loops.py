"""Each library's own way to play one env for a number of calls, with one action throughout.

Each returns the transitions, the episodes and the reward. None uses rlbench.
"""

import numpy as np


def _summed(transitions):
    rewards, ends = np.array(list(transitions), float).T
    return len(rewards), ends.sum(), rewards.sum()


def gymnasium_env(name, action, calls, resets_take_a_call=True, **options):
    import gymnasium

    env, has_ended, found = gymnasium.make(name, **options), False, []
    env.reset(seed=0)
    for _ in range(calls):
        if has_ended:
            env.reset()
        if has_ended and resets_take_a_call:
            has_ended = False
        else:
            _, reward, *flags, _ = env.step(action)
            found.append((reward, has_ended := any(flags)))
    return _summed(found)


def envpool_env(name, action, calls, **options):
    import envpool

    env = envpool.make_dm(name, num_envs=1, **options)
    env.reset()
    steps = (env.step(np.array([action])) for _ in range(calls))
    return _summed((step.reward[0], step.last()[0]) for step in steps if not step.first()[0])


def gymnax_env(env, params, action, calls):
    import jax

    state, found = env.reset(jax.random.PRNGKey(0), params)[1], []
    for call in range(calls):
        _, state, reward, *flags, _ = env.step(jax.random.PRNGKey(call), state, action, params)
        found.append((reward, any(flags)))
    return _summed(found)


def gymnax_cartpole(calls):
    import gymnax

    env, params = gymnax.make("CartPole-v1")
    return gymnax_env(env, params.replace(max_steps_in_episode=3), 0, calls)


def craftax_classic(calls):
    from library_envs import craftax_with_resets

    return gymnax_env(*craftax_with_resets(), 0, calls)


def pgx_tic_tac_toe(calls):
    import jax
    import pgx

    env, found = pgx.make("tic_tac_toe"), []
    state, step = env.init(jax.random.PRNGKey(0)), jax.jit(env.step)
    for _ in range(calls):
        mover, state = state.current_player, step(state, state.legal_action_mask.argmax())
        found.append((state.rewards[mover], state.terminated))
        state = env.init(jax.random.PRNGKey(0)) if state.terminated else state
    return _summed(found)


def mujoco_model(calls, limit):
    import mujoco
    from harness import ROOT

    path = ROOT / "rlbench/workloads/envs/physics/models/cartpole.xml"
    model = mujoco.MjModel.from_xml_path(str(path))
    data, found = mujoco.MjData(model), []
    for _ in range(calls):
        mujoco.mj_step(model, data)
        found.append((1, ended := round(data.time / model.opt.timestep) == limit))
        if ended:
            mujoco.mj_resetData(model, data)
    return _summed(found)


def pettingzoo_connect_four(calls):
    import pettingzoo

    env, moves, episodes, total = pettingzoo.make("aec", "classic/connect_four-v3"), 0, 0, 0
    while True:
        env.reset()
        for _ in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            total += reward
            if terminated or truncated:
                env.step(None)
            elif moves == calls:
                return moves, episodes, total
            else:
                moves += 1
                env.step(seen["action_mask"].argmax())
        episodes += 1


def jumanji_rubiks_cube(calls):
    import jax
    import jumanji

    env, found = jumanji.make("RubiksCube-v0", time_limit=3), []
    reset, step = jax.jit(env.reset), jax.jit(env.step)
    state = reset(jax.random.PRNGKey(0))[0]
    for _ in range(calls):
        state, timestep = step(state, env.action_spec.generate_value())
        found.append((timestep.reward, timestep.last()))
        state = reset(state.key)[0] if timestep.last() else state
    return _summed(found)


def dm_control_cartpole(calls):
    from dm_control import suite

    env = suite.load("cartpole", "balance", task_kwargs={"time_limit": 0.03, "random": 0})
    env.reset()
    steps = (env.step([0.0]) for _ in range(calls))
    return _summed((step.reward, step.last()) for step in steps if not step.first())


def brax_pendulum(calls):
    import jax
    from brax import envs

    env, found = envs.create("inverted_pendulum", episode_length=3, backend="mjx"), []
    state, step = jax.jit(env.reset)(jax.random.PRNGKey(0)), jax.jit(env.step)
    for _ in range(calls):
        state = step(state, jax.numpy.zeros(1))
        found.append((state.reward, state.done))
    return _summed(found)


def torchrl_cartpole(calls):
    import library_envs
    import torch

    env = library_envs.torchrl_batch(1)
    env.set_seed(0)

    def push_left(tensordict):
        return tensordict.set("action", torch.tensor([[1, 0]]))

    rollout = env.rollout(calls, push_left, break_when_any_done=False)
    return calls, int(rollout["next", "done"].sum()), float(rollout["next", "reward"].sum())
