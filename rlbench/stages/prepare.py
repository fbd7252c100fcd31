"""The prepare stage: checks out a revision, builds a copy of the source, or makes a Python."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rlbench.measure.artifacts import require_made
from rlbench.measure.failure import Failure
from rlbench.measure.guard import Guard
from rlbench.model.codes import Status
from rlbench.model.folders import ArtifactAttempt
from rlbench.model.records import MadeArtifact, Recipe, SourceRecipe
from rlbench.store.records import read_record, write_record
from rlbench.worker.facts import file_digest

_TIMEOUT_SECONDS = 3600.0
_BUILD_PRODUCTS = (".so", ".o", ".a", ".pyd", ".dylib")
_LONG_AGO = (10**9, 10**9)


def run(output: Path) -> None:
    attempt = ArtifactAttempt(output.parent)
    recipe, log = read_record(attempt.instructions, Recipe), attempt.folder / "output.log"
    product = attempt.artifact.product.absolute()
    shutil.rmtree(product, ignore_errors=True)
    try:
        require_made(recipe.needs)
        if recipe.source:
            files = _source(recipe.source, product, log)
        else:
            files = _environment(str(recipe.requirements), product, log)
        made = MadeArtifact({name: file_digest(product / name) for name in files})
    except Failure as failure:
        made = MadeArtifact(fault=failure.as_fault(log))
    write_record(output, made)


def _call(
    command: list[str], log: Path, cwd: Path | None = None, environ: Mapping[str, str] = {}
) -> None:
    guard = Guard()
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**os.environ, **environ, **guard.mark},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    shown = command[-1] if command[:2] == ["sh", "-c"] else shlex.join(command)
    try:
        status = process.wait(_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure(f"`{shown}` took longer than an hour", Status.TIMEOUT) from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        guard.close()
    if status:
        raise Failure(f"`{shown}` exited with status {status}; its output is in {log}")


def _source(recipe: SourceRecipe, product: Path, log: Path) -> list[str]:
    origin = Path(recipe.origin)
    product.mkdir(parents=True)
    if recipe.tree:
        # Through an index of our own: `git archive` would leave out export-ignore files.
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            _call(["git", "read-tree", recipe.tree], log, origin, index)
            _call(["git", "checkout-index", "--all", f"--prefix={product}/"], log, origin, index)
    for name, digest in recipe.files.items():
        (product / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(origin / name, product / name)
        if digest is not None and file_digest(product / name) != digest:
            raise Failure(f"{origin / name} changed after the run was planned")
    if build := recipe.build:
        _age_build_products(product)
        tools = os.path.dirname(os.path.abspath(build.python or sys.executable))
        path = {"PATH": os.pathsep.join([tools, os.environ.get("PATH", "")])}
        if not (product / build.cwd).is_dir():
            raise Failure(f"the revision has no folder {build.cwd!r} to build in")
        _call(["sh", "-c", build.command], log, product / build.cwd, {**path, **build.environ})
    return [str(path.relative_to(product)) for path in product.rglob("*") if path.is_file()]


def _age_build_products(product: Path) -> None:
    """Build tools go by modification time, and would take a stale product in the copy for new."""
    for path in product.rglob("*"):
        generated = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
        if (generated or path.suffix in _BUILD_PRODUCTS) and path.is_file():
            os.utime(path, _LONG_AGO)


def _environment(file: str, product: Path, log: Path) -> list[str]:
    python = str(product / "bin" / "python")
    if file.endswith(".txt"):
        _call([sys.executable, "-m", "venv", str(product)], log)
        _call([python, "-m", "pip", "install", "--requirement", file, "numpy"], log)
    else:
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if tool is None:
            raise Failure(f"building {file} needs micromamba, mamba or conda on PATH")
        create = [tool, "env", "create", "--yes", "--prefix", str(product), "--file", file]
        _call(create, log)
    return ["bin/python"]
