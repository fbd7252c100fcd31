"""Ordinary programs whose rate, rank or verdict would be false on a stopwatch."""

import json
import os
from dataclasses import replace

import pytest
from harness import ONCE, by, by_param, carry_out, measure, plan_here
from scripts import PYTHON, benchmark

from rlbench.model.observations import Load
from rlbench.model.records import Measurement
from rlbench.plan import validity
from rlbench.report.plans import changes_in_words
from rlbench.store.records import read_record, write_record

ARMS = {"old": {"new": False}, "new": {"new": True}}
KNOWN = "rlbench.workloads.known."
SEARCH = """
    import functools, random, time

    @functools.cache
    def value(state):
        time.sleep(0.002)
        return state % 7

    def by_the_global_generator():
        return sum(value(random.getrandbits(60)) for _ in range(5))

    def by_its_argument(seed):
        generator = random.Random(seed)
        return sum(value(generator.getrandbits(60)) for _ in range(5))

    def by_a_constant():
        table()
        return by_its_argument(0)

    @functools.cache
    def table():
        time.sleep(0.5)
"""


@pytest.mark.parametrize("name", ["by_the_global_generator", "by_its_argument"])
def test_a_cache_that_hits_only_on_a_replay_is_timed_on_new_seeds(project, name):
    project.write("search.py", SEARCH)
    results = measure({"workload": f"search:{name}"}, timing=ONCE)
    (row,) = results.summary
    assert row["per_second"] <= 100  # five sleeps a run
    assert "fresh-inputs" in row["warning_codes"]
    assert results.manifest["cases"][0]["timing"]["fresh_inputs"]


def test_where_no_seed_reaches_the_inputs_the_answers_are_forgotten_and_a_table_is_not(project):
    project.write("search.py", SEARCH)
    results = measure({"workload": "search:by_a_constant"}, timing=ONCE)
    assert results.summary[0]["per_second"] <= 100
    assert results.manifest["cases"][0]["emptied_caches"] == ["search.value"]


def test_one_arm_that_remembers_gives_all_new_seeds_and_a_cache_that_really_hits_passes(project):
    false, honest = KNOWN + "false_gains:MemoisedForItsSeed", KNOWN + "honest_gains:CacheThatHits"
    results = measure(*({"workload": name, "compare": ARMS} for name in (false, honest)))
    seeds = [[s.run_seed for s in case.processes[0].samples] for case in results.typed.cases]
    assert seeds[0] == seeds[1] != seeds[2] == seeds[3] == [None, None]
    assert [(row["outputs"], row["doubts"]) for row in results.comparisons] == [
        ("identical", "[]")
    ] * 2


def test_work_that_is_left_queued_gets_no_rate_unless_it_is_allowed(project):
    lone = {"workload": KNOWN + "false_gains:ThreadBacklog", "sweep": {"new": [False, True]}}
    timing = ONCE | {"warmup": 6}
    rows = by_param(carry_out(plan_here(lone, timing=timing)).summary, "new")
    assert (rows[False]["status"], rows[True]["per_second"]) == ("ok", None)
    assert "allow: [background-work]" in rows[True]["reason"]
    plan = plan_here(lone | {"allow": "background-work"}, timing=timing)
    assert plan.tasks == {}
    assert "background-work" in by_param(carry_out(plan).summary, "new")[True]["warning_codes"]


ACTOR = """
    import os, sys, time, gymnasium

    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    for step in range(8):
        time.sleep(0.1)
        env.step(step % 2)
    status = int(sys.argv[1])
    sys.exit(status) if status >= 0 else os.kill(os.getpid(), -status)
"""


@pytest.mark.slow
def test_a_command_lasts_while_its_children_work_and_not_while_they_idle(project):
    project.write("actor.py", ACTOR)
    lines = {
        "steps": f"{PYTHON} actor.py 0 & {PYTHON} actor.py 0 & timeout -s KILL 0.7 sleep 9 &",
        "crashes": f"{PYTHON} actor.py 3 &",
        "is killed": f"{PYTHON} actor.py -9 & {PYTHON} actor.py 0 &",
        "idles": "sleep 600 &",
    }
    results = measure(*(benchmark(f'sh -c "{line}"', name=name) for name, line in lines.items()))
    rows = by(results.summary, "benchmark")
    assert json.loads(rows["steps"]["counts"])["steps"] == 16
    assert rows["steps"]["seconds_median"] >= 0.7
    assert "left at work exited with status 3" in rows["crashes"]["reason"]
    assert "left at work died of SIGKILL" in rows["is killed"]["reason"]
    assert rows["idles"]["seconds_median"] < 0.5  # which is how long it was watched
    assert project.processes() == []


@pytest.mark.parametrize("outputs", ["identical", "ignore"])
@pytest.mark.slow
def test_outputs_that_differ_only_in_slices_are_timed_by_whole_runs(project, monkeypatch, outputs):
    monkeypatch.setattr(
        "rlbench.runners.callable.runner.CallableWarmUp._may_be_sliced", lambda *_: True
    )
    monkeypatch.setattr("rlbench.measure.turns._LEAST_SLICES", 0)
    limited = {"workload": KNOWN + "honest_gains:TimeLimit", "compare": ARMS, "outputs": outputs}
    results = measure(limited, timing=ONCE)
    assert results.comparisons[0]["turns"] == "runs"
    assert [row["deterministic"] for row in results.summary] == [True, True]


@pytest.mark.slow
def test_a_case_that_was_timed_under_load_is_measured_once_more_when_it_is_quiet(
    project, monkeypatch
):
    def measured_under_load():
        plan = plan_here(lone)
        carry_out(plan)
        (path,) = (progress.attempt.measure for progress in plan.progress.values())
        record = read_record(path, Measurement)
        (arm,) = record.arms
        processes = [replace(each, load=Load(1.0, 0.5, 0.5)) for each in arm.processes]
        write_record(path, replace(record, arms=[replace(arm, processes=processes)]))

    monkeypatch.delenv("RLBENCH_KEEP_LOADED")
    project.write("mine.py", "def work():\n    return 1")
    lone = {"workload": "mine:work"}
    measured_under_load()
    monkeypatch.setattr(validity.FactChecker, "is_on_a_quiet_machine", False)
    assert plan_here(lone).tasks == {}
    monkeypatch.setattr(validity.FactChecker, "is_on_a_quiet_machine", True)
    assert "another program loaded the CPU last time" in changes_in_words(plan_here(lone))
    measured_under_load()
    assert plan_here(lone).tasks == {}


def test_an_arm_that_opens_the_work_trees_file_fails_or_is_given_its_own(
    project, tmp_path_factory, kind
):
    project.write("size.txt", "1")
    project.commit()
    project.write("size.txt", "2")
    script = tmp_path_factory.mktemp("outside") / "read.sh"
    script.write_text(f"cat '{os.getcwd()}/size.txt' > out")
    arms = {"main": {"revision": "main"}, "mine": {}}
    results = measure(benchmark(f"sh {script}", {"result": "out"}, compare=arms))
    if kind == "overlay":
        assert results.comparisons[0]["verdict"] == "mismatch"
    else:
        assert "size.txt came from the work tree" in results.summary[0]["reason"]
