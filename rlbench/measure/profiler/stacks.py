"""Turns py-spy's stacks into the user's: short file names, and none of our own frames."""

import linecache
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

from rlbench.measure.profiler.py_spy import Frame
from rlbench.model.commands import COMMAND
from rlbench.model.profiles import Activity, Function
from rlbench.model.specs import CaseSpec
from rlbench.worker.places import PACKAGE, is_within, split_library
from rlbench.workspace.paths import PathMap, moved

Calls = tuple[Function, ...]  # from the outermost

DEVICE_WAIT = Function("(waiting for JAX or the GPU)", "", 0)
NATIVE_RUN = Function("(native code, called as the run)", "", 0)

_STANDARD_LIBRARY = re.compile(r".*/lib(?:64)?/python3\.\d+t?/(.*)")
_WORKLOADS, _STEPPING = "rlbench/workloads/", "rlbench/workloads/envs/steps/"
_PROBE, _PROFILING = "rlbench/probe/", "rlbench/worker/profiling.py"
_RUNNER, _DEVICES = "rlbench/runners/callable/clock.py", "rlbench/worker/devices.py"
_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>")

_ENV_FILES = (
    *("gymnasium/", "gym/", "envpool/", "ale_py/", "mujoco/", "motrixsim/", "Box2D/", "minigrid/"),
    *("pettingzoo/", "dm_control/", "dm_env/", "gymnax/", "pgx/", "jumanji/", "craftax/", "brax/"),
    *("torchrl/envs/", "stable_baselines3/common/vec_env/", "open_spiel/python/rl_environment"),
    f"{_PROBE}recorder.py",  # it stands before the step of any env that the probe sees
    *(f"{_WORKLOADS}envs/{name}" for name in ("classic/", "parkour/", "traced/", "batched.py")),
    f"{_STEPPING}adapters/",
)
_ENV_METHOD = re.compile(r"(Env|Environment)\.(step|reset)$")
# Not jax itself: one compiled function often holds both the env and the policy.
_POLICY_FILES = (
    *("torch/", "tensordict/", "torchrl/", "tensorflow/", "keras/", "flax/", "optax/", "haiku/"),
    *("equinox/", "distrax/", "stable_baselines3/", "sb3_contrib/", "tianshou/", "ray/rllib/"),
    *(f"{_STEPPING}{name}" for name in ("policies.py", "user_policy.py")),
)
# By file, the functions that do little but block.
_WAITS = {
    "threading.py": {"wait", "join", "_wait_for_tstate_lock", "acquire"},
    "selectors.py": {"select"},
    "socket.py": {"accept", "readinto"},
    "ssl.py": {"read"},
    "subprocess.py": {"_try_wait", "communicate"},
    "concurrent/futures/thread.py": {"_worker"},
    "multiprocessing/connection.py": {"_recv"},
    "multiprocessing/popen_fork.py": {"poll"},
    "multiprocessing/synchronize.py": {"__enter__", "wait"},
    "multiprocessing/resource_tracker.py": {"main"},
    _PROFILING: {"__call__"},  # time.sleep
}


def _bare_name(function: Function) -> str:
    return function.name.rpartition(".")[2]


def _is_ours(function: Function) -> bool:
    """The built-in workloads are not: they are what is being timed."""
    is_in_package = function.file.startswith("rlbench/") and not function.is_users
    return is_in_package and not function.file.startswith(_WORKLOADS)


def _is_waiting(function: Function) -> bool:
    return function == DEVICE_WAIT or _bare_name(function) in _WAITS.get(function.file, ())


def _first_line(lines_until_here: list[str], name: str) -> int:
    """Return the line of a function's definition: 1 for a module, 0 for a lambda or a lost file."""
    start = re.compile(rf"\s*(async\s+)?(def|class)\s+{re.escape(name.rpartition('.')[2])}\b")
    for number in range(len(lines_until_here), 0, -1):
        if start.match(lines_until_here[number - 1]):
            return number
    return int(name == "<module>")


class Namer:
    """Names functions by their place in the project, whichever workspace showed it."""

    def __init__(self, spec: CaseSpec, paths: PathMap) -> None:
        self._paths = paths
        linecache.clearcache()
        # Otherwise "<string>" is generated code, such as a named tuple's constructor.
        self._runs_inline_code = " -c " in str(spec.args.get(COMMAND))
        self._place, self._function = cache(self._find_place), cache(self._find_function)

    def calls(self, frames: Iterable[Frame]) -> Calls:
        """The stack with short file names. The user's functions say which line they are at."""
        return tuple(map(self._function, frames))

    def _find_function(self, frame: Frame) -> Function:
        file, is_users = self._place(frame.path)
        source = self._paths.of_the_arm(frame.path) if os.path.isabs(frame.path) else frame.path
        first = _first_line(linecache.getlines(source)[: frame.line], frame.name)
        return Function(frame.name, file, first, is_users, frame.line if is_users else None)

    def _find_place(self, path: str) -> tuple[str, bool]:
        if path.startswith("<"):
            return path, path == "<string>" and self._runs_inline_code
        if library := split_library(path):
            return library[1], False
        if standard := _STANDARD_LIBRARY.fullmatch(path):
            return standard[1], False
        if not os.path.isabs(path):
            return path, True
        paths = self._paths
        real = moved(paths.of_the_arm(path), paths.base, paths.origin)
        real = real if is_within(real, paths.project) else os.path.realpath(real)
        if is_within(real, os.path.realpath(PACKAGE)):
            return f"rlbench/{os.path.relpath(real, os.path.realpath(PACKAGE))}", False
        if is_within(real, paths.project):
            return os.path.relpath(real, paths.project), True
        return os.sep.join(path.split(os.sep)[-2:]), True  # a package that is installed editable


def within_the_clock(calls: Calls) -> Calls | None:
    """Return the part of a main thread's stack below `run`, or None if no run was being timed."""
    for index, function in enumerate(calls):
        if function.file == _RUNNER and _bare_name(function) == "_interval":
            below = calls[index + 1 :]
            if not below:
                return (NATIVE_RUN,)
            if below[0].file == _DEVICES:
                # Its other methods are called before the clock starts or after it stops.
                return (DEVICE_WAIT,) if _bare_name(below[0]) in ("wait", "drain") else None
            return None if below[0].file == _RUNNER else below  # reset() and counts()
    return None


def is_at_the_gate(calls: Calls) -> bool:
    """Whether a command is still waiting for the profiler."""
    return any(f.file == _PROFILING and _bare_name(f) == "wait_at_gate" for f in calls)


def is_running_a_command(calls: Calls) -> bool:
    """Whether a worker's main thread is waiting for its command to end."""
    last = calls[-1:]
    return any(
        f.file.endswith("runners/command/workload.py") and f.name.endswith("run") for f in last
    )


def without_launch(calls: Calls) -> Calls:
    """Drop the frames that a fork has inherited from its parent, or that start a thread."""
    for index in reversed(range(len(calls))):
        is_a_launcher = calls[index].file in ("threading.py", "multiprocessing/process.py")
        if is_a_launcher and _bare_name(calls[index]) in ("run", "_bootstrap", "_bootstrap_inner"):
            return calls[index + 1 :] or calls[index:]
    return calls


def is_importing(calls: Calls) -> bool:
    """Whether a stack is in an import, which is start-up even where the clock covers it."""
    return any(function.file.startswith("<frozen importlib") for function in calls)


def activity_of(calls: Sequence[Function]) -> Activity:
    """Tell what a stack is doing. The stack must still have our own frames."""
    if _is_waiting(calls[-1]):
        return Activity.WAITING
    if any(f.file.startswith(_ENV_FILES) or _ENV_METHOD.search(f.name) for f in calls):
        return Activity.ENV
    if any(function.file.startswith(_POLICY_FILES) for function in calls):
        return Activity.POLICY
    return Activity.OTHER


def users_part(calls: Calls) -> Calls:
    """Drop our own frames. Nothing is left if the time was spent on our own behalf."""
    if calls[-1].file == _PROFILING:
        calls = (*calls[:-1], Function("sleep", "time", 0))
    ours = [index for index, function in enumerate(calls) if _is_ours(function)]
    if ours:
        below = calls[ours[-1] + 1 :]
        # The probe calls nothing but the env, NumPy and the standard library.
        is_the_probes = calls[ours[-1]].file.startswith(_PROBE) and not any(
            f.is_users or ("/" in f.file and not f.file.startswith("numpy/")) for f in below
        )
        if not below or is_the_probes:
            return ()
    # The loop that steps an env is part of its rate, so it shows where it is the innermost.
    kept = [f for f in calls[:-1] if not (_is_ours(f) or f.file.startswith(_STEPPING))]
    kept.append(calls[-1])
    # A comprehension belongs to the function that it stands in, as it does from Python 3.12.
    inner = (
        callee
        for caller, callee in pairwise(kept)
        if not (callee.name.endswith(_COMPREHENSIONS) and callee.file == caller.file)
    )
    return (kept[0], *inner)
