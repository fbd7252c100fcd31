"""Q-learning on FrozenLake. A script needs no edit to be measured: put your own in its place."""

import argparse

import gymnasium
import numpy as np

STEPS, EXPLORATION, LEARNING_RATE, DISCOUNT = 10_000, 0.3, 0.1, 0.99

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
seed = parser.parse_args().seed

env = gymnasium.make("FrozenLake-v1")
random, values = np.random.default_rng(seed), np.zeros((16, 4))
state, _ = env.reset(seed=seed)
for _step in range(STEPS):
    explores = random.random() < EXPLORATION or not values[state].any()
    action = int(random.integers(4) if explores else values[state].argmax())
    following, reward, terminated, truncated, _ = env.step(action)
    target = float(reward) + DISCOUNT * values[following].max() * (not terminated)
    values[state, action] += LEARNING_RATE * (target - values[state, action])
    state = env.reset()[0] if terminated or truncated else following
print(f"The start is worth {values[0].max():.3f}")
