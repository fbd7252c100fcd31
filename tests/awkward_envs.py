"""Envs as people write them. Each episode has three steps, and a legal one earns 1."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Plain(gymnasium.Env):
    """Which moves are legal changes with every step."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(4, start=1)

    def legal(self):
        return np.isin(np.arange(4), [self.age, 3 - self.age])

    def allows(self, action):
        return self.legal()[action - 1]

    def seen(self):
        return np.float32([self.age])

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.seen(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 1.0 if self.allows(action) else -100.0
        self.age += 1
        return self.seen(), reward, self.age == 3, False, self.info()


class InInfo(Plain):
    def info(self):
        return {"action_mask": self.legal().astype(np.int8) if self.age < 3 else None}


class AsList(Plain):
    def info(self):
        return {"action_mask": self.legal().tolist()} if self.age < 3 else {}


class ForLogits(Plain):
    def info(self):
        return {"action_mask": np.where(self.legal(), 0, -np.inf)}


class FromTheFirstStep(Plain):
    def allows(self, action):
        return self.age == 0 or super().allows(action)

    def info(self):
        return {"avail_actions": self.legal()} if self.age else {}


class InObservation(Plain):
    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(4))

    def seen(self):
        return {"action_mask": np.int8(self.legal() & (self.age < 3))}


class _Method(Plain):
    def action_masks(self):
        assert self.age < 3
        return self.legal()


def behind_a_wrapper():
    return gymnasium.wrappers.RecordEpisodeStatistics(_Method())


class InARow(Plain):
    action_space = spaces.MultiDiscrete([2, 4])

    def allows(self, action):
        return action[0] == 1 and self.legal()[action[1]]

    def info(self):
        return {"action_mask": np.int8([0, 1, *self.legal()])}


class AsTuple(InARow):
    def info(self):
        return {"action_mask": (np.int8([0, 1]), np.int8(self.legal()))}


class Joint(InARow):
    def allows(self, action):
        return self.info()["action_mask"][tuple(action)]

    def info(self):
        return {"action_mask": np.stack([self.legal(), ~self.legal()])}


class JointInABox(Joint):
    action_space = spaces.Box(np.int32([0, 0]), np.int32([1, 3]), dtype=np.int32)


class Nested(Plain):
    action_space = spaces.Dict(
        move=spaces.Discrete(4), aim=spaces.Box(-1, 1, (2,)), fire=spaces.MultiBinary(1)
    )

    def allows(self, action):
        return action["fire"][0] == 1 and self.legal()[action["move"]]

    def info(self):
        return {"action_mask": {"move": self.legal(), "aim": None, "fire": [0, 1]}}


MASKED = (
    *("InInfo", "AsList", "ForLogits", "FromTheFirstStep", "InObservation", "behind_a_wrapper"),
    *("InARow", "AsTuple", "Joint", "JointInABox", "Nested"),
)


class Misfit(Plain):
    def info(self):
        return {"action_mask": [1, 0, 1]}


class Free(Plain):
    def allows(self, action):
        return True


class ScalesItsAction(Free):
    action_space = spaces.Box(-1, 1, (2,))

    def step(self, action):
        assert abs(action).min() > 0
        action *= 0
        return super().step(action)


class OldApi(Free):
    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        assert self.seeded is not None
        return super().reset()[0]

    def step(self, action):
        seen, reward, ended, _, info = super().step(action)
        return seen, reward, ended, info


class TwoObjectives(Free):
    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, np.float32([3, -2]), *rest


class WithText(Free):
    observation_space = spaces.Dict(
        age=spaces.Box(0, 9, (1,)),
        mission=spaces.Text(9),
        map=spaces.Graph(spaces.Box(0, 1, (2,)), None),
    )

    def seen(self):
        nodes = spaces.GraphInstance(np.zeros((self.age + 1, 2), np.float32), None, None)
        return {"age": super().seen(), "mission": "go" * (self.age + 1), "map": nodes}


class _InTorch(gymnasium.vector.VectorWrapper):
    def reset(self, **given):
        import torch

        seen, info = self.env.reset(**given)
        return torch.tensor(seen), info

    def step(self, actions):
        import torch

        *arrays, info = self.env.step(actions.numpy())
        return *map(torch.tensor, arrays), info


def in_torch(num_envs):
    return _InTorch(gymnasium.vector.SyncVectorEnv([Free] * num_envs))


class _Shared(Free):
    metadata: ClassVar = {}


def beside_another(num_envs):
    envs = gymnasium.vector.SyncVectorEnv([_Shared] * num_envs)
    gymnasium.vector.SyncVectorEnv([_Shared], autoreset_mode="SameStep")
    return envs


def column():
    return lambda seen: np.ones((len(seen), 1), np.int64)


def reads_the_mask():
    return lambda seen: seen["action_mask"].argmax(1) + 1


def is_given_the_mask():
    return lambda seen, mask: mask.argmax(1) + 1


def no_env():
    return "CartPole-v1"
