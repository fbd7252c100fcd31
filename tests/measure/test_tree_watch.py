"""Whether a process tree keeps busy, by scripted readings of it, and whether it uses a GPU."""

import os
from types import SimpleNamespace

import pytest

from rlbench.measure import tree_watch
from rlbench.processes import tree

WORKER, CHILD, PERIOD = 1, 2, 0.006


@pytest.mark.parametrize(("asleep", "keeps_busy"), [((), True), (range(20, 23), False)])
def test_a_child_that_sleeps_is_idle_and_one_that_ends_is_not(monkeypatch, asleep, keeps_busy):
    now = SimpleNamespace(seconds=0.0, children=[CHILD], cpu=0.0, reaped=0.0, is_runnable=True)
    readings = SimpleNamespace(
        descendants_of=lambda pid: now.children,
        process_cpu_seconds=lambda pid: now.cpu if pid == CHILD else 0.0,
        reaped_cpu_seconds=lambda pid: now.reaped if pid == WORKER else 0.0,
        is_runnable=lambda pid: pid == CHILD and now.is_runnable,
    )
    monkeypatch.setattr(tree_watch, "tree", readings)
    monkeypatch.setattr(tree_watch, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    monkeypatch.setattr(tree_watch.MemorySampler, "sample", lambda self, pids: 0)
    watch = tree_watch.TreeWatch(cpus=1)
    for look in range(48):
        now.is_runnable = look not in asleep
        now.seconds += PERIOD
        now.cpu += PERIOD * now.is_runnable
        watch.look(WORKER, is_in_runs=True)
    now.seconds += PERIOD
    now.children, now.reaped = [], now.cpu // 0.01 * 0.01
    watch.look(WORKER, is_in_runs=True)
    assert watch.found().keeps_busy == keeps_busy


def test_under_wsl_a_process_that_has_the_gpus_device_open_uses_it(tmp_path, monkeypatch):
    (device := tmp_path / "dxg").touch()
    monkeypatch.setattr(tree, "_WSL_GPU", str(device))
    with device.open():
        assert tree.uses_a_gpu(os.getpid())
    assert not tree.uses_a_gpu(os.getpid())
