import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rlbench.worker.devices import Device, UnavailableError
from rlbench.worker.runner import Runner


class Costly:
    """Every method costs fake time, and only run() should be charged."""

    now = 0.0

    def reset(self):
        self.now += 100

    def run(self):
        self.now += 1
        return random.random(), np.random.random()

    def counts(self, outputs):
        self.now += 1000
        return {"steps": 7, "games": 2}


def sample(workload, runs, device="cpu", inspect=lambda outputs: None):
    runner = Runner(workload, Device(device), 3, True, lambda: workload.now)
    return runner.sample(runs, runner.can_share_clock, inspect)[0]


def test_only_run_is_timed_and_every_run_is_counted():
    found = sample(Costly(), 5)
    assert (found.seconds, found.runs, found.counts) == (5, 5, {"steps": 35, "games": 10})


def test_global_generators_are_seeded_before_each_run():
    seen = []
    for _ in range(2):
        sample(Costly(), 1, inspect=seen.append)
    assert seen == [(random.Random(3).random(), np.random.RandomState(3).random())] * 2


@pytest.mark.parametrize("counts", [{}, 5, {"steps": -1}, {"steps": float("nan")}, {"steps": "x"}])
def test_bad_counts_are_refused(counts):
    workload = Costly()
    workload.counts = lambda outputs: counts
    with pytest.raises(ValueError, match=r"counts\(\) must map"):
        sample(workload, 1)


@pytest.mark.parametrize("returns_it", [True, False])
def test_jax_has_finished_when_the_clock_stops(returns_it):
    import jax

    work = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: jax.numpy.tanh(y @ y), x))
    start, ready = jax.numpy.ones((200, 200)), []

    class Lazy:
        result = start

        def run(self):
            self.result = work(start)
            return SimpleNamespace if not returns_it else {"deep": [self.result]}

    def clock():
        ready.append(workload.result.is_ready())
        return 0.0

    workload = Lazy()
    Runner(workload, Device("cpu"), 0, True, clock).sample(4, False, lambda outputs: None)
    assert len(ready) >= 16
    assert all(ready)


def test_a_cuda_queue_is_drained_before_both_clock_readings(monkeypatch):
    """With a stand-in for torch.cuda: this is about the order of our own calls."""
    import torch

    class Queued(Costly):
        queued = 0

        def reset(self):
            self.queued += 100

        def run(self):
            self.queued += 1

    def synchronize(index):
        workload.now, workload.queued = workload.now + workload.queued, 0

    workload = Queued()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    assert sample(workload, 3, "cuda").seconds == 3


def test_an_absent_device_is_never_replaced_by_the_cpu():
    import torch  # noqa: F401

    with pytest.raises(UnavailableError, match="cannot use cuda:99"):
        Device("cuda:99").select()
    with pytest.raises(RuntimeError, match="neither torch nor JAX allocated"):
        Device("cuda:99").require_use()
    if sys.platform != "darwin":
        with pytest.raises(UnavailableError, match="macOS"):
            Device("mps").require_hardware()
