"""The backends: what each can do, and which of them has an env."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
from dataclasses import dataclass

from rlbench.workloads.envs.batched import BatchEnv, PureEnv
from rlbench.workloads.envs.classic.registry import TASKS
from rlbench.workloads.envs.steps.adapters import Request
from rlbench.workloads.envs.steps.adapters.built_in import PARKOUR
from rlbench.workloads.parameters import import_named


@dataclass(frozen=True)
class Backend:
    adapter: str
    devices: tuple[str, ...] = ("cpu",)
    vectorizations: tuple[str, ...] = ()
    compiles: bool = False
    has_graphs: bool = False


_ANY_DEVICE, _JAX_DEVICES = ("cpu", "cuda", "mps"), ("cpu", "cuda")
BACKENDS = {
    "numpy": Backend("built_in"),
    "torch": Backend("built_in", _ANY_DEVICE, compiles=True, has_graphs=True),
    "jax": Backend("built_in", _JAX_DEVICES, compiles=True),
    "numba": Backend("built_in"),
    "cupy": Backend("built_in", ("cuda",), has_graphs=True),
    "gymnasium": Backend("gymnasium_envs", vectorizations=("sync", "async", "vector_entry_point")),
    "gymnax": Backend("gymnax_envs", _JAX_DEVICES, compiles=True),
    "envpool": Backend("envpool_envs", vectorizations=("sync", "async")),
    "pgx": Backend("pgx_envs", _JAX_DEVICES, compiles=True),
    "mujoco": Backend("physics_envs"),
    "motrixsim": Backend("physics_envs"),
    "batched": Backend("batched_envs", _ANY_DEVICE),
}


def make_env(request: Request) -> BatchEnv | PureEnv:
    adapter = f"{__package__}.adapters.{BACKENDS[request.backend].adapter}"
    return importlib.import_module(adapter).make(request)


def default_backend(env: str, device: str, vectorization: str | None, compile: bool | None) -> str:
    """The first backend that has the env and can do what is asked."""
    from rlbench.workloads.envs.steps.adapters.gymnasium_envs import is_registered

    if env in TASKS and vectorization is None:
        return "numpy" if device == "cpu" and compile is None else "torch"
    if env == PARKOUR:
        return "numba" if device == "cpu" and compile is None else "torch"
    if env.endswith(".xml"):
        return "mujoco"
    if is_registered(env):
        return "gymnasium"
    if ":" in env and callable(factory := import_named(env)):
        if hasattr(factory, "step_env"):
            return "gymnax"
        return "batched" if "num_envs" in inspect.signature(factory).parameters else "gymnasium"

    import gymnasium

    known, name = [*gymnasium.registry, PARKOUR], env.rpartition(":")[2]
    listings = {"gymnax": "registered_envs", "envpool": "list_all_envs", "pgx": "available_envs"}
    for backend, attribute in listings.items():
        with contextlib.suppress(ModuleNotFoundError):
            listing = getattr(importlib.import_module(backend), attribute)
            known += listing() if callable(listing) else listing
            if name in known:
                return backend
    close = difflib.get_close_matches(name, known, n=1)
    hint = (
        f"did you mean {close[0]!r}?"
        if close
        else "for your own, write module:Id or module:factory"
    )
    raise ValueError(f"env {env!r} is in no installed library; {hint}")
