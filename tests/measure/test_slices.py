"""Slices through real workers. Nothing here depends on how long anything takes."""

import os
import signal

import psutil
import pytest
from harness import ONCE, by, measure, plan_here, wait_until
from scripts import PYTHON, benchmark

from rlbench.model.codes import Stage
from rlbench.model.records import Warmup
from rlbench.oneoff import direct
from rlbench.store.records import read_record

SLICED = {**ONCE, "turns": "slices"}
WORKLOADS = """
import os, subprocess, sys, time

def spin(seconds):
    start = time.thread_time()
    while time.thread_time() - start < seconds:
        pass

def waits(how):
    if how == "sleeps":
        time.sleep(0.03)
    elif how == "deadline":
        end = time.monotonic() + 0.03
        while time.monotonic() < end:
            pass
    elif how == "child":
        subprocess.run(["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"])
    sum(range(3_000_000))
    return 1

class Pair:
    "Its child has left the process group, and dropped the environment."
    def __init__(self, name, hangs=False):
        child = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={})
        if os.path.exists(f"warm-{name}"):  # a warm-up that leaves data behind is run again
            open(name, "w").write(f"{os.getpid()} {child.pid}")
        self.name, self.hangs = name, hangs
    def run(self):
        is_timed = os.path.exists(f"warm-{self.name}")
        for _ in range(10**9 if self.hangs and is_timed else 12):
            spin(0.01)
            with open("order" if is_timed else os.devnull, "a") as order:
                order.write(self.name)
        return 1
    def close(self):
        open(f"warm-{self.name}", "w").close()
"""
ARMS = {"a": {"name": "a"}, "b": {"name": "b"}}


@pytest.fixture
def work(project):
    project.write("work.py", WORKLOADS)
    return project


@pytest.mark.slow
def test_work_that_goes_on_while_it_is_stopped_is_not_sliced(work):
    expected = {"computes": True, "child": True, "sleeps": False, "deadline": False}
    benchmark = {"workload": "work:waits", "sweep": {"how": list(expected)}}
    plan = plan_here(benchmark, timing={**ONCE, "warmup": 4})
    plan.write_instructions()
    direct.run_tasks(plan, [Stage.WARMUP])
    warmups = {
        each.params["how"]: plan.progress[each.experiment.key].attempt.warmup(0)
        for each in plan.suite.combinations
    }
    found = {how: read_record(path, Warmup).found.may_be_sliced for how, path in warmups.items()}
    assert found == expected


def sliced(arms, **timing):
    return measure(
        {"workload": "work:Pair", "params": {"writable": "."}, "compare": arms},
        timing=SLICED | timing,
    ).typed


def test_arms_alternate_within_a_run_and_are_not_charged_for_each_other(work):
    (comparison,) = sliced(ARMS).comparisons
    order = (work.folder / "order").read_text()
    assert (comparison.notes.turns, comparison.outputs) == ("slices", "identical")
    assert order.count("ab") > 6  # whole runs would give 3 at most
    # The two clocks never run at once, so together they fit in the time that has passed.
    old, new = comparison.baseline.processes[0].samples, comparison.candidate.processes[0].samples
    passed = min(old[1].started, new[1].started) - min(old[0].started, new[0].started)
    assert 0.24 <= old[0].seconds + new[0].seconds <= passed
    assert work.processes() == []


@pytest.mark.slow
def test_a_time_out_in_a_slice_ends_that_arm_alone(work):
    results = sliced({**ARMS, "b": {**ARMS["b"], "hangs": True}}, timeout=2)
    assert [case.status for case in results.cases] == ["ok", "timeout"]
    assert work.processes() == []


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_stays_stopped_when_a_sliced_run_is_ended(work, number):
    arms = {name: {**arm, "hangs": True} for name, arm in ARMS.items()}
    pair = {"name": "x", "workload": "work:Pair", "params": {"writable": "."}, "compare": arms}
    work.configure(pair, timing=SLICED)
    with work.started() as run:
        order = work.folder / "order"
        wait_until(lambda: order.exists() and "ba" in order.read_text())
        pids = [int(pid) for name in "ab" for pid in (work.folder / name).read_text().split()]
        wait_until(lambda: any(psutil.Process(pid).status() == "stopped" for pid in pids[1::2]))
        os.killpg(run.pid, number)
        run.wait(60)
        wait_until(lambda: work.processes() == [], 30)


def test_whole_runs_can_be_asked_for(work):
    arms = {"a": {"how": "computes"}, "b": {"how": "computes"}}
    stored = measure({"workload": "work:waits", "compare": arms}, timing={**ONCE, "turns": "runs"})
    assert by(stored.comparisons, "turns").keys() == {"runs"}


UNEVEN_START = """
import sys, time, gymnasium
name, env = sys.argv[1], gymnasium.make("CartPole-v1")
while name == "b" and time.process_time() < 1:
    pass
env.reset(seed=0)
for step in range(1000):
    if any(env.step(step % 2)[2:4]):
        env.reset()
    until = time.thread_time() + 0.002
    while time.thread_time() < until:
        pass
    with open("order", "a") as order:
        order.write(name)
"""


def test_a_cut_run_waits_at_its_first_step_for_an_arm_that_starts_slowly(project):
    project.write("train.py", UNEVEN_START)
    project.write("order", "")
    params = {"max_steps": 100, "writable": ["order"]}
    command, timing = f"{PYTHON} train.py {{name}}", SLICED | {"samples": 1}
    measure(benchmark(command, params, compare=ARMS, timing=timing))
    timed = (project.folder / "order").read_text()[-2 * 99 :]
    assert (timed.count("a"), min(timed[:99].count(name) for name in "ab") > 10) == (99, True)
