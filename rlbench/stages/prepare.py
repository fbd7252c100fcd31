"""The prepare stage: checks out a revision, builds a copy of the source, or makes a Python."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from rlbench.locations import LAUNCHER
from rlbench.measure.arm_workspace import ArmWorkspace, require_made
from rlbench.measure.call_watch import CallWatch
from rlbench.measure.failure import Failure
from rlbench.model.codes import Status
from rlbench.model.folders import Artifact, ArtifactAttempt
from rlbench.model.records import Build, BuildTrace, GitTree, MadeArtifact, Recipe, SourceRecipe
from rlbench.model.specs import CaseSpec
from rlbench.processes.reaper import Reaper
from rlbench.store.records import read_record, write_record
from rlbench.worker.files import file_digest
from rlbench.workspace.building import guarded
from rlbench.workspace.removal import remove
from rlbench.workspace.sources.builds import digests_in, traced
from rlbench.workspace.sources.mirroring import mirror
from rlbench.workspace.sources.reuse import adopt_outputs
from rlbench.workspace.survey import outermost

_TIMEOUT_SECONDS = 3600.0
_LOOK_SECONDS = 0.02


def run(output: Path) -> None:
    """Make one artifact from its recipe, and record the result or why it failed."""
    attempt = ArtifactAttempt(output.parent)
    recipe, log = read_record(attempt.instructions, Recipe), attempt.folder / "output.log"
    try:
        require_made(recipe.needs)
        with _workspace_for(recipe, attempt.artifact) or contextlib.nullcontext() as workspace:

            def make() -> MadeArtifact:
                remove(attempt.artifact.product)
                log.unlink(missing_ok=True)
                if recipe.source:
                    return _source(recipe.source, attempt.artifact, log, workspace)
                assert workspace
                return _environment(str(recipe.requirements), attempt.artifact, log, workspace)

            made = workspace.widen_and_retry(make) if workspace else make()
    except Failure as failure:
        made = MadeArtifact(fault=failure.as_fault(log))
    write_record(output, made)


def _workspace_for(recipe: Recipe, artifact: Artifact) -> ArmWorkspace | None:
    """A checkout alone runs none of the user's code, so it needs no workspace."""
    if not recipe.source:  # pip builds a local requirement in place
        source, writable = [".", *_local_packages(str(recipe.requirements))], [str(artifact.folder)]
        return ArmWorkspace(CaseSpec("", source=source, writable=writable, needs=recipe.needs))
    if not (build := recipe.source.build):
        return None
    writable = [str(artifact.copy), *recipe.needs, *(build.writable or [])]
    spec = CaseSpec("", environ=build.environ, source=[recipe.source.origin], writable=writable)
    return ArmWorkspace(spec, has_a_view=False)


def _local_packages(requirements: str) -> list[str]:
    """List the folders that a requirements file names, as `-e ../engine[gpu]` does."""
    words = re.findall(r"(?<!\S)[./][^\s\[]*", Path(requirements).read_text(errors="replace"))
    marks = "pyproject.toml", "setup.py"
    return [word for word in words if any(Path(word, name).exists() for name in marks)]


def _call(
    command: list[str],
    log: Path,
    cwd: Path,
    environ: Mapping[str, str] = {},
    workspace: ArmWorkspace | None = None,
    shown: str | None = None,
) -> None:
    """Run a program to its end, in the workspace if one is given. Messages call it `shown`."""
    shown = shown or shlex.join(command)
    with contextlib.ExitStack() as stack:
        watching = stack.enter_context(contextlib.ExitStack())  # it must outlive the processes
        reaper, watch = stack.enter_context(contextlib.closing(Reaper())), None
        scratch, options = str(reaper.scratch), {"stdout": stack.enter_context(log.open("ab"))}
        if workspace and workspace.judge:
            watch = watching.enter_context(CallWatch(scratch, workspace.judge))
        shared = [watch.theirs.fileno()] if watch else []
        if workspace:
            command = guarded(command, str(cwd), workspace.layout, scratch, *shared)
        variables = {**os.environ, "TMPDIR": scratch, **environ}
        start = None if workspace else cwd
        process = reaper.start(command, variables, cwd=start, pass_fds=shared, **options)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while process.poll() is None:
            if watch and watch.stop:
                raise watch.stop
            if time.monotonic() > deadline:
                raise Failure(f"`{shown}` took longer than an hour", Status.TIMEOUT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
    if status := process.returncode:
        failure = Failure(f"`{shown}` exited with status {status}; its output is in {log}")
        failure.reason += workspace.advice_on(failure.as_fault(log).log_tail) if workspace else ""
        raise failure


def _source(
    recipe: SourceRecipe, artifact: Artifact, log: Path, workspace: ArmWorkspace | None
) -> MadeArtifact:
    copy = artifact.copy.absolute()
    copy.mkdir(parents=True)
    for tree in recipe.trees:
        _check_out(tree, copy / tree.path, log)
    for name, target in recipe.links.items():
        (copy / name).unlink(missing_ok=True)
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).symlink_to(target)
    mirror(recipe, artifact)
    trace = _built(recipe.build, artifact, log, workspace) if recipe.build else None
    following = recipe.files.keys() - set(trace.outputs if trace else [])
    files = {
        str(artifact.copy.relative_to(artifact.product) / name): digest
        for name, digest in digests_in(copy).items()
        if name not in following and "__pycache__" not in name
    }
    return MadeArtifact(files, None, trace, sorted(recipe.files))


def _check_out(tree: GitTree, folder: Path, log: Path) -> None:
    """Check out through an index of our own: `git archive` would leave out export-ignore files."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        places = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_DIR": tree.git_dir}
        for command in (["read-tree", tree.id], ["checkout-index", "--all"]):
            _call(["git", *command], log, folder, places | {"GIT_WORK_TREE": str(folder)})


def _built(
    build: Build, artifact: Artifact, log: Path, workspace: ArmWorkspace | None
) -> BuildTrace:
    copy, sources = artifact.copy.absolute(), digests_in(artifact.copy)
    if not (copy / build.cwd).is_dir():
        raise Failure(f"the revision has no folder {build.cwd!r} to build in; check `source`")
    tools = os.path.dirname(os.path.abspath(build.python or sys.executable))
    environ = {"PATH": os.pathsep.join([tools, os.environ.get("PATH", "")]), **build.environ}

    def run_the_build() -> None:
        _call(["sh", "-c", build.command], log, copy / build.cwd, environ, workspace, build.command)

    return adopt_outputs(artifact, sources, build.command) or traced(copy, sources, run_the_build)


def _environment(file: str, artifact: Artifact, log: Path, workspace: ArmWorkspace) -> MadeArtifact:
    product, paths = str(artifact.product.absolute()), workspace.layout.paths
    python, file = os.path.join(product, "bin", "python"), paths.shown(file)
    if file.endswith(".txt"):
        _call([sys.executable, "-m", "venv", product], log, Path.cwd())
        install = [python, "-m", "pip", "install", "--requirement", file, "numpy"]
    else:
        tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if tool is None:
            raise Failure(f"building {file} needs micromamba, mamba or conda on PATH")
        install = [tool, "env", "create", "--yes", "--prefix", product, "--file", file]
    ours = [sys.executable, "-I", "-S", str(LAUNCHER), "rlbench.workspace.editables"]
    folders = outermost([paths.project, *map(os.path.realpath, workspace.spec.source)])
    command = [*ours, product, paths.view, json.dumps(folders), *install]
    _call(command, log, Path(paths.view + os.getcwd()), {}, workspace, shlex.join(install))
    return MadeArtifact({"bin/python": file_digest(python)})
