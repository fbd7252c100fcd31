"""rlbench as a library: from a test, a thread, a script and a notebook."""

import errno
import functools
import importlib
import logging
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ONCE, Project
from scripts import PYTHON

import rlbench
import rlbench.api

FEW = {"processes": 2, "max_processes": 2, "samples": 2, "warmup": 1}


def by_a_loop(size=1000):
    return sum(range(size))


@functools.cache
def triangle(size):
    return size * (size - 1) // 2


def test_functions_of_a_test_are_compared_in_silence(project, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    offset = 1

    def wrong(size):
        return triangle(size) + offset

    outcome = rlbench.compare(by_a_loop, lambda size: triangle(size), wrong, size=500, timing=FEW)
    rows = outcome.comparisons.set_index("candidate")
    assert rows.outputs.to_dict() == {"function": "identical", "wrong": "differ"}
    assert (outcome.passed, outcome["summary"]["size"].tolist()) == (False, [500] * 3)
    assert "the outputs of wrong and by_a_loop differ" in str(outcome)
    assert "| arm" in outcome._repr_markdown_()
    assert capfd.readouterr() == ("", "")
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert os.listdir() == []


@pytest.mark.slow
def test_a_list_sweeps_and_calls_follow_each_other_from_other_folders_and_threads(
    project, monkeypatch
):
    outcome = rlbench.time("CartPole-v1", backend="numpy", num_envs=[1, 4], timing=ONCE)
    assert (outcome.passed, outcome.summary.num_envs.tolist()) == (True, [1, 4])
    other = Project(project.folder / "other")
    other.write("train.py", "open('out', 'w')")
    monkeypatch.chdir(other.folder)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(rlbench.time, command=f"{PYTHON} train.py", result=["out"], timing=ONCE)
    assert call.result().summary.deterministic.tolist() == [True]
    assert threading.active_count() < 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rlbench.time(), "name an env"),
        (lambda: rlbench.time(by_a_loop, sise=3), "did you mean 'size'"),
        (lambda: rlbench.compare(by_a_loop), "give two"),
        (lambda: rlbench.compare(lambda: 1, base="main"), "in no module of this folder"),
        (lambda: rlbench.compare("true", "true", require="quicker"), "require"),
        (lambda: rlbench.time(functools.partial(print, threading.Lock())), "cannot be sent"),
    ],
)
def test_bad_usage_is_a_value_error(project, call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_a_script_runs_a_suite_twice_and_compares_a_module_with_its_revision(project):
    project.write("mine.py", "def size():\n    return 1")
    project.configure({"name": "a", "workload": "mine:size"}, timing=ONCE)
    project.commit()
    project.edit("mine.py", "1", "2")
    project.write(
        "script.py",
        f"""
        import mine, rlbench

        first, second = rlbench.run(), rlbench.run("config/config.yaml")
        assert first.passed and first.samples.equals(second.samples)
        assert not first.samples.equals(rlbench.run(fresh="a").samples)
        print(second)
        print(rlbench.compare(mine.size, base="main", timing={ONCE}).comparisons.verdict[0])
        rlbench.run("missing.yaml")
        """,
    )
    run = project.call(sys.executable, "script.py")
    assert run.out.endswith("Report: results/default/report.md\nmismatch\n"), run.text
    assert "UsageError: missing.yaml: no such file" in run.err


@pytest.mark.slow
def test_a_notebook_times_what_its_cells_define_and_shows_markdown(project):
    from jupyter_client.manager import start_new_kernel

    cell = f"""
import numpy as np, rlbench

SIZE = 100

class Slow:
    def run(self):
        return int(np.arange(SIZE).sum())

def fast():
    return SIZE * (SIZE - 1) // 2

rlbench.compare(Slow, fast, timing={FEW})
"""
    kernel, client = start_new_kernel(cwd=project.folder)
    messages = []
    try:
        reply = client.execute_interactive(cell, timeout=120, output_hook=messages.append)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    (shown,) = (
        each["content"]["data"] for each in messages if each["msg_type"] == "execute_result"
    )
    assert {each["msg_type"] for each in messages} == {"status", "execute_input", "execute_result"}
    assert "the outputs are identical" in shown["text/markdown"]
    assert re.search(r"fast is .*runs/s", shown["text/plain"], re.DOTALL)


GAE = """
import dataclasses, functools, pathlib, threading
import numpy as np
import settings

HERE, LOCK, REWARDS = pathlib.Path(__file__).resolve().parent, threading.Lock(), np.ones(3)
GAMMA, HANDLE, NAMES = 1, None, {"a", "b", "c"}

@dataclasses.dataclass
class Config:
    scale: int = 1

@functools.cache
def bonus():
    return 0

def offset(by=0):
    return by

def heeds():
    import lazy
    assert HERE and LOCK and NAMES and not HANDLE
    return [GAMMA, Config.scale, REWARDS[0], settings.TABLE["n"], lazy.N, offset(), bonus()]
"""


@pytest.fixture
def gae(project, monkeypatch):
    project.write("gae.py", GAE)
    project.write("settings.py", "TABLE = {'n': 1}")
    project.write("lazy.py", "N = 1")
    project.commit()
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("gae")
    module.heeds()
    yield module
    for name in ("gae", "settings", "lazy"):
        del sys.modules[name]


def test_values_that_the_caller_changed_in_its_modules_are_timed(gae):
    gae.GAMMA, gae.Config.scale, gae.REWARDS[0], gae.settings.TABLE["n"] = 2, 3, 4, 5
    sys.modules["lazy"].N, gae.offset = 6, lambda: 7
    gae.bonus.__wrapped__.__code__ = (lambda: 8).__code__  # as a notebook's autoreload does
    outcome = rlbench.compare(gae.heeds, lambda: [2, 3, gae.np.float64(4), 5, 6, 7, 8], timing=ONCE)
    assert outcome.comparisons.outputs.tolist() == ["identical"], outcome


def test_changed_values_that_cannot_go_along_are_named_and_no_others(gae, kind):
    gae.GAMMA, gae.HANDLE, gae.offset = 2, threading.Lock(), functools.cache(gae.offset)
    with pytest.raises(ValueError, match=r"give: gae.HANDLE, gae.GAMMA, gae.offset\. Only the"):
        rlbench.compare(gae.heeds, base="main")
    with pytest.raises(ValueError, match=r"give: gae.HANDLE, gae.offset\. They cannot be sent"):
        rlbench.time(gae.heeds)


def test_a_report_that_cannot_be_written_leaves_the_verdict(project, caplog, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(rlbench.api, "write_report", fill_the_disk)
    monkeypatch.setattr(logging.getLogger("rlbench"), "propagate", True)
    outcome = rlbench.compare(lambda: [1], lambda: iter([1]), report="report", timing=ONCE)
    assert re.search(r"could not be compared\W", str(outcome)), outcome
    assert (outcome.passed, "report.md" in str(outcome)) == (False, False)
    assert "The report could not be written: No space left" in caplog.text
