"""A small PPO for envs with discrete actions. It knows nothing of rlbench.

rlbench time --command "python ppo.py --seed {seed}"
rlbench compare "python ppo.py" "python ppo.py --no-validate"
"""

import argparse
import time
from typing import NamedTuple

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution

HORIZON, EPOCHS, MINIBATCHES = 128, 4, 4
DISCOUNT, TRACE, CLIP = 0.99, 0.95, 0.2


class Rollout(NamedTuple):
    """By step and env."""

    observations: Tensor
    actions: Tensor
    log_probs: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor


def network(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


class Trainer:
    def __init__(self, env_id: str, num_envs: int, seed: int, learning_rate: float) -> None:
        torch.manual_seed(seed)
        self.envs = gymnasium.make_vec(env_id, num_envs, vectorization_mode="sync")
        self.observation = torch.as_tensor(self.envs.reset(seed=seed * num_envs)[0])
        self.just_ended = torch.zeros(num_envs, dtype=torch.bool)
        inputs = self.observation.shape[1]
        self.actor = network(inputs, int(self.envs.single_action_space.n))
        self.critic = network(inputs, 1)
        self.parameters = [*self.actor.parameters(), *self.critic.parameters()]
        self.optimiser = torch.optim.Adam(self.parameters, learning_rate)

    @torch.no_grad()
    def collect(self) -> Rollout:
        steps = []
        for _ in range(HORIZON):
            policy = Categorical(logits=self.actor(self.observation))
            action = policy.sample()
            following, reward, terminated, truncated, _ = self.envs.step(action.numpy())
            results = reward.astype(np.float32), terminated, terminated | truncated
            chosen = self.observation, action, policy.log_prob(action)
            steps.append((*chosen, *map(torch.as_tensor, results)))
            self.observation = torch.as_tensor(following)
        return Rollout(*map(torch.stack, zip(*steps, strict=True)))

    @torch.no_grad()
    def advantages(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """With the critic's targets."""
        values = self.critic(torch.cat([rollout.observations, self.observation[None]]))[..., 0]
        errors = rollout.rewards + DISCOUNT * values[1:] * ~rollout.terminated - values[:-1]
        for step in reversed(range(HORIZON - 1)):
            errors[step] += DISCOUNT * TRACE * errors[step + 1] * ~rollout.ended[step]
        return errors, errors + values[:-1]

    def update(self, rollout: Rollout) -> None:
        # The step after an episode's end only resets its env, so there is nothing to learn from.
        is_real = ~torch.cat([self.just_ended[None], rollout.ended[:-1]])
        self.just_ended = rollout.ended[-1]
        batch = [each[is_real] for each in (*rollout[:3], *self.advantages(rollout))]
        for _ in range(EPOCHS):
            for picked in torch.randperm(len(batch[0])).chunk(MINIBATCHES):
                self.descend(*(each[picked] for each in batch))

    def descend(
        self, observations: Tensor, actions: Tensor, before: Tensor, gains: Tensor, targets: Tensor
    ) -> None:
        policy = Categorical(logits=self.actor(observations))
        ratio = (policy.log_prob(actions) - before).exp()
        gains = (gains - gains.mean()) / (gains.std() + 1e-8)
        objective = torch.min(gains * ratio, gains * ratio.clamp(1 - CLIP, 1 + CLIP))
        error = (self.critic(observations)[:, 0] - targets).square()
        self.optimiser.zero_grad()
        (0.5 * error - objective - 0.01 * policy.entropy()).mean().backward()
        self.optimiser.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--num-envs", type=int, default=4)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--no-validate", action="store_true", help="skip torch's argument checks")
    options = parser.parse_args()
    torch.set_num_threads(1)
    Distribution.set_default_validate_args(not options.no_validate)

    trainer = Trainer(options.env, options.num_envs, options.seed, options.learning_rate)
    start, steps = time.perf_counter(), 0
    while steps < options.steps:
        rollout = trainer.collect()
        trainer.update(rollout)
        steps += rollout.rewards.numel()
        per_episode = rollout.rewards.sum() / rollout.ended.sum().clamp(min=1)
        rate = steps / (time.perf_counter() - start)
        print(f"step {steps}: return {per_episode:.1f}, {rate:.0f} steps/s")
    torch.save(trainer.actor.state_dict(), "model.pt")


if __name__ == "__main__":
    main()
