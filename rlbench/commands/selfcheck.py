"""`rlbench selfcheck`: comparisons whose right answer is known, through the real measure job."""

import contextlib
import json
import math
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from rlbench.commands.direct import planned, results_of, warm_up_all
from rlbench.locations import LAUNCHER
from rlbench.measure.machine import usable_cpus
from rlbench.measure.sampling import rates_of
from rlbench.pipeline.signals import supervise
from rlbench.records import Record, read_record
from rlbench.report.grids import grid
from rlbench.specs import Rules, Timing
from rlbench.stats.intervals import ALPHA
from rlbench.stats.sensitivity import POWER, Recording, smallest_detected_gain

WORKLOAD = "rlbench.workloads.planted:Planted"
PASSES = 200  # so a gain is planted to the nearest 0.5%
_RUN_SECONDS = 0.01
_DETECTION_SECONDS = 10.0
_WRONG_OUTPUT_TRIALS = 3
_IDENTICAL, _WRONG = "identical arms", "10% gain, one wrong element"


@dataclass(frozen=True)
class Trial:
    kind: str
    expected: str
    row: Record  # of the comparisons table
    seconds: float  # the measure job's wall time
    recording: Recording


def slower_passes(gain_percent: float) -> int:
    return PASSES + max(round(PASSES * gain_percent / 100), 1)


def _config(size: int, timing: Record, **comparison: Any) -> Record:
    benchmark = {"name": "planted", "workload": WORKLOAD, "timing": timing, **comparison}
    return {"benchmarks": [{**benchmark, "params": {"size": size, "passes": PASSES}}]}


def calibrated_size() -> int:
    """The array length at which a run takes about 10 ms here."""
    size = 3000
    with planned(_config(size, {}), "selfcheck") as plan:
        warm_up_all(plan)
        (progress,) = plan.progress.values()
        seconds = read_record(progress.attempt.warmup(0))["calibration"]["run_seconds"]
    return max(int(round(size * _RUN_SECONDS / seconds, -2)), 100)


def _recording(measured: Record, started: float) -> Recording:
    arms, in_time = measured["arms"], 0
    for processes in zip(*(arm["processes"] for arm in arms), strict=True):
        lasts = (process["samples"][-1] for process in processes)
        in_time += max(s["started"] + s["seconds"] for s in lasts) - started <= _DETECTION_SECONDS
    looks = range(Timing.processes, in_time + 1)
    return Recording(rates_of(arms[0]), rates_of(arms[1]), looks, measured["stopping"]["alpha"])


def _trials(kind: str, expected: str, count: int, config: Record) -> Iterator[Trial]:
    with planned(config, "selfcheck") as plan:
        warm_up_all(plan)
        (attempt,) = (progress.attempt for progress in plan.progress.values())
        job = [sys.executable, str(LAUNCHER), "rlbench.pipeline.jobs", "measure"]
        job += [str(attempt.measure), "--log", str(attempt.folder / "measure.log")]
        for number in range(1, count + 1):
            started = time.time()
            subprocess.run(job, check=True)
            seconds = time.time() - started
            results = results_of(plan)
            if broken := [row["reason"] for row in results.summary if row["status"] != "ok"]:
                raise ChildProcessError(f"the self-check's workload failed: {broken[0]}")
            (row,) = results.comparisons
            print(
                f"{kind}, {number} of {count}: {row['verdict']}, {row['speedup']:.3f}× "
                f"in {seconds:.1f} s",
                file=sys.stderr,
            )
            recording = _recording(read_record(attempt.measure), started)
            yield Trial(kind, expected, row, seconds, recording)


@contextlib.contextmanager
def _competing_load() -> Iterator[None]:
    """One for each CPU, or the measure job would simply pick an idle one."""
    command = [sys.executable, str(LAUNCHER), "rlbench.commands.competitor"]
    processes = [subprocess.Popen([*command, str(cpu)]) for cpu in usable_cpus()]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _all_trials(count: int, gains: Sequence[float], timing: Record, size: int) -> Iterator[Trial]:
    def config(passes: int, wrong: bool = False) -> Record:
        arms = {"baseline": {"passes": passes}, "candidate": {"wrong": wrong}}
        return _config(size, timing, compare=arms)

    yield from _trials(_IDENTICAL, "no alarm", count, config(PASSES))
    for passes in map(slower_passes, gains):
        kind = f"{100 * (passes - PASSES) / PASSES:g}% gain"
        yield from _trials(kind, "accepted", math.ceil(count / 2), config(passes))
    wrong = config(slower_passes(10), wrong=True)
    yield from _trials(_WRONG, "mismatch", min(count, _WRONG_OUTPUT_TRIALS), wrong)


def is_right(trial: Trial) -> bool:
    verdict = trial.row["verdict"]
    if trial.expected == "no alarm":
        return verdict in ("same", "inconclusive")
    return trial.row["accepted"] if trial.expected == "accepted" else verdict == "mismatch"


def too_many_alarms(alarms: int, trials: int) -> bool:
    """Whether a true rate of 5% would give this many less than once in a hundred."""
    from scipy.special import bdtrc

    return bool(alarms and bdtrc(alarms - 1, trials, ALPHA) < 0.01)


def _table(trials: Sequence[Trial]) -> str:
    kinds = [
        [t for t in trials if t.kind == kind] for kind in dict.fromkeys(t.kind for t in trials)
    ]

    def verdicts(group: list[Trial]) -> str:
        counts = Counter(trial.row["verdict"] for trial in group)
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())

    return grid(
        kinds,
        {"trial": lambda g: g[0].kind, "expected": lambda g: g[0].expected, "verdicts": verdicts},
        {
            "right": lambda g: f"{sum(map(is_right, g))} of {len(g)}",
            "median speed-up": lambda g: f"{median(t.row['speedup'] for t in g):.3f}×",
            "median time": lambda g: f"{median(t.seconds for t in g):.1f} s",
        },
    ).as_text()


def selfcheck(
    count: int, gains: Sequence[float], max_seconds: float | None, load: bool, as_json: bool
) -> int:
    supervise()
    size, timing = calibrated_size(), {"max_seconds": max_seconds} if max_seconds else {}
    with _competing_load() if load else contextlib.nullcontext():
        trials = list(_all_trials(count, gains, timing, size))
    identical = [trial for trial in trials if trial.kind == _IDENTICAL]
    alarms = sum(not is_right(trial) for trial in identical)
    smallest = smallest_detected_gain([trial.recording for trial in identical], Rules.threshold)
    if as_json:
        columns = ("verdict", "accepted", "speedup", "low", "high", "processes")
        rows = [
            {"trial": t.kind, "seconds": t.seconds, **{name: t.row[name] for name in columns}}
            for t in trials
        ]
        found = {"false_alarms": alarms, "identical_trials": count, "smallest_gain": smallest}
        print(json.dumps({**found, "size": size, "trials": rows}, indent=1))
    else:
        gain = "none; too few processes fit" if smallest is None else f"about {smallest:.1%}"
        print(
            f"{_table(trials)}\n\n"
            f"False alarms: {alarms} of {count} ({alarms / count:.0%}); up to {ALPHA:.0%} "
            "is expected in the long run.\n"
            f"Smallest gain detected {POWER:.0%} of the time in {_DETECTION_SECONDS:g} s: {gain} "
            "(from the identical arms' samples, replayed with a gain)."
        )
    missed_wrong_output = any(t.kind == _WRONG and not is_right(t) for t in trials)
    return int(missed_wrong_output or too_many_alarms(alarms, count))
