"""The requests that need NumPy: building a corpus, and setting up and sampling a workload."""

from __future__ import annotations

import copy
import gc
import sys
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from rlbench.worker import parts, protocol, reference
from rlbench.worker.devices import Device
from rlbench.worker.digest import digest_of, flatten
from rlbench.worker.facts import file_digest
from rlbench.worker.runner import Runner, seed_globals
from rlbench.worker.stored_arrays import load_arrays, save_arrays
from rlbench.worker.tracking import Tracker
from rlbench.worker.usage import CompileCounter, peak_rss_bytes

Reply = dict[str, Any]


def _seed_libraries(seed: int) -> None:
    seed_globals(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)  # reaches devices that are not initialised yet


def make_corpus(target: str, args: Reply, provided: Reply, path: str) -> Reply:
    cls = protocol.load_class(target)
    if not hasattr(cls, "make_corpus"):
        return {"sha256": None, "digest": None}
    _seed_libraries(provided["seed"])
    corpus = protocol.call_static(cls, "make_corpus", args, provided)
    return save_arrays(path, corpus, "make_corpus")


def check_trace(target: str, args: Reply, provided: Reply, trace: Reply) -> Reply:
    cls = protocol.load_class(target)
    offered = {**provided, "trace": load_arrays(**trace)}
    found = _plain(protocol.call_static(cls, "check_trace", args, offered))
    if not isinstance(found, dict) or found.get("status") not in ("ok", "differs", "unchecked"):
        raise ValueError("check_trace() must return a dict with a status: ok, differs or unchecked")
    return found


def _seed_span(seeds: Any) -> list[int]:
    if isinstance(seeds, range):
        return [*seeds[:1], *seeds[-1:]]
    return [int(seed) for seed in np.ravel(list(seeds) if isinstance(seeds, set) else seeds)]


def _plain(value: Any) -> Any:
    """Metrics as JSON values."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


class Session:
    """One workload, from set-up to clean-up."""

    def __init__(self, tracker: Tracker, target: str, subject: Reply, corpus: Reply | None) -> None:
        self._tracker = tracker
        self._device = device = Device(subject["device"])
        self._repeatable, seed = subject["repeatable"], subject["seed"]
        device.require_hardware()
        arrays = corpus and load_arrays(**corpus)

        start = time.perf_counter()
        seed_globals(seed)
        cls = protocol.load_class(target)
        device.select()
        _seed_libraries(seed)
        provided = {"seed": seed, "device": device.name, "threads": subject["threads"]}
        provided.update({} if arrays is None else {"corpus": arrays})
        arguments = protocol.constructor_arguments(cls, copy.deepcopy(subject["args"]), provided)
        self._workload = workload = cls(**arguments)
        device.select()  # again, for a library that the constructor imported
        device.drain()
        self.setup_seconds = time.perf_counter() - start

        self._runner = Runner(workload, device, seed, self._repeatable)
        self._compiles = CompileCounter()
        seeds = [seed, *(_seed_span(workload.seeds_used()) if hasattr(cls, "seeds_used") else [])]
        self.seeds_used = [min(seeds), max(seeds)]
        self._expected: Reply = {}
        self._differences: dict[str, Reply] = {}

    def declare_inputs(self) -> None:
        if callable(getattr(self._workload, "inputs", None)):
            self._tracker.declare(self._workload.inputs())

    def first_run(self, keep: Reply | None = None, expect: Reply | None = None) -> Reply:
        """`keep` stores the outputs as the reference; `expect` names one to hold runs against."""
        self._expected = expect or {}
        reply: Reply = {}

        def inspect(outputs: Any) -> None:
            reply.update(self._check(outputs))
            if keep is not None:
                reference.save(keep["path"], reference.keep(flatten(outputs), keep["cap_bytes"]))
                reply["sha256"] = file_digest(keep["path"])
                metrics = getattr(self._workload, "metrics", None)
                reply["metrics"] = _plain(metrics(outputs)) if callable(metrics) else {}

        sample = self._runner.sample(1, False, inspect)
        self._device.require_use()
        gc.collect()  # or set-up's garbage is collected on some sample's time
        return {**asdict(sample), **reply}

    def sample(self, runs: int, share_clock: bool, check: bool) -> Reply:
        reply: Reply = {"digest": None}

        def inspect(outputs: Any) -> None:
            if check and self._repeatable:
                reply.update(self._check(outputs))

        compiled_before = self._compiles.total()
        share_clock = share_clock and self._runner.can_share_clock
        sample = self._runner.sample(runs, share_clock, inspect)
        reply["compiles"] = self._compiles.total() - compiled_before
        return {**asdict(sample), **reply, "can_share_clock": self._runner.can_share_clock}

    def _check(self, outputs: Any) -> Reply:
        leaves = flatten(outputs)
        digest = None if outputs is None else digest_of(leaves)
        expected = self._expected
        if not expected or digest == expected["digest"]:
            return {"digest": digest}
        # Without a tolerance one explanation is enough; with one, every variant must be held to it.
        key = str(digest) if expected["tolerance"] else ""
        if key not in self._differences:
            stored = reference.load(expected["path"])
            found = reference.compare(stored, reference.keep(leaves), expected["tolerance"])
            self._differences[key] = found
        return {"digest": digest, "difference": self._differences[key]}

    def time_parts(self) -> Reply:
        reply: Reply = {}
        profile, calls = (getattr(self._workload, name, None) for name in ("profile", "calls"))
        prepare = self._runner.prepare
        wait = self._device.waiter() and self._device.await_result
        if callable(profile):
            reply |= parts.time_phases(profile, prepare, wait)
        if callable(calls):
            reply |= parts.time_calls(calls, prepare, wait)
        return reply

    def trace(self, path: str) -> Reply:
        if not (hasattr(self._workload, "trace") and hasattr(self._workload, "check_trace")):
            return {"sha256": None}
        trace = self._workload.trace()
        return {"sha256": None} if trace is None else save_arrays(path, trace, "trace")

    def finish(self) -> Reply:
        reply = {
            "peak_rss_bytes": peak_rss_bytes(),
            "peak_device_bytes": self._device.peak_bytes(),
            "device_name": self._device.model(),
        }
        if callable(getattr(self._workload, "close", None)):
            self._workload.close()
        return reply
