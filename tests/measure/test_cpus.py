"""Cores and quotas, read from made-up copies of the kernel's files."""

import json
import os
from dataclasses import replace

import pytest
from harness import ONCE, measure

from rlbench.analysis.warnings import warnings_for
from rlbench.measure import cpus as linux_cpus
from rlbench.measure import machine
from rlbench.measure.load import CpuCounters

two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")

# Two fast cores with two hardware threads each, and four slow ones with one.
HYBRID = {0: "0-1", 1: "0-1", 2: "2-3", 3: "2-3", 4: "4", 5: "5", 6: "6", 7: "7"}
HYBRID_KHZ = dict.fromkeys(range(4), 5_000_000) | dict.fromkeys(range(4, 8), 3_700_000)
SERVER = {0: "0,2", 1: "1,3", 2: "0,2", 3: "1,3"}
V2 = "30 25 0:26 / {} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "37 36 0:33 /docker/abc {} rw - cgroup cgroup rw,cpu,cpuacct"
PAUSED = """
from pathlib import Path

class Paused:
    def __init__(self, threads, counts):
        self.threads, self.counts_file = threads, counts
    def run(self):
        if self.counts_file:
            so_far = int(Path(self.counts_file).read_text().split()[-1])
            Path(self.counts_file).write_text(f"throttled_usec {so_far + 10**6}")
        return self.threads
    def metrics(self, outputs):
        return {"threads": outputs}
"""


@pytest.fixture
def with_cores(project, monkeypatch):
    def describe(siblings, khz=None):
        for cpu, listing in siblings.items():
            project.write(f"sys/cpu{cpu}/topology/thread_siblings_list", f"{listing}\n")
        for cpu, speed in (khz or {}).items():
            project.write(f"sys/cpu{cpu}/cpufreq/cpuinfo_max_freq", f"{speed}\n")
        monkeypatch.setattr(linux_cpus, "CPU_FOLDERS", project.folder / "sys")

    return describe


@pytest.fixture
def in_group(project, monkeypatch):
    def enter(membership, mount, files):
        project.write("proc/cgroup", membership)
        project.write("proc/mountinfo", mount.format(project.folder / "groups"))
        for name, text in files.items():
            project.write(f"groups/{name}", text)
        monkeypatch.setattr(linux_cpus, "THIS_PROCESS", project.folder / "proc")
        machine.fingerprint.cache_clear()

    yield enter
    machine.fingerprint.cache_clear()


@pytest.mark.parametrize(
    ("usable", "busy", "order"),
    [
        (range(8), [], [2, 0, 7, 6, 5, 4, 3, 1]),
        (range(8), [2], [0, 7, 6, 5, 4, 3, 1, 2]),
        ([1, 2, 3, 4], [], [2, 1, 4, 3]),
        ([1, 3], [2], [1, 3]),
    ],
)
def test_distinct_cores_come_before_fast_ones(with_cores, usable, busy, order):
    with_cores(HYBRID, HYBRID_KHZ)
    assert linux_cpus.best_first(usable, busy) == order


def test_a_busy_sibling_is_load_and_a_busy_other_core_is_not(with_cores):
    with_cores(SERVER)
    start = CpuCounters(0.0, 0.0, dict.fromkeys(SERVER, 0.0))
    end = CpuCounters(2.0, 2.0, {0: 0.0, 1: 2.0, 2: 0.0, 3: 1.5})
    assert end.others_since(start, [1]).on_its_cpus == 1.5
    end = replace(end, busy={0: 1.5, 1: 2.0, 2: 0.0, 3: 0.0})
    assert end.others_since(start, [1]).on_its_cpus == 0


@two_cpus
def test_the_report_says_when_threads_share_a_core(with_cores, project):
    usable = machine.usable_cpus()
    with_cores(dict.fromkeys(usable, ",".join(map(str, usable))))
    project.write("paused.py", PAUSED)
    case = {"workload": "paused:Paused", "params": {"counts": ""}, "sweep": {"threads": [1, 2]}}
    results = measure(case, timing=ONCE)
    one, two = results.summary
    assert "shared-cores" not in one["warning_codes"]
    assert "Its 2 CPUs are hardware threads of 1 physical core," in two["warnings"]
    shared = results.typed.cases[1]
    command = replace(shared, notes=replace(shared.notes, workload="command"))
    for cpu_per_wall, is_warned in ((0.9, False), (1.8, True)):
        codes = [
            warning.code for warning in warnings_for(replace(command, cpu_per_wall=cpu_per_wall))
        ]
        assert ("shared-cores" in codes) == is_warned


@pytest.mark.parametrize(
    ("membership", "mount", "files", "cpus", "threads"),
    [
        ("0::/", V2, {"cpu.max": "200000 100000"}, 2, 2),
        ("0::/", V2, {"cpu.max": "max 100000"}, None, 64),
        ("0::/", V2, {"cpu.max": "25000 50000"}, 0.5, 1),
        ("0::/", V2, {"cpu.max": "9000000 100000"}, 90, 64),
        ("0::/a/b", V2, {"a/cpu.max": "350000 100000", "a/b/cpu.max": "800000 100000"}, 3.5, 3),
        ("0::/a", V2, {"b/cpu.max": "100000 100000"}, None, 64),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n0::/",
            V1,
            {"cpu.cfs_quota_us": "400000", "cpu.cfs_period_us": "100000"},
            4,
            4,
        ),
        ("2:cpu:/docker/abc", V1, {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "1"}, None, 64),
        ("", "", {}, None, 64),
    ],
)
def test_a_quota_limits_all(in_group, monkeypatch, membership, mount, files, cpus, threads):
    monkeypatch.setattr(machine, "usable_cpus", lambda: list(range(64)))
    in_group(membership, mount, files)
    assert (linux_cpus.cpu_quota(), machine.thread_count("all")) == (cpus, threads)
    assert (machine.fingerprint().cpus, machine.thread_count(8)) == (threads, 8)


def test_results_under_one_quota_are_not_reused_under_another(in_group):
    ids = set()
    for limit in ("max", "100000", "150000"):
        in_group("0::/", V2, {"cpu.max": f"{limit} 100000"})
        ids.add(machine.fingerprint().id)
    assert len(ids) == 3


def test_both_kinds_of_control_group_count_their_pauses_in_seconds(in_group):
    in_group("0::/a", V2, {"cpu.max": "1 1", "cpu.stat": "nr_throttled 9\nthrottled_usec 1500000"})
    assert linux_cpus.throttled_seconds() == 1.5
    limit = {"cpu.max": "", "cpu.cfs_quota_us": "1", "cpu.cfs_period_us": "1"}
    in_group("1:cpu:/docker/abc", V1, {**limit, "cpu.stat": "throttled_time 2500000000"})
    assert linux_cpus.throttled_seconds() == 2.5


def test_a_case_that_the_quota_paused_has_a_warning(in_group, project):
    in_group("0::/", V2, {"cpu.max": "150000 100000", "cpu.stat": "throttled_usec 7000000"})
    project.write("paused.py", PAUSED)
    sweep = {"counts": ["", str(project.folder / "groups/cpu.stat")]}
    case = {
        "workload": "paused:Paused",
        "params": {"threads": "all", "writable": "groups"},
        "sweep": sweep,
    }
    calm, paused = measure(case, timing=ONCE).summary
    assert (json.loads(calm["metrics"]), calm["threads"]) == ({"threads": 1}, 1)
    assert "cpu-throttled" not in calm["warning_codes"]
    assert "its container's CPU quota of 1.5," in paused["warnings"]
