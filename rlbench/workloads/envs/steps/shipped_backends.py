"""Our own backends, in the order in which they are asked for an env.

pyproject.toml declares them as entry points, like anyone's. They are read from here as well,
since a case's own Python has no rlbench installed.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from rlbench.workloads.envs.steps.backend import Backend, Request, comes_from

if TYPE_CHECKING:
    from rlbench.workloads.envs.batched import BatchEnv, PureEnv

SHIPPED: dict[str, type[Backend]] = {}
_ANY_DEVICE, _JAX_DEVICES = ("cpu", "cuda", "mps"), ("cpu", "cuda")


class _Shipped(Backend):
    """Leaves to a module under adapters/ all that needs the library."""

    name: ClassVar[str]
    adapter: ClassVar[str]
    package: ClassVar[str] = ""  # from whose classes a user's own envs derive

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.name, SHIPPED[name] = name, cls
            cls.library = cls.library or name

    @classmethod
    def _module(cls) -> Any:
        return import_module(f"{__package__}.adapters.{cls.adapter}")

    @classmethod
    def names(cls) -> Collection[str]:
        return cls._module().names() if cls.name_pattern else ()

    @classmethod
    def recognises(cls, made: object) -> bool:
        return comes_from(made, cls.package)

    @classmethod
    def make(cls, request: Request) -> BatchEnv | PureEnv:
        return cls._module().make(request)

    @classmethod
    def code(cls, request: Request) -> str | None:
        write = getattr(cls._module(), "code", None)
        return write(request) if write else None


class _OneOfSeveral(_Shipped):
    """Several engines have the same envs, so the first that can do what is asked takes them."""

    @classmethod
    def is_default_for(cls, request: Request) -> bool:
        return (
            request.vectorization is None
            and request.device.partition(":")[0] in cls.devices
            and (request.compile is None or cls.compiles)
            and cls._module().has(cls.name, request.env)
        )

    @classmethod
    def check(cls, env: str, env_kwargs: Mapping[str, Any]) -> None:
        cls._module().check(cls.name, env, env_kwargs)

    @classmethod
    def make(cls, request: Request) -> BatchEnv | PureEnv:
        return cls._module().make(cls.name, request)


class Numpy(_OneOfSeveral, name="numpy"):
    adapter = "built_in"


class Numba(_OneOfSeveral, name="numba"):
    adapter, uses_threads = "built_in", True


class Torch(_OneOfSeveral, name="torch"):
    adapter, devices = "built_in", _ANY_DEVICE
    compiles = has_graphs = uses_threads = True


class Jax(_OneOfSeveral, name="jax"):
    adapter, devices, compiles = "built_in", _JAX_DEVICES, True


class Cupy(_OneOfSeveral, name="cupy"):
    adapter, devices, has_graphs = "built_in", ("cuda",), True


class Mujoco(_OneOfSeveral, name="mujoco"):
    adapter, uses_threads = "physics_envs", True


class Motrixsim(_OneOfSeveral, name="motrixsim"):
    adapter, uses_threads = "physics_envs", True


class Mjx(_OneOfSeveral, name="mjx"):
    adapter, library, devices, compiles = "physics_envs", "mujoco-mjx", _JAX_DEVICES, True


class Gymnasium(_Shipped, name="gymnasium"):
    adapter, seeds_each_env = "gymnasium_envs", True
    vectorizations = ("sync", "async", "vector_entry_point")

    @classmethod
    def is_default_for(cls, request: Request) -> bool:
        return cls._module().is_registered(request.env)

    @classmethod
    def recognises(cls, made: object) -> bool:
        has_space = hasattr(getattr(made, "action_space", None), "sample")
        return has_space and all(hasattr(made, name) for name in ("step", "reset"))


class Pettingzoo(_Shipped, name="pettingzoo"):
    package = "pettingzoo"
    adapter, seeds_each_env, vectorizations = "pettingzoo_envs", True, ("parallel", "aec")

    @classmethod
    def is_default_for(cls, request: Request) -> bool:
        return "/" in request.name and re.sub(r"_v(?=\d+$)", "-v", request.name) in cls.names()


class Gymnax(_Shipped, name="gymnax"):
    adapter, devices, compiles, name_pattern = "gymnax_envs", _JAX_DEVICES, True, r"[A-Z][^/]+"

    @classmethod
    def recognises(cls, made: object) -> bool:
        return hasattr(made, "step_env") and not comes_from(made, "craftax")


class Envpool(_Shipped, name="envpool"):
    adapter, vectorizations = "envpool_envs", ("sync", "async")
    seeds_each_env = uses_threads = True


class Pgx(_Shipped, name="pgx"):
    package = "pgx"
    adapter, devices, compiles, name_pattern = "pgx_envs", _JAX_DEVICES, True, r"[a-z0-9_-]+"


class Jumanji(_Shipped, name="jumanji"):
    package = "jumanji"
    adapter, devices, compiles, name_pattern = "jumanji_envs", _JAX_DEVICES, True, r".+-v\d+"


class Craftax(_Shipped, name="craftax"):
    package = "craftax"
    adapter, devices, compiles, name_pattern = "craftax_envs", _JAX_DEVICES, True, "Craftax-.+"


class DmEnv(_Shipped, name="dm_env"):
    adapter, seeds_each_env, name_pattern = "dm_envs", True, r"\w+/\w+"

    @classmethod
    def recognises(cls, made: object) -> bool:
        return callable(getattr(made, "action_spec", None)) and comes_from(made, "dm_env")


class Brax(_Shipped, name="brax"):
    package = "brax"
    adapter, devices, compiles, name_pattern = "brax_envs", _JAX_DEVICES, True, r"\w+"


class Torchrl(_Shipped, name="torchrl"):
    package = "torchrl"
    adapter, devices, vectorizations = "torchrl_envs", _ANY_DEVICE, ("sync", "async")
    name_pattern = ""  # it has factories alone


class Batched(_Shipped, name="batched"):
    adapter, library, devices = "batched_envs", "rlbench-pipeline", _ANY_DEVICE
    name_pattern = ""
