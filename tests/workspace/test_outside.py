"""Beyond the project too, measuring changes no file and leaves none behind."""

import json
import os
import socket
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import BIN, ONCE, ROOT, Project, carry_out, measure, plan_here
from precious import ANOTHER_USER, state_of
from scripts import PYTHON, benchmark

from rlbench.model.observations import WorkspaceNeeds
from rlbench.model.specs import CaseSpec
from rlbench.workspace import kinds
from rlbench.workspace.made import MadeFiles, remove_made
from rlbench.workspace.planning import Planner

WITHOUT_LANDLOCK = [sys.executable, ROOT / "tests/without_landlock.py"]

# It makes files of every kind, and each must be new to it.
MAKER = """
import fcntl, multiprocessing, os, socket, tempfile
from multiprocessing import shared_memory

HOME, FIXED, MEMORY = (os.environ[name] for name in ("HOME", "FIXED", "MEMORY"))

def make():
    os.makedirs(f"{HOME}/.cache/agent/new/deep")
    open(f"{HOME}/.cache/agent/new/deep/partial", "x").write("new")
    os.rename(f"{HOME}/.cache/agent/new", f"{HOME}/.cache/agent/done")
    os.symlink(f"{HOME}/.cache/agent/policy", f"{HOME}/.cache/agent/latest")
    open(f"{FIXED}.log", "x").write("new")
    open(f"{MEMORY}/replay", "x").write("new")
    with open(f"{FIXED}/gpu.lock", "w") as lock, socket.socket(socket.AF_UNIX) as server:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.write("123")
        server.bind(f"{FIXED}/socket")
        server.listen()
        socket.socket(socket.AF_UNIX).connect(f"{FIXED}/socket")
    tempfile.TemporaryFile(dir="/dev/shm").close()
    memory = shared_memory.SharedMemory(create=True, size=8)
    with multiprocessing.Pool(1) as pool:
        assert pool.map(abs, [-1]) == [1]
    memory.unlink()
    return 1

class Once:
    def __init__(self):
        self.result = make()
    def run(self):
        return self.result

if __name__ == "__main__":
    make()
"""


@pytest.fixture
def places(tmp_path, monkeypatch):
    """A home with a project, and fixed folders. The test fails if any of them has changed."""
    home = tmp_path / "home"
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as fixed,
        tempfile.TemporaryDirectory(dir="/var/tmp") as lasting,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
    ):
        folders = [home / ".cache/agent", *map(Path, (fixed, lasting, memory))]
        for folder in folders:
            Project(folder).write("policy", "mine")
        Path(fixed, "gpu.lock").touch()
        project = Project(home / "lab")
        project.write("maker.py", MAKER)
        monkeypatch.chdir(project.folder)
        monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
        for name, value in {"HOME": home, "FIXED": fixed, "MEMORY": memory}.items():
            monkeypatch.setenv(name, str(value))

        def state():
            ours = ("lab", "rlbench", "matplotlib", ".config")
            return [state_of(each, ours) for each in (home, *folders[1:])]

        before = state()
        yield SimpleNamespace(home=home, project=project, folders=folders, fixed=Path(fixed))
        assert state() == before
        assert not os.path.exists(f"{fixed}.log")


def reasons(*benchmarks, **suite):
    return [row["reason"] for row in measure(*benchmarks, **suite).summary]


@pytest.mark.slow
def test_no_run_arm_or_build_finds_what_another_made(places, kind):
    pair, twice = (
        {"compare": {"a": {}, "b": {}}, "allow": ["background-work"]},
        {**ONCE, "samples": 2},
    )
    command = benchmark(f"{PYTHON} maker.py", {"build": f"{PYTHON} maker.py"}, timing=twice)
    assert reasons(command, {"workload": "maker:Once", **pair}, timing=ONCE) == [None] * 3


def test_a_change_to_an_old_file_is_thrown_away_or_refused_by_name(places, kind):
    changes = [
        "echo new > {0}/policy",
        "rm -r {0} && mkdir {0}",
        "mv {0}/policy {0}/old",
        ": > {0}/policy",
    ]
    lines = [change.format(folder) for change, folder in zip(changes, places.folders, strict=True)]
    found = reasons(*(benchmark(f"sh -c '{line}'") for line in lines))
    for reason, folder in zip(found, places.folders, strict=True):
        assert (
            reason is None
            if kind == "overlay"
            else f"{folder}/" in reason and "`writable" in reason
        )


def test_a_granted_folder_is_guarded_in_later_runs_too(places, monkeypatch):
    monkeypatch.setenv("RLBENCH_WORKSPACE", "copy")
    timing = {**ONCE, "fresh_inputs": True}
    later = [
        "touch $FIXED/new; test {seed} = 0 || echo new > $FIXED/policy",
        'touch ~/new; test {seed} = 0 || sh -c "echo new > \\$HOME/lab/maker.py"',
        "test {seed} = 0 || echo new > $MEMORY/policy",
    ]
    found = reasons(*(benchmark(f"sh -c '{line}'", timing=timing) for line in later))
    assert f"{places.fixed}/policy" in found[0]
    assert "maker.py by an absolute path" in found[1]
    assert "name the path in `writable`" in found[2]
    assert (places.project.folder / "maker.py").read_text() == MAKER.lstrip()


def test_a_result_is_kept_though_its_runs_wrote_outside(places, kind):
    line = "cat $FIXED/policy; ls ~/.cache/agent; echo 1 > $FIXED.log; touch ~/.cache/agent/new"
    suite = benchmark(f"sh -c '{line}'")
    assert carry_out(plan_here(suite)).summary[0]["reason"] is None
    assert plan_here(suite).tasks == {}


def test_a_file_can_be_moved_from_tmpdir_to_a_fixed_place(places, monkeypatch):
    monkeypatch.delenv("RLBENCH_WORKSPACE", raising=False)  # a copy takes over from an overlay
    line = "import os, sys, tempfile; os.replace(tempfile.mkstemp()[1], sys.argv[1])"
    assert reasons(benchmark(f"{PYTHON} -c '{line}' {places.home}/.cache/agent/new")) == [None]


def test_a_hard_link_is_no_way_to_an_old_file(places, kind):
    line = "touch $FIXED/new; ln $FIXED/policy $FIXED/twin; echo new > $FIXED/twin"
    assert reasons(benchmark(f"sh -c '{line}'")) == [None]


def test_a_server_that_was_there_can_still_be_reached(places, kind):
    line = (
        "import socket, sys; open(sys.argv[1] + '.new', 'x'); socket.socket(1).connect(sys.argv[1])"
    )
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address := f"{places.fixed}/display")
        server.listen(64)
        found = reasons(benchmark(f'{PYTHON} -c "{line}" {address}'))
    os.unlink(address)
    assert found == [None]


def test_libraries_folders_are_real_and_compile_caches_are_private(project, tmp_path_factory, kind):
    scratch = tmp_path_factory.mktemp("scratch")
    project.write(
        "train.sh",
        """
        mkdir -p $HF_HOME/hub $JAX_COMPILATION_CACHE_DIR $TRITON_CACHE_DIR
        cat $HF_HOME/hub/model || echo weights > $HF_HOME/hub/model
        touch $HF_HOME/checkpoint $JAX_COMPILATION_CACHE_DIR/kernel $TRITON_CACHE_DIR/kernel
        """,
    )
    command = f"HF_HOME={scratch} JAX_COMPILATION_CACHE_DIR={scratch}/jax sh -e train.sh"
    params = {"environ": {"TRITON_CACHE_DIR": f"{scratch}/triton"}}
    (row,) = measure(benchmark(command, params)).summary
    assert (row["reason"], row["compile_cache"]) == (None, "cold")
    assert sorted(scratch.rglob("*")) == [scratch / "hub", scratch / "hub/model"]
    (row,) = measure(benchmark(command, {**params, "writable": f"{scratch}/jax"})).summary
    assert (row["compile_cache"], os.listdir(scratch / "jax")) == ("user's", ["kernel"])


@pytest.mark.parametrize("folder", ["~", "~/.cache", "~/lab", "~/lab/fonts", "/tmp", "/dev/shm"])
def test_a_librarys_variable_shares_no_folder_that_holds_more(places, tmp_path_factory, folder):
    spec = CaseSpec("", environ={"MPLCONFIGDIR": folder, "UV_CACHE_DIR": "~/uv"})
    planner = Planner(spec, str(tmp_path_factory.mktemp("workspace")), [], [], has_a_view=True)
    libraries = planner.layout(WorkspaceNeeds()).libraries
    assert str(places.home / "uv") in libraries
    assert os.path.expanduser(folder) not in libraries


def test_the_cleanup_spares_what_the_run_did_not_make(tmp_path):
    made, theirs = MadeFiles(str(tmp_path)), Project(tmp_path).write("real/model", "mine")
    for name in ("runs", "runs/log", "runs/later", "latest", "latest/model"):
        made.add(str(tmp_path / name))
    (tmp_path / "latest").symlink_to("real")
    for name in ("log", "users"):
        Project(tmp_path).write(f"runs/{name}", "")
    time.sleep(1.1)
    Project(tmp_path).write("runs/later", "written by the user after a kill")
    remove_made(tmp_path, is_late=True)
    assert sorted(os.listdir(tmp_path / "runs")) == ["later", "users"]
    assert (theirs.read_text(), (tmp_path / "latest").exists()) == ("mine", False)


def reason_without_landlock(places, command, *prefix):
    words = "time", "--command", command, "--timing.processes", "1", "--timing.samples", "1"
    run = places.project.call(*prefix, *WITHOUT_LANDLOCK, BIN / "rlbench", *words, "--json")
    return json.loads(run.out)[0]["reason"]


@pytest.mark.slow
def test_without_landlock_the_mounts_are_the_guard(places, kind):
    if kinds.why_not_covered([str(places.home)]):
        pytest.skip("needs namespaces")
    places.project.write(
        "train.py",
        """
        import ctypes, os, sys, tempfile, maker
        maker.make()
        os.mkdir("runs")
        os.replace(tempfile.mkstemp(dir=".")[1], "runs/model")
        if sys.argv[1] == "copy":
            os.replace(tempfile.mkstemp()[1], "model")
        # No supervisor is told of this call, so only the guard can refuse it.
        assert ctypes.CDLL(None).setxattr(os.fsencode(sys.argv[2]), b"user.a", b"", 0, 0) == -1
        """,
    )
    command = f"{PYTHON} train.py {kind} {places.folders[2]}/policy"
    assert reason_without_landlock(places, command, *ANOTHER_USER) is None


def test_with_neither_guard_it_says_what_the_kernel_lacks(project):
    words = "--nor-namespaces", BIN / "rlbench", "time", "--command", "touch new"
    run = project.call(*WITHOUT_LANDLOCK, *words)
    assert run.status == 2
    assert "it has no Landlock" in run.err
    assert "grants no user and mount namespace (unshare: Operation not permitted)" in run.err
