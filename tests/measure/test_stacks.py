"""Which part of a sampled stack belongs to the timed run."""

import pytest

from rlbench.measure.profiler.stacks import DEVICE_WAIT, within_the_clock
from rlbench.model.profiles import Function

INTERVAL = Function("Runner._interval", "rlbench/runners/callable/clock.py", 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Device.waiter.<locals>.wait", (DEVICE_WAIT,)),
        ("Device.drain", (DEVICE_WAIT,)),
        ("Device.waiter", None),
        ("Device.left_work_behind", None),
    ],
)
def test_only_a_wait_on_the_clock_counts_as_waiting_for_the_device(name, expected):
    called = Function(name, "rlbench/worker/devices.py", 1)
    assert within_the_clock((INTERVAL, called)) == expected
