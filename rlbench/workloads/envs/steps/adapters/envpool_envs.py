"""EnvPool, stepping all envs together (sync) or whichever are ready first (async)."""

from __future__ import annotations

from typing import Any

import envpool
import numpy as np
from gymnasium import spaces

from rlbench.workloads.arrays import arrays_for
from rlbench.workloads.envs.batched import BatchEnv, Totals, Transition
from rlbench.workloads.envs.steps.adapters import Request
from rlbench.workloads.envs.steps.adapters.gymnasium_envs import legal_or_any
from rlbench.workloads.parameters import require_choice

_SEED_LIMIT = 2**31  # its seeds are C ints, and env i takes seed + i


class EnvPoolEnv(BatchEnv):
    keeps_totals = True  # async rows belong to other envs in every call

    def __init__(self, request: Request) -> None:
        require_choice("env", request.env, envpool.list_all_envs())
        self._name, self._pool_size = request.env, request.num_envs
        rows = (
            max(request.num_envs // 2, 1) if request.vectorization == "async" else request.num_envs
        )
        self._options = {"batch_size": rows, "num_threads": request.threads, **request.env_kwargs}
        self._pool = self._make(request.seed)
        both = (
            getattr(self._pool, f"single_{name}", None) or getattr(self._pool, name)
            for name in ("observation_space", "action_space")
        )
        super().__init__(arrays_for("numpy"), self._options["batch_size"], *both)
        self._is_async = self.num_envs < self._pool_size
        self.resets_next_step = True
        self.vectorization = "async" if self._is_async else "sync"
        self.frames_per_step = self._pool.config.get("frame_skip", 1)

    def _make(self, seed: int) -> Any:
        if seed + self._pool_size > _SEED_LIMIT:
            raise ValueError(f"seed {seed} is too large: EnvPool's seeds end at {_SEED_LIMIT - 1}")
        return envpool.make_gymnasium(
            self._name, num_envs=self._pool_size, seed=seed, **self._options
        )

    def reset(self, seed: int) -> Any:
        self.close()
        self._pool = self._make(seed)  # it takes a seed only when it is built
        self.clear_totals()
        if self._is_async:
            self._pool.async_reset()
            observations, *_, info = self._pool.recv()
        else:
            observations, info = self._pool.reset()
        self._note(info)
        return observations

    def _note(self, info: dict[str, Any]) -> None:
        self._ids = info["env_id"]
        if "legal_action_mask" in info and isinstance(self.action_space, spaces.Discrete):
            self.mask = legal_or_any(info["legal_action_mask"])

    def step(self, actions: Any) -> Transition:
        observations, reward, terminated, truncated, info = self._pool.step(actions, self._ids)
        self._note(info)
        rows = self._ids if self._is_async else slice(None)
        if len(reward) != self.num_envs:
            raise ValueError(
                f"{self._name} has several players per env, which `steps` cannot count"
            )
        self.totals.rewards[rows] += reward
        self.totals.episodes[rows] += terminated | truncated
        self._resets += self.num_envs - int(np.count_nonzero(info["elapsed_step"]))
        return observations, reward, terminated, truncated

    def clear_totals(self) -> None:
        self.totals, self._resets = Totals.zeros(self.arrays, self._pool_size), 0

    def reset_only_calls(self) -> int:
        return self._resets

    def close(self) -> None:
        self._pool.close()


make = EnvPoolEnv
