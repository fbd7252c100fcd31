"""A training that keeps a device busy and never waits for it, for `rlbench selfcheck --device`.

It is run as a command: `python device_training.py DEVICE [waits] [fused] [graph] [compile]`.
"""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import torch

ENVS, ROUNDS, BALLAST_PASSES = 8, 24, 25
_WARM_UP_CALLS = 3  # which torch asks for before a capture


class Walkers(gymnasium.Env[Any, Any]):
    """A batch of points on the device, whose state stays at one address as a graph needs."""

    num_envs = ENVS

    def __init__(self, device: str) -> None:
        self.places = torch.linspace(-1, 1, ENVS, device=device)[:, None]

    def step(self, action: Any) -> Any:
        """Move each point. No episode ends."""
        self.places.add_(0.1 * action)
        never = torch.zeros_like(self.places[:, 0], dtype=torch.bool)
        return self.places.clone(), -self.places[:, 0].abs(), never, never, {}


def graphed(function: Callable[[], None]) -> Callable[[], None]:
    """Call a function a few times as it is, and then replay a CUDA graph of it."""
    graph, calls = torch.cuda.CUDAGraph(), 0

    def call() -> None:
        nonlocal calls
        calls += 1
        if calls <= _WARM_UP_CALLS:
            return function()
        if calls == _WARM_UP_CALLS + 1:
            with torch.cuda.graph(graph):
                function()
        return graph.replay()

    return call


def train(device: str, *options: str) -> None:
    """Each round is one step of all envs, one update, and kernels that only take time."""
    torch.manual_seed(0)
    envs, actor = Walkers(device), torch.nn.Linear(1, 1).to(device)
    is_fused, is_graphed = "fused" in options, "graph" in options
    optimiser = torch.optim.Adam(actor.parameters(), 0.01, fused=is_fused, capturable=is_graphed)
    ballast = torch.zeros(2**16 if device == "cpu" else 2**27, device=device)
    policy = torch.compile(actor) if "compile" in options else actor

    def one_round() -> None:
        seen = envs.step(policy(envs.places).detach())[0]
        optimiser.zero_grad()
        (policy(seen) + seen).square().mean().backward()
        optimiser.step()
        for _ in range(BALLAST_PASSES):
            ballast.cos_()

    advance = graphed(one_round) if is_graphed else one_round
    for _ in range(ROUNDS):
        advance()
        if "waits" in options:
            float(ballast[0])


if __name__ == "__main__":
    train(*sys.argv[1:])
