"""What `steps` asks of a backend. It imports no array library, so `rlbench list` can read it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from rlbench.workloads.parameters import call_with_named, import_named

if TYPE_CHECKING:
    from rlbench.workloads.envs.batched import BatchEnv, PureEnv


@dataclass(frozen=True)
class Request:
    """A case's parameters."""

    env: str
    env_kwargs: dict[str, Any]
    vectorization: str | None = None
    compile: bool | None = None
    num_envs: int = 1
    seed: int = 0
    device: str = "cpu"
    threads: int = 1
    corpus: dict[str, Any] = field(default_factory=dict)
    # A batch that was built to tell its library. Some simulators cannot be built twice.
    built: list[Any] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Without the `module:` that may come before an id."""
        return self.env.rpartition(":")[2]

    @property
    def factory(self) -> Callable[..., Any] | None:
        """The function or class that `env` names, if it names one."""
        found = import_named(self.env) if ":" in self.env else None
        return found if callable(found) else None

    @property
    def factory_makes_batches(self) -> bool:
        """Whether the user's factory takes `num_envs`."""
        factory = self.factory
        return factory is not None and "num_envs" in inspect.signature(factory).parameters

    def call_factory(self, seed: int | None = None) -> Any:
        """With `env_kwargs`, and those of `num_envs`, `seed` and `device` that it names."""
        if self.built:
            return self.built.pop()
        if (factory := self.factory) is None:
            raise ValueError(f"env {self.env!r} must name a factory, as module:factory")
        seed = self.seed if seed is None else seed
        offered = {"num_envs": self.num_envs, "seed": seed, "device": self.device}
        return call_with_named(factory, offered, self.env_kwargs)


class Backend:
    """A library of envs. Its module must not import that library, since every run may load it."""

    library: ClassVar[str] = ""  # the distribution, whose version `rlbench list` shows
    devices: ClassVar[tuple[str, ...]] = ("cpu",)
    vectorizations: ClassVar[tuple[str, ...]] = ()  # the values that it takes for that parameter
    compiles: ClassVar[bool] = False  # so `compile` applies
    has_graphs: ClassVar[bool] = False  # so `graph` applies
    uses_threads: ClassVar[bool] = False  # so `threads` applies
    seeds_each_env: ClassVar[bool] = False  # env i takes seed + i
    name_pattern: ClassVar[str] = ".*"  # spares an import for a name that cannot be the library's

    @classmethod
    def names(cls) -> Collection[str]:
        """The ids of the library's envs."""
        return ()

    @classmethod
    def is_default_for(cls, request: Request) -> bool:
        """Whether it takes a case that gives an id and no `backend`."""
        return bool(re.fullmatch(cls.name_pattern, request.name)) and request.name in cls.names()

    @classmethod
    def recognises(cls, made: object) -> bool:
        """Whether a `module:factory`, or what it returned, is one of the library's envs."""
        return False

    @classmethod
    def check(cls, env: str, env_kwargs: Mapping[str, Any]) -> None:
        """May raise ValueError, to refuse a config before anything runs."""

    @classmethod
    def make(cls, request: Request) -> BatchEnv | PureEnv:
        """By default the class is its own env, and is built from the request."""
        return cls(request)  # type: ignore[call-arg, return-value]

    @classmethod
    def code(cls, request: Request) -> str | None:
        """The lines with which a user builds that batch as `envs`, for `--tune`."""
        return None


def comes_from(made: object, *packages: str) -> bool:
    """Whether its class, or a base of it, is defined in one of these."""
    kind = made if isinstance(made, type) else type(made)
    return any(base.__module__.partition(".")[0] in packages for base in kind.__mro__)
