"""A user's envs and policies, for the `steps` workload to load by name."""

from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium import spaces

SPACES = {
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "half bounded": spaces.Box(np.float32([3, -np.inf]), np.float32([np.inf, -5])),
    "integer": spaces.Box(2, 5, (2, 3), np.int16),
    "float64": spaces.Box(0.1, 0.3, (), np.float64),
    "shifted": spaces.Discrete(3, start=-1),
    "from one": spaces.Discrete(3, start=1),
    "multi": spaces.MultiDiscrete([2, 5], start=[1, -2]),
    "binary": spaces.MultiBinary(3),
    "nested": spaces.Dict(
        move=spaces.Tuple((spaces.Discrete(2), spaces.Box(1, 2, (2,)))), fire=spaces.Discrete(4)
    ),
}


class Strict(gymnasium.Env):
    """Episodes of three steps, which refuse any action outside the space."""

    def __init__(self, space="shifted"):
        self.action_space = SPACES[space]
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (4, 4, 3), np.uint8), age=spaces.Discrete(4)
        )

    def _seen(self):
        return {"image": self.np_random.integers(0, 255, (4, 4, 3), np.uint8), "age": self.age}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self._seen(), {}

    def step(self, action):
        action = np.asarray(action) if isinstance(self.action_space, spaces.Box) else action
        assert self.action_space.contains(action), action
        assert np.isfinite(spaces.flatten(self.action_space, action)).all()
        self.age += 1
        return self._seen(), 1.0, self.age == 3, False, {}


gymnasium.register("Strict-v0", Strict)


def wrapped():
    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: 2 * r)


def _library(name):
    if name == "torch":
        import torch

        return torch.as_tensor
    if name == "jax":
        import jax

        return jax.numpy.asarray
    return np.asarray


class Batched:
    """Episodes of three steps that reset within the step. Only action `age` is legal if masked."""

    single_action_space = spaces.Discrete(3)
    single_observation_space = spaces.Box(0, 3, (1,))

    def __init__(self, num_envs, seed, library="numpy", result="tuple", masked=False):
        self.count, self.result, self.masked = num_envs, result, masked
        self.array, self.age = _library(library), 0

    def _seen(self):
        if self.masked:
            self.action_mask = self.array(np.eye(3, dtype=bool)[[self.age] * self.count])
        return self.array(np.full((self.count, 1), self.age, np.float32))

    def reset(self):
        return self._seen()

    def step(self, actions):
        assert type(actions) is type(self.array([0]))
        assert not self.masked or (np.asarray(actions) == self.age).all()
        self.age = (self.age + 1) % 3
        reward, done = self.array(np.float32(actions.tolist())), np.full(self.count, self.age == 0)
        if self.result == "old":
            return self._seen(), reward, self.array(np.float32(done)), {}
        done, never = self.array(done), self.array(done & False)
        if self.result == "tuple":
            return self._seen(), reward, done, never, {}
        return SimpleNamespace(obs=self._seen(), reward=reward, terminated=done, truncated=never)


def always(action_space, library, action=1):
    """A policy that works on one library's arrays only."""
    assert action_space.contains(action)
    if library == "torch":
        import torch

        return lambda seen: torch.ones_like(seen[:, 0]).long() * action
    if library == "jax":
        import jax

        return jax.jit(lambda seen: jax.numpy.full(len(seen), action))
    return lambda seen: np.full(len(np.array(seen)), action)


def sampling(seed):
    generator = np.random.default_rng(seed)
    return lambda seen: generator.integers(2, size=len(seen))
