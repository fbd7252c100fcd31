"""The prepare stage: checks out a revision, builds a copy of the source, or makes a Python."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rlbench.measure.arm_workspace import require_made
from rlbench.measure.failure import Failure
from rlbench.model.codes import Status
from rlbench.model.folders import Artifact, ArtifactAttempt
from rlbench.model.observations import WorkspaceNeeds
from rlbench.model.records import Build, BuildTrace, GitTree, MadeArtifact, Recipe, SourceRecipe
from rlbench.model.specs import CaseSpec
from rlbench.processes.reaper import Reaper
from rlbench.store.records import read_record, write_record
from rlbench.worker.files import file_digest
from rlbench.workspace.building import guarded
from rlbench.workspace.planning import Planner
from rlbench.workspace.sources.builds import digests_in, traced
from rlbench.workspace.sources.mirroring import mirror
from rlbench.workspace.sources.reuse import adopt_outputs

_TIMEOUT_SECONDS = 3600.0
_REFUSED = re.compile("Permission denied|Read-only file system")


def run(output: Path) -> None:
    """Make one artifact from its recipe, and record the result or why it failed."""
    attempt = ArtifactAttempt(output.parent)
    recipe, log = read_record(attempt.instructions, Recipe), attempt.folder / "output.log"
    product = attempt.artifact.product.absolute()
    shutil.rmtree(product, ignore_errors=True)
    try:
        require_made(recipe.needs)
        if recipe.source:
            made = _source(recipe.source, recipe.needs, attempt.artifact, log)
        else:
            made = _environment(str(recipe.requirements), product, log)
    except Failure as failure:
        made = MadeArtifact(fault=failure.as_fault(log))
    write_record(output, made)


def _call(
    command: list[str], log: Path, cwd: Path | None = None, environ: Mapping[str, str] = {}
) -> None:
    shown = command[-1] if command[-3:-1] == ["sh", "-c"] else shlex.join(command)
    with contextlib.closing(Reaper()) as reaper, log.open("ab") as output:
        process = reaper.start(command, {**os.environ, **environ}, cwd=cwd, stdout=output)
        try:
            status = process.wait(_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"`{shown}` took longer than an hour", Status.TIMEOUT) from None
    if status:
        raise Failure(f"`{shown}` exited with status {status}; its output is in {log}")


def _source(recipe: SourceRecipe, needs: list[str], artifact: Artifact, log: Path) -> MadeArtifact:
    copy = artifact.copy.absolute()
    copy.mkdir(parents=True)
    for tree in recipe.trees:
        _check_out(tree, copy / tree.path, log)
    for name, target in recipe.links.items():
        (copy / name).unlink(missing_ok=True)
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        (copy / name).symlink_to(target)
    mirror(recipe, artifact)
    trace = _built(recipe.build, recipe.origin, needs, artifact, log) if recipe.build else None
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
    build: Build, origin: str, needs: list[str], artifact: Artifact, log: Path
) -> BuildTrace:
    copy, sources = artifact.copy.absolute(), digests_in(artifact.copy)
    if not (copy / build.cwd).is_dir():
        raise Failure(f"the revision has no folder {build.cwd!r} to build in")
    tools = os.path.dirname(os.path.abspath(build.python or sys.executable))
    environ = {"PATH": os.pathsep.join([tools, os.environ.get("PATH", "")]), **build.environ}
    ours = [os.path.realpath(folder) for folder in (str(copy), *needs)]

    def run_the_build() -> None:
        spec = CaseSpec("", environ=build.environ, source=[origin], writable=build.writable)
        with contextlib.closing(Reaper()) as reaper:
            scratch = str(reaper.scratch)
            layout = Planner(spec, scratch, [*ours, scratch], []).layout(WorkspaceNeeds())
            command = guarded(["sh", "-c", build.command], layout)
            _call(command, log, copy / build.cwd, {"TMPDIR": scratch, **environ})

    try:
        return adopt_outputs(artifact, sources, build.command) or traced(
            copy, sources, run_the_build
        )
    except Failure as failure:
        if _REFUSED.search(failure.as_fault(log).log_tail):
            failure.reason += ". To let it write outside its copy, name the path in `writable`"
        raise


def _environment(file: str, product: Path, log: Path) -> MadeArtifact:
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
    return MadeArtifact({"bin/python": file_digest(python)})
