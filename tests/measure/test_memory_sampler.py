"""How often memory is sampled, and how a tree counts that grows between two samples."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from rlbench.processes import memory
from rlbench.processes.memory import MemorySampler
from rlbench.processes.tree import descendants_of

MIB = 2**20
FORKS = """
import mmap, os, sys
size, (waits, go), (hears, done) = 100 * 2**20, os.pipe(), os.pipe()
inherited, common = b"x" * size, mmap.mmap(-1, size)
for _ in range(3):
    if not os.fork():
        os.close(go), os.write(done, b"."), os.read(waits, 1)
        own = b"y" * size if sys.argv[1] == "own" else common[::4096]
        os.write(done, b"."), sys.stdin.read(), os._exit(0)
for _ in range(2):
    for _ in range(3):
        os.read(hears, 1)
    print(flush=True), sys.stdin.readline(), os.write(go, b"...")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only /proc shows shared pages")
@pytest.mark.parametrize(("pages", "growth"), [("own", 300), ("common", 100)])
def test_new_pages_count_once_before_the_next_look_at_sharing(pages, growth):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", FORKS, pages], **pipes) as parent:
        sampler = MemorySampler(cpu_share=1e-9)  # so that look never comes
        parent.stdout.readline()
        pids = [parent.pid, *descendants_of(parent.pid)]
        sampler.sample(pids, at=0)
        parent.stdin.write(b"\n")
        parent.stdout.readline()
        sampler.sample(pids, at=1)
    before, after = (each.resident / MIB for each in sampler.points)
    assert (100 < before < 130, after - before) == (True, pytest.approx(growth, abs=10))


def test_only_a_lasting_cost_lengthens_the_pause_between_samples(monkeypatch):
    costs = [0.003, 0.0001, 0.0001, 0.003, 0.003]
    clock = iter(moment for cost in costs for moment in (0.0, cost))
    monkeypatch.setattr(memory, "time", SimpleNamespace(thread_time=clock.__next__))
    sampler = MemorySampler(cpu_share=0.01)
    pauses = [sampler.sample([os.getpid()]) for _ in costs]
    assert pauses == pytest.approx([0, 0.01, 0.01, 0.01, 0.3])
