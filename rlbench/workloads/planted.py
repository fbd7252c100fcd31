"""The workload of `rlbench selfcheck`: NumPy arithmetic whose cost is known exactly."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


class Planted:
    """Computes the same answer `passes` times, so 103 passes take 3% longer than 100."""

    def __init__(self, seed: int, size: int, passes: int, wrong: bool = False) -> None:
        self._inputs = np.random.default_rng(seed).random(size)
        self._outputs = np.empty(size)
        self._passes, self._wrong = passes, wrong

    def run(self) -> NDArray[np.float64]:
        inputs, outputs = self._inputs, self._outputs
        for _ in range(self._passes):
            np.sin(inputs, out=outputs)
            np.multiply(outputs, inputs, out=outputs)
        if self._wrong:
            outputs[-1] = np.nextafter(outputs[-1], 2.0)
        return outputs
