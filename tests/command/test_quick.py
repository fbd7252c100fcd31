"""`max_steps: auto`, changes to unused files, and answers that are not decided yet."""

import json
import os
import signal
import time
from types import SimpleNamespace

import pytest
from checks import words
from harness import measure, wait_until
from scripts import PYTHON, benchmark, sentence

from rlbench.analysis import doubts
from rlbench.measure import look_ahead
from rlbench.model.codes import Gate, Outputs, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.specs import Criteria
from rlbench.oneoff.configs import comparison_config, flags_for_compare
from rlbench.probe import heartbeat
from rlbench.stats.paired import is_undecided, speed_verdict

# It trains for ever. Learning begins after a buffer has filled, and that takes 1.5 s.
ENDLESS = """
import sys, time
class Maze:
    def step(self, action):
        return 0, 1.0, False
def learn():
    time.sleep(float(sys.argv[1]))
env, step = Maze(), 0
while True:
    env.step(step % 3)
    step += 1
    if step <= 150:
        time.sleep(0.01)
    elif step % 50 == 0 and sys.argv[1] != "never":
        learn()
"""
PROBE = {"probe": {"env": "train:Maze", "update": "train:learn"}, "max_steps": "auto"}
ARMS = {"main": {"revision": "main"}, "mine": {}}


@pytest.mark.slow
def test_auto_cuts_all_arms_at_the_end_of_a_cycle_after_learning_has_begun(project):
    project.write("train.py", ENDLESS)
    arms = {"slow": {"pause": 0.2}, "quick": {"pause": 0.1}}
    results = measure(benchmark(f"{PYTHON} train.py {{pause}}", PROBE, compare=arms))
    (cut,) = {json.loads(row["counts"])["steps"] for row in results.summary}
    assert (cut % 50, 400 < cut < 1000) == (1, True)
    assert results.comparisons[0]["speedup"] == pytest.approx(2, rel=0.2)
    assert f"Seen: only the first {cut:.0f} steps of the training" in sentence(results)


def test_auto_names_the_flag_if_it_finds_no_cycles_and_leaves_a_short_script_whole(project):
    project.write("train.py", ENDLESS)
    project.write("short.py", ENDLESS.replace("while True", "while step < 10"))
    short = {**PROBE, "probe": {"env": "short:Maze"}}
    never, whole = measure(
        benchmark(f"{PYTHON} train.py never", PROBE, timing={"max_seconds": 2}),
        benchmark(f"{PYTHON} short.py 0", short),
    ).summary
    assert ("no steady cycles" in never["reason"], "--max-steps" in never["reason"]) == (True, True)
    assert json.loads(whole["counts"])["steps"] == 10


@pytest.fixture
def lab(project):
    project.write("runs", "")
    project.write("README.md", "old")
    project.write("docs/a.rst", "old")
    project.write("requirements.md", "old")
    project.write(".gitignore", "runs\nfast.py")
    return project


def against_main(lab, code, changed, **params):
    lab.write("run.py", f"import glob, os\nopen('runs', 'a').write('x')\n{code}\n")
    lab.commit()
    lab.write(changed, "new = 1")
    params = {"writable": "runs", **params}
    keys = {"compare": ARMS, "require": "not-slower"}
    return measure(benchmark(f"{PYTHON} run.py", params, **keys))


@pytest.mark.parametrize("changed", ["README.md", "plots.py"])
def test_a_change_to_prose_or_to_python_that_nothing_names_takes_one_run(lab, changed):
    results = against_main(lab, "import json", changed)
    (row,) = results.comparisons
    found = [row[key] for key in ("verdict", "speedup", "outputs", "stopped", "passed")]
    assert found == ["same", 1, "identical", "unchanged", True]
    assert ((lab.folder / "runs").read_text(), "nothing was timed" in sentence(results)) == (
        "x",
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "changed", "params"),
    [
        ("open('README.md').read()", "README.md", {}),
        ("os.path.exists('NEW.md')", "NEW.md", {}),
        ("os.listdir('docs')", "docs/b.rst", {}),
        ("glob.glob('**/*.png', recursive=True)", "maps/a.png", {}),
        ("os.system('cat docs/a.rst')", "docs/a.rst", {}),
        ("[exec(open(e).read()) for e in glob.glob('tasks/*')]", "tasks/maze.py", {}),
        ("", "requirements.md", {}),
        ("", "pyproject.toml", {}),
        ("", "README.md", {"build": "true"}),
        ("try: import fast\nexcept ImportError: pass", "README.md", {}),
    ],
)
def test_a_file_that_may_matter_is_timed(lab, code, changed, params):
    lab.write("fast.py", "")
    assert against_main(lab, code, changed, **params).comparisons[0]["stopped"] == "max_processes"


@pytest.mark.parametrize(
    ("verdict", "low", "high", "outputs", "expected"),
    [
        (Verdict.INCONCLUSIVE, 0.9, 1.1, Outputs.IDENTICAL, True),
        (Verdict.INCONCLUSIVE, None, None, Outputs.IDENTICAL, True),
        (Verdict.INCONCLUSIVE, 0.9, 0.999, Outputs.IDENTICAL, False),
        (Verdict.INCONCLUSIVE, 0.9, 1.1, Outputs.UNVERIFIED, False),
        (Verdict.SLOWER, 0.8, 0.98, Outputs.IDENTICAL, False),
        (Verdict.MISMATCH, 0.9, 1.1, Outputs.DIFFER, False),
    ],
)
def test_only_a_gate_that_shows_no_loss_is_undecided(verdict, low, high, outputs, expected):
    rules = Criteria(require=Gate.NOT_SLOWER)
    assert is_undecided(verdict, outputs, Speedup(1.0, low, high), rules) == expected


def test_undecided_pass_lets_such_a_gate_through(project):
    keys = {"compare": {"a": {}, "b": {"n": 1}}, "require": "not-slower", "outputs": "ignore"}
    rules = ({}, {"undecided": "pass"})
    results = measure(*(benchmark("true {n}", {"n": 0}, **keys, **each) for each in rules))
    assert [row["passed"] for row in results.comparisons] == [False, True]


@pytest.mark.slow
def test_ctrl_c_prints_what_is_known_as_undecided(project):
    words = "--quick", "sleep 0.02", "sleep 0.02", "--timing.processes", "99"
    with project.started(*words, command="compare") as run:
        wait_until(lambda: "After 2 processes" in (project.folder / "run.log").read_text())
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130
    last = (project.folder / "run.log").read_text().splitlines()[-1]
    assert last.startswith("Undecided: it was interrupted. After ")
    assert "as fast as A (" in last


# Each line that is marked runs only after the cut, if at all.
CYCLING = """
import time
import helpers
class Maze:
    def step(self, action):
        return 0, 1.0, False
def learn():
    time.sleep(0.004)
env = Maze()
for step in range(10**6):
    env.step(0)
    if step % 10 == 9: learn()
    if step == 5000: late = 1
    if step == 6000:
        import report
        later = 1
"""
CUT = {"probe": PROBE["probe"], "max_steps": 200}


@pytest.fixture
def cycling(project):
    project.write("train.py", CYCLING)
    for name in ("helpers.py", "report.py", "plots.py", "notes.txt"):
        project.write(name, "value = 1")
    project.commit()
    return project


def cut_against_main(**keys):
    return measure(benchmark(f"{PYTHON} train.py", CUT, compare=ARMS, **keys)).typed.comparisons[0]


@pytest.mark.parametrize(
    ("name", "is_timed"), [("plots.py", False), ("report.py", True), ("notes.txt", True)]
)
@pytest.mark.slow
def test_after_a_cut_only_python_that_nothing_can_import_is_unused(cycling, name, is_timed):
    cycling.write(name, "value = 2")
    found = cut_against_main()
    assert found.is_unchanged != is_timed
    assert found.doubts == ["change-not-run"] * (name == "report.py")


@pytest.mark.slow
def test_changed_lines_that_did_not_run_are_named_and_pass_only_not_slower(cycling):
    for old, new in (("late = 1", "late = 2"), ("later = 1", "later = 2"), ("0.004", "0.001")):
        cycling.edit("train.py", old, new)
    cycling.edit("train.py", "import report", "import report  # a comment")
    cycling.write("plots.py", "value = 2")
    timing = {"processes": 4, "max_processes": 8, "samples": 1}
    found = cut_against_main(require="not-slower", timing=timing)
    assert found.candidate.notes.lines_not_run == ["train.py:12", "train.py:15"]
    assert (found.doubts, found.accepted, found.passed) == (["change-not-run"], False, True)


def test_an_unused_file_needs_no_timing(lab):
    (row,) = against_main(lab, "import json", "notes.txt").comparisons
    assert (row["verdict"], row["stopped"], row["passed"]) == ("same", "unchanged", True)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.96, 1.04, "same"), (0.94, 1.01, "inconclusive"), (1.001, 1.017, "inconclusive")],
)
def test_a_quick_answer_is_same_once_it_holds_1_and_rules_out_5_percent(low, high, expected):
    middle = (low * high) ** 0.5
    assert speed_verdict(Speedup(middle, low, high, middle), 1.01, 1.05) == expected


@pytest.mark.parametrize(
    ("flags", "seconds", "band"),
    [
        ({}, 60, 1.05),
        ({"threshold": 1.02}, 60, None),
        ({"require": "faster"}, 150, None),
        ({"require": "not-slower"}, 150, 1.03),
        ({"require": "not-slower", "margin": 1.02}, 150, 1.02),
        ({"at_most": {"peak_memory": 1.1}}, 150, 1.03),
    ],
)
def test_a_gate_or_a_threshold_keeps_its_own_terms_under_quick(flags, seconds, band):
    given = flags_for_compare(["a", "b"], {"quick": True, **flags})
    (found,) = comparison_config(["a", "b"], None, given, may_be_rough=True)["benchmarks"]
    assert (found["timing"]["max_seconds"], found.get("same_within")) == (seconds, band)


@pytest.mark.parametrize(
    ("terms", "band"),
    [("", 1.05), ("threshold: 1.02", None), ("require: faster", None), ("same_within: 1.1", 1.1)],
)
def test_the_terms_in_a_config_hold_under_quick_too(project, terms, band):
    arms = "compare: {old: {revision: HEAD}, new: {}}"
    lines = "name: a", "workload: command", "params: {command: x}", arms, terms
    project.write(config := "c.yaml", "benchmarks:\n- " + "\n  ".join(lines))
    project.commit()
    given, arms = flags_for_compare([config], {"quick": True}), {"old": {}, "new": {}}
    (found,) = comparison_config([config], arms, given, may_be_rough=True)["benchmarks"]
    assert found.get("same_within") == band


HIDDEN = """
import sys, time, numpy as np
class Maze:
    def step(self, action):
        return 0, 1.0, False
def learn():
    time.sleep(0.005 + 6e-5 * step * (mode == "slows"))
mode, env, kept = sys.argv[1], Maze(), []
buffer = np.zeros(2**27 if mode == "reserves" else 1)
for step in range(10**6):
    env.step(0)
    kept += [np.ones(500)] * (mode == "leaks")
    if step % 10 == 9 and mode != "waits":
        learn()
"""


@pytest.mark.slow
def test_what_a_cut_hides_is_in_doubt_or_undecided(project):
    project.write("train.py", HIDDEN)
    arms = {each: {"mode": each} for each in ("plain", "reserves", "leaks", "slows", "waits")}
    keys = {"compare": arms, "at_most": {"peak_memory": 1.5}, "outputs": "ignore"}
    params = CUT | {"max_steps": 1000}
    results = measure(benchmark(f"{PYTHON} train.py {{mode}}", params, **keys)).typed
    found = {each.candidate.notes.arm: each for each in results.comparisons}
    gates = [found[each].metrics["peak_memory"] for each in ("reserves", "leaks")]
    assert [(e.after_the_cut, e.passed) for e in gates] == [("reserved", False), ("growing", False)]
    assert found["slows"].doubts == found["waits"].doubts == ["cut-short"]
    assert ("slows down" in words(found["slows"]), "probe.update" in words(found["waits"])) == (
        True,
        True,
    )


@pytest.mark.slow
def test_a_much_faster_candidate_is_run_on_to_see_whether_it_stays_so(project, monkeypatch):
    monkeypatch.setattr(look_ahead, "_LOOKS", [(3.0, 1.3)])
    pause = '0.002 + 2e-5 * max(step - 2500, 0) if mode == "later" else 0.01'
    project.write("train.py", HIDDEN.replace('0.005 + 6e-5 * step * (mode == "slows")', pause))
    arms = {each: {"mode": each} for each in ("plain", "later")}
    results = measure(benchmark(f"{PYTHON} train.py {{mode}}", PROBE, compare=arms)).typed
    (found,) = results.comparisons
    assert (found.candidate.notes.slows_later, found.doubts) == (True, ["cut-short"])


@pytest.mark.slow
def test_cut_runs_start_side_by_side_after_a_first_start_that_is_timed(project):
    project.write("train.py", HIDDEN)
    params = CUT | {"max_steps": 500}
    timing = {"processes": 2, "max_processes": 2, "samples": 1, "turns": "slices"}
    arms = {"a": {"mode": "a"}, "b": {"mode": "b"}}
    results = measure(benchmark(f"{PYTHON} train.py {{mode}}", params, compare=arms, timing=timing))
    for case in results.typed.cases:
        assert ["startup" in each.readings for each in case.processes] == [True, False]


@pytest.mark.parametrize(("withheld", "worked"), [(0.0, 0.04), (0.06, 0.1)])
def test_time_that_the_host_withheld_is_not_the_scripts_own_waiting(monkeypatch, withheld, worked):
    """In a tenth of a second, a thread has blocked and has had 0.04 s of CPU time."""
    events, beats = [], heartbeat.Heartbeat()
    log = SimpleNamespace(write=lambda *event: events.append(event))
    monkeypatch.setattr(heartbeat.state, "log", log, raising=False)
    for now, cpu, kept_waiting in ((1.0, 0.0, 0.0), (1.1, 0.04, withheld)):
        monkeypatch.setattr(heartbeat.state, "clock", lambda at=now: at, raising=False)
        monkeypatch.setattr(beats, "_cpu_seconds", lambda at=cpu: at)
        monkeypatch.setattr(heartbeat.tree, "own_seconds_kept_waiting", lambda _, s=kept_waiting: s)
        time.sleep(0.06)
        beats.beat()
    ((*_, seconds, of_work, _),) = events
    assert (seconds, of_work) == pytest.approx((0.1, worked))


@pytest.mark.parametrize(("starts", "is_in_doubt"), [((2.01, 2.3, 2.2), False), ((2.2,) * 3, True)])
def test_only_a_start_that_was_timed_shows_that_work_has_moved_there(starts, is_in_doubt):
    def arm(seconds, starts):
        run = {"seconds": seconds, "training": None, "work": 100}
        processes = [
            SimpleNamespace(samples=[SimpleNamespace(**run, untimed_seconds=each)], readings={})
            for each in starts
        ]
        processes[0].readings["startup"] = starts[0]
        return SimpleNamespace(processes=processes)

    arms = arm(1.15, (2.0,) * 3), arm(1.0, starts)
    assert doubts._moved_off_the_loop(*arms, Verdict.FASTER, 0.065, 1.03) == is_in_doubt
