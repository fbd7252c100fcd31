"""The actor: densely connected layers, each of which sees the observation and all before it."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_linear_bn_eval

from rlbench.workloads.arrays import Array
from rlbench.workloads.studies.pesten.cards import ACTIONS, OBSERVATIONS


class Actor(nn.Module):  # type: ignore[misc]
    def __init__(self, seed: int, hidden: int, depth: int) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            widths = [OBSERVATIONS + hidden * layer for layer in range(depth + 1)]
            self.layers = nn.ModuleList(
                nn.Sequential(nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.ReLU())
                for width in widths[:-1]
            )
            self.head = nn.Linear(widths[-1], ACTIONS)
            for _, norm, _ in self.layers:  # as after some training, so that they do something
                norm.running_mean.normal_(0, 0.1)
                norm.running_var.uniform_(0.5, 1.5)
        self.eval().requires_grad_(False)

    def forward(self, features: Array) -> Array:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], dim=1)
        return self.head(features)


def traced(actor: Actor) -> Callable[[Array], Array]:
    """Fills one buffer, with batch norm folded into the weights. That changes the rounding."""
    layers = [fuse_linear_bn_eval(linear, norm) for linear, norm, _ in actor.layers]
    weights = [(part.weight.detach(), part.bias.detach()) for part in (*layers, actor.head)]
    total = actor.head.in_features

    def forward(observations: Array) -> Array:
        features = observations.new_empty((observations.shape[0], total))
        values, filled = observations, 0
        for index, (weight, bias) in enumerate(weights):
            features[:, filled : weight.shape[1]] = values.relu_() if index else values
            filled = weight.shape[1]
            values = nn.functional.linear(features[:, :filled], weight, bias)
        return values

    with warnings.catch_warnings():
        # torch.compile, its successor, takes half a minute and gains nothing on so few operations.
        warnings.simplefilter("ignore", DeprecationWarning)
        graph = torch.jit.trace(forward, actor.head.weight.new_zeros((2, OBSERVATIONS)))

    def run(observations: Array) -> Array:
        with torch.jit.optimized_execution(False):  # or it specialises anew as the batch shrinks
            return graph(observations)

    return run
