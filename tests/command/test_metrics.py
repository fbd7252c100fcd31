"""Memory, start-up and tails: measured, named and gated, for commands and for classes."""

import json

import pytest
from harness import by, measure
from scripts import PYTHON, benchmark, sentence

import rlbench
from rlbench.config.source import ConfigError
from rlbench.oneoff.direct import write_report

TRACK = """
import sys, time
faults, kept = sys.argv[1:], []
if "start" in faults:
    time.sleep(0.6)
class Track:
    steps = 0
    def reset(self):
        if "leak" in faults:
            kept.append(bytes([1]) * 2**21)
    def step(self, action):
        self.steps += 1
        stalls = "stalls" in faults and self.steps % 25 == 0
        time.sleep(0.01 if stalls else 0.0005 + ("history" in faults) * self.steps * 4e-6)
        return 0, 1.0, self.steps % 10 == 0
env = Track()
for step in range(600):
    if env.step(0)[2]:
        env.reset()
"""
HOARDER = """
import time
class Hoarder:
    def __init__(self, leaks=False):
        self.leaks, self.kept = leaks, []
    def run(self):
        time.sleep(0.005)
        self.kept += [bytes([1]) * 2**22] * self.leaks
        return 1
    def calls(self):
        return [lambda: time.sleep(0.001)] * 20
    def metrics(self, outputs):
        return {"nodes": 30 if self.leaks else 10}
"""
PROBE = {"probe": {"env": "track:Track"}}
THREE = {"processes": 3, "max_processes": 3, "samples": 1}


def against_a_sound_one(project, faults, **keys):
    project.write("track.py", TRACK)
    arms = {"sound": {}, "faulty": {"command": f"{PYTHON} track.py {faults}"}}
    return measure(
        benchmark(f"{PYTHON} track.py", PROBE, compare=arms, **{"timing": THREE, **keys})
    )


@pytest.mark.slow
def test_a_leak_and_a_slow_start_are_named_unasked_and_drawn(project):
    results = against_a_sound_one(project, "leak start")
    (found,), (sound, faulty) = results.typed.comparisons, results.summary
    assert [name for name, each in found.metrics.items() if each.is_large] == [
        "peak_memory",
        "startup",
    ]
    assert (" at its peak, against " in sentence(results), found.passed) == (True, None)
    assert (
        "memory-grows" in sound["warning_codes"],
        "memory-grows" in faulty["warning_codes"],
    ) == (0, 1)
    leak = found.candidate.notes.health.leak
    assert leak.bytes_per_unit * leak.units_per_reset == pytest.approx(2**21, rel=0.3)
    write_report(results.typed, project.folder / "report")
    assert "-health.png)" in (project.folder / "report/report.md").read_text()
    peaks = rlbench.load("report").metrics.query("metric == 'peak_memory'").value
    assert peaks.max() - peaks.min() == pytest.approx(120 * 2**20, rel=0.1)


@pytest.mark.slow
def test_stalls_fail_a_gate_on_the_tail_and_a_metric_that_is_absent_fails_its_own(project):
    limits = {"step_p50": 3, "step_p99": 1.2, "energy": 9}
    results = against_a_sound_one(project, "stalls", at_most=limits, timing={"samples": 1})
    (found,) = results.typed.comparisons
    assert [found.metrics[name].passed for name in limits] == [True, False, False]
    assert (found.passed, results.typed.exit_status) == (False, 1)
    assert "could not be measured, since no GPU reported its power" in sentence(results)
    assert "peak memory" not in sentence(results)


@pytest.mark.slow
def test_a_training_that_slows_down_is_told_so(project):
    project.write("track.py", TRACK)
    twice = {"timing": {"processes": 2, "samples": 1}}
    (row,) = measure(benchmark(f"{PYTHON} track.py history", PROBE, **twice)).summary
    assert "slows-down" in row["warning_codes"]


def test_a_class_has_them_too_with_its_own_numbers(project):
    project.write("hoard.py", HOARDER)
    limits = {"peak_memory": 1.1, "nodes": 3, "call_p99": 1e6, "nods": 9}
    timing = {"processes": 2, "max_processes": 2, "samples": 12, "warmup": 0, "turns": "runs"}
    arms = {"sound": {}, "leaky": {"leaks": True}}
    results = measure(
        {"workload": "hoard:Hoarder", "compare": arms, "at_most": limits}, timing=timing
    )
    (found,) = results.typed.comparisons
    assert [found.metrics[name].passed for name in ("peak_memory", "nods")] == [False, False]
    assert (found.metrics["nodes"].ratio.value, "call_p99" in found.candidate.metrics) == (
        pytest.approx(3),
        True,
    )
    assert found.candidate.metrics["memory_growth"].value == pytest.approx(2**22, rel=0.1)
    warned = {
        arm: "memory-grows" in row["warning_codes"]
        for arm, row in by(results.summary, "arm").items()
    }
    assert warned == {"sound": False, "leaky": True}


def test_a_peak_that_no_sample_catches_is_found_though_the_caller_is_larger(project):
    held_by_the_caller = b"x" * 2**29
    project.write("peak.py", "import os\nkept = b'x' * 2**27\nos._exit(0)")
    timing = {"processes": 1, "samples": 1}
    (row,) = measure(benchmark(f"{PYTHON} peak.py", timing=timing)).summary
    assert 2**27 < row["peak_rss_bytes"] <= row["peak_memory_bytes"] < len(held_by_the_caller) / 2


def test_a_misspelt_metric_of_a_command_is_refused(project):
    with pytest.raises(ConfigError, match="no metric 'peak_memroy'; did you mean 'peak_memory'"):
        measure(benchmark("true", compare={"a": {}, "b": {"cpus": 1}}, at_most={"peak_memroy": 1}))


@pytest.mark.slow
def test_bisect_history_and_diff_find_where_memory_grew(project):
    for number in range(3):
        project.write(
            "hold.py",
            f"import time\nkept = b'x' * {2**27 * (number > 0)}\ntime.sleep(0.2) # {number}",
        )
        project.commit()
    culprit, words = project.git("rev-parse", "main~1").strip(), (f"{PYTHON} hold.py", "--json")
    run = project.rlbench("bisect", "main~2..main", *words, "--find", "peak-memory")
    assert json.loads(run.out)["commit"] == culprit, run.text
    assert "The growth of peak_memory came with" in run.err
    run = project.rlbench("history", "main", *words, "--timing.processes", "3")
    steps = {
        row["commit"]: list(row["metric_steps"])
        for row in json.loads(run.out)
        if row["metric_steps"]
    }
    assert steps == {culprit: ["peak_memory"]}, run.text
    for name in ("new", "old"):
        write_report(measure(benchmark(words[0], timing=THREE)).typed, project.folder / name)
        project.git("checkout", "main~2", "hold.py")
    assert "peak_memory" in project.rlbench("diff", "old", "new").out
    assert ",peak_memory,bytes," in project.rlbench("export", "new", "--table", "metrics").out
