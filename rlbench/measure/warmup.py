"""The warm-up stage: a cold start, a steady state, a calibration and the reference outputs."""

import math
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

from rlbench.measure.arm import Arm
from rlbench.measure.environment import (
    COMPILE_CACHES,
    conditions,
    imposed_settings,
    inherited_settings,
)
from rlbench.measure.machine import fingerprint, ranked_cpus, thread_count
from rlbench.measure.process import Failure, Worker
from rlbench.records import Record, write_record
from rlbench.specs import Attempt, Order
from rlbench.stats.steady import is_steady, settled_from, steady_level

SAMPLE_SECONDS = 0.005  # shorter runs are repeated within a sample
_SAMPLE_WALL_SECONDS = 0.05  # unless resets and bookkeeping would make the sample this long
_SHARED_CLOCK_SECONDS = 1e-4  # below this, two clock readings per run would show
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 5.0
_LEAST_SAMPLES = 9
_REFERENCE_BYTES = 64 * 2**20
_TOLERANCE_REFERENCE_BYTES = 2**30


@dataclass(frozen=True)
class Calibration:
    run_seconds: float
    overhead_seconds: float  # untimed, per run
    share_clock: bool
    settle_runs: int = 0  # after the first, until timings reached their final level
    steady: bool | None = None  # None: the config fixed the number of warm-up runs

    def runs_for(self, seconds: float) -> int:
        by_clock = math.ceil(seconds / self.run_seconds - 0.25)
        by_wall = max(seconds, _SAMPLE_WALL_SECONDS) / (self.run_seconds + self.overhead_seconds)
        return max(min(by_clock, math.ceil(by_wall)), 1)


def calibrate(
    sample: Callable[[int, bool], Record],
    first_run_seconds: float,
    fixed_runs: int | None,
    clock: Callable[[], float] = time.monotonic,
) -> Calibration:
    """Take samples until their time per run is steady, or until the cap."""
    now = Calibration(max(first_run_seconds, 1e-9), 0.0, False)
    seconds: list[float] = []
    runs: list[int] = []
    since_compile, steady, start = 0, False, clock()
    while fixed_runs is None or sum(runs) < fixed_runs:
        count = now.runs_for(SAMPLE_SECONDS) if seconds and fixed_runs is None else 1
        before = clock()
        taken = sample(count, now.share_clock)
        overhead = max(clock() - before - taken["seconds"], 0.0) / count
        seconds.append(max(taken["seconds"] / count, 1e-9))
        runs.append(count)
        since_compile = 0 if taken["compiles"] else since_compile + 1
        share_clock = taken["can_share_clock"] and seconds[-1] < _SHARED_CLOCK_SECONDS
        now = Calibration(seconds[-1], overhead, share_clock)

        elapsed = clock() - start
        if fixed_runs is None and elapsed >= _LEAST_SECONDS and len(seconds) >= 3:
            steady = since_compile >= len(seconds) // 3 * 2 and is_steady(seconds)
            if elapsed >= _MOST_SECONDS or (steady and len(seconds) >= _LEAST_SAMPLES):
                break
    if not seconds:
        return now
    settled = max(settled_from(seconds), len(seconds) - since_compile)
    return Calibration(
        steady_level(seconds),
        now.overhead_seconds,
        now.share_clock,
        sum(runs[:settled]),
        steady if fixed_runs is None else None,
    )


def warm_up(attempt: Attempt, index: int, with_trace: bool = True) -> None:
    order = Order.read(attempt)
    arm = Arm(attempt, order, index, ranked_cpus())
    shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)
    record = {
        "conditions": conditions(order.job),
        "threads": thread_count(arm.subject.threads),
        "settings": {**inherited_settings(), **imposed_settings(arm.subject)},
        "started": time.time(),
    }
    try:
        record |= _warm_up_seeds(attempt, order, arm, with_trace)
    except Failure as failure:
        record |= arm.failed(failure)
    write_record(attempt.warmup(index), {**record, "finished": time.time()})


def _warm_up_seeds(attempt: Attempt, order: Order, arm: Arm, with_trace: bool) -> Record:
    cap = _TOLERANCE_REFERENCE_BYTES if order.job.rules.tolerance else _REFERENCE_BYTES
    record: Record = {}
    references, trace = {}, str(attempt.trace(arm.index).absolute())
    # The highest seed first: if any is refused, it is refused before anything is timed.
    for seed in reversed(order.job.seeds(arm.index)):
        with arm.start() as worker:
            setup_seconds = arm.set_up(worker, seed, watch_files=True)
            keep = {"path": str(attempt.reference(arm.index, seed).absolute()), "cap_bytes": cap}
            first = worker.call("first_run", arm.timeout, keep=keep)
            if not record:
                calibration = _calibrate(worker, arm, first["seconds"], order.job.timing.warmup)
                record = {
                    "setup_seconds": setup_seconds,
                    "first_run_seconds": first["seconds"],
                    "calibration": asdict(calibration),
                    "trace": None,
                }
                if with_trace:
                    record["trace"] = worker.call("trace", arm.timeout, path=trace)["sha256"]
            record |= {"metrics": first["metrics"], "unit": next(iter(first["counts"]))}
            record["device_name"] = arm.finish(worker)["device_name"] or fingerprint()["cpu"]
        corpus = arm.corpus(seed)
        references[str(seed)] = {
            "digest": first["digest"],
            "sha256": first["sha256"],
            "corpus": corpus and corpus[1]["digest"],
        }
    own_cache = any(name in arm.subject.environ for name in COMPILE_CACHES)
    return {
        "status": "ok",
        **record,
        "compile_cache": "user's" if own_cache else "cold",
        "references": references,
        "seeds_used": arm.seeds_used,
        "facts": arm.facts,
        "corpus_origins": arm.corpus_origins,
    }


def _calibrate(worker: Worker, arm: Arm, first_run_seconds: float, runs: int | None) -> Calibration:
    def sample(count: int, share_clock: bool) -> Record:
        return worker.call("sample", arm.timeout, runs=count, share_clock=share_clock, check=False)

    return calibrate(sample, first_run_seconds, runs)
