"""A small training script, with changes that are real gains and changes that only look like one.

`python training.py CHANGE new` has the change, and `python training.py CHANGE old` is its baseline.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import gymnasium
import numpy as np

STEPS, CYCLE = 640, 64


def has(change: str) -> bool:
    """Whether this run is the candidate of that change."""
    return sys.argv[1:] == [change, "new"]


def is_about(change: str) -> bool:
    """Whether this run is either arm of that change."""
    return sys.argv[1:2] == [change]


def work(milliseconds: float) -> None:
    """Keep a CPU busy for about that long."""
    sum(range(int(milliseconds * 50_000)))


class Track(gymnasium.Env[Any, Any]):
    """Its observation is a frame, which takes a while to draw."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (100,))
    action_space = gymnasium.spaces.Box(-np.inf, np.inf, ())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        """Begin an episode."""
        self.age, self.frame = 0, np.zeros(100, np.float32)
        return self.frame, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Its reward does not depend on the frame."""
        self.age += 1
        if not (has("blind") or (has("lazy-frames") and self.age % 2)):
            work(0.1)
            self.frame = self.frame if has("shared-buffer") else np.empty(100, np.float32)
            self.frame[:] = self.age
        if is_about("shared-buffer") and not has("shared-buffer"):
            work(0.2)  # as a copy of a large frame would take
        if is_about("async"):
            time.sleep(0.001)  # for a simulator
        return self.frame, float(action), self.age >= 50, False, {}


class EverySecondFrame(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action."""

    def step(self, action: Any) -> Any:
        """The agent sees the second frame."""
        self.env.step(action)
        return self.env.step(action)


def make_env() -> Any:
    """One env, or two for the change between sync and async."""
    if is_about("async"):
        kind = gymnasium.vector.AsyncVectorEnv if has("async") else gymnasium.vector.SyncVectorEnv
        return kind([Track, Track])
    return EverySecondFrame(Track()) if is_about("lazy-frames") else Track()


def make_learner() -> Callable[[], object]:
    """The update that ends each cycle."""
    if not (is_about("fused") or is_about("fewer-updates")):
        return lambda: None if has("nan") else work(60 if has("dropped-update") else 15)
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(8)))
    optimiser, inputs = (
        torch.optim.Adam(network.parameters(), fused=has("fused")),
        torch.randn(8, 16),
    )
    rounds = iter(range(STEPS))

    def learn() -> None:
        is_late = next(rounds) >= 2
        for _ in range(4 if is_late and has("fewer-updates") else 16):
            optimiser.zero_grad()
            network(inputs).square().mean().backward()
            optimiser.step()

    return learn


def update(learn: Callable[[], object]) -> None:
    """A run that is cut names this in `probe.update`, since it must be seen to learn."""
    learn()


def evaluate(env: Track) -> None:
    """One episode, with a policy that takes no time."""
    env.reset()
    while not env.step(0.0)[2]:
        pass


def main() -> None:
    """Collect with random actions, and learn."""
    env, test, learn, generator = make_env(), Track(), make_learner(), np.random.default_rng(0)
    cycle = 4 * CYCLE if has("dropped-update") else CYCLE
    env.reset(seed=0)
    with ThreadPoolExecutor(1) as helper:
        for step in range(1, STEPS + 1):
            work(0.3 if is_about("evaluation") else 0)
            action = generator.normal(size=env.action_space.shape)
            ended = env.step(action * np.nan if is_about("nan") else action)[2]
            if ended is True:
                env.reset()
            if has("backlog"):
                helper.submit(time.sleep, 0.002)
            elif is_about("backlog") or (
                is_about("logging") and (step % 8 == 0 or not has("logging"))
            ):
                time.sleep(0.002)
            if is_about("overlap") and step % cycle == 1:
                upload = helper.submit(time.sleep, 0.02)
                if not has("overlap"):
                    upload.result()
            if step % cycle == 0:
                update(learn)
                if is_about("overlap"):
                    upload.result()
                if has("evaluation"):
                    evaluate(test)


if __name__ == "__main__":
    main()
