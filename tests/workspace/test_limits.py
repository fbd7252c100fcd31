"""What lies beyond a workspace: outside folders, data too large to copy, and no guard at all."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BIN, measure
from precious import state_of
from scripts import PYTHON, benchmark

from rlbench.errors import UsageError
from rlbench.workspace import kinds

RESUMES = """
import os, sys
done = int(open(sys.argv[1]).read()) if os.path.exists(sys.argv[1]) else 0
sum(range(done, 1000))
open(sys.argv[1], "w").write("1000")
"""


@pytest.fixture
def scratch():
    """Like a cluster's: neither in the project nor among the temporary folders."""
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix="rlbench-test-") as folder:
        Path(folder, "step").write_text("10")
        yield Path(folder)


def reason_of(command, **params):
    (row,) = measure(benchmark(command, params)).summary
    return row["reason"]


def test_a_write_outside_is_thrown_away_or_refused_by_name(project, scratch, kind):
    project.write("train.py", RESUMES)
    reason = reason_of(f"{PYTHON} train.py {scratch}/step")
    assert (scratch / "step").read_text() == "10"
    if kind == "overlay":
        assert reason is None
    else:
        assert f"{scratch}/step" in reason
        assert "`writable" in reason


def test_writable_lets_a_write_land(project, scratch, kind):
    command = f"sh -c 'echo 1 > {scratch}/step; echo 1 > kept/a; echo 1 > lost'"
    assert reason_of(command, writable=[str(scratch), "kept"]) is None
    assert (scratch / "step").read_text() == (project.folder / "kept/a").read_text() == "1\n"
    assert not (project.folder / "lost").exists()


def test_a_run_that_resumes_from_an_earlier_one_fails(project, tmp_path_factory, kind):
    project.write("train.py", RESUMES)
    outside = tmp_path_factory.mktemp("outside")
    shared = {"writable": str(outside)}
    assert f"it reads {outside}/step" in reason_of(f"{PYTHON} train.py {outside}/step", **shared)
    (outside / "cache").mkdir()
    assert reason_of(f"{PYTHON} train.py {outside}/cache/step", **shared) is None


def test_data_that_a_copy_only_links_to_is_safe_too(project, monkeypatch):
    monkeypatch.setenv("RLBENCH_WORKSPACE", "copy")
    monkeypatch.setattr("rlbench.workspace.planning._MOST_COPIED_BYTES", 1000)
    project.write("large.bin", "x" * 2000)
    project.write("also.bin", "x" * 2000)
    before = state_of(project.folder)
    assert reason_of("sh -c 'test -L also.bin && echo new >> large.bin'") is None
    assert state_of(project.folder) == before


@pytest.mark.slow
def test_a_run_may_add_to_a_folder_that_has_too_many_files_to_copy(project, monkeypatch):
    monkeypatch.setenv("RLBENCH_WORKSPACE", "copy")
    project.write(".gitignore", "runs/")
    project.commit()
    for number in range(10_001):
        project.write(f"runs/{number % 3}/{number}", "")
    command = "test -L runs/0 && mkdir runs/new runs/1/new$$ && echo 1 > runs/1/new$$/log"
    assert reason_of(f"sh -c '{command}'") is None
    assert [len(os.listdir(f"runs/{name}")) for name in ("", "1")] == [3, 3334]


def test_without_a_guard_nothing_runs_unless_plain_is_asked_for(project, monkeypatch):
    lacking = dict.fromkeys(["overlay", "reports", "landlock", "mounts"], "not implemented")
    monkeypatch.setattr(kinds, "_problems", lambda folders: lacking)
    with pytest.raises(UsageError, match="RLBENCH_WORKSPACE=plain"):
        reason_of("touch new")
    monkeypatch.setenv("RLBENCH_WORKSPACE", "plain")
    assert reason_of("touch new") is None
    assert not (project.folder / "new").exists()
    monkeypatch.setenv("RLBENCH_WORKSPACE", "overlai")
    with pytest.raises(UsageError, match="must be overlay, copy or plain"):
        reason_of("touch new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_files_of_another_user_are_measured_and_left_alone(project):
    os.chown(project.write("theirs.txt", "theirs"), 1234, 1234)
    before = state_of(project.folder)
    assert reason_of("sh -c 'echo new > theirs.txt'") is None
    assert state_of(project.folder) == before


@pytest.mark.slow
def test_uv_run_leaves_the_projects_own_environment_alone(project, kind):
    uv = shutil.which("uv", path=BIN)
    project.write("pyproject.toml", '[project]\nname = "lab"\nversion = "1"\n')
    project.write("train.py", "import sys; assert '.venv' not in sys.prefix")
    project.write(".gitignore", ".venv")
    assert project.call(uv, "sync", "--offline", "--python", BIN / "python").status == 0
    project.commit()
    before = state_of(project.folder)
    arms = {"main": {"revision": "main"}, "mine": {}}
    command = f"{uv} run --offline --python {BIN}/python train.py"
    results = measure(benchmark(command, compare=arms))
    assert [row["reason"] for row in results.summary] == [None, None]
    assert state_of(project.folder) == before
