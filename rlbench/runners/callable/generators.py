"""The global random generators: those of `random`, NumPy, torch, numba and CuPy."""

from __future__ import annotations

import os
import random
import sys
from typing import Any

import numpy as np

from rlbench.worker.arrivals import when_imported

_NUMBA = "numba._helperlib"  # compiled code has two generators of its own, seeded by the system


def _numba_states(helper: Any) -> list[int]:
    return [helper.rnd_get_np_state_ptr(), helper.rnd_get_py_state_ptr()]


class Generators:
    """Seeds the global generators, and those of a library that is imported later."""

    def __init__(self, seed: int) -> None:
        self.seed(seed)
        # Unlike the calls in seed(), this reaches devices that are not initialised yet.
        when_imported("torch", lambda torch: torch.manual_seed(self._seed))
        when_imported(_NUMBA, self._seed_numba)
        when_imported("cupy", self._seed_cupy)

    def seed(self, seed: int) -> None:
        """Seed the global random generators of Python and of the loaded libraries."""
        self._seed = seed
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            # torch.manual_seed queues a call for every absent backend: 0.5 ms, and it leaks.
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_initialized():
                torch.cuda.manual_seed_all(seed)
            if sys.platform == "darwin" and torch.backends.mps.is_available():
                torch.mps.manual_seed(seed)
        if helper := sys.modules.get(_NUMBA):
            self._seed_numba(helper)
        if cupy := sys.modules.get("cupy"):
            self._seed_cupy(cupy)

    def _seed_cupy(self, cupy: Any) -> None:
        if _has_cupy_generator():
            cupy.random.seed(self._seed)
        else:  # making one would start the GPU
            os.environ["CUPY_SEED"] = str(self._seed)

    def _seed_numba(self, helper: Any) -> None:
        for state in _numba_states(helper):
            helper.rnd_seed(state, self._seed % 2**32)

    def were_drawn_from(self) -> bool:
        """Tell whether any was used since it was last seeded. That seeds them again."""
        now = _states()
        self.seed(self._seed)
        return now != _states() or _has_cupy_generator()  # whose state cannot be read


def _has_cupy_generator() -> bool:
    return bool(getattr(sys.modules.get("cupy.random._generator"), "_random_states", None))


def _states() -> list[object]:
    _, key, *position = np.random.get_state()
    states: list[object] = [random.getstate(), np.asarray(key).tobytes(), position]
    if torch := sys.modules.get("torch"):
        tensors = [torch.get_rng_state()]
        tensors += torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        states += [tensor.numpy().tobytes() for tensor in tensors]
    if helper := sys.modules.get(_NUMBA):
        states += map(helper.rnd_get_state, _numba_states(helper))
    return states
