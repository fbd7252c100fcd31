"""Profiles, taken by the real py-spy."""

import json
import re
import xml.etree.ElementTree as ET

import pyarrow.parquet as pq
import pytest
from harness import ONCE, by, carry_out, measure, plan_here
from scripts import PYTHON, WALK, benchmark

import rlbench
from rlbench.analysis.profiles import breakdown
from rlbench.measure.profiler import passes
from rlbench.measure.profiler.py_spy import PySpy
from rlbench.model.codes import Stage

pytestmark = pytest.mark.slow

PROGRAM = """
import multiprocessing, threading, time

def spin(seconds, clock=time.thread_time):
    end = clock() + seconds
    while clock() < end:
        sum(range(1000))

def usual():
    spin(0.02)

def planted():
    spin(0.02)

planted.__code__ = planted.__code__.replace(co_name="a<b>&*c*|", co_qualname="a<b>&*c*|")

def slow_set_up():
    spin(1)

class Work:
    def __init__(self, slow=False):
        self.slow = slow
        slow_set_up()

    def counts(self, outputs):
        return {"runs": 1}

    def run(self):
        usual()
        if self.slow:
            planted()
        return 1

# By the wall clock, so that their shares do not depend on when the machine is busy.
def in_a_thread():
    spin(0.4, time.monotonic)
    print(time.thread_time(), file=open("cpu", "a"), flush=True)

def in_a_child():
    spin(0.8, time.monotonic)

if __name__ == "__main__":
    for helper in threading.Thread(target=in_a_thread), multiprocessing.Process(target=in_a_child):
        helper.start()
        helper.join()
"""
# Reading all these stacks takes py-spy far longer than its usual time between two samples.
CROWD = """
import threading

def descend(depth):
    return descend(depth - 1) if depth else threading.Event().wait()

for _ in range(16):
    threading.Thread(target=descend, args=[200], daemon=True).start()

def work():
    return sum(index * index for index in range(10**6))
"""
# As a container's default rules do: ptrace and process_vm_readv fail with EPERM.
WITHOUT_PTRACE = """
import ctypes, os, struct, sys

if_ptrace, if_readv = (0x15, 2, 0, 101), (0x15, 1, 0, 310)
rules = [(0x20, 0, 0, 0), if_ptrace, if_readv, (6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50001)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(program)), 0, 0) == 0
os.execv(sys.executable, [sys.executable, "-m", "rlbench", *sys.argv[1:]])
"""


@pytest.fixture(scope="module")
def compared(shared_project):
    shared_project.write("program.py", PROGRAM)
    arms = {"old": {}, "new": {"slow": True}}
    timing = {"processes": 3, "max_processes": 3, "samples": 6}
    shared_project.configure(
        {"name": "work", "workload": "program:Work", "profile": True, "compare": arms},
        timing=timing,
    )
    assert shared_project.run().jobs["profile"] == 1
    return shared_project


def test_the_report_names_the_planted_function_as_text(compared):
    findings = compared.report().partition("\nWorkload:")[0]
    assert r"a\<b\>\&\*c\*\|" in findings
    assert "usual" not in findings


def test_functions_have_their_time_per_run_without_set_up_or_our_frames(compared):
    results = rlbench.load(compared.folder / "results/default")
    (new,) = results.summary.query("arm == 'new'").itertuples()
    rows = by(results.functions.query("case == @new.case").to_dict("records"), "function")
    stored = pq.read_schema(compared.folder / "results/default/functions.parquet").names
    assert stored == ["case", "function", "file", "line", "self_seconds", "total_seconds"]
    assert {(row["arm"], row["slow"]) for row in rows.values()} == {("new", True)}
    # A sample that falls between two runs has no function, and goes under a name in brackets.
    assert {row["file"] for name, row in rows.items() if name[0] != "("} == {"program.py"}
    assert rows["spin"]["self_seconds"] > 0.98 * sum(row["self_seconds"] for row in rows.values())
    assert "slow_set_up" not in rows
    assert sum(row["self_seconds"] for row in rows.values()) == pytest.approx(
        1 / new.per_second, rel=0.2
    )
    assert rows["usual"]["total_seconds"] == pytest.approx(0.5 / new.per_second, rel=0.3)
    assert rows["usual"]["line"] == 8


def test_the_flame_graph_and_the_speedscope_file_are_well_formed(compared):
    folder = compared.folder / "results/default/profiles"
    titles = [
        title.text
        for path in folder.glob("*.svg")
        for title in ET.parse(path).iterfind(".//{*}title")
    ]
    assert any(title.startswith("a<b>&*c*|") for title in titles)
    files = [json.loads(path.read_text()) for path in folder.glob("*.speedscope.json")]
    assert len(files) == 2
    for file in files:
        (profile,) = file["profiles"]
        assert len(profile["samples"]) == len(profile["weights"]) > 0
        assert max(map(max, profile["samples"])) < len(file["shared"]["frames"])


def test_a_profile_is_cached_published_and_exported(compared):
    assert "profile" not in compared.run().jobs
    assert compared.rlbench("publish", "default", "profiled").status == 0
    verified = compared.rlbench("verify", "results/published/profiled")
    assert verified.status == 0, verified.text
    exported = compared.rlbench("export", "results/published/profiled", "--table", "functions")
    assert ",usual,program.py," in exported.out


def test_asking_for_a_profile_later_times_nothing_again(project):
    project.write("work.py", "def work():\n    return sum(index for index in range(10**5))")
    carry_out(plan_here({"workload": "work:work"}))
    plan = plan_here({"workload": "work:work", "profile": True})
    assert [task.stage for task in plan.tasks.values()] == [Stage.PROFILE]
    assert breakdown(carry_out(plan).typed.cases[0]).functions


def profile_of(project, *words):
    run = project.rlbench("profile", *words, "--timing.samples", ONCE["samples"], "--json")
    assert run.status == 0, run.text
    return by(json.loads(run.out), "function")


def test_a_commands_threads_and_children_are_in_it(project):
    project.write("program.py", PROGRAM)
    log = project.write("cpu", "")
    rows = profile_of(project, "--command", f"{PYTHON} program.py", "--writable", "cpu")
    # A thread counts by its CPU time, of which a test beside this one may take a part.
    least = 0.625 * min(map(float, log.read_text().split()))
    assert least < rows["in_a_thread"]["total_seconds"] < rows["in_a_child"]["total_seconds"]


def test_a_program_too_large_to_sample_at_the_full_rate_is_sampled_more_slowly(project):
    project.write("crowd.py", CROWD)
    project.configure(
        {"name": "crowd", "workload": "crowd:work", "profile": True}, timing={**ONCE, "timeout": 20}
    )
    assert project.run().status == 0
    results = rlbench.load(project.folder / "results/default")
    (seconds,) = results.functions.query("function == 'work'").total_seconds
    assert seconds == pytest.approx(1 / results.summary.per_second[0], rel=0.2)


def test_a_script_that_only_steps_spends_its_time_in_the_env(project):
    project.write("walk.py", WALK)
    run = project.rlbench("profile", "--command", f"{PYTHON} walk.py --steps 8000")
    assert run.status == 0, run.text
    assert "importlib" not in run.out
    assert "rlbench/" not in run.out
    assert "CartPoleEnv.step" in run.out
    assert int(re.search(r": env (\d+)%", run.out)[1]) > 50


def test_without_ptrace_it_says_what_to_allow(project):
    project.write("work.py", "def work():\n    return sum(range(10**5))")
    project.write("confined.py", WITHOUT_PTRACE)
    run = project.call(PYTHON, "confined.py", "profile", "work:work")
    assert (run.status, "SYS_PTRACE" in run.err, "Traceback" in run.err) == (1, True, False)


def test_a_training_is_split_and_the_users_lines_bear_their_libraries_time(project):
    project.write(
        "train.py",
        """
        import json, gymnasium
        env, table = gymnasium.make("CartPole-v1"), list(range(20_000))
        env.reset(seed=0)
        for step in range(1000):
            json.dumps(table)
            if env.step(step % 2)[2]:
                env.reset()
        """,
    )
    out = project.rlbench("profile", "--command", f"{PYTHON} train.py").out
    rows = [line.split() for line in out.splitlines() if line]
    shares = {row[0]: int(row[3].strip("(%)")) for row in rows if row[0] in ("env", "acting")}
    assert shares["acting"] > 5 * shares["env"]
    assert next(row[0] for row in rows if row[0].startswith("train.py:")) == "train.py:5"


DEEP = """
import gymnasium, threading, time
for _ in range(8):
    threading.Thread(target=time.sleep, args=(999,), daemon=True).start()
def descend(depth):
    return descend(depth - 1) if depth else sum(range(6000))
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
for _ in range(3000):
    if any(env.step(0)[2:4]):
        env.reset()
    descend(300)
"""


def test_a_script_that_py_spy_would_halt_without_a_word_is_sampled_more_slowly(
    project, monkeypatch
):
    monkeypatch.setattr(PySpy, "check_pace", lambda _: None)
    monkeypatch.setattr(passes, "PROFILED_SECONDS", 0.1)
    project.write("deep.py", DEEP)
    suite = benchmark(f"{PYTHON} deep.py", profile=True, timing={**ONCE, "timeout": 15})
    (case,) = measure(suite).typed.cases
    assert (case.notes.profile.reason, "descend" in repr(case.notes.profile)) == (None, True)
