"""From observations to masks, and from logits to actions: two ways each, with equal results."""

from __future__ import annotations

import numpy as np
import torch

from rlbench.workloads.arrays import Array
from rlbench.workloads.pesten.cards import ACTIONS, CHOOSING, FIRST_SUIT, PASS, PLAYABLE, TALLIES


def illegal_in_torch(observations: Array, tensor: Array) -> Array:
    choosing = tensor[:, CHOOSING, None] > 0
    unplayable = tensor[:, PLAYABLE:TALLIES] == 0
    return torch.cat([unplayable, ~choosing.expand(-1, PASS - FIRST_SUIT), choosing], dim=1)


def illegal_in_numpy(observations: Array, tensor: Array) -> Array:
    illegal, choosing = np.empty((len(observations), ACTIONS), bool), observations[:, CHOOSING]
    np.equal(observations[:, PLAYABLE:TALLIES], 0, out=illegal[:, :FIRST_SUIT])
    illegal[:, FIRST_SUIT:PASS] = (choosing == 0)[:, None]
    illegal[:, PASS] = choosing
    return torch.from_numpy(illegal).to(tensor.device)


def sample_from_distribution(logits: Array) -> tuple[Array, Array]:
    """Actions, and their log-probabilities."""
    distribution = torch.distributions.Categorical(logits=logits)
    actions = distribution.sample()
    return actions, distribution.log_prob(actions)


def sample_directly(logits: Array) -> tuple[Array, Array]:
    """The draws and arithmetic of `Categorical`, without its objects and its checks."""
    log_probabilities = logits - logits.logsumexp(1, keepdim=True)
    race = log_probabilities.softmax(1).div_(torch.empty_like(logits).exponential_())
    actions = race.argmax(1, keepdim=True)
    return actions[:, 0], log_probabilities.gather(1, actions)[:, 0]
