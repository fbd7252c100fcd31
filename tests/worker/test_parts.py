import pytest

from rlbench.model.metrics import CALL_P50, CALL_P95
from rlbench.model.observations import Phases
from rlbench.runners.callable.parts import time_calls, time_phases


class Clock:
    def __init__(self, cost=0.0):
        self.now, self.cost, self.queued = 0.0, cost, 0.0

    def __call__(self):
        self.now += self.cost
        return self.now

    def spend(self, seconds):
        self.now += seconds

    def drain(self, outputs=None):
        self.now, self.queued = self.now + self.queued, 0.0


def test_phases_add_up_exclude_what_they_nest_and_wait_for_the_device():
    clock = Clock()

    def profile(phase):
        clock.spend(1)
        for _ in range(2):
            with phase("outer"):
                clock.spend(10)
                with phase("inner"):
                    clock.queued += 100

    found = time_phases(profile, lambda: clock.spend(1000), clock.drain, clock)
    assert found == Phases({"outer": 20, "inner": 200}, outside=1)


def test_calls_are_timed_without_the_clocks_own_cost_or_the_generators():
    clock = Clock(cost=1e-5)

    def calls():
        for index in range(100):
            clock.spend(1e-4)
            yield lambda index=index: clock.spend(9e-7 if index < 10 else 2e-7)

    found = time_calls(calls, lambda: None, None, clock)
    assert (found[CALL_P50], found[CALL_P95]) == pytest.approx((2e-7, 9e-7))


def test_no_calls_is_an_error():
    with pytest.raises(ValueError, match="yielded nothing"):
        time_calls(list, lambda: None, None)
