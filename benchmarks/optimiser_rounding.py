"""How far fused and `foreach` optimisers' first moves lie from the plain ones'.

The figure is the largest share of the room that rlbench gives to rounding.
"""

import itertools
from typing import Any

import torch

from rlbench.probe.updates import FIRST_UPDATES
from rlbench.runners.command.weights import ROUNDING, SPACINGS


def moves(kind: Any, seed: int, rate: float, **how: bool) -> list[tuple[Any, float]]:
    torch.manual_seed(seed)
    layers = torch.nn.Linear(8, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64), torch.nn.Tanh()
    network = torch.nn.Sequential(*layers, torch.nn.Linear(64, 2))
    optimiser, found = kind(network.parameters(), lr=rate, **how), []
    for _ in range(FIRST_UPDATES):
        before = [tensor.detach().double() for tensor in network.parameters()]
        optimiser.zero_grad()
        (network(torch.randn(64, 8)) - torch.randn(64, 2)).square().mean().backward()
        optimiser.step()
        for old, tensor in zip(before, network.parameters(), strict=True):
            spacing = torch.finfo(tensor.dtype).eps * float(old.norm())
            found.append((tensor.detach().double() - old, spacing))
    return found


for way in ("foreach", "fused"):
    shares = []
    kinds = torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD
    for kind, seed, rate in itertools.product(kinds, range(10), (1e-4, 1e-3, 1e-2)):
        pairs = zip(moves(kind, seed, rate), moves(kind, seed, rate, **{way: True}), strict=True)
        for (plain, spacing), (other, _) in pairs:
            room = ROUNDING * plain.norm() + SPACINGS * spacing
            shares.append(float((plain - other).norm() / room))
    print(f"{way}: {max(shares):.1%}")
