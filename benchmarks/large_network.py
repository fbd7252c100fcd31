"""Five updates of a network with 100 million weights: python large_network.py [fused]"""

import sys

import torch

torch.manual_seed(0)
torch.set_num_threads(1)
network = torch.nn.Sequential(*(torch.nn.Linear(5000, 5000) for _ in range(4)))
optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused="fused" in sys.argv)
for _ in range(5):
    optimiser.zero_grad()
    network(torch.randn(4, 5000)).square().mean().backward()
    optimiser.step()
