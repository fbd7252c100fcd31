"""Which machine this is, and which of its CPUs a job should use."""

import contextlib
import math
import os
import platform
import re
import subprocess
import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import psutil

from rlbench.measure.cpus import best_first, cpu_quota, read_kernel_file
from rlbench.model.keys import key_of
from rlbench.model.observations import Machine
from rlbench.model.specs import CaseSpec, Experiment


def _output(*command: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=30
        ).stdout
    return ""


def _cpu_model() -> str:
    for line in read_kernel_file("/proc/cpuinfo").splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return _output("sysctl", "-n", "machdep.cpu.brand_string").strip() or platform.machine()


def _gpus() -> list[str]:
    """Describe each GPU by its model, memory and driver."""
    import pynvml as nvml

    with contextlib.suppress(nvml.NVMLError):
        nvml.nvmlInit()
        driver = nvml.nvmlSystemGetDriverVersion()
        gpus = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        return [f"{nvml.nvmlDeviceGetName(gpu)}, {_memory_of(gpu)}, {driver}" for gpu in gpus]
    return []


def _memory_of(gpu: Any) -> str:
    import pynvml as nvml

    with contextlib.suppress(nvml.NVMLError):  # one that shares the CPU's has none to tell
        return f"{nvml.nvmlDeviceGetMemoryInfo(gpu).total >> 20} MiB"
    return "[N/A]"


def usable_cpus() -> list[int]:
    """The numbers of the CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def thread_count(threads: int | str) -> int:
    """A config's `threads` or `cpus` as a number. `all` is as many as can run without a pause."""
    if threads != "all":
        return int(threads)
    count = len(usable_cpus())
    if quota := cpu_quota():
        return min(count, max(math.floor(quota), 1))
    return count


def cpu_count(spec: CaseSpec) -> int:
    """How many CPUs its process tree needs."""
    return max(thread_count(spec.cpus or 1), thread_count(spec.threads))


def _hardware(machine: Machine) -> dict[str, object]:
    return {name: getattr(machine, name) for name in ("cpu", "cpus", "memory_gib", "gpus", "os")}


def _named(machine: Machine, *place: object) -> Machine:
    hardware = _hardware(machine)
    return replace(machine, id=key_of([hardware, *place], 12), kind=key_of(hardware, 12))


@cache
def fingerprint() -> Machine:
    """This machine's hardware, with an id that its results are filed under."""
    machine = Machine(
        id="",
        kind="",
        cpu=_cpu_model(),
        cpus=thread_count("all"),
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        gpus=_gpus(),
        os=f"{platform.system()} {platform.release()} {platform.machine()}",
    )
    if quota := cpu_quota():  # under another quota, the same case runs at another speed
        return _named(machine, _host(), quota, len(usable_cpus()))
    return _named(machine, _host())


def _host() -> list[str]:
    return [platform.node(), read_kernel_file("/etc/machine-id")]


def fingerprint_for(experiment: Experiment) -> Machine:
    """On a cluster, the nodes of one target that have the same hardware count as one machine."""
    if experiment.site is None:
        return fingerprint()
    cpus = os.cpu_count() or 1  # a job sees only those that it asked for
    node = replace(fingerprint(), cpus=cpus, target=experiment.target)
    return _named(node, experiment.site, experiment.target)


def node_id() -> str:
    """Tells one node of a cluster from another, without naming the host."""
    return key_of([*_host(), os.environ.get("SLURMD_NODENAME")], 12)


def times_by_cpu() -> dict[int, Any]:
    """How each CPU has spent its time so far, by the CPU's number."""
    times = psutil.cpu_times(percpu=True)
    # psutil's list has no gaps where CPUs are offline.
    numbers = re.findall(r"^cpu(\d+)", read_kernel_file("/proc/stat"), re.MULTILINE)
    return dict(zip(map(int, numbers or range(len(times))), times, strict=False))


@dataclass(frozen=True)
class Cpus:
    """The CPUs that a job may use, as they were when it began."""

    ranked: list[int]  # the best first
    busy: set[int]  # with other programs


def survey_cpus() -> Cpus:
    """Watches the CPUs for a moment, to choose those that a case is pinned to."""
    before = times_by_cpu()
    time.sleep(0.05)
    after = times_by_cpu()
    busy = {cpu for cpu in after.keys() & before if after[cpu].idle - before[cpu].idle < 0.02}
    return Cpus(best_first(usable_cpus(), busy), busy)
