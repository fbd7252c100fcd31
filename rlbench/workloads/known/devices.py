"""Workloads that check a device's paths, for `rlbench selfcheck --device`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import SkipTest

import numpy as np

from rlbench.workloads.arrays import to_numpy, tree_leaves
from rlbench.workloads.envs.classic.registry import TASKS
from rlbench.workloads.envs.steps.policies import CYCLE
from rlbench.workloads.envs.steps.workload import Steps

_PASSES = 100


def _size(device: str) -> int:
    """On a GPU, a pass must take far longer than its launch."""
    return 2**16 if device == "cpu" else 2**26


class TorchQueue:
    """The new arm leaves it to the harness to wait. It must not look faster for that."""

    def __init__(self, device: str, new: bool, passes: int = _PASSES) -> None:
        import torch

        self._inputs = torch.linspace(0, 1, _size(device), device=device)
        self._outputs, self._waits, self._passes = torch.empty_like(self._inputs), not new, passes
        self._sin = torch.sin

    def run(self) -> Any:
        for _ in range(self._passes):
            self._sin(self._inputs, out=self._outputs)
        if self._waits:
            float(self._outputs[0])
        return self._outputs[-8:]


class JaxQueue:
    def __init__(self, device: str, new: bool) -> None:
        import jax

        self._inputs, self._waits = jax.numpy.linspace(0, 1, _size(device)), not new
        self._work = jax.jit(
            lambda x: jax.lax.fori_loop(0, _PASSES, lambda _, y: jax.numpy.sin(y), x)[-8:]
        )

    def run(self) -> Any:
        outputs = self._work(self._inputs)
        return outputs.block_until_ready() if self._waits else outputs


class CupyQueue:
    """On a stream of its own, and with neither torch nor JAX: only the driver can wait for it."""

    def __init__(self, device: str, new: bool) -> None:
        if not device.startswith("cuda"):
            raise SkipTest(f"CuPy cannot run on {device}")
        import cupy

        self._stream, self._sin, self._waits = (
            cupy.cuda.Stream(non_blocking=True),
            cupy.sin,
            not new,
        )
        self._inputs = cupy.linspace(0, 1, _size(device), dtype=cupy.float32)
        self._outputs = cupy.empty_like(self._inputs)

    def run(self) -> Any:
        with self._stream:
            for _ in range(_PASSES):
                self._sin(self._inputs, out=self._outputs)
        if self._waits:
            self._stream.synchronize()
        return self._outputs[::-4096]


class Agreements:
    """Its metrics say of each check whether it held, or why it was skipped."""

    def __init__(self, device: str) -> None:
        import torch

        self._device, self._corpus = device, Steps.make_corpus(0)
        self._placed = torch.ones(1, device=device)

    def run(self) -> Any:
        return self._placed

    def metrics(self, outputs: Any) -> dict[str, Any]:
        return {name: _outcome(check) for name, check in self._checks()}

    def _checks(self) -> Iterator[tuple[str, Callable[[], bool]]]:
        for backend in ("torch", "cupy"):
            yield f"{backend} keeps parity", partial(self._keeps_parity, backend)
            for env in ("CartPole-v1", "parkour"):
                case = {"env": env, "backend": backend}
                yield f"{backend} plays {env} as a CPU does", partial(self._as_on_a_cpu, case)
                yield f"{backend} replays {env} as it steps it", partial(self._replays, case)
        compiled = {"env": "CartPole-v1", "backend": "torch", "compile": True}
        yield "compiled torch replays CartPole-v1 as it steps it", partial(self._replays, compiled)
        apart = {"env": "CartPole-v1", "backend": "gymnasium", "policy": "mlp"}
        yield "a network steers envs on the CPU", partial(self._as_on_a_cpu, apart, "gymnasium")

    def _built(self, device: str, case: dict[str, Any]) -> Steps:
        return Steps(0, device, 1, self._corpus, **{"num_envs": 200, "steps": 30, **case})

    def _played(self, device: str, case: dict[str, Any]) -> list[Any]:
        workload = self._built(device, case)
        workload.reset()
        return [to_numpy(leaf).copy() for leaf in tree_leaves(workload.run())]

    def _keeps_parity(self, backend: str) -> bool:
        traces = (self._built(self._device, {"env": e, "backend": backend}).trace() for e in TASKS)
        return all(
            trace and Steps.check_trace(trace, env, None)["status"] == "ok"
            for env, trace in zip(TASKS, traces, strict=True)
        )

    def _as_on_a_cpu(self, case: dict[str, Any], backend: str = "torch") -> bool:
        here, there = (
            self._played(self._device, case),
            self._played("cpu", case | {"backend": backend}),
        )
        # By env. One in a hundred may end an episode a step apart, where rounding decides.
        close = [
            np.isclose(a, b, atol=1e-3).reshape(len(a), -1)
            for a, b in zip(here, there, strict=True)
        ]
        return bool(np.hstack(close).all(axis=1).mean() >= 0.99)

    def _replays(self, case: dict[str, Any]) -> bool:
        # CartPole's graph is replayed twice in a run, and must reset its envs anew the second time.
        steps = 100 if case["env"] == "parkour" else 2 * CYCLE + 5
        case = case | {
            "policy": "mlp",
            "policy_kwargs": {"sample": True},
            "steps": steps,
            "burn_in": 3,
        }
        replayed, stepped = (self._played(self._device, case | {"graph": g}) for g in (True, False))
        return all(map(np.array_equal, replayed, stepped))


def _outcome(check: Callable[[], bool]) -> dict[str, Any]:
    try:
        passed = check()
    except (SkipTest, ModuleNotFoundError) as reason:
        return {"passed": None, "found": str(reason)}
    except Exception as error:  # the other checks still say something
        return {"passed": False, "found": f"{type(error).__name__}: {error}"}
    return {"passed": passed, "found": "they agree" if passed else "they differ"}
