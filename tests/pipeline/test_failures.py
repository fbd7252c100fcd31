import json
import signal
import subprocess

import pytest
from harness import BIN, ONCE, by_param, wait_until

pytestmark = pytest.mark.slow

WORKLOAD = """
import ctypes, os, resource, signal, subprocess, sys, time

class Faulty:
    def __init__(self, how):
        self.how = how
        if how == "library":
            import not_installed_yet

    def run(self):
        if self.how in ("fine", "library") or os.path.exists("mended"):
            return 1
        print("last words of", self.how)
        if self.how == "raises":
            raise RuntimeError("a | b")
        if self.how == "exits":
            sys.exit(0)
        if self.how == "vanishes":
            os._exit(0)
        if self.how == "crashes":
            ctypes.string_at(0)
        if self.how == "killed":  # as the kernel does when memory runs out
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            os.kill(os.getpid(), signal.SIGKILL)
        if self.how == "overreaches":
            resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
            bytearray(2**33)
        if self.how == "hangs":
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            open("hanging", "w").close()
            time.sleep(600)
        while self.how == "floods":
            print("x" * 10000)
"""
EXPECTED = {
    "raises": ("failed", "RuntimeError: a | b"),
    "exits": ("failed", "called exit(0)"),
    "vanishes": ("failed", "exited with status 0"),
    "crashes": ("failed", "SIGSEGV"),
    "killed": ("failed", "probably for lack of memory"),
    "overreaches": ("failed", "out of memory"),
    "hangs": ("timeout", "timing.timeout"),
    "floods": ("failed", "flooded"),
}


@pytest.fixture(scope="module")
def broken(shared_project):
    shared_project.write("faulty.py", WORKLOAD)
    sweep = {"how": ["fine", "library", *EXPECTED]}
    benchmark = {"name": "faults", "workload": "faulty:Faulty", "sweep": sweep}
    shared_project.configure(benchmark, timing={**ONCE, "timeout": 5})
    run = shared_project.run(status=1)
    rows = by_param(shared_project.results().summary, "how")
    return run, rows, shared_project.report(), shared_project.processes()


@pytest.mark.parametrize("how", EXPECTED)
def test_a_fault_is_a_row_with_its_cause_and_log(broken, shared_project, how):
    run, rows, report, _ = broken
    status, cause = EXPECTED[how]
    assert (rows[how]["status"], rows[how]["per_second"]) == (status, None)
    assert cause in rows[how]["reason"]
    assert cause in run.out
    assert cause in report.replace("\\", "")
    log = shared_project.folder / rows[how]["log"]
    assert f"last words of {how}" in log.read_text()
    assert log.stat().st_size < 200_000


def test_the_findings_are_the_last_words_of_a_run_that_failed(broken):
    run = broken[0]
    assert ("RuleException" in run.text, "RuleException" in run.log) == (False, True)
    assert run.err.splitlines()[-1].startswith("[20 of 20")


def test_the_other_cases_finish_and_no_process_is_left(broken):
    _, rows, _, processes = broken
    assert (rows["fine"]["status"], rows["library"]["status"]) == ("ok", "skipped")
    assert "not_installed_yet" in rows["library"]["reason"]
    assert processes == []


def test_failures_are_retried_and_a_skip_only_once_its_cause_is_gone(broken, shared_project):
    retried = sorted(f"faulty-{how}" for how in EXPECTED)
    assert shared_project.run("-n").timed == retried
    shared_project.write("mended", "")
    shared_project.write("not_installed_yet.py", "")
    assert shared_project.run().timed == sorted([*retried, "faulty-library"])
    assert {row["status"] for row in shared_project.results().summary} == {"ok"}


def test_a_second_run_is_refused_and_a_killed_one_leaves_nothing_behind(project):
    project.write("faulty.py", WORKLOAD)
    benchmark = {"name": "a", "workload": "faulty:Faulty", "params": {"how": "hangs"}}
    benchmark["params"]["writable"] = "."
    project.configure(benchmark, timing=ONCE)
    with subprocess.Popen([BIN / "rlbench", "run"], stderr=subprocess.DEVNULL) as first:
        try:
            wait_until((project.folder / "hanging").exists)
            assert f"another run (process {first.pid})" in project.run(status=2).err
        finally:
            first.send_signal(signal.SIGKILL)
    wait_until(lambda: not project.processes())
    project.write("mended", "")
    project.run()
    assert json.loads(project.results().summary[0]["counts"]) == {"runs": 1}
