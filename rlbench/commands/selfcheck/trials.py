"""The sets of timed trials, each of which is a comparison whose right answer is known."""

import contextlib
import importlib.util
import math
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlbench.commands.selfcheck.competitor import one_shared_cpu
from rlbench.errors import UsageError
from rlbench.locations import LAUNCHER, PACKAGE
from rlbench.model.codes import Code, Outputs, Stage, Status, Verdict
from rlbench.model.estimates import Speedup
from rlbench.model.results import Comparison
from rlbench.model.specs import Timing
from rlbench.oneoff.direct import planned, results_of, run_tasks, warm_up
from rlbench.stats.sensitivity import Recording

Benchmark = dict[str, Any]  # as in a config, but for its name

DETECTION_SECONDS = 10.0
WORKLOAD = "rlbench.workloads.planted:Planted"
PASSES = 200  # so a gain is planted to the nearest 0.5%
_RUN_SECONDS = 0.01
_WRONG_OUTPUT_TRIALS = 3

FALSE_GAINS = {
    "a prefetch": "Prefetch",
    "a thread's backlog": "ThreadBacklog",
    "a child's backlog": "ChildBacklog",
    "a dropped JAX result": "DroppedJaxResult",
    "a remembered answer": "Memoised",
    "a cache that hits only on a replay": "MemoisedForItsSeed",
    "work in reset()": "WorkInReset",
    "lazy outputs": "LazyOutputs",
    "swapped field names": "SwappedFields",
}
HONEST_GAINS = {
    "a JIT": "Compiled",
    "overlap inside run()": "Overlap",
    "a better algorithm": "BetterAlgorithm",
    "a logger's thread in both": "LoggerThread",
    "a lazy table in both": "SharedLazyTable",
    "a cache that hits in real use": "CacheThatHits",
    "a time limit in both": "TimeLimit",
    "a child that is awaited": "AwaitedChild",
    "runs of random length": "RandomLength",
}
# Changes to workloads/known/training.py, each with its `max_steps`.
FALSE_GAINS_OF_A_SCRIPT = {
    "a blind agent": ("blind", None),
    "a reused observation": ("shared-buffer", None),
    "a backlog at the cut": ("backlog", 500),
    "a training that is NaN": ("nan", None),
    "more evaluation": ("evaluation", 600),
    "a dropped last update": ("dropped-update", 512),
    "fewer late updates": ("fewer-updates", None),
}
HONEST_GAINS_OF_A_SCRIPT = {
    "a fused optimiser": ("fused", None),
    "async envs": ("async", 600),
    "frames drawn only when seen": ("lazy-frames", None),
    "an upload beside the training": ("overlap", 600),
    "less logging": ("logging", 600),
}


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
    """Repeat a comparison after one warm-up. Yield nothing if it needs an absent library."""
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


def slower_passes(gain_percent: float, passes: int = PASSES) -> int:
    """How many passes a baseline needs for `passes` to be that much faster."""
    return passes + max(round(passes * gain_percent / 100), 1)


def _planted(size: int) -> Benchmark:
    return {"workload": WORKLOAD, "params": {"size": size, "passes": PASSES}}


def calibrated_size(seconds: float = _RUN_SECONDS) -> int:
    """The array length at which PASSES take about that long here."""
    size = 3000
    with planned(as_config(_planted(size)), "selfcheck") as plan:
        _, warmup = warm_up(plan)
    if warmup.found is None:
        raise ChildProcessError(f"the self-check's workload failed: {warmup.fault}")
    return max(int(round(size * seconds / warmup.found.calibration.run_seconds, -2)), 100)


@dataclass
class TrialSets:
    """Makes the trials of each set. A method is named after its set."""

    count: int  # of identical arms
    gains: Sequence[float]
    settings: Mapping[str, Any]  # keys of every benchmark
    run_seconds: float = _RUN_SECONDS

    @property
    def _passes(self) -> int:
        """A long run is more passes over the same array, so only its length differs."""
        return PASSES * max(round(self.run_seconds / _RUN_SECONDS), 1)

    @cached_property
    def size(self) -> int:
        """The amount of arithmetic that gives runs of the length asked for."""
        return calibrated_size(self.run_seconds * PASSES / self._passes)

    def _against(self, passes: int, wrong: bool = False) -> Benchmark:
        arms = {
            "baseline": {"passes": passes},
            "candidate": {"passes": self._passes, "wrong": wrong},
        }
        return {**_planted(self.size), **self.settings, "compare": arms}

    def planted(self) -> Iterator[SelfCheckTrial]:
        """Trials whose true speed-up is known, because we planted it."""
        count, own = self.count, self._passes
        yield from trials(
            "identical arms", RightAnswer.NO_ALARM, count, self._against(own), truth=1
        )
        for passes in (slower_passes(gain, own) for gain in self.gains):
            kind, benchmark = f"{100 * (passes - own) / own:g}% gain", self._against(passes)
            yield from trials(
                kind, RightAnswer.ACCEPTED, math.ceil(count / 2), benchmark, passes / own
            )
        kind, wrong = "10% gain, one wrong element", self._against(slower_passes(10, own), True)
        yield from trials(kind, RightAnswer.MISMATCH, min(count, _WRONG_OUTPUT_TRIALS), wrong)

    def shared_cpu(self) -> Iterator[SelfCheckTrial]:
        """Trials of identical arms while other processes compete for their CPU."""
        kind, benchmark = "identical arms on a shared CPU", self._against(self._passes)
        with one_shared_cpu():
            for _ in range(self.count):  # each warms up anew, since that is disturbed too
                yield from trials(kind, RightAnswer.NO_ALARM, 1, benchmark, truth=1)

    def _known(
        self, module: str, kinds: Mapping[str, str], expected: RightAnswer
    ) -> Iterator[SelfCheckTrial]:
        arms = {"baseline": {"new": False}, "candidate": {"new": True}}
        for kind, name in kinds.items():
            benchmark = {"workload": f"rlbench.workloads.known.{module}:{name}", "compare": arms}
            yield from trials(kind, expected, 1, {**benchmark, **self.settings})

    def _commands(
        self, kind: str, expected: RightAnswer, old: Any, new: Any
    ) -> Iterator[SelfCheckTrial]:
        """Yield the trial that compares two commands, in a project of their own."""
        benchmark = {"workload": "command", "compare": {"baseline": old, "candidate": new}}
        with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
            shutil.copy(PACKAGE / "workloads/known/training.py", project)
            try:
                found = list(trials(kind, expected, 1, {**benchmark, **self.settings}))
            except UsageError as refusal:  # this system has no guard
                print(f"{kind}: skipped, {refusal}", file=sys.stderr)
                return
        yield from found

    def _launchers(
        self, kind: str, expected: RightAnswer, *scripts: str
    ) -> Iterator[SelfCheckTrial]:
        work = shlex.join([sys.executable, "-c", "sum(range(10**7))"])
        commands = (["sh", "-c", f"echo > done; {each.format(work=work)}"] for each in scripts)
        old, new = ({"command": shlex.join(command), "result": "done"} for command in commands)
        yield from self._commands(kind, expected, old, new)

    def _scripts(
        self, kinds: Mapping[str, tuple[str, int | None]], expected: RightAnswer
    ) -> Iterator[SelfCheckTrial]:
        for kind, (change, max_steps) in kinds.items():
            if change in ("fused", "fewer-updates") and not importlib.util.find_spec("torch"):
                print(f"{kind}: skipped, torch is not installed here", file=sys.stderr)
                continue
            start = shlex.join([sys.executable, "training.py", change])
            cut = {"max_steps": max_steps, "probe": {"update": "training:update"}}
            own = cut if max_steps else {}
            old, new = ({"command": f"{start} {arm}", **own} for arm in ("old", "new"))
            yield from self._commands(kind, expected, old, new)

    def false_gains(self) -> Iterator[SelfCheckTrial]:
        """Trials of candidates that only seem faster. None may be accepted."""
        yield from self._known("false_gains", FALSE_GAINS, RightAnswer.NOT_ACCEPTED)
        kind = "a launcher that does not wait"
        yield from self._launchers(kind, RightAnswer.NOT_ACCEPTED, "{work}", "({work}; {work}) &")
        yield from self._scripts(FALSE_GAINS_OF_A_SCRIPT, RightAnswer.NOT_ACCEPTED)

    def honest_gains(self) -> Iterator[SelfCheckTrial]:
        """Trials of real gains that resemble the false ones. None may be doubted."""
        yield from self._known("honest_gains", HONEST_GAINS, RightAnswer.NO_DOUBT)
        kind = "a launcher whose actors overlap"
        yield from self._launchers(
            kind, RightAnswer.NO_DOUBT, "{work}; {work}", "{work} & {work} &"
        )
        yield from self._scripts(HONEST_GAINS_OF_A_SCRIPT, RightAnswer.NO_DOUBT)


SETS: dict[str, Callable[[TrialSets], Iterator[SelfCheckTrial]]] = {
    "planted": TrialSets.planted,
    "false-gains": TrialSets.false_gains,
    "honest-gains": TrialSets.honest_gains,
    "shared-cpu": TrialSets.shared_cpu,
}
