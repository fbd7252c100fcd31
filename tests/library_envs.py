"""Small envs of the libraries that are used through a factory."""

import numpy as np
from gymnasium import spaces


def leaving():
    """Agent k earns 1 for a legal move, and leaves after k of them."""
    from pettingzoo import ParallelEnv

    class Leaving(ParallelEnv):
        def __init__(self):
            self.possible_agents, self.metadata, self.render_mode = [3, 1, 2], {}, None

        def observation_space(self, agent):
            return spaces.Box(0, 1, (agent,))

        def action_space(self, agent):
            return spaces.Discrete(agent + 1)

        def _view(self, agents):
            seen = {agent: self._random.random(agent, np.float32) for agent in agents}
            masks = {agent: np.arange(agent + 1) == self._age for agent in agents}
            return seen, {agent: {"action_mask": mask} for agent, mask in masks.items()}

        def reset(self, seed=None, options=None):
            self._random = self._random if seed is None else np.random.default_rng(seed)
            self.agents, self._age = list(self.possible_agents), 0
            return self._view(self.agents)

        def step(self, actions):
            assert list(actions) == self.agents
            rewards = {agent: 1 if move == self._age else -100 for agent, move in actions.items()}
            self._age += 1
            left = {agent: agent == self._age for agent in actions}
            self.agents = [agent for agent in actions if not left[agent]]
            seen, infos = self._view(actions)
            return seen, rewards, left, dict.fromkeys(actions, False), infos

    return Leaving()


def leaving_in_turns():
    from pettingzoo.utils.conversions import parallel_to_aec

    return parallel_to_aec(leaving())


def torchrl_cartpole():
    from torchrl.envs import GymEnv

    return GymEnv("CartPole-v1")


def torchrl_batch(num_envs):
    from torchrl.envs import SerialEnv

    return SerialEnv(num_envs, torchrl_cartpole)


def torchrl_pendulum():
    from torchrl.envs import PendulumEnv

    return PendulumEnv()


def torchrl_tictactoe():
    from torchrl.envs import TicTacToeEnv

    return TicTacToeEnv()


def jumanji_snake():
    from jumanji.environments import Snake

    return Snake(num_rows=4, num_cols=4)


def brax_fast():
    from brax.envs.fast import Fast

    return Fast()


def dm_cartpole(seed):
    from dm_control.suite import cartpole

    return cartpole.balance(time_limit=0.03, random=seed)


def craftax_with_resets():
    from craftax.craftax_env import make_craftax_env_from_name

    env = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", True)
    return env, env.default_params.replace(max_timesteps=3)
