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

from rlbench.measure.guard import Guard
from rlbench.measure.prepared import Prepared
from rlbench.measure.process import Failure, require_prepared
from rlbench.records import Record, read_record, write_record
from rlbench.worker.facts import file_digest

_TIMEOUT_SECONDS = 3600.0
_BUILD_PRODUCTS = (".so", ".o", ".a", ".pyd", ".dylib")
_LONG_AGO = (10**9, 10**9)


def prepare(record_path: Path) -> None:
    folder = record_path.parent
    order, log = read_record(folder / "order.json"), folder / "output.log"
    product = Prepared(folder.parent).product.absolute()
    shutil.rmtree(product, ignore_errors=True)
    try:
        require_prepared(order["needs"])
        files = (_environment if "requirements" in order else _source)(order, product, log)
        record = {"status": "ok", "files": {name: file_digest(product / name) for name in files}}
    except Failure as failure:
        record = failure.as_record(log)
    write_record(record_path, record)


def _run(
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
        raise Failure("timeout", f"`{shown}` took longer than an hour") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        guard.close()
    if status:
        raise Failure("failed", f"`{shown}` exited with status {status}; its output is in {log}")


def _source(order: Record, product: Path, log: Path) -> list[str]:
    origin = Path(order["origin"])
    product.mkdir(parents=True)
    if order["tree"]:
        # Through an index of our own: `git archive` would leave out export-ignore files.
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            _run(["git", "read-tree", order["tree"]], log, origin, index)
            _run(["git", "checkout-index", "--all", f"--prefix={product}/"], log, origin, index)
    for name, digest in order["files"].items():
        (product / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(origin / name, product / name)
        if digest is not None and file_digest(product / name) != digest:
            raise Failure("failed", f"{origin / name} changed after the run was planned")
    if order["build"]:
        _age_build_products(product)
        tools = os.path.dirname(os.path.abspath(order["python"] or sys.executable))
        path = {"PATH": os.pathsep.join([tools, os.environ.get("PATH", "")])}
        if not (product / order["cwd"]).is_dir():
            raise Failure("failed", f"the revision has no folder {order['cwd']!r} to build in")
        _run(
            ["sh", "-c", order["build"]], log, product / order["cwd"], {**path, **order["environ"]}
        )
    return [str(path.relative_to(product)) for path in product.rglob("*") if path.is_file()]


def _age_build_products(product: Path) -> None:
    """Build tools go by modification time, and would take a stale product in the copy for new."""
    for path in product.rglob("*"):
        generated = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
        if (generated or path.suffix in _BUILD_PRODUCTS) and path.is_file():
            os.utime(path, _LONG_AGO)


def _environment(order: Record, product: Path, log: Path) -> list[str]:
    file, python = order["requirements"], str(product / "bin" / "python")
    if file.endswith(".txt"):
        _run([sys.executable, "-m", "venv", str(product)], log)
        _run([python, "-m", "pip", "install", "--requirement", file, "numpy"], log)
    else:
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if tool is None:
            raise Failure("failed", f"building {file} needs micromamba, mamba or conda on PATH")
        create = [tool, "env", "create", "--yes", "--prefix", str(product), "--file", file]
        _run(create, log)
    return ["bin/python"]
