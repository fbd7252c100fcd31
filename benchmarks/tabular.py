"""A tabular env, whose steps take less time than recording them would."""

import sys
import time
from typing import Any

import gymnasium


class Corridor(gymnasium.Env[int, int]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        self.at = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.at += action
        return self.at, -1.0, self.at >= 20, False, {}


env, steps = Corridor(), int(sys.argv[1])
env.reset()
start = time.perf_counter()
for step in range(steps):
    if env.step(step & 1)[2]:
        env.reset()
print(f"step {steps}: {steps / (time.perf_counter() - start):.0f} steps/s")
