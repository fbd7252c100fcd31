"""The ways that a system without /proc takes, such as macOS. Here, /proc is only ignored."""

import os
import resource
import subprocess
import sys

import pytest
from harness import wait_until

from rlbench.commands.selfcheck.competitor import one_shared_cpu
from rlbench.measure.profiler.py_spy import ids_in
from rlbench.processes import tree
from rlbench.processes.reaper import Reaper


@pytest.fixture(params=[True, False], ids=["proc", "psutil"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(tree, "HAS_PROC", request.param)
    if not request.param:
        monkeypatch.setattr(tree, "read_proc", lambda pid, name: "")


@pytest.mark.usefixtures("either_way")
def test_a_tree_is_read_and_ended_even_where_it_has_left_its_group():
    script = (
        "import subprocess, time\n"
        "subprocess.Popen(['/bin/sleep', '600'], start_new_session=True, env={})\n"
        "while True: pass"
    )
    reaper = Reaper()
    try:
        top = reaper.start(
            [sys.executable, "-c", script], os.environ, stdout=subprocess.DEVNULL
        ).pid
        wait_until(lambda: tree.process_cpu_seconds(top) > 0.1 and tree.descendants_of(top))
        (child,) = tree.descendants_of(top)
        wait_until(lambda: not tree.is_runnable(child))
        assert (tree.is_runnable(top), tree.command_line(child).split()) == (
            True,
            ["/bin/sleep", "600"],
        )
    finally:
        reaper.close()
    wait_until(lambda: not tree.command_line(child), 5)


def test_peak_memory_is_in_bytes():
    peak = tree.peak_bytes_of(resource.getrusage(resource.RUSAGE_SELF))
    assert 2**24 < peak < 2**34


def test_the_self_check_needs_no_affinity(monkeypatch):
    monkeypatch.delattr(os, "sched_setaffinity")
    with one_shared_cpu():
        assert tree.own_descendants()


@pytest.mark.parametrize(
    ("title", "ids"),
    [
        ('Process 12 Thread 13 "worker"', (12, 13)),
        ('Process 12 Thread 0x1F0 "worker"', (12, 496)),
        ('Process 12 Thread 0x1F0 "MainThread"', (12, 12)),
    ],
)
def test_py_spys_threads_are_read_on_both_systems(title, ids):
    assert ids_in(title) == ids
