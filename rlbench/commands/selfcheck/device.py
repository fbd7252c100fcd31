"""Checks of the paths that only a device can run. Each gives a line: what, and how it went."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from itertools import starmap
from typing import Any

from rlbench.commands.selfcheck.device_training import training_checks
from rlbench.config.schema import normal_device
from rlbench.errors import UsageError
from rlbench.model.codes import Outputs, Status
from rlbench.model.results import CaseResult, Comparison, MeasuredCase, Results
from rlbench.oneoff.direct import measure
from rlbench.pipeline.signals import supervise
from rlbench.store.codec import to_json

_MODULE = "rlbench.workloads.known.devices"
_QUEUES = {"torch": "TorchQueue", "JAX": "JaxQueue", "CuPy, through the driver": "CupyQueue"}
_MOST_APART = 1.25  # an arm that nobody waits for looks tens of times faster
_BRIEFLY = {"seconds": 0.3, "warmup": 3}
_ONCE = {"processes": 1, "samples": 1, "warmup": 0}


@dataclass(frozen=True)
class DeviceCheck:
    """One line of a device's self-check. `passed` is None if it was skipped."""

    name: str
    passed: bool | None
    found: str


def _unmeasured(name: str, *cases: CaseResult) -> DeviceCheck | None:
    for case in cases:
        if case.status != Status.OK:
            return DeviceCheck(
                name, False if case.status.is_broken else None, case.notes.reason or ""
            )
    return None


def _run(device: str, workload: str, timing: dict[str, Any], **keys: Any) -> Results:
    benchmark = {"name": "selfcheck", "workload": f"{_MODULE}:{workload}", "timing": timing, **keys}
    return measure({"benchmarks": [{**benchmark, "params": {"device": device}}]}, "selfcheck")


def _compared(name: str, found: Comparison, holds: bool) -> DeviceCheck:
    seen = f"{found.speedup.value:.2f}×, outputs {found.outputs}" if found.speedup else ""
    passed = holds and found.outputs == Outputs.IDENTICAL
    return _unmeasured(name, found.baseline, found.candidate) or DeviceCheck(name, passed, seen)


def _waiting(device: str) -> Iterator[DeviceCheck]:
    arms = {"waits": {"new": False}, "does not": {"new": True}}
    for library, workload in _QUEUES.items():
        timing = {**_BRIEFLY, "processes": 1, "max_processes": 1}
        (found,) = _run(device, workload, timing, compare=arms).comparisons
        holds = bool(found.speedup and found.speedup.value < _MOST_APART)
        yield _compared(f"the clock waits for {library}", found, holds)


def _planted_gain(device: str) -> Iterator[DeviceCheck]:
    arms = {"more": {"new": True, "passes": 110}, "less": {"new": True, "passes": 100}}
    (found,) = _run(device, "TorchQueue", {**_BRIEFLY, "max_seconds": 20}, compare=arms).comparisons
    yield _compared("a planted 10% is accepted", found, found.accepted)
    if isinstance(found.candidate, MeasuredCase) and device.startswith("cuda"):
        name, use = "NVML sees the GPU at work", found.candidate.notes.card_use
        if use is None or use.busy is None:
            yield DeviceCheck(name, None, "NVML does not say")
        else:
            yield DeviceCheck(name, use.busy > 0.5, f"busy {use.busy:.0%} of the time")


def _agreements(device: str) -> Iterator[DeviceCheck]:
    (case,) = _run(device, "Agreements", _ONCE).cases
    if unmeasured := _unmeasured("parity and graphs", case):
        yield unmeasured
        return
    for name, found in case.notes.metrics.items():
        yield DeviceCheck(name, found["passed"], found["found"])


def _training(device: str) -> Iterator[DeviceCheck]:
    if not all(map(find_spec, ("torch", "gymnasium"))):
        yield DeviceCheck("a command's training", None, "it needs torch and Gymnasium")
    elif not device.startswith("mps"):  # a command's clock waits only for CUDA
        yield from starmap(DeviceCheck, training_checks(device))


def device_checks(device: str) -> Iterator[DeviceCheck]:
    """Every check of a device, each as soon as it has run."""
    for checks in (_waiting, _planted_gain, _agreements, _training):
        yield from checks(device)


def selfcheck_device(device: str, as_json: bool) -> int:
    """Run and print a device's checks. The status is 1 if one failed, or none could run."""
    try:
        device = normal_device(device)
    except ValueError as error:
        raise UsageError(f"--device: {error}") from None
    supervise()
    checks, words = [], {True: "ok", False: "FAILED", None: "skipped"}
    for check in device_checks(device):
        checks.append(check)
        line = f"{words[check.passed]:<8}{check.name}: {check.found}"
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print(to_json(list(map(asdict, checks)), indent=1))
    outcomes = {check.passed for check in checks}
    return int(False in outcomes or True not in outcomes)
