import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from rlbench.runners.callable.clock import RunTimer
from rlbench.runners.callable.generators import Generators
from rlbench.runners.record import SpanKind
from rlbench.worker.devices import Device, UnavailableError
from rlbench.worker.messages import Runs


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


def runner_of(workload, device="cpu"):
    return RunTimer(workload, Device(device), Generators(3), 3, True, lambda: workload.now)


def sample(workload, runs, device="cpu"):
    return runner_of(workload, device).sample(Runs(runs, share_clock=True))[0]


def test_only_run_is_timed_and_every_run_is_counted():
    found = sample(Costly(), 5)
    assert (found.seconds, found.runs, found.counts) == (5, 5, {"steps": 35, "games": 10})


def test_the_record_has_a_span_for_each_run_and_none_for_a_lead_in():
    spans = runner_of(Costly()).sample(Runs(3, lead_in=True)).record.spans
    rows = spans.of(SpanKind.RUN)
    assert ((rows["end"] - rows["start"]).tolist(), spans.totals()) == ([1, 1, 1], {"runs": 3})


def test_global_generators_are_seeded_before_each_run():
    seen = [runner_of(Costly()).sample(Runs(count))[1] for count in (1, 3)]
    assert seen == [(random.Random(3).random(), np.random.RandomState(3).random())] * 2


def test_what_reset_and_counts_take_is_noted_apart():
    assert sample(Costly(), 5).untimed_seconds == 5500


@pytest.mark.parametrize("draw", [random.random, np.random.random, lambda: 0.5])
def test_runs_that_draw_from_a_global_generator_do_not_share_an_interval(draw):
    drawn = []
    runner = runner_of(SimpleNamespace(now=0, run=lambda: drawn.append(draw())))
    runner.sample(Runs())
    runner.sample(Runs(5, share_clock=True))
    assert drawn == drawn[:1] * 6
    assert runner.can_share_clock == (drawn[0] == 0.5)


def test_fresh_seeds_count_up_and_reach_reset_and_the_generators():
    seen = []
    workload = SimpleNamespace(now=0, run=random.random, reset=lambda seed=0: seen.append(seed))
    taken, outputs, _ = runner_of(workload).sample(Runs(3, fresh_seed=10))
    assert (seen, taken.run_seed, outputs) == ([10, 11, 12], 12, random.Random(12).random())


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
    RunTimer(workload, Device("cpu"), Generators(0), 0, True, clock).sample(Runs(4))
    assert len(ready) >= 16
    assert all(ready)


def test_a_jax_result_that_nobody_holds_is_awaited_too():
    import jax

    work = jax.jit(lambda x: jax.lax.fori_loop(0, 40, lambda _, y: jax.numpy.tanh(y @ y), x))
    start, device, step = jax.numpy.ones((300, 300)), Device("cpu"), jax.jit(lambda x: x + 1)
    jax.block_until_ready([work(start), step(0)])
    device.compile_fence()
    assert not device.left_work_behind()
    work(start)
    assert device.left_work_behind()
    work(start)
    device.waiter()(None)
    assert step(0).is_ready()  # it would queue behind unfinished work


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
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    assert sample(workload, 3, "cuda").seconds == 3


def test_an_absent_device_is_never_replaced_by_the_cpu():
    import torch  # noqa: F401

    with pytest.raises(UnavailableError, match="cannot use cuda:99"):
        Device("cuda:99").require_use()
    if sys.platform != "darwin":
        with pytest.raises(UnavailableError, match="macOS"):
            Device("mps").require_hardware()
