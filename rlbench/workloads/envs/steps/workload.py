"""The `steps` workload class. docs/envs.md describes its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from unittest import SkipTest

from rlbench.workloads import cuda
from rlbench.workloads.arrays import PRECISIONS, Array, arrays_for, set_precision, to_numpy
from rlbench.workloads.envs.batched import BatchEnv, PureEnv, Totals
from rlbench.workloads.envs.classic import parity
from rlbench.workloads.envs.classic.registry import TASKS
from rlbench.workloads.envs.steps import policies
from rlbench.workloads.envs.steps.adapters import built_in
from rlbench.workloads.envs.steps.backend import Backend, Request
from rlbench.workloads.envs.steps.backends import backend_named, default_backend
from rlbench.workloads.envs.steps.eager_loop import EagerLoop
from rlbench.workloads.envs.steps.shipped_backends import SHIPPED
from rlbench.workloads.envs.steps.user_policy import user_policy
from rlbench.workloads.parameters import require_choice, require_count

_DEFAULT_STEPS = 256


def _stateful(env: BatchEnv | PureEnv) -> BatchEnv:
    if isinstance(env, BatchEnv):
        return env
    from rlbench.workloads.envs.steps.jax_loop import Stateful

    return Stateful(env)


def _require_options(name: str, backend: type[Backend], params: Mapping[str, Any]) -> None:
    mode = params["vectorization"]
    applies = {
        f"vectorization {mode!r}": mode in (None, *backend.vectorizations),
        "compile": backend.compiles or not params["compile"],
        "graph": backend.has_graphs or not params["graph"],
    }
    for option in (option for option, holds in applies.items() if not holds):
        raise ValueError(
            f"{option} does not apply to the {name} backend; link the two under `cases`, "
            "or use `exclude`"
        )


class Steps:
    """Steps a batch of environments under a policy, and counts the real transitions."""

    make_corpus = staticmethod(policies.make_corpus)
    check_trace = staticmethod(parity.check_trace)

    def __init__(
        self,
        seed: int,
        device: str,
        threads: int,
        corpus: dict[str, Array],
        env: str,
        env_kwargs: dict[str, Any] | None = None,
        backend: str | None = None,
        vectorization: str | None = None,
        compile: bool | None = None,
        num_envs: int = 1,
        steps: int | None = None,
        total_steps: int | None = None,
        burn_in: int = 0,
        policy: str = "random",
        policy_kwargs: dict[str, Any] | None = None,
        action: Any = None,
        hidden: int | None = None,
        depth: int | None = None,
        precision: str | None = None,
        graph: bool = False,
    ) -> None:
        if graph:
            cuda.require_gpu("graph", device)
        self._request = request = Request(
            env, env_kwargs or {}, vectorization, compile, num_envs, seed, device, threads, corpus
        )
        self._backend_name, self._was_chosen = backend or default_backend(request), not backend
        self._backend = backend_named(self._backend_name)
        options = {"vectorization": None, "compile": None, "graph": graph}
        _require_options(self._backend_name, self._backend, options)
        devices = self._backend.devices
        env_is_there = device.partition(":")[0] in devices
        # A network or the user's own policy may use a device that an env on the CPU cannot.
        has_no_network = policy in policies.BUILT_IN and policy not in policies.NETWORKS
        if not env_is_there and (has_no_network or "cpu" not in devices):
            raise SkipTest(f"the {self._backend_name} backend cannot run on {device}")
        self._made = made = self._backend.make(request)
        self._env = _stateful(made)
        rows = made.num_envs
        self._steps = steps or (-(-total_steps // rows) if total_steps else _DEFAULT_STEPS)
        self._burn_in = burn_in

        spaces = made.observation_space, made.action_space
        seen, mask = self._env.examples(seed, real=policy not in policies.BUILT_IN)
        setting = policies.Setting(self._env.arrays, rows, *spaces, seen, mask)
        self._observation_size, self._is_masked = setting.observation_size, mask is not None
        if policy == "random":
            acting = policies.random_policy(setting, corpus)
        elif policy in policies.NETWORKS:
            width, layers = policies.NETWORKS[policy]
            shape = hidden or width, layers if depth is None else depth

            def network(setting: policies.Setting) -> policies.Policy:
                return policies.mlp_policy(setting, corpus, *shape, **policy_kwargs or {})

            if device == "cpu" or (env_is_there and setting.arrays.name != "numpy"):
                acting = network(setting)
            else:
                acting = policies.across(arrays_for("torch", device), setting, network)
            precision = precision or "float32"
        elif policy in ("zero", "constant"):
            action = made.default_action if action is None else action
            chosen = policies.chosen_action(made.action_space, policy, action, corpus)
            acting = policies.constant_policy(setting, chosen)
        else:
            acting = user_policy(setting, policy, policy_kwargs or {}, seed, device)
        self._precision = precision
        if precision:
            set_precision(precision)

        self._loop: Any
        self._is_scan = isinstance(made, PureEnv) and acting.can_trace and compile is not False
        if isinstance(made, PureEnv) and acting.can_trace:
            from rlbench.workloads.envs.steps.jax_loop import JaxLoop

            self._loop = JaxLoop(made, acting, self._is_scan)
        elif graph:
            from rlbench.workloads.envs.steps.graph_loop import GraphLoop, require_replayable

            if policy not in policies.BUILT_IN:
                require_replayable(self._env, acting, seed)
            self._loop = GraphLoop(self._env, acting, self._steps + burn_in)
            # Now, since a capture uses up random numbers that a sampling policy would have had.
            self.reset()
            self.run()
        else:
            self._loop = EagerLoop(self._env, acting, self._steps + burn_in)

    @staticmethod
    def check_params(**params: Any) -> None:
        if "env" not in params:
            return  # the harness names missing parameters
        env, backend, policy = params["env"], params["backend"], params["policy"]
        for name, least in {"num_envs": 1, "burn_in": 0}.items():
            require_count(name, params[name], least)
        for name, least in {"steps": 1, "total_steps": 1, "hidden": 1, "depth": 0}.items():
            if params[name] is not None:
                require_count(name, params[name], least)
        for name, kind in (
            ("env", str),
            ("policy", str),
            ("env_kwargs", dict),
            ("policy_kwargs", dict),
        ):
            if not isinstance(params[name], kind) and (kind is str or params[name] is not None):
                raise ValueError(
                    f"{name} must be {'text' if kind is str else 'a mapping'}, not {params[name]!r}"
                )
        if params["steps"] and params["total_steps"]:
            raise ValueError("total_steps replaces steps; give one of them")
        if ":" not in policy:
            require_choice("policy", policy, (*policies.BUILT_IN, "module:factory"))
        for name in (params["policy_kwargs"] or {}) if policy in policies.NETWORKS else ():
            require_choice("policy_kwargs", name, ("sample",))
            require_choice("policy_kwargs: sample", params["policy_kwargs"][name], (True, False))
        require_choice("compile", params["compile"], (True, False, None))
        require_choice("graph", params["graph"], (True, False))
        if params["precision"] is not None:
            require_choice("precision", params["precision"], PRECISIONS)
        if backend is not None:
            _require_options(backend, backend_named(backend), params)
            backend_named(backend).check(env, params["env_kwargs"] or {})
            return
        modes = dict.fromkeys(mode for each in SHIPPED.values() for mode in each.vectorizations)
        if params["vectorization"] is not None:
            require_choice("vectorization", params["vectorization"], modes)
        if env == built_in.PARKOUR:
            built_in.check("torch", env, params["env_kwargs"] or {})

    def reset(self) -> None:
        self._loop.reset(self._request.seed, self._burn_in)

    def run(self) -> dict[str, Any]:
        observations, totals = self._loop.run(self._steps)
        return {
            "observations": observations,
            "rewards": totals.rewards,
            "episodes": totals.episodes,
        }

    def counts(self, outputs: dict[str, Any]) -> dict[str, int]:
        self._made.verify(Totals(outputs["rewards"], outputs["episodes"]))
        episodes, calls = int(to_numpy(outputs["episodes"]).sum()), self._steps * self._env.num_envs
        steps = calls - self._loop.reset_only_calls(episodes)
        counts = {"steps": steps, "batch_steps": self._steps, "episodes": episodes}
        counts |= self._env.more_counts()
        frames = self._made.frames_per_step
        return {**counts, "frames": steps * frames} if frames > 1 else counts

    def metrics(self, outputs: dict[str, Any]) -> dict[str, Any]:
        return {
            "backend": self._backend_name,
            "vectorization": self._env.vectorization,
            "scan": self._is_scan,
            "masked": self._is_masked,
            "observation_size": self._observation_size,
            **({"also_on": self._made.also_on} if self._was_chosen and self._made.also_on else {}),
            "calls": self._steps * self._env.num_envs,
            "reward": float(to_numpy(outputs["rewards"]).sum(dtype=float)),
            **({"precision": self._precision} if self._precision else {}),
        }

    def seeds_used(self) -> range:
        request = self._request
        count = max(request.num_envs, parity.TRACED_ENVS if request.env in TASKS else 1)
        return range(request.seed, request.seed + (count if self._backend.seeds_each_env else 1))

    def inputs(self) -> list[str]:
        return self._made.files()

    def trace(self) -> dict[str, Array] | None:
        request, env = self._request, self._env
        if request.env not in TASKS:
            return None
        if not env.is_costly_to_build:
            mode = "sync" if request.vectorization == "async" else request.vectorization
            options = {k: v for k, v in request.env_kwargs.items() if k != "batch_size"}
            own = replace(
                request, num_envs=parity.TRACED_ENVS, vectorization=mode, env_kwargs=options
            )
            env = _stateful(self._backend.make(own))
        try:
            return parity.record_trace(env, request.env, request.env_kwargs, request.seed)
        finally:
            if env is not self._env:
                env.close()

    def close(self) -> None:
        self._env.close()
