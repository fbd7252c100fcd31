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
from typing import Any, NamedTuple

from rlbench.probe.log import Detail, Log, RecordKind
from rlbench.worker.arrivals import when_imported
from rlbench.worker.profiling import Profiling, admit_profiler, wait_at_gate
from rlbench.worker.stopwatch import Stopwatch
from rlbench.worker.tracking.interpose import unwatched

# The module that brings a library's base class of envs, that class, and its adapter.
_ENV_BASES = (
    ("gymnasium.core", "Env", "Gymnasium"),
    ("gymnasium.vector.vector_env", "VectorEnv", "Gymnasium"),
    ("gym.core", "Env", "Gymnasium"),
    ("ale_py.vector_env", "AtariVectorEnv", "AleVector"),
    ("mjlab.envs.manager_based_rl_env", "ManagerBasedRlEnv", "Mjlab"),
    ("rsl_rl.env.vec_env", "VecEnv", "RslRl"),
    ("stable_baselines3.common.vec_env.base_vec_env", "VecEnv", "StableBaselines"),
    ("torchrl.envs.common", "EnvBase", "TorchRl"),
    ("pettingzoo.utils.env", "ParallelEnv", "PettingZooParallel"),
    ("pettingzoo.utils.env", "AECEnv", "PettingZooTurns"),
    ("dm_env._environment", "Environment", "DmEnv"),
    ("open_spiel.python.rl_environment", "Environment", "DmEnv"),
    ("pufferlib.pufferlib", "PufferEnv", "Puffer"),
)
_JAX_ENV_BASES = (
    ("gymnax.environments.environment", "Environment", "Gymnax"),
    ("craftax.environment_base.environment_bases", "EnvironmentAutoReset", "Gymnax"),
    ("craftax.environment_base.environment_bases", "EnvironmentNoAutoReset", "Gymnax"),
    ("jaxmarl.environments.multi_agent_env", "MultiAgentEnv", "JaxMarl"),
    ("brax.envs.base", "Env", "Brax"),
    ("mujoco_playground._src.mjx_env", "MjxEnv", "Brax"),
    ("jumanji.env", "Environment", "Jumanji"),
    ("pgx.core", "Env", "Pgx"),
)
# Modules that need more than that, and the function of ours that is given each.
_OTHER_SEAMS = (
    ("envpool.python.envpool", "envpool_envs", "watch_pools"),
    ("rsl_rl.runners.on_policy_runner", "recorder", "watch_runners"),
    ("pettingzoo.utils.env", "recorder", "watch_turns"),
    ("jax", "jax_runtime", "watch_jax"),
)
_LEARNERS = (
    ("torch.optim.optimizer", "updates", "watch_optimisers"),
    ("optax._src.update", "jax_envs", "watch_optax"),
)


class Settings(NamedTuple):
    folder: str  # for the logs
    stopwatch: str
    worker: int  # its process id
    max_steps: int | None
    profiling: list[Any] | None = None  # the fields of a Profiling
    detail: int = Detail.TIMED
    is_compiled: bool = False  # its env, so `max_steps` counts beats unless it is watched
    envs: list[str] | None = None  # `probe.env`
    update: str | None = None  # `probe.update`
    switches: list[str] | None = None  # to turn on


# Set once in each process. Globals, so that a class that is pickled by value does not hold them.
folder: str
log: Log
clock: Stopwatch
is_watched = is_compared = is_cut = False
after_steps: Callable[[int], None] | None = None  # told how many
after_update: Callable[[], None] | None = None
before_the_end: list[Callable[[], None]] = []  # on the clock
at_the_end: list[Callable[[], None]] = []  # once the clock has stopped


def install(settings: Settings) -> None:
    """Open this process's log, and watch each library once it is imported."""
    global folder, log, clock, is_watched, is_compared, is_cut, after_update
    folder, log, clock = settings.folder, Log(settings.folder), Stopwatch(settings.stopwatch)
    is_watched, is_compared = settings.detail >= Detail.WATCHED, settings.detail == Detail.COMPARED
    is_cut = bool(settings.max_steps)
    if settings.max_steps:
        _limit(settings.max_steps, settings.worker)
    if is_watched:
        after_update = _ours("pulse").Pulse().beat
        _before_the_rest(after_update)
        _ours("named").note_classes_that_step()
    if settings.detail <= Detail.SAMPLE and not settings.is_compiled:
        aside = _ours("aside").Aside(settings.detail == Detail.SAMPLE, settings.max_steps)
        _before_the_rest(aside.count)
    if settings.profiling:
        _await_profiler(Profiling(*settings.profiling))
    for library, base, adapter in _ENV_BASES:
        when_imported(
            library, functools.partial(_watch_envs, "recorder", "adapters", base, adapter)
        )
    for library, base, adapter in _JAX_ENV_BASES:
        watch = functools.partial(_watch_envs, "jax_envs", "jax_adapters", base, adapter)
        when_imported(library, watch)
    for library, module, function in _OTHER_SEAMS + _LEARNERS * (not settings.update):
        when_imported(library, functools.partial(_hand_to, module, function))
    if settings.envs or settings.update:
        _ours("named").watch(settings.envs or [], settings.update)
    if settings.switches or is_watched:
        _switch(settings.switches or [])
    _note_the_end()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # as in a terminal; a kill loses no output


def finish() -> None:
    """Do what had to wait until the clock had stopped."""
    while at_the_end:
        at_the_end.pop()()


def _ours(module: str) -> Any:
    with unwatched():
        return importlib.import_module(f"{__package__}.{module}")


def _hand_to(module: str, function: str, library: Any) -> None:
    getattr(_ours(module), function)(library)


def _switch(names: list[str]) -> None:
    """Turn these on. A watched run also notes which of the others would change something."""

    def note(name: str, undone_at: str) -> None:
        log.write(
            RecordKind.SWITCH, 0, clock(), payload=ascii(f"{name} {undone_at}")[1:-1].encode()
        )

    for name, switch in _ours("switches").SWITCHES.items():
        if name in names:
            when_imported(switch.library, switch.turn_on)
        elif is_watched:
            watch = functools.partial(switch.watch, note=functools.partial(note, name))
            when_imported(switch.library, watch)


def _limit(max_steps: int, worker: int) -> None:
    global after_steps
    backlog = _ours("backlog")
    after_steps = _ours("limit").Limit(folder, max_steps, worker, backlog.answer).count
    signal.signal(backlog.SIGNAL, backlog.answer)
    log.write(RecordKind.PULSE, 0, clock())  # the worker waits for those that have a log


def _before_the_rest(act: Callable[[int], None]) -> None:
    global after_steps
    rest = after_steps

    def both(steps: int) -> None:
        act(steps)
        if rest:
            rest(steps)

    after_steps = both if rest else act


def _await_profiler(profiling: Profiling) -> None:
    admit_profiler(profiling)
    afterwards = after_steps

    def after_first_step(steps: int) -> None:
        global after_steps
        after_steps = afterwards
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
            log.write(RecordKind.CRASH, 0, clock(), payload=line[:400])
        join_threads()
        while before_the_end:
            before_the_end.pop()()

    def after_exit_hooks() -> None:
        log.write(RecordKind.EXIT, 0, clock())
        finish()

    threading._shutdown = before_exit_hooks  # type: ignore[attr-defined]
    atexit.register(after_exit_hooks)  # the first to come is the last to run


def _watch_envs(recorder: str, adapters: str, base: str, adapter: str, library: Any) -> None:
    watch_class, kind = _ours(recorder).watch_class, getattr(_ours(adapters), adapter)
    if root := getattr(library, base, None):
        for_each_subclass(root, lambda cls: watch_class(cls, kind))


def for_each_subclass(root: Any, act: Callable[[type], None]) -> None:
    """Act on a class, and on every class that derives from it, now and later."""
    own_hook = vars(root).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        hook = own_hook.__get__(None, cls) if own_hook else super(root, cls).__init_subclass__
        hook(**options)
        act(cls)

    root.__init_subclass__ = classmethod(on_subclass)
    classes = [root]
    for cls in classes:
        act(cls)
        classes += type.__subclasses__(cls)
