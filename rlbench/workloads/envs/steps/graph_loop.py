"""Drives a torch env by replaying CUDA graphs of its steps and its policy's."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from rlbench.workloads import cuda
from rlbench.workloads.arrays import Array
from rlbench.workloads.envs.batched import BatchEnv, Totals
from rlbench.workloads.envs.steps.eager_loop import EagerLoop
from rlbench.workloads.envs.steps.policies import CYCLE, Policy

_TRIAL_STEPS = 8


@contextlib.contextmanager
def _fit_for_a_capture() -> Iterator[None]:
    """Hold off two things that abort a capture.

    A collection may unload a compiled kernel, and a distribution's checks read values on the host.
    """
    distribution = torch.distributions.Distribution
    collects, validates = gc.isenabled(), distribution._validate_args
    gc.collect()
    gc.disable()
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(validates)
        if collects:
            gc.enable()


class GraphLoop(EagerLoop):
    """A graph has at most CYCLE steps. The built-in policies repeat after those, so it can too."""

    def __init__(self, env: BatchEnv, policy: Policy, steps: int) -> None:
        # A reset might move the policy's tensors away from where a graph reads them.
        super().__init__(env, replace(policy, reset=lambda: None), steps)
        self._graphs: dict[tuple[int, int], Callable[[], None]] = {}
        self._fixed: list[Array] = []

    def _clear_totals(self) -> None:
        super()._clear_totals()
        self._return_to_fixed_tensors()

    def _return_to_fixed_tensors(self) -> None:
        """A replay starts from the addresses that it was captured with."""
        now = [*self._env.carry(), *self._totals, self._observations]
        self._fixed = self._fixed or now
        for fixed, tensor in zip(self._fixed, now, strict=True):
            if tensor is not fixed:
                fixed.copy_(tensor)
        *own, rewards, episodes, self._observations = self._fixed
        self._env.carry_on(own)
        self._totals = Totals(rewards, episodes)

    def run(self, steps: int) -> tuple[Any, Totals]:
        for done in range(0, steps, CYCLE):
            span = self._step % CYCLE, min(steps - done, CYCLE)
            if span not in self._graphs:
                self._graphs[span] = self._capture(span[1])
            self._graphs[span]()
            self._step += span[1]
        return self._observations, self._env.totals if self._env.keeps_totals else self._totals

    def _capture(self, steps: int) -> Callable[[], None]:
        first, saved = self._step, [tensor.clone() for tensor in self._fixed]

        def play() -> None:
            EagerLoop.run(self, steps)
            self._return_to_fixed_tensors()
            self._step = first

        with _fit_for_a_capture():
            play()  # whatever compiles or starts a library cannot do so during a capture
            replay = cuda.captured(play)
        for fixed, tensor in zip(self._fixed, saved, strict=True):
            fixed.copy_(tensor)
        return replay


def require_replayable(env: BatchEnv, policy: Policy, seed: int) -> None:
    """A replay runs no Python, so a policy that depends on any would be silently frozen."""

    def played(loop: EagerLoop) -> Array:
        loop.reset(seed, 0)
        torch.manual_seed(seed)
        return loop.run(_TRIAL_STEPS)[0].clone()

    advice = "graph needs a torch policy that keeps no state and never reads a value on the host"
    expected, loop = played(EagerLoop(env, policy, 0)), GraphLoop(env, policy, 0)
    try:
        replays = [played(loop) for _ in range(3)][1:]  # the first also captures
    except RuntimeError as error:
        raise ValueError(f"{advice}; capturing it failed: {error}") from error
    if not all(torch.allclose(each, expected, 1e-3, 1e-4, equal_nan=True) for each in replays):
        raise ValueError(f"{advice}; replayed, this one plays other actions")
