"""Which machine this is, and which of its CPUs a job should use."""

import contextlib
import os
import platform
import subprocess
import time
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from rlbench.records import key_of
from rlbench.specs import Job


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


@cache
def fingerprint() -> dict[str, Any]:
    """`id` names this very machine without naming the host; `kind` names all like it."""
    query = "--query-gpu=name,memory.total,driver_version"
    hardware = {
        "cpu": _cpu_model(),
        "cpus": len(usable_cpus()),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "gpus": _output("nvidia-smi", query, "--format=csv,noheader").splitlines(),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
    }
    return {"id": key_of([hardware, _host()], 12), "kind": key_of(hardware, 12), **hardware}


def _host() -> list[str]:
    return [platform.node(), _read("/etc/machine-id")]


def fingerprint_for(job: Job) -> dict[str, Any]:
    """On a cluster, the nodes of one target that have the same hardware count as one machine."""
    if not job.on_cluster:
        return fingerprint()
    hardware = {key: value for key, value in fingerprint().items() if key not in ("id", "kind")}
    hardware["cpus"] = os.cpu_count()  # a job sees only those that it asked for
    return {
        "id": key_of([hardware, job.place["site"], job.target], 12),
        "kind": key_of(hardware, 12),
        **hardware,
        "target": job.target,
    }


def node_id() -> str:
    return key_of([*_host(), os.environ.get("SLURMD_NODENAME")], 12)


def ranked_cpus() -> list[int]:
    """The best first: idle, fast, one per physical core, and far from CPU 0's interrupts."""
    before = psutil.cpu_times(percpu=True)
    time.sleep(0.05)
    after = psutil.cpu_times(percpu=True)

    def rank(cpu: int) -> tuple[bool, int, bool, int]:
        folder = f"/sys/devices/system/cpu/cpu{cpu}"
        siblings = _read(f"{folder}/topology/thread_siblings_list").replace("-", ",").split(",")
        return (
            cpu < len(after) and after[cpu].idle - before[cpu].idle < 0.02,
            -int(_read(f"{folder}/cpufreq/cpuinfo_max_freq") or 0) // 500_000,
            siblings[0] not in ("", str(cpu)),
            -cpu,
        )

    return sorted(usable_cpus(), key=rank)
