"""A PPO whose whole training is one compiled call, on gymnax. It knows nothing of rlbench.

rlbench time --command "python jax_ppo.py"
rlbench compare "python jax_ppo.py" "python jax_ppo.py --one-hot"
"""

import argparse
import time
from functools import partial
from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp
import optax
from jax import Array

HORIZON, EPOCHS, MINIBATCHES = 128, 4, 4
DISCOUNT, TRACE, CLIP = 0.99, 0.95, 0.2

Layers = list[tuple[Array, Array]]

env, env_params = gymnax.make("CartPole-v1")
optimiser = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(1e-3))


class Rollout(NamedTuple):
    """By step and env."""

    observations: Array
    actions: Array
    log_probs: Array
    rewards: Array
    ended: Array


def new_layers(key: Array, outputs: int) -> Layers:
    shapes = (4, 64), (64, 64), (64, outputs)
    return [
        (jax.random.normal(part, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for part, shape in zip(jax.random.split(key, 3), shapes, strict=True)
    ]


def forward(layers: Layers, inputs: Array) -> Array:
    for weights, bias in layers[:-1]:
        inputs = jnp.tanh(inputs @ weights + bias)
    return inputs @ layers[-1][0] + layers[-1][1]


def chosen(log_probs: Array, actions: Array, one_hot: bool = False) -> Array:
    if one_hot:  # the same values, and a gradient that needs no scatter
        return (log_probs * jax.nn.one_hot(actions, log_probs.shape[-1])).sum(-1)
    return jnp.take_along_axis(log_probs, actions[..., None], -1)[..., 0]


def act(actor: Layers, world: Any, key: Array) -> tuple[Any, Rollout]:
    observations, states = world
    keys = jax.random.split(key, len(observations) + 1)
    log_probs = jax.nn.log_softmax(forward(actor, observations))
    actions = jax.random.categorical(keys[0], log_probs)
    step = jax.vmap(env.step, (0, 0, 0, None))
    following, states, rewards, *flags, _ = step(keys[1:], states, actions, env_params)
    ended = jnp.any(jnp.stack(flags), axis=0)
    return (following, states), Rollout(
        observations, actions, chosen(log_probs, actions), rewards, ended
    )


def advantages(critic: Layers, rollout: Rollout, last: Array) -> tuple[Array, Array]:
    """With the critic's targets."""
    values = forward(critic, jnp.concatenate([rollout.observations, last[None]]))[..., 0]
    errors = rollout.rewards + DISCOUNT * values[1:] * ~rollout.ended - values[:-1]

    def look_back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        gain = step[0] + DISCOUNT * TRACE * later * ~step[1]
        return gain, gain

    gains = jax.lax.scan(look_back, 0 * errors[0], (errors, rollout.ended), reverse=True)[1]
    return gains, gains + values[:-1]


def loss(networks: tuple[Layers, Layers], batch: Any, one_hot: bool) -> Array:
    observations, actions, before, gains, targets = batch
    log_probs = jax.nn.log_softmax(forward(networks[0], observations))
    ratio = jnp.exp(chosen(log_probs, actions, one_hot) - before)
    gains = (gains - gains.mean()) / (gains.std() + 1e-8)
    objective = jnp.minimum(gains * ratio, gains * ratio.clip(1 - CLIP, 1 + CLIP))
    error = (forward(networks[1], observations)[:, 0] - targets) ** 2
    entropy = -(jnp.exp(log_probs) * log_probs).sum(-1)
    return (0.5 * error - objective - 0.01 * entropy).mean()


def descend(data: Any, one_hot: bool, learner: Any, picked: Array) -> tuple[Any, None]:
    networks, state = learner
    gradients = jax.grad(loss)(networks, [each[picked] for each in data], one_hot)
    moves, state = optimiser.update(gradients, state)
    return (optax.apply_updates(networks, moves), state), None


def cycle(one_hot: bool, carry: Any, key: Array) -> tuple[Any, Array]:
    (learner, world), keys = carry, jax.random.split(key, HORIZON + EPOCHS)
    actor, critic = learner[0]
    world, rollout = jax.lax.scan(partial(act, actor), world, keys[:HORIZON])
    columns = *rollout[:3], *advantages(critic, rollout, world[0])
    data = [each.reshape(-1, *each.shape[2:]) for each in columns]
    orders = jax.vmap(lambda each: jax.random.permutation(each, len(data[0])))(keys[HORIZON:])
    batches = orders.reshape(EPOCHS * MINIBATCHES, -1)
    learner = jax.lax.scan(partial(descend, data, one_hot), learner, batches)[0]
    return (learner, world), rollout.rewards.sum() / jnp.maximum(rollout.ended.sum(), 1)


def train(options: argparse.Namespace, key: Array) -> Array:
    """The mean return in each cycle."""
    keys = jax.random.split(key, 4)
    networks = new_layers(keys[0], 2), new_layers(keys[1], 1)
    world = jax.vmap(env.reset, (0, None))(jax.random.split(keys[2], options.num_envs), env_params)
    cycles = jax.random.split(keys[3], options.steps // (HORIZON * options.num_envs))
    start = (networks, optimiser.init(networks)), world
    return jax.lax.scan(partial(cycle, options.one_hot), start, cycles)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--steps", type=int, default=500_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--one-hot", action="store_true", help="pick log-probabilities by a mask")
    options = parser.parse_args()
    key = jax.random.key(options.seed)
    compiled = jax.jit(partial(train, options)).lower(key).compile()
    start = time.perf_counter()
    returns = compiled(key).block_until_ready()
    steps = len(returns) * HORIZON * options.num_envs
    rate = steps / (time.perf_counter() - start)
    print(f"step {steps}: return {returns[-1]:.1f}, {rate:.0f} steps/s")


if __name__ == "__main__":
    main()
