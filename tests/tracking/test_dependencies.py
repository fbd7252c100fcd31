"""Whatever a process tree uses makes its result stale, and nothing else does."""

import json
import os
import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BRIEF, Project, by_param, carry_out, plan_here
from scripts import PYTHON, benchmark

from rlbench.report.plans import changes_in_words
from rlbench.worker import files

SUBJECTS = """
    import ctypes, glob, multiprocessing, os, pathlib, sqlite3, subprocess, sys
    import numpy as np

    def imported(name):
        return __import__(name).SIZE

    def in_child(start, name):
        with multiprocessing.get_context(start).Pool(1) as pool:
            return pool.apply(imported, [name])

    def printed_by(*words, **options):
        return int(subprocess.check_output(words, **options))

    def read_natively(path):
        buffer, libc = ctypes.create_string_buffer(2), ctypes.CDLL(None)
        libc.read(libc.open(path, 0), buffer, 1)
        return int(buffer.value)

    def rewritten():
        size = int(open("settings.txt").read())
        open("settings.txt", "w").write(str(size))
        return size

    READERS = {
        "fork": lambda: in_child("fork", "forked"),
        "spawn": lambda: in_child("spawn", "spawned"),
        "script": lambda: printed_by(sys.executable, "script.py", env={"PYTHONPATH": "elsewhere"}),
        "argument": lambda: printed_by("cat argument.txt", shell=True),
        "glob": lambda: len(glob.glob("*.level")),
        "rglob": lambda: len(list(pathlib.Path("maps").rglob("*.map"))),
        "listing": lambda: len(os.listdir("listed")),
        "absent": lambda: 1 + os.path.exists("override.json"),
        "ctypes": lambda: ctypes.CDLL("./libouter.so").outer(),
        "memmap": lambda: int(np.memmap("mapped.bin", "u1")[0]),
        "sqlite": lambda: sqlite3.connect("sizes.db").execute("pragma user_version").fetchone()[0],
        "link": lambda: int((pathlib.Path("current").resolve() / "size").read_text()),
        "variable": lambda: int(os.getenv("SIM_SIZE")),
        "asset": lambda: int(open(__import__("sim").__path__[0] + "/a.xml").read()),
        "native": lambda: read_natively(b"ignored/native.txt"),
        "shell test": lambda: printed_by("sh", "-c", "[ -f more.cfg ] && echo 2 || echo 1"),
        "shell glob": lambda: printed_by("sh", "-c", "cd parts; set -- *; echo $#"),
        "isolated": lambda: printed_by(sys.executable, "-E", "apart/isolated.py"),
        "rewritten": rewritten,
        "renamed": lambda: os.rename("queue.txt", "taken.txt") or int(open("taken.txt").read()),
        "copied variable": lambda: int({k.lower(): v for k, v in os.environ.items()}["ppo_size"]),
        "native variable": lambda: ctypes.CDLL("./libsteered.so").size(),
        "inputs": lambda: printed_by("sh", "-c", "cat assets/*/size"),
    }

    class Sized:
        def __init__(self, how):
            self.size = READERS[how]()

        def run(self):
            return self.size

        def metrics(self, outputs):
            return {"size": outputs}
"""
NAMED = {
    "fork": "forked.py changed",
    "spawn": "spawned.py changed",
    "script": "helper.py changed",
    "argument": "argument.txt changed",
    "glob": "the files that match *.level changed",
    "rglob": "the files that match maps/**/*.map changed",
    "listing": "the listing of listed changed",
    "absent": "override.json came, went or points elsewhere",
    "ctypes": "libinner.so changed",
    "memmap": "mapped.bin changed",
    "sqlite": "sizes.db changed",
    "link": "current came, went or points elsewhere",
    "variable": "the variable SIM_SIZE changed",
    "asset": "site-packages/sim/a.xml changed",
    "native": "ignored/native.txt changed",
    "shell test": "more.cfg came, went or points elsewhere",
    "shell glob": "the listing of parts changed",
    "isolated": "alone.py changed",
    "rewritten": "settings.txt changed",
    "renamed": "queue.txt changed",
    "copied variable": "the variable PPO_SIZE changed",
    "native variable": "the variable STEERED_SIZE changed",
    "inputs": "the inputs assets changed",
}


def set_size(project, monkeypatch, size):
    for name in ("forked", "spawned", "helper"):
        # The same size and time, so that a .pyc would be trusted.
        os.utime(project.write(f"{name}.py", f"SIZE = {size}"), (10**9, 10**9))
    for name in ("argument.txt", f"v{size}/size", "site-packages/sim/a.xml", "outside/size"):
        project.write(name, str(size))
    for name in ("ignored/native.txt", "settings.txt", "queue.txt"):
        project.write(name, str(size))
    project.write("apart/alone.py", f"SIZE = {size}")
    for name in ("PPO_SIZE", "STEERED_SIZE"):
        monkeypatch.setenv(name, str(size))
    for name in (f"parts/{size}", f"{size}.level", f"maps/deep/{size}.map", f"listed/{size}"):
        project.write(name, "")
    project.write("inner.c", f"int inner(void) {{ return {size}; }}")
    (project.folder / "mapped.bin").write_bytes(bytes([size]))
    monkeypatch.setenv("SIM_SIZE", str(size))
    script = f"""
        cc -shared -fPIC inner.c -o libinner.{size}.so && ln -sf libinner.{size}.so libinner.so
        ln -sfn v{size} current; [ {size} = 1 ] || touch override.json more.cfg
    """
    assert project.call("sh", "-ec", script).status == 0
    sqlite3.connect(project.folder / "sizes.db").execute(f"pragma user_version={size}")


def sizes(results):
    assert [row["reason"] for row in results.summary if row["reason"]] == []
    rows = by_param(results.summary, "how").items()
    return {how: json.loads(row["metrics"])["size"] for how, row in rows}


@pytest.mark.slow
@pytest.mark.usefixtures("kind")
def test_each_way_of_depending_on_something_is_followed_and_named(project, monkeypatch):
    project.write("subjects.py", SUBJECTS)
    project.write("script.py", "import helper; print(helper.SIZE)")
    project.write("site-packages/sim/__init__.py", "")
    project.write("site-packages/sim-1.dist-info/RECORD", "")
    project.write("outer.c", "int inner(void); int outer(void) { return inner(); }")
    project.write("apart/isolated.py", "import alone; print(alone.SIZE)")
    project.write(".gitignore", "ignored/")
    project.write(
        "steered.c", '#include <stdlib.h>\nint size() { return atoi(getenv("STEERED_SIZE")); }'
    )
    set_size(project, monkeypatch, 1)
    script = """
        git init --quiet; cc -shared -fPIC steered.c -o libsteered.so
        cc -shared -fPIC outer.c -o libouter.so -L. -linner -Wl,-rpath,'$ORIGIN'
        mkdir assets && ln -s ../outside assets/linked
    """
    assert project.call("sh", "-ec", script).status == 0
    cases = [{"how": how, "inputs": ["assets"] * (how == "inputs")} for how in NAMED]
    params = {"source": [".", "site-packages"]}
    benchmark = {"workload": "subjects:Sized", "params": params, "cases": cases}
    assert sizes(carry_out(plan_here(benchmark))) == dict.fromkeys(NAMED, 1)

    project.write("run.log", "a shell's redirection")
    project.write("unused.py", "")
    for name in ("TERM_SESSION_ID", "SOME_NEW_TERMINALS_WINDOW"):
        monkeypatch.setenv(name, "another")
    assert changes_in_words(plan := plan_here(benchmark)) == ""
    assert plan.tasks == {}

    set_size(project, monkeypatch, 2)
    plan = plan_here(benchmark)
    for combination in plan.suite.combinations:
        alone = replace(plan, suite=replace(plan.suite, combinations=(combination,)))
        assert NAMED[combination.params["how"]] in changes_in_words(alone)
    assert sizes(carry_out(plan)) == dict.fromkeys(NAMED, 2)


BUSY = """
    import argparse, glob, importlib.metadata, os, subprocess, tempfile, time

    def work():
        settings = [dict(os.environ), {**os.environ}, os.environ.copy(), dict(os.environ.items())]
        subprocess.run(["true"], env={name: os.environ[name] for name in os.environ})
        argparse.ArgumentParser().format_help()
        importlib.metadata.version("numpy")
        os.makedirs(folder := f"logs/{time.time()}")
        with open(f"{folder}/out.txt", "w") as file, tempfile.TemporaryFile():
            file.write("done")
        return len(glob.glob("**/*.json", recursive=True)) * 0, len(os.environ["MY_PASSWORD"])
"""


@pytest.mark.slow
def test_what_a_program_only_passes_on_or_writes_is_no_reason_to_measure_again(project):
    project.write("busy.py", BUSY)
    project.configure({"name": "busy", "workload": "busy:work"}, timing=BRIEF)
    shell = os.environ | {"MY_PASSWORD": "hunter2hunter2", "GITHUB_RUN_ID": "1", "COLUMNS": "80"}
    assert project.run(env=shell).timed == ["work"]
    project.write("notes.txt", "")
    assert project.rlbench("publish", "default", "v1", env=shell).status == 0
    assert project.run(env=shell | {"GITHUB_RUN_ID": "2", "COLUMNS": "99"}).timed == []
    stored = (path.read_bytes() for path in project.folder.glob("results/**/*") if path.is_file())
    assert not any(b"hunter2" in content for content in stored)

    run = project.run("-n", env=shell | {"MY_PASSWORD": "another"})
    assert "Measuring busy again: the variable MY_PASSWORD changed.\n" in run.err
    project.edit("config/config.yaml", "samples: 2", "samples: 3")
    assert "again: `timing.samples` changed in the config." in project.run("-n", env=shell).err


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="no memory-backed folder")
def test_a_project_in_a_memory_backed_folder_is_followed(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        project, benchmark = Project(Path(folder)), {"workload": "mine:read"}
        monkeypatch.chdir(folder)
        project.write("mine.py", "def read():\n    return open('size').read()")
        project.write("size", "1")
        carry_out(plan_here(benchmark))
        assert plan_here(benchmark).tasks == {}
        project.write("size", "2")
        assert "size changed" in changes_in_words(plan_here(benchmark))


def test_a_large_file_that_keeps_its_size_and_date_is_seen_to_change(project):
    path, suite = project.folder / "data.bin", benchmark("head -c 1 data.bin")
    with path.open("wb") as file:
        file.truncate(3 * 2**30)
    carry_out(plan_here(suite))
    assert plan_here(suite).tasks == {}
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "data.bin changed" in changes_in_words(plan_here(suite))


def test_a_command_is_kept_if_it_reads_a_variable_that_only_classes_are_given(project, monkeypatch):
    name = "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"
    project.write("train.py", f"import os; os.getenv({name!r})")
    suite = benchmark(f"{PYTHON} train.py")
    carry_out(plan_here(suite))
    assert plan_here(suite).tasks == {}
    monkeypatch.setenv(name, "0")
    assert plan_here(suite).tasks != {}


def test_where_the_kernel_does_not_tell_it_depends_on_all_but_prose(project, monkeypatch):
    monkeypatch.setenv("RLBENCH_WORKSPACE", "plain")
    project.write(".gitignore", "data/")
    project.write("data/size", "1")
    project.commit()
    suite = benchmark("cat data/size")
    carry_out(plan_here(suite))
    project.write("README.md", "new")
    assert plan_here(suite).tasks == {}
    project.write("data/size", "2")
    assert "a file of the project changed" in changes_in_words(plan_here(suite))


def test_the_cold_start_holds_none_of_the_watchers_time(project):
    project.write(
        "mine.py",
        """
        import os, time

        class Looks:
            def __init__(self):
                start = time.perf_counter()
                any(os.path.exists("mine.py") is None for _ in range(20_000))
                self.seconds = time.perf_counter() - start
            def run(self):
                return 1
            def metrics(self, outputs):
                return {"watched": self.seconds}
        """,
    )
    (row,) = carry_out(plan_here({"workload": "mine:Looks"})).summary
    assert row["setup_seconds"] < json.loads(row["metrics"])["watched"] / 3


def test_a_child_still_runs_the_projects_own_sitecustomize(project):
    project.write("custom/sitecustomize.py", "import builtins; builtins.GREETING = 'hello'")
    project.write(
        "mine.py",
        """
        import subprocess, sys

        def greet():
            return subprocess.check_output([sys.executable, "-c", "print(GREETING)"])
        """,
    )
    params = {"environ": {"PYTHONPATH": "custom"}}
    (row,) = carry_out(plan_here({"workload": "mine:greet", "params": params})).summary
    assert (row["status"], row["deterministic"]) == ("ok", True)


def test_a_large_file_is_read_again_only_once_it_is_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED_SECONDS", 0.0)
    path, memory = tmp_path / "weights", str(tmp_path)
    path.write_bytes(bytes(2**20))
    before, status = files.remembered_digest(str(path), memory), path.stat()
    with monkeypatch.context() as unreadable:
        unreadable.setattr(files, "file_digest", None)
        assert files.remembered_digest(str(path), memory) == before
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"1" * 2**20)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert files.remembered_digest(str(path), memory) == files.file_digest(path) != before
