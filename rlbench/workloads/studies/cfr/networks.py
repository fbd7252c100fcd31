"""Seeded ReLU networks, and the boundary between them and NumPy."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch

from rlbench.workloads.arrays import Array


class Network:
    def __init__(self, seed: int, index: int, widths: list[int], device: str) -> None:
        generator, self._device = np.random.default_rng([seed, index]), device
        self.layers = [
            tuple(
                torch.tensor(generator.uniform(-1, 1, shape) * inputs**-0.5).float().to(device)
                for shape in ((inputs, outputs), (outputs,))
            )
            for inputs, outputs in pairwise(widths)
        ]

    def forward(self, values: Array) -> Array:
        for weight, bias in self.layers[:-1]:
            values = torch.addmm(bias, values, weight).relu_()
        weight, bias = self.layers[-1]
        return torch.addmm(bias, values, weight)

    def __call__(self, features: Array) -> Array:
        return self.forward(torch.from_numpy(features).to(self._device)).cpu().numpy()
