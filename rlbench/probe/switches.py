"""Changes that often make a training faster, and that the probe can try with no edit.

A switch runs the very lines that the user would paste, so the two cannot differ.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.worker.places import users_line


class Switch:
    """Subclasses that are listed in `SWITCHES` are tried by `--tune`."""

    name: str
    library: str  # the module after whose import `code` is run
    code: str  # for the top of a script
    built: str  # the class, within `library`, whose instances show whether it applies
    setter: str | None = None  # a function, within `library`, by which a script could undo it
    hot_spots: tuple[str, ...] = ()  # the files in which it saves time
    compiles = False  # so it costs time once, which the training must pay back
    moves_envs = False  # to other processes, which the script's later changes do not reach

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
        if not state.is_traced():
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
    code = """\
import functools, torch
def fused_unless_chosen(construct):  # or pass fused=True where the optimiser is built
    @functools.wraps(construct)
    def construct_fused(*args, **kwargs):
        if kwargs.get("fused") is None and kwargs.get("foreach") is None:
            kwargs["fused"] = True
        construct(*args, **kwargs)
    return construct_fused
torch.optim.Adam.__init__ = fused_unless_chosen(torch.optim.Adam.__init__)
torch.optim.AdamW.__init__ = fused_unless_chosen(torch.optim.AdamW.__init__)"""
    hot_spots = ("torch/optim/",)

    def applies(self, instance: Any) -> bool:
        """It applies to an Adam for which the script has chosen neither `fused` nor `foreach`."""
        is_chosen = any(instance.defaults.get(each) is not None for each in ("fused", "foreach"))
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
    code = """\
import gymnasium
class EnvsInOneProcess(gymnasium.vector.SyncVectorEnv):  # or build a SyncVectorEnv
    def __init__(self, env_fns, *, shared_memory=None, context=None, daemon=None, **kwargs):
        super().__init__(env_fns, **kwargs)
gymnasium.vector.AsyncVectorEnv = EnvsInOneProcess"""
    hot_spots = ("gymnasium/vector/async_vector_env",)


class AsyncEnvs(Switch):
    """Costly envs can step on several CPUs at once."""

    name, library, built = "async-envs", "gymnasium", "vector.SyncVectorEnv"
    code = """\
import gymnasium
class EnvsInProcesses(gymnasium.vector.AsyncVectorEnv):  # or build an AsyncVectorEnv
    def __init__(self, env_fns, **kwargs):
        super().__init__(list(env_fns), **kwargs)
gymnasium.vector.SyncVectorEnv = EnvsInProcesses"""
    hot_spots = ("gymnasium/vector/sync_vector_env",)
    moves_envs = True

    def applies(self, instance: Any) -> bool:
        """It applies to a vector of several envs."""
        return bool(instance.num_envs > 1)


class DummyVecEnv(Switch):
    """`sync-envs`, for Stable-Baselines3."""

    name, library, built = "dummy-vec-env", "stable_baselines3", "common.vec_env.SubprocVecEnv"
    code = """\
from stable_baselines3.common import vec_env
class VecEnvInOneProcess(vec_env.DummyVecEnv):  # or build a DummyVecEnv
    def __init__(self, env_fns, start_method=None):
        super().__init__(env_fns)
vec_env.SubprocVecEnv = VecEnvInOneProcess"""
    hot_spots = ("stable_baselines3/common/vec_env/subproc_vec_env",)


class Compile(Switch):
    """Each call of a network becomes one graph. Its layers are traced as part of that."""

    name, library, built, compiles = "compile", "torch", "optim.Optimizer", True
    code = """\
import torch
def compiled_if_outermost(call):  # or wrap each network in torch.compile
    run = lambda module, *args, **kwargs: call(module, *args, **kwargs)
    compiled = torch.compile(run, options={"fallback_random": True})
    def call_compiled(module, *args, **kwargs):
        is_plain = torch.compiler.is_compiling() or not (module._modules or module._parameters)
        return (call if is_plain else compiled)(module, *args, **kwargs)
    return call_compiled
torch.nn.Module.__call__ = compiled_if_outermost(torch.nn.Module.__call__)
torch._dynamo.config.cache_size_limit = 64"""

    def applies(self, instance: Any) -> bool:
        """It applies from torch 2.3 on, unless the user has turned compiling off."""
        compiler = getattr(sys.modules["torch"], "compiler", None)
        return hasattr(compiler, "is_compiling") and os.environ.get("TORCHDYNAMO_DISABLE") != "1"


SWITCHES = {
    kind.name: kind()
    for kind in (NoValidation, FusedOptimizer, Threads, SyncEnvs, AsyncEnvs, DummyVecEnv, Compile)
}
