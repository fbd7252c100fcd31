"""Runs one kind of comparison several times, and holds each to what is expected of it."""

import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rlbench.locations import LAUNCHER
from rlbench.model.codes import Code, Outputs, Stage, Status, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.results import Comparison
from rlbench.model.specs import Timing
from rlbench.oneoff.direct import planned, results_of, run_tasks, warm_up
from rlbench.stats.sensitivity import Recording

Benchmark = dict[str, Any]  # as in a config, but for its name

DETECTION_SECONDS = 10.0


class RightAnswer(Code):
    """The right answer to a trial."""

    NO_ALARM = "no alarm"
    ACCEPTED = "accepted"
    MISMATCH = "mismatch"
    NOT_ACCEPTED = "not accepted"
    NO_DOUBT = "no doubt"


@dataclass(frozen=True)
class SelfCheckTrial:
    """One comparison that was run, and the answer that it should have given."""

    kind: str
    expected: RightAnswer
    comparison: Comparison
    speedup: Speedup
    seconds: float  # the measure job's wall time
    recording: Recording
    warmup_seconds: float = 0.0  # of both arms; a comparison takes this and `seconds`
    truth: float | None = None  # the speed-up that was planted

    @property
    def is_right(self) -> bool:
        """Whether the comparison gave the answer that is known to be true."""
        verdict, accepted = self.comparison.verdict, self.comparison.accepted
        agree = self.comparison.outputs not in (Outputs.DIFFER, Outputs.UNVERIFIED)
        return {
            RightAnswer.NO_ALARM: verdict in (Verdict.SAME, Verdict.INCONCLUSIVE),
            RightAnswer.ACCEPTED: accepted,
            RightAnswer.MISMATCH: verdict == Verdict.MISMATCH,
            RightAnswer.NOT_ACCEPTED: not accepted,
            RightAnswer.NO_DOUBT: not self.comparison.doubts and agree,
        }[self.expected]

    @property
    def outcome(self) -> str:
        """The verdict and its doubts, in words."""
        return " but ".join([self.comparison.verdict, *self.comparison.doubts])


def as_config(benchmark: Benchmark) -> dict[str, Any]:
    """A suite that holds this one benchmark."""
    return {"benchmarks": [{"name": "selfcheck", **benchmark}]}


def _recording(comparison: Comparison, alpha: float, started: float) -> Recording:
    old, new, in_time = comparison.baseline.processes, comparison.candidate.processes, 0
    for processes in zip(old, new, strict=True):
        lasts = (process.samples[-1] for process in processes)
        in_time += max(s.started + s.seconds for s in lasts) - started <= DETECTION_SECONDS
    looks = range(Timing.processes, in_time + 1)
    return Recording([p.compared_work for p in old], [p.compared_work for p in new], looks, alpha)


def trials(
    kind: str, expected: RightAnswer, count: int, benchmark: Benchmark, truth: float | None = None
) -> Iterator[SelfCheckTrial]:
    """They share one warm-up. There are none if the workload needs a library that is absent."""
    with planned(as_config(benchmark), "selfcheck") as plan:
        started = time.time()
        attempt, _ = warm_up(plan)
        warmup_seconds = time.time() - started
        job = [sys.executable, str(LAUNCHER), "rlbench.pipeline.jobs", Stage.MEASURE]
        job += [str(attempt.measure), "--log", str(attempt.folder / "measure.log")]
        for _ in range(count):
            started = time.time()
            subprocess.run(job, check=True)
            seconds = time.time() - started
            run_tasks(plan, [Stage.INTEGRITY])
            (comparison,) = results_of(plan).comparisons
            speedup, stopping = comparison.speedup, comparison.notes.stopping
            reason = comparison.baseline.notes.reason or comparison.candidate.notes.reason
            if comparison.candidate.status == Status.SKIPPED:
                print(f"{kind}: skipped, {reason}", file=sys.stderr)
                return
            if speedup is None or stopping is None:
                raise ChildProcessError(f"the self-check's workload failed: {reason}")
            recording = _recording(comparison, stopping.alpha, started)
            trial = SelfCheckTrial(
                kind, expected, comparison, speedup, seconds, recording, warmup_seconds, truth
            )
            line = (
                f"{kind}: {trial.outcome}, {speedup.value:.3f}× in {warmup_seconds + seconds:.1f} s"
            )
            print(line, file=sys.stderr)
            yield trial
