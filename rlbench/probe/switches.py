"""Changes that often make a training faster, and that the probe can try with no edit.

A switch runs the very lines that the user would paste, so the two cannot differ.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from rlbench.worker.places import users_line


class Switch:
    """Subclasses that are listed in `SWITCHES` are tried by `--tune`."""

    name: str
    library: str  # the module after whose import `code` is run
    code: str  # for the top of a script
    built: str  # the class, within `library`, whose instances show whether it applies
    setter: str | None = None  # a function, within `library`, by which a script could undo it
    hot_spots: tuple[str, ...] = ()  # the files in which it saves time

    def applies(self, instance: Any) -> bool:
        """Whether it would change anything, going by an instance of `built`."""
        return True

    def lines(self, undone_at: str) -> str:
        """Return the lines to paste. `undone_at` is where the script calls `setter`, if it does."""
        keep = f"\n{self._keep}  # or remove that call, at {undone_at}" if undone_at else ""
        return self.code + keep

    @property
    def _keep(self) -> str:
        return f"{self.library}.{self.setter} = lambda _: None"

    def turn_on(self, library: Any) -> None:
        """Apply the switch, once its library has been imported."""
        exec(f"{self.code}\n{self._keep if self.setter else ''}", {})

    def watch(self, library: Any, note: Callable[[str], None]) -> None:
        """Calls `note` if it applies, with where the script calls `setter`."""
        undone_at, is_noted = [""], [False]

        def after_building(instance: Any, *_: Any) -> None:
            if not is_noted[0] and self.applies(instance):
                is_noted[0] = True
                note(undone_at[0])

        _after(library, f"{self.built}.__init__", after_building)
        if self.setter:
            _after(library, self.setter, lambda *_: undone_at.insert(0, users_line()))


def _after(library: Any, path: str, act: Callable[..., None]) -> None:
    *owners, name = path.split(".")
    owner = functools.reduce(lambda found, each: getattr(found, each, None), owners, library)
    original = getattr(owner, name, None)
    if owner is None or original is None:  # in another version of the library
        return

    @functools.wraps(original)
    def call(*given: Any, **named: Any) -> Any:
        result = original(*given, **named)
        act(*given)
        return result

    setattr(owner, name, staticmethod(call) if name != "__init__" and owners else call)


class NoValidation(Switch):
    """torch checks every distribution's parameters, and every sample."""

    name, library, built = "no-validation", "torch", "distributions.Distribution"
    setter = "distributions.Distribution.set_default_validate_args"
    code = f"import torch\ntorch.{setter}(False)"
    hot_spots = ("torch/distributions/",)

    def applies(self, instance: Any) -> bool:
        """It applies unless the checks are off already."""
        return bool(instance._validate_args)


class FusedOptimizer(Switch):
    """One kernel for all of Adam's tensors, in place of a dozen calls for each."""

    name, library, built = "fused-optimizer", "torch", "optim.Optimizer"
    code = (
        "import functools, torch\n"
        "for kind in torch.optim.Adam, torch.optim.AdamW:  # or pass fused=True where it is built\n"
        "    kind.__init__ = functools.partialmethod(kind.__init__, fused=True)"
    )
    hot_spots = ("torch/optim/",)

    def applies(self, instance: Any) -> bool:
        """It applies to an Adam for which the script has chosen neither `fused` nor `foreach`."""
        is_chosen = instance.defaults.get("fused") or instance.defaults.get("foreach")
        return type(instance).__name__ in ("Adam", "AdamW") and not is_chosen


class Threads(Switch):
    """For a small network, handing work to other threads costs more than they save."""

    name, library, built, setter = "threads", "torch", "optim.Optimizer", "set_num_threads"
    code = "import torch\ntorch.set_num_threads(1)"

    def applies(self, instance: Any) -> bool:
        """It applies if torch has more than one thread."""
        return bool(sys.modules["torch"].get_num_threads() > 1)


class SyncEnvs(Switch):
    """For a cheap env, the pipes to its processes cost more than its steps."""

    name, library, built = "sync-envs", "gymnasium", "vector.AsyncVectorEnv"
    code = "import gymnasium\ngymnasium.vector.AsyncVectorEnv = gymnasium.vector.SyncVectorEnv"
    hot_spots = ("gymnasium/vector/async_vector_env",)


class AsyncEnvs(Switch):
    """Costly envs can step on several CPUs at once."""

    name, library, built = "async-envs", "gymnasium", "vector.SyncVectorEnv"
    code = (
        "import gymnasium\n"
        "from gymnasium.vector import AsyncVectorEnv as in_processes\n"
        "gymnasium.vector.SyncVectorEnv = lambda env_fns, **rest: in_processes([*env_fns], **rest)"
    )
    hot_spots = ("gymnasium/vector/sync_vector_env",)

    def applies(self, instance: Any) -> bool:
        """It applies to a vector of several envs."""
        return bool(instance.num_envs > 1)


class DummyVecEnv(Switch):
    """`sync-envs`, for Stable-Baselines3."""

    name, library, built = "dummy-vec-env", "stable_baselines3", "common.vec_env.SubprocVecEnv"
    code = (
        "from stable_baselines3.common import vec_env\n"
        "vec_env.SubprocVecEnv = lambda env_fns, start_method=None: vec_env.DummyVecEnv(env_fns)"
    )
    hot_spots = ("stable_baselines3/common/vec_env/subproc_vec_env",)


SWITCHES = {
    kind.name: kind()
    for kind in (NoValidation, FusedOptimizer, Threads, SyncEnvs, AsyncEnvs, DummyVecEnv)
}
