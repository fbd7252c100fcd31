import numpy as np
from gymnasium.spaces import Box, Discrete

from rlbench.workloads.backends import Backend, BatchEnv, arrays_for


class Corridors(Backend, BatchEnv):
    library = "corridors"

    @classmethod
    def names(cls):
        return ["Corridor-v0"]

    def __init__(self, request):
        spaces = Box(0, 5, (1,)), Discrete(2)
        super().__init__(arrays_for("numpy"), request.num_envs, *spaces)

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.places = self.random.random((self.num_envs, 1), np.float32)
        return self.places

    def step(self, actions):
        self.places[:, 0] += actions
        arrived = self.places[:, 0] >= 4
        self.places[arrived] = self.random.random((arrived.sum(), 1))
        return self.places, arrived.astype(np.float32), arrived, np.zeros_like(arrived)
