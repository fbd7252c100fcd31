"""What a worker is started with: its environment variables, and its process tree's settings."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from rlbench.locations import CORPORA, DIGESTS, PACKAGE
from rlbench.measure.machine import fingerprint, thread_count
from rlbench.measure.runner import runner_of
from rlbench.model.keys import key_of
from rlbench.model.records import Conditions
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.store.files import tree_digest
from rlbench.worker.gpu.driver import visible_gpus
from rlbench.worker.tracking.tree_settings import TreeSettings
from rlbench.workspace.libraries import CACHES_ALWAYS_KEPT, COMPILE_CACHES
from rlbench.workspace.paths import PathMap, is_within_any, moved
from rlbench.workspace.planning import real_path, variables_of

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "PJRT_NPROC",  # the only one that XLA's CPU client obeys
)
_SET_BY_SHELLS = ("TMPDIR", "TMP", "TEMP", "TEMPDIR", "PWD", "OLDPWD", "SHLVL", "_")  # or Snakemake
_LOADER_PATHS = {"LD_LIBRARY_PATH", "LD_PRELOAD", "DYLD_LIBRARY_PATH"}
_AFFECTS_SPEED = (
    *("XLA_", "JAX_", "TORCH", "PYTORCH_", "NUMBA_", "NPY_", "CUDA_", "CUBLAS_", "NVIDIA_TF32"),
    "CUPY_",
    *("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "MALLOC_", "GLIBC_TUNABLES", "LD_PRELOAD"),
    *("PYTHONOPTIMIZE", "PYTHONMALLOC", "PYTHONDEVMODE", "PYTHONTRACEMALLOC", "PYTHONHASHSEED"),
)


def inherited_settings() -> dict[str, str]:
    """The variables of the user's shell that reach a worker and can change its speed."""
    return {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith(_AFFECTS_SPEED) and name not in (*THREAD_LIMITS, *COMPILE_CACHES)
    }


def with_the_shells_limits(spec: CaseSpec) -> CaseSpec:
    """Add the shell's thread limits. The planner calls this, as Snakemake resets them in a job."""
    limits = {name: os.environ[name] for name in THREAD_LIMITS if name in os.environ}
    return replace(spec, environ=limits | spec.environ) if spec.leaves_alone("threads") else spec


def own_limits(spec: CaseSpec) -> dict[str, str]:
    """The limits on threads of a command that runs as it would from the user's shell."""
    if not spec.leaves_alone("threads"):
        return {}
    return {name: spec.environ[name] for name in THREAD_LIMITS if name in spec.environ}


def threads_of(spec: CaseSpec) -> int:
    """Return the number of threads that a library would start."""
    limit = own_limits(spec).get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else thread_count(spec.threads)


def imposed_settings(spec: CaseSpec) -> dict[str, str]:
    """The environment variables that the harness sets for a case."""
    limits = () if spec.leaves_alone("threads") else THREAD_LIMITS
    settings = dict.fromkeys(limits, str(thread_count(spec.threads)))
    # Otherwise the order of a set of strings changes the outputs.
    settings["PYTHONHASHSEED"] = os.environ.get("PYTHONHASHSEED") or "0"
    # The arms share the GPU, unless the user has said how JAX is to take its memory.
    if not any(name.startswith("XLA_PYTHON_CLIENT_") for name in (*os.environ, *spec.environ)):
        settings["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # They live in TMPDIR, so every process would spend ten seconds building them again.
    settings["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"
    # Work on a GPU that nobody waits for would look free.
    if spec.device == "cpu" and not spec.leaves_alone("device"):
        settings |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    return settings


def hides_a_gpu(spec: CaseSpec) -> bool:
    """Whether `imposed_settings` takes a GPU from it that the user's shell would offer."""
    name = "CUDA_VISIBLE_DEVICES"
    if spec.device != "cpu" or name in spec.environ or not runner_of(spec).holds_the_workload:
        return False
    if os.environ.get(name) in ("", "-1"):
        return False
    return bool(fingerprint().gpus or visible_gpus())


def users_compile_caches(spec: CaseSpec) -> dict[str, str]:
    """Return the variables of the compile caches that `writable` lets a case really use."""
    writable, variables = list(map(real_path, spec.writable or [])), variables_of(spec)
    named = {name: variables[name] for name in COMPILE_CACHES if variables.get(name)}
    return {name: path for name, path in named.items() if is_within_any(real_path(path), writable)}


def worker_environment(
    spec: CaseSpec, paths: PathMap, scratch: Path, compile_cache: Path | None
) -> Mapping[str, str]:
    """All of a worker's environment variables, with its own compile caches."""
    folder = Path(paths.real(os.path.realpath(compile_cache or scratch)))
    # A worker with no workload checks the facts of every runner, so it gets no runner's variables.
    caches = runner_of(spec).variables(spec, folder) if spec.workload else {}
    if compile_cache and shlex.quote(str(folder)) != str(folder):  # torch's compiler would split it
        compile_cache.mkdir(parents=True, exist_ok=True)
        (scratch / "compiled").symlink_to(folder)
        folder = scratch / "compiled"
    kept = [*CACHES_ALWAYS_KEPT, *filter(variables_of(spec).get, COMPILE_CACHES)]
    compiled = {name: str(folder / name.lower()) for name in kept} | users_compile_caches(spec)
    private = {**caches, "TMPDIR": str(scratch)}
    inherited = {name: value for name, value in os.environ.items() if name not in THREAD_LIMITS}
    variables = {**inherited, **imposed_settings(spec), **private, **spec.environ, **compiled}
    # The loader reads these before the worker can enter its workspace.
    for name in variables.keys() & _LOADER_PATHS if paths.is_replaced else ():
        parts = variables[name].split(os.pathsep)
        variables[name] = os.pathsep.join(_in_the_build(paths, part) for part in parts)
    return variables


def _in_the_build(paths: PathMap, path: str) -> str:
    real = os.path.realpath(path) if os.path.isabs(path) else ""
    return moved(real, paths.origin, paths.base) if real and paths.is_the_users(real) else path


def tree_settings_of(
    spec: CaseSpec,
    paths: PathMap,
    scratch: Path,
    records: Path | None,
    compile_cache: Path | None,
    is_watched: bool,
    needs_hooks: bool,
) -> TreeSettings:
    """Build the settings of a worker's process tree. `records` is its stage's folder."""

    def reached(folder: Path) -> str:
        return paths.real(os.path.realpath(folder))

    # The settings of a CPU case are the most, and `conditions` covers those that a GPU case keeps.
    fixed = {*imposed_settings(CaseSpec("")), *COMPILE_CACHES, *_SET_BY_SHELLS, *spec.environ}
    fixed |= runner_of(spec).variables(spec, scratch).keys()
    return TreeSettings(
        root=os.getcwd(),
        source=list(map(os.path.realpath, spec.source)),
        ours=[reached(folder) for folder in (scratch, CORPORA, DIGESTS, records) if folder],
        fixed_variables=sorted(fixed),
        paths=paths,
        bytecode=reached(compile_cache / "python") if compile_cache else None,
        own_module=spec.target.partition(":")[0] if spec.revision else None,
        journal=str(scratch / "journal") if is_watched else None,
        needs_hooks=needs_hooks,
    )


@cache
def measuring_code() -> str:
    """A digest of the part of rlbench that can affect a measurement."""
    parts = ["launch.py", "worker", "workspace", "probe", "processes", "runners", "measure"]
    parts += ["stats", "model"]
    stages = ("corpus", "warmup", "seed", "measure", "integrity", "profile")
    parts += [f"stages/{name}.py" for name in stages]
    return tree_digest(PACKAGE / part for part in parts)[:16]


def conditions(experiment: Experiment) -> Conditions:
    """What a result depends on besides its config and its program."""
    if experiment.site:  # a login node cannot know the rest; the experiment's key stands for it
        return Conditions(measuring_code())
    return Conditions(measuring_code(), fingerprint().id, key_of(inherited_settings()))
