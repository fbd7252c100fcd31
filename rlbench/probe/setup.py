"""Puts the probe into one process. Until an env library arrives it needs only the standard one."""

from __future__ import annotations

import atexit
import functools
import importlib
import io
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from rlbench.model.cut import Cut
from rlbench.probe import state
from rlbench.probe.log import EventKind, Log
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.worker.arrivals import for_each_subclass, when_imported
from rlbench.worker.profiling import Profiling, admit_profiler, wait_at_gate
from rlbench.worker.stopwatch import Stopwatch
from rlbench.worker.tracking.interpose import unwatched

# The module that brings a library's base class of envs, that class, and its adapter.
_ENV_BASES = (
    ("gymnasium.core", "Env", "GymnasiumAdapter"),
    ("gymnasium.vector.vector_env", "VectorEnv", "GymnasiumAdapter"),
    ("gym.core", "Env", "GymnasiumAdapter"),
    ("ale_py.vector_env", "AtariVectorEnv", "AleVectorAdapter"),
    ("mjlab.envs.manager_based_rl_env", "ManagerBasedRlEnv", "MjlabAdapter"),
    ("rsl_rl.env.vec_env", "VecEnv", "RslRlAdapter"),
    ("stable_baselines3.common.vec_env.base_vec_env", "VecEnv", "StableBaselinesAdapter"),
    ("torchrl.envs.common", "EnvBase", "TorchRlAdapter"),
    ("pettingzoo.utils.env", "ParallelEnv", "PettingZooParallelAdapter"),
    ("pettingzoo.utils.env", "AECEnv", "PettingZooTurnsAdapter"),
    ("dm_env._environment", "Environment", "DmEnvAdapter"),
    ("open_spiel.python.rl_environment", "Environment", "DmEnvAdapter"),
    ("pufferlib.pufferlib", "PufferEnv", "PufferAdapter"),
)
_JAX_ENV_BASES = (
    ("gymnax.environments.environment", "Environment", "GymnaxAdapter"),
    ("craftax.environment_base.environment_bases", "EnvironmentAutoReset", "GymnaxAdapter"),
    ("craftax.environment_base.environment_bases", "EnvironmentNoAutoReset", "GymnaxAdapter"),
    ("jaxmarl.environments.multi_agent_env", "MultiAgentEnv", "JaxMarlAdapter"),
    ("brax.envs.base", "Env", "BraxAdapter"),
    ("mujoco_playground._src.mjx_env", "MjxEnv", "BraxAdapter"),
    ("jumanji.env", "Environment", "JumanjiAdapter"),
    ("pgx.core", "Env", "PgxAdapter"),
)
# Modules that need more than that, and the function of ours that is given each.
_OTHER_SEAMS = (
    ("envpool.python.envpool", "envpool_envs", "watch_pools"),
    ("rsl_rl.runners.on_policy_runner", "recorder", "watch_runners"),
    ("pettingzoo.utils.env", "recorder", "watch_turns"),
    ("gymnasium.vector.vector_env", "vector_envs", "watch"),
    ("gym.vector.vector_env", "vector_envs", "watch"),
    ("stable_baselines3.common.vec_env.base_vec_env", "vector_envs", "watch"),
    ("jax", "jax_runtime", "watch_jax"),
    ("torch.optim.optimizer", "updates", "watch_optimisers"),
    ("optax._src.update", "optax_steps", "watch_updates"),
    ("optax._src.transform", "optax_steps", "watch_transformations"),
)
_NEVER = 10**15  # a limit that only makes the probe ready for a cut that the worker will choose


def install(settings: ProbeSettings) -> None:
    """Open this process's log, and watch each library once it is imported."""
    state.settings = settings._replace(cut=(cut := Cut(*settings.cut)))
    # A compiled run that counts no steps counts its cut points in their place.
    max_steps = _NEVER if cut.search_seconds else cut.cut_points or cut.steps
    state.log, state.clock = Log(settings.folder), Stopwatch(settings.stopwatch)
    state.is_watched = settings.detail >= Detail.WATCHED
    state.is_compared = settings.detail == Detail.COMPARED
    state.is_cut = bool(max_steps)
    if max_steps:
        _limit(max_steps, settings.worker)
    if state.is_watched:
        state.after_update = _ours("heartbeat").Heartbeat().beat
        _before_the_rest(state.after_update)
        _ours("named").note_classes_that_step()
    if settings.detail <= Detail.SAMPLE and not settings.is_compiled:
        detacher = _ours("detach").Detacher(settings.detail == Detail.SAMPLE, max_steps)
        _before_the_rest(detacher.count)
    if settings.profiling:
        _await_profiler(Profiling(*settings.profiling))
    for library, base, adapter in _ENV_BASES:
        when_imported(
            library, functools.partial(_watch_envs, "recorder", "adapters", base, adapter)
        )
    for library, base, adapter in _JAX_ENV_BASES:
        watch = functools.partial(_watch_envs, "jax_envs", "jax_adapters", base, adapter)
        when_imported(library, watch)
    for library, module, function in _OTHER_SEAMS:
        when_imported(library, functools.partial(_hand_to, module, function))
    when_imported("torch", _watch_weights)
    if settings.envs or settings.update:
        _ours("named").watch(settings.envs or [], settings.update)
    if settings.switches or state.is_watched:
        _switch(settings.switches or [])
    _note_the_end()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # as in a terminal; a kill loses no output


def _ours(module: str) -> Any:
    with unwatched():
        return importlib.import_module(f"{__package__}.{module}")


def _hand_to(module: str, function: str, library: Any) -> None:
    getattr(_ours(module), function)(library)


def _watch_weights(torch: Any) -> None:
    if "numpy" in sys.modules:  # torch imports it if it is installed
        _hand_to("torch_weights", "watch", torch)
        if state.is_compared:
            _hand_to("torch_steps", "watch", torch)


def _switch(names: list[str]) -> None:
    """Turn these on. A watched run also notes which of the others would change something."""

    def note(name: str, undone_at: str) -> None:
        state.log.write(
            EventKind.SWITCH, 0, state.clock(), payload=ascii(f"{name} {undone_at}")[1:-1].encode()
        )

    for name, switch in _ours("switches").SWITCHES.items():
        if name in names:
            when_imported(switch.library, switch.turn_on)
        elif state.is_watched:
            watch = functools.partial(switch.watch, note=functools.partial(note, name))
            when_imported(switch.library, watch)


def _limit(max_steps: int, worker: int) -> None:
    backlog = _ours("backlog")
    state.after_steps = (
        _ours("limit").Limit(state.settings.folder, max_steps, worker, backlog.answer).count
    )
    signal.signal(backlog.SIGNAL, backlog.answer)
    # At the cut, the worker asks only the processes that have a log for their backlog.
    state.log.write(EventKind.HEARTBEAT, 0, state.clock())


def _before_the_rest(act: Callable[[int], None]) -> None:
    rest = state.after_steps

    def both(steps: int) -> None:
        act(steps)
        if rest:
            rest(steps)

    state.after_steps = both if rest else act


def _await_profiler(profiling: Profiling) -> None:
    admit_profiler(profiling)
    afterwards = state.after_steps

    def after_first_step(steps: int) -> None:
        state.after_steps = afterwards
        wait_at_gate(profiling)

    if profiling.waits_at_first_step:
        _before_the_rest(after_first_step)
    else:
        wait_at_gate(profiling)


def _note_the_end() -> None:
    join_threads = threading._shutdown  # type: ignore[attr-defined]

    def before_exit_hooks() -> None:
        """A simulator's hook may end the process with status 0, whatever happened."""
        error, trace = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
        if isinstance(error, Exception) and trace and trace.tb_frame.f_back is None:
            line = f"{type(error).__name__}: {error}".encode(errors="replace")
            state.log.write(EventKind.CRASH, 0, state.clock(), payload=line[:400])
        join_threads()
        while state.before_the_end:
            state.before_the_end.pop()()

    def after_exit_hooks() -> None:
        state.log.write(EventKind.EXIT, 0, state.clock())
        state.finish()

    threading._shutdown = before_exit_hooks  # type: ignore[attr-defined]
    atexit.register(after_exit_hooks)  # the first to come is the last to run


def _watch_envs(recorder: str, adapters: str, base: str, adapter: str, library: Any) -> None:
    watch_class, kind = _ours(recorder).watch_class, getattr(_ours(adapters), adapter)
    if root := getattr(library, base, None):
        for_each_subclass(root, lambda cls: watch_class(cls, kind))
