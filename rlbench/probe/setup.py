"""Puts the probe into one process. Until an env library arrives it needs only the standard one."""

from __future__ import annotations

import functools
import importlib
import io
import signal
import sys
from collections.abc import Callable
from typing import Any

from rlbench.model.cut import STEPS, UPDATES, Cut
from rlbench.probe import ending, state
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
    ("torch.optim.optimizer", "updates", "watch_optimisers"),
    ("torch._dynamo", "torch_graphs", "watch_dynamo"),
    ("torch", "torch_graphs", "watch_torch"),
    ("torch", "ranks", "watch"),
    ("transformers.generation.utils", "language_models", "watch_generate"),
    ("trl.trainer.grpo_trainer", "language_models", "watch_trainers"),
    ("trl.trainer.rloo_trainer", "language_models", "watch_trainers"),
)
_OLDEST_JAX = 0, 4, 38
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
    _follow_the_work(max_steps)
    if state.is_watched:
        _ours("named").note_classes_that_step()
    for library, base, adapter in _ENV_BASES:
        when_imported(
            library, functools.partial(_watch_envs, "recorder", "adapters", base, adapter)
        )
    when_imported("jax", _watch_jax)
    for library, base, adapter in _JAX_ENV_BASES:
        watch = functools.partial(_watch_envs, "jax_envs", "jax_adapters", base, adapter)
        when_imported(library, functools.partial(_with_jax, watch))
    for library, function in (("update", "watch_updates"), ("transform", "watch_transformations")):
        watch = functools.partial(_hand_to, "optax_steps", function)
        when_imported(f"optax._src.{library}", functools.partial(_with_jax, watch))
    for library, module, function in _OTHER_SEAMS:
        when_imported(library, functools.partial(_hand_to, module, function))
    when_imported("torch", _watch_weights)
    if settings.envs or settings.update:
        _ours("named").watch(settings.envs or [], settings.update)
    if settings.switches or state.is_watched:
        _switch(settings.switches or [])
    ending.watch()
    if settings.traces:
        _ours("coverage").watch()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # as in a terminal; a kill loses no output


def _ours(module: str) -> Any:
    with unwatched():
        return importlib.import_module(f"{__package__}.{module}")


def _hand_to(module: str, function: str, library: Any) -> None:
    getattr(_ours(module), function)(library)


def _watch_jax(jax: Any) -> None:
    if jax.__version_info__ < _OLDEST_JAX:
        name = f"JAX {jax.__version__} {'.'.join(map(str, _OLDEST_JAX))}"
        state.log.write(EventKind.UNSUPPORTED, 0, state.clock(), payload=name.encode())
        return
    _hand_to("jax_runtime", "watch_jax", jax)
    _hand_to("jax_loops", "watch", jax)


def _with_jax(act: Callable[[Any], None], library: Any) -> None:
    """A library may be what imports JAX, so it is awaited from the start."""
    if getattr(sys.modules.get("jax"), "__version_info__", _OLDEST_JAX) >= _OLDEST_JAX:
        act(library)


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


def _limit(max_steps: int) -> Callable[[int], None]:
    """Return the function that counts work towards the cut."""
    settings, backlog = state.settings, _ours("backlog")
    limit = _ours("limit").Limit(settings.folder, max_steps, settings.worker, backlog.answer)
    signal.signal(backlog.SIGNAL, backlog.answer)
    # At the cut, the worker asks only the processes that have a log for their backlog.
    state.log.write(EventKind.HEARTBEAT, 0, state.clock())
    if settings.unit is None:
        state.after_update = limit.count_update_if_offline
    return limit.count_updates if settings.unit == UPDATES else limit.count


def _gate(profiling: Profiling) -> Callable[[int], None]:
    """Return a function that waits for the profiler when it is first called."""
    waits = [profiling]

    def wait_once(work: int) -> None:
        while waits:
            wait_at_gate(waits.pop())

    return wait_once


def _follow_the_work(max_steps: int | None) -> None:
    """Set what is done after each piece of work."""
    settings, acts = state.settings, []
    if settings.profiling:
        admit_profiler(profiling := Profiling(*settings.profiling))
        if profiling.waits_at_first_step:
            acts.append(_gate(profiling))
        else:
            wait_at_gate(profiling)
    if settings.detail <= Detail.SAMPLE and not settings.is_compiled:
        acts.append(_ours("detach").Detacher(settings.detail == Detail.SAMPLE, max_steps).count)
    if state.is_watched:
        state.heartbeat = beat = _ours("heartbeat").Heartbeat().beat
        acts.append(beat)
    if max_steps:
        acts.append(_limit(max_steps))

    def act_all(work: int) -> None:
        for act in acts:
            act(work)

    state.after_work = act_all if acts[1:] else next(iter(acts), None)
    if settings.unit in (None, STEPS) and not settings.is_compiled:  # or only cut points count
        state.after_steps = state.after_work


def _watch_envs(recorder: str, adapters: str, base: str, adapter: str, library: Any) -> None:
    watch_class, kind = _ours(recorder).watch_class, getattr(_ours(adapters), adapter)
    if root := getattr(library, base, None):
        for_each_subclass(root, lambda cls: watch_class(cls, kind))
