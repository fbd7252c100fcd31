"""A script for each library of envs, which counts its own steps, episodes and returns.

Each is given a step at which to act otherwise. Libraries that are not installed have stand-ins.
"""

HEAD = """
import sys, zlib, numpy as np
FLIP, totals, returns, checksum = int(sys.argv[1]), np.zeros(3), {}, 0

def choice(step, size=()):
    return np.full(size, (step // 3 + (step == FLIP)) % 2)

def note(reward, ended, is_step=True, places=None):
    global checksum
    reward, ended = np.asarray(reward, float).ravel(), np.asarray(ended, bool).ravel()
    checksum = zlib.crc32(reward, checksum)
    for row in np.flatnonzero(np.broadcast_to(np.ravel(is_step), ended.shape)):
        place = row if places is None else places[row]
        returns[place] = returns.get(place, 0) + reward[row]
        totals[:] += (1, 1, returns.pop(place)) if ended[row] else (1, 0, 0)

class Rows:
    "Three envs, whose episodes take 4, 5 and 6 steps."
    num_envs, age = 3, np.zeros(3)
    def move(self, actions):
        self.age = self.age + 1
        ended = self.age >= [4, 5, 6]
        self.age[ended] = 0
        return self.age[:, None].copy(), 1.0 + np.asarray(actions).reshape(3), ended
"""
TAIL = """
open("totals", "w").write(" ".join(map(str, [*totals, checksum])))
"""

STAND_INS = {
    "mjlab/envs/manager_based_rl_env.py": """
        class ManagerBasedRlEnv:
            def step(self, action):
                seen, reward, ended = self.move(action)
                return {"policy": seen}, reward, ended, ended & False, {}
        """,
    "rsl_rl/env/vec_env.py": "class VecEnv: ...",
    "rsl_rl/runners/on_policy_runner.py": """
        class OnPolicyRunner:
            def __init__(self, env, train_cfg, log_dir=None, device="cpu"):
                self.env = env
        """,
    "pufferlib/pufferlib.py": "class PufferEnv: ...",
    "jaxmarl/environments/multi_agent_env.py": """
        from functools import partial
        import jax
        class MultiAgentEnv:
            @partial(jax.jit, static_argnums=(0,))
            def step(self, key, state, actions):
                seen, state, rewards, dones, infos = self.step_env(key, state, actions)
                return seen, state * ~dones["__all__"], rewards, dones, infos
        """,
    "mujoco_playground/_src/mjx_env.py": "class MjxEnv: ...",
}

_JAX_LOOP = """
import jax, jax.numpy as jnp
def train(key):
    def play(state, step):
        action = (step // 3 + (step == FLIP) + jax.random.randint(key, (), 0, 2)) % 2
        return advance(state, jax.random.fold_in(key, step), action)
    return jax.lax.scan(play, start(key), jnp.arange(120))[1]
found = jax.jit(jax.vmap(train, out_axes=1))(jax.random.split(jax.random.key(0), 3))
for row in zip(*map(np.asarray, found)):
    note(*row)
"""

PYTHON_ENVS = {
    "a batch behind gymnasium.Env": """
import gymnasium
class Robots(Rows, gymnasium.Env):
    def step(self, actions):
        return *self.move(actions), np.zeros(3, bool), {}
env = Robots()
for step in range(120):
    note(*env.step(choice(step, 3))[1:3])
""",
    "a static step": """
import gymnasium
class Coin(gymnasium.Env):
    @staticmethod
    def step(action):
        return 0, float(action), True, False, {}
env = Coin()
assert Coin.step(1)[1] == 1
for step in range(120):
    note(*env.step(int(choice(step)))[1:3])
""",
    "mjlab": """
from mjlab.envs.manager_based_rl_env import ManagerBasedRlEnv
env = ManagerBasedRlEnv()
env.num_envs, env.move = 3, Rows().move
for step in range(120):
    note(*env.step(choice(step, 3))[1:3])
""",
    "rsl_rl": """
from rsl_rl.runners.on_policy_runner import OnPolicyRunner
class Genesis(Rows):
    def step(self, actions):
        seen, reward, ended = self.move(actions)
        return seen, reward, ended.astype(int), {"time_outs": ended * [1.0, 0, 0]}
runner = OnPolicyRunner(Genesis(), {})
for step in range(120):
    note(*runner.env.step(choice(step, 3))[1:3])
""",
    "pufferlib": """
from pufferlib.pufferlib import PufferEnv
class Squared(PufferEnv):
    num_agents, masks, move = 3, np.array([True, False, True]), Rows().move
    def step(self, actions):
        return *self.move(actions), np.zeros(3, bool), []
env = Squared()
for step in range(120):
    note(*env.step(choice(step, 3))[1:3], env.masks)
""",
    "an own class": """
from typing import NamedTuple
class Result(NamedTuple):
    observation: object
    reward: object
    done: object
class Course(Rows):
    def step(self, actions):
        return Result(*self.move(actions))
env = Course()
for step in range(120):
    note(*env.step(choice(step, 3))[1:])
""",
    "an own function": """
def advance(state, action):
    return (state + 1) % 7, float(action), state == 6
state = 0
for step in range(120):
    state, *rest = advance(state, int(choice(step)))
    note(*rest)
""",
}
LIBRARY_ENVS = {
    "stable-baselines3": """
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
class Native(Rows, VecEnv):
    close = get_attr = set_attr = env_method = env_is_wrapped = lambda *_: [None] * 3
    def reset(self):
        return np.zeros((3, 1))
    def step_async(self, actions):
        self.actions = actions
    def step_wait(self):
        return *self.move(self.actions), [{}, {}, {}]
env = VecMonitor(Native(3, spaces.Box(0, 9, (1,)), spaces.Discrete(2)))
env.reset()
for step in range(120):
    note(*env.step(choice(step, 3))[1:3])
""",
    "torchrl": """
import torch
from torchrl.envs import GymEnv, StepCounter, TransformedEnv
env = TransformedEnv(GymEnv("CartPole-v1", categorical_action_encoding=True), StepCounter(12))
env.set_seed(0)
batch = env.reset()
for step in range(120):
    done, batch = env.step_and_maybe_reset(batch.set("action", torch.tensor(choice(step))))
    note(done["next", "reward"], done["next", "done"])
""",
    "torchrl's own batch": """
import torch
from tensordict import TensorDict
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase
class Batch(EnvBase):
    _set_seed, move = lambda *_: None, Rows().move
    def _reset(self, batch):
        return self.observation_spec.zero()
    def _step(self, batch):
        moved = self.move(batch["action"])
        seen, reward, ended = (torch.tensor(each).reshape(3, 1) for each in moved)
        return TensorDict({"seen": seen.float(), "reward": reward.float(), "done": ended}, [3])
env = Batch(batch_size=[3])
env.observation_spec = Composite(seen=Unbounded((3, 1)), shape=[3])
env.action_spec, env.reward_spec = Unbounded((3, 1)), Unbounded((3, 1))
batch = env.reset()
for step in range(120):
    done, batch = env.step_and_maybe_reset(batch.set("action", torch.tensor(choice(step, (3, 1)))))
    note(done["next", "reward"], done["next", "done"])
""",
    "pettingzoo in turns": """
from pettingzoo.classic import connect_four_v3
env, step = connect_four_v3.env(), 0
for _ in range(12):
    env.reset(seed=0)
    for agent in env.agent_iter():
        seen, _, terminated, truncated, _ = env.last()
        if terminated or truncated:
            env.step(None)
            continue
        env.step(np.flatnonzero(seen["action_mask"])[-int(choice(step := step + 1))])
        note(sum(env.rewards.values()), all(env.terminations.values()))
""",
    "pettingzoo through a converter": """
from pettingzoo.classic import rps_v2
env = rps_v2.parallel_env(max_cycles=7)
env.reset(seed=0)
for step in range(120):
    rewards = env.step({agent: int(choice(step)) for agent in env.agents})[1]
    note(sum(rewards.values()), not env.agents)
    env.agents or env.reset()
""",
    "dm_env": """
import os
os.environ["MUJOCO_GL"] = "disable"
from dm_control import suite
env = suite.load("cartpole", "balance", {"time_limit": 0.1, "random": 0})
for step in range(130):
    found = env.step(choice(step, 1))
    note(found.reward or 0, found.last(), not found.first())
""",
    "open_spiel": """
from open_spiel.python import rl_environment
env = rl_environment.Environment("tic_tac_toe")
found = env.reset()
for step in range(120):
    legal = found.observations["legal_actions"][found.observations["current_player"]]
    found = env.step([legal[-int(choice(step))]])
    note(sum(found.rewards), found.last())
    found = env.reset() if found.last() else found
""",
    "ale-py's send and recv": """
from ale_py.vector_env import AtariVectorEnv
env = AtariVectorEnv("pong", 2, max_num_frames_per_episode=150, noop_max=0, reward_clipping=False)
env.reset(seed=0)
ended = np.zeros(2, bool)
for step in range(120):
    env.send(2 + choice(step, 2))
    _, reward, terminated, truncated, info = env.recv()
    note(reward, terminated | truncated, ~ended, info["env_id"])
    ended = terminated | truncated
""",
    "gymnax behind gymnasium": """
import gymnax
from gymnax.wrappers.gym import GymnaxToVectorGymWrapper
env = GymnaxToVectorGymWrapper(gymnax.make("CartPole-v1")[0], 3)
env.reset(seed=0)
for step in range(120):
    _, reward, terminated, truncated, _ = env.step(choice(step, 3))
    note(reward, terminated | truncated)
""",
}
JAX_ENVS = {
    "gymnax": """
import gymnax
env, params = gymnax.make("CartPole-v1")
start = lambda key: env.reset(key, params)[1]
def advance(state, key, action):
    _, state, reward, terminated, truncated, _ = env.step(key, state, action, params)
    return state, (reward, terminated | truncated)
""",
    "craftax's base": """
import jax.numpy as jnp
from craftax.environment_base.environment_bases import EnvironmentAutoReset
class Walk(EnvironmentAutoReset):
    default_params = None
    def reset_env(self, key, params):
        return jnp.zeros(1), jnp.int32(0)
    def step_env(self, key, state, action, params):
        return jnp.zeros(1), state + 1, 1.0 * action, state == 6, {}
env, start = Walk(), lambda key: jnp.int32(0)
def advance(state, key, action):
    _, state, *rest, _ = env.step(key, state, action)
    return state, rest
""",
    "jaxmarl": """
from jaxmarl.environments.multi_agent_env import MultiAgentEnv
class Pair(MultiAgentEnv):
    def step_env(self, key, state, actions):
        rewards = {"a": 1.0 * actions["a"], "b": 2.0}
        return {"a": state}, state + 1, rewards, {"__all__": state == 6}, {}
env, start = Pair(), lambda key: 0
def advance(state, key, action):
    _, state, rewards, dones, _ = env.step(key, state, {"a": action, "b": action})
    return state, (sum(rewards.values()), dones["__all__"])
""",
    "playground in brax's wrappers": """
import jax.numpy as jnp
from brax.envs.base import State
from brax.envs.wrappers.training import AutoResetWrapper, EpisodeWrapper
from mujoco_playground._src.mjx_env import MjxEnv
class Slider(MjxEnv):
    def reset(self, key):
        return State(jnp.zeros(1), jnp.zeros(1), jnp.zeros(()), jnp.zeros(()))
    def step(self, state, action):
        return state.replace(obs=state.obs + action, reward=1.0 + action.astype(float))
env = AutoResetWrapper(EpisodeWrapper(Slider(), 7, 1))
start = env.reset
def advance(state, key, action):
    state = env.step(state, action)
    return state, (state.reward, state.done)
""",
    "jumanji": """
import jumanji.wrappers
env = jumanji.wrappers.AutoResetWrapper(jumanji.make("Snake-v1", time_limit=9))
start = lambda key: env.reset(key)[0]
def advance(state, key, action):
    state, step = env.step(state, action + 1)
    return state, (step.reward, step.last())
""",
    "pgx": """
import pgx
env = pgx.make("connect_four")
start = env.init
def advance(before, key, action):
    state = env.step(before, action, key)
    return state, (state.rewards.sum(), state.terminated, ~before.terminated)
""",
    "an own function in jit": """
import jax
def move(state, action):
    return (state + 1) % 7, 1.0 * action, state == 6
start = lambda key: 0
def advance(state, key, action):
    state, *rest = move(state, action)
    return state, rest
""",
}
SCRIPTS = {
    name: HEAD + text + _JAX_LOOP * (name in JAX_ENVS) + TAIL
    for name, text in (PYTHON_ENVS | LIBRARY_ENVS | JAX_ENVS).items()
}
NAMED = {
    "an own class": "play:Course",
    "an own function": "play:advance",
    "an own function in jit": "play:move",
}
