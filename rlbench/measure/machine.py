"""Which machine this is, and which of its CPUs a job should use."""

import contextlib
import os
import platform
import subprocess
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import psutil

from rlbench.model.keys import key_of
from rlbench.model.observations import Machine
from rlbench.model.specs import CaseSpec, Experiment


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""


def _output(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=30
        ).stdout
    return ""


def _cpu_model() -> str:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return _output("sysctl", "-n", "machdep.cpu.brand_string").strip() or platform.machine()


def usable_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def thread_count(threads: int | str) -> int:
    return len(usable_cpus()) if threads == "all" else int(threads)


def cpu_count(spec: CaseSpec) -> int:
    """How many CPUs its process tree gets here."""
    wanted = min(thread_count(spec.cpus or 1), len(usable_cpus()))
    return max(wanted, thread_count(spec.threads))


def _hardware(machine: Machine) -> dict[str, object]:
    return {name: getattr(machine, name) for name in ("cpu", "cpus", "memory_gib", "gpus", "os")}


def _named(machine: Machine, *place: object) -> Machine:
    hardware = _hardware(machine)
    return replace(machine, id=key_of([hardware, *place], 12), kind=key_of(hardware, 12))


@cache
def fingerprint() -> Machine:
    query = "--query-gpu=name,memory.total,driver_version"
    machine = Machine(
        id="",
        kind="",
        cpu=_cpu_model(),
        cpus=len(usable_cpus()),
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        gpus=_output("nvidia-smi", query, "--format=csv,noheader").splitlines(),
        os=f"{platform.system()} {platform.release()} {platform.machine()}",
    )
    return _named(machine, _host())


def _host() -> list[str]:
    return [platform.node(), _read("/etc/machine-id")]


def fingerprint_for(experiment: Experiment) -> Machine:
    """On a cluster, the nodes of one target that have the same hardware count as one machine."""
    if experiment.site is None:
        return fingerprint()
    cpus = os.cpu_count() or 1  # a job sees only those that it asked for
    node = replace(fingerprint(), cpus=cpus, target=experiment.target)
    return _named(node, experiment.site, experiment.target)


def node_id() -> str:
    return key_of([*_host(), os.environ.get("SLURMD_NODENAME")], 12)


@dataclass(frozen=True)
class Cpus:
    ranked: list[int]  # idle, fast, one per physical core, and far from CPU 0's interrupts
    busy: set[int]  # with other programs


def survey_cpus() -> Cpus:
    before = psutil.cpu_times(percpu=True)
    time.sleep(0.05)
    after = psutil.cpu_times(percpu=True)
    busy = {cpu for cpu, times in enumerate(after) if times.idle - before[cpu].idle < 0.02}

    def rank(cpu: int) -> tuple[bool, int, bool, int]:
        folder = f"/sys/devices/system/cpu/cpu{cpu}"
        siblings = _read(f"{folder}/topology/thread_siblings_list").replace("-", ",").split(",")
        return (
            cpu in busy,
            -int(_read(f"{folder}/cpufreq/cpuinfo_max_freq") or 0) // 500_000,
            siblings[0] not in ("", str(cpu)),
            -cpu,
        )

    return Cpus(sorted(usable_cpus(), key=rank), busy)
