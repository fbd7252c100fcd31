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

from rlbench.analysis.benchmarks import grouped
from rlbench.commands.direct import planned, results_of, run_tasks
from rlbench.locations import LAUNCHER
from rlbench.measure.machine import usable_cpus
from rlbench.model.codes import Stage, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.records import Warmup
from rlbench.model.results import Comparison
from rlbench.model.specs import Criteria, Timing
from rlbench.pipeline.signals import supervise
from rlbench.report.table import Table
from rlbench.report.terminal import text_table
from rlbench.stats.intervals import ALPHA
from rlbench.stats.sensitivity import POWER, Recording, smallest_detected_gain
from rlbench.store.records import read_record

Config = dict[str, Any]

_UNTIL_WARM = (Stage.PREPARE, Stage.CORPUS, Stage.WARMUP)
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
    comparison: Comparison
    speedup: Speedup
    seconds: float  # the measure job's wall time
    recording: Recording


def slower_passes(gain_percent: float) -> int:
    return PASSES + max(round(PASSES * gain_percent / 100), 1)


def _config(size: int, timing: Config, **comparison: Any) -> Config:
    benchmark = {"name": "planted", "workload": WORKLOAD, "timing": timing, **comparison}
    return {"benchmarks": [{**benchmark, "params": {"size": size, "passes": PASSES}}]}


def calibrated_size() -> int:
    """The array length at which a run takes about 10 ms here."""
    size = 3000
    with planned(_config(size, {}), "selfcheck") as plan:
        run_tasks(plan, _UNTIL_WARM)
        (progress,) = plan.progress.values()
        warmup = read_record(progress.attempt.warmup(0), Warmup)
    if warmup.found is None:
        raise ChildProcessError(f"the self-check's workload failed: {warmup.fault}")
    return max(int(round(size * _RUN_SECONDS / warmup.found.calibration.run_seconds, -2)), 100)


def _recording(comparison: Comparison, alpha: float, started: float) -> Recording:
    old, new, in_time = comparison.baseline.processes, comparison.candidate.processes, 0
    for processes in zip(old, new, strict=True):
        lasts = (process.samples[-1] for process in processes)
        in_time += max(s.started + s.seconds for s in lasts) - started <= _DETECTION_SECONDS
    looks = range(Timing.processes, in_time + 1)
    return Recording([p.work for p in old], [p.work for p in new], looks, alpha)


def _trials(kind: str, expected: str, count: int, config: Config) -> Iterator[Trial]:
    with planned(config, "selfcheck") as plan:
        run_tasks(plan, _UNTIL_WARM)
        (attempt,) = (progress.attempt for progress in plan.progress.values())
        job = [sys.executable, str(LAUNCHER), "rlbench.pipeline.jobs", Stage.MEASURE]
        job += [str(attempt.measure), "--log", str(attempt.folder / "measure.log")]
        for number in range(1, count + 1):
            started = time.time()
            subprocess.run(job, check=True)
            seconds = time.time() - started
            run_tasks(plan, [Stage.INTEGRITY])
            (comparison,) = results_of(plan).comparisons
            speedup, stopping = comparison.speedup, comparison.notes.stopping
            if speedup is None or stopping is None:
                reason = comparison.baseline.notes.reason or comparison.candidate.notes.reason
                raise ChildProcessError(f"the self-check's workload failed: {reason}")
            print(
                f"{kind}, {number} of {count}: {comparison.verdict}, {speedup.value:.3f}× "
                f"in {seconds:.1f} s",
                file=sys.stderr,
            )
            recording = _recording(comparison, stopping.alpha, started)
            yield Trial(kind, expected, comparison, speedup, seconds, recording)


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


def _all_trials(count: int, gains: Sequence[float], timing: Config, size: int) -> Iterator[Trial]:
    def config(passes: int, wrong: bool = False) -> Config:
        arms = {"baseline": {"passes": passes}, "candidate": {"wrong": wrong}}
        return _config(size, timing, compare=arms)

    yield from _trials(_IDENTICAL, "no alarm", count, config(PASSES))
    for passes in map(slower_passes, gains):
        kind = f"{100 * (passes - PASSES) / PASSES:g}% gain"
        yield from _trials(kind, "accepted", math.ceil(count / 2), config(passes))
    wrong = config(slower_passes(10), wrong=True)
    yield from _trials(_WRONG, "mismatch", min(count, _WRONG_OUTPUT_TRIALS), wrong)


def is_right(trial: Trial) -> bool:
    verdict = trial.comparison.verdict
    if trial.kind == _IDENTICAL:
        return verdict in (Verdict.SAME, Verdict.INCONCLUSIVE)
    return verdict == Verdict.MISMATCH if trial.kind == _WRONG else trial.comparison.accepted


def too_many_alarms(alarms: int, trials: int) -> bool:
    """Whether a true rate of 5% would give this many less than once in a hundred."""
    from scipy.special import bdtrc

    return bool(alarms and bdtrc(alarms - 1, trials, ALPHA) < 0.01)


def _table(trials: Sequence[Trial]) -> str:
    table = Table()
    for kind, group in grouped(trials, lambda trial: trial.kind).items():
        verdicts = Counter(trial.comparison.verdict for trial in group).most_common()
        table.row().text("trial", kind).text("expected", group[0].expected)
        table.text("verdicts", ", ".join(f"{count} {verdict}" for verdict, count in verdicts))
        table.number("right", f"{sum(map(is_right, group))} of {len(group)}")
        table.number("median speed-up", f"{median(t.speedup.value for t in group):.3f}×")
        table.number("median time", f"{median(t.seconds for t in group):.1f} s")
    return text_table(table)


def _as_json(trial: Trial) -> dict[str, object]:
    return {
        "trial": trial.kind,
        "seconds": trial.seconds,
        "verdict": trial.comparison.verdict,
        "accepted": trial.comparison.accepted,
        "speedup": trial.speedup.value,
        "low": trial.speedup.low,
        "high": trial.speedup.high,
        "processes": len(trial.comparison.candidate.processes),
    }


def selfcheck(
    count: int, gains: Sequence[float], max_seconds: float | None, load: bool, as_json: bool
) -> int:
    supervise()
    size, timing = calibrated_size(), {"max_seconds": max_seconds} if max_seconds else {}
    with _competing_load() if load else contextlib.nullcontext():
        trials = list(_all_trials(count, gains, timing, size))
    identical = [trial for trial in trials if trial.kind == _IDENTICAL]
    alarms = sum(not is_right(trial) for trial in identical)
    smallest = smallest_detected_gain([trial.recording for trial in identical], Criteria.threshold)
    if as_json:
        rows = list(map(_as_json, trials))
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
