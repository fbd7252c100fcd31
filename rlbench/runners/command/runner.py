"""How a supervisor warms up, samples, compares and profiles a command."""

import contextlib
import glob
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rlbench.locations import PROGRAMS_VARIABLE
from rlbench.measure.failure import Failure
from rlbench.measure.gpu_watch import GpuWatch
from rlbench.measure.process import Worker
from rlbench.measure.profiler.passes import Passes
from rlbench.measure.profiler.py_spy import PySpy
from rlbench.measure.profiler.stack_counts import CpuTimes, StackCounter
from rlbench.measure.runner import Rounds, Runner
from rlbench.measure.warming import WarmUp
from rlbench.model.codes import Doubt
from rlbench.model.commands import AUTO, COMMAND, Clock, filled, split
from rlbench.model.observations import Calibration, Carryover, Difference, GpuUse, Sample, TreeUse
from rlbench.model.profiles import Profile
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.specs import CaseSpec, Criteria, Experiment, Timing, Tolerance
from rlbench.runners.command import notes
from rlbench.stats.training import same_training
from rlbench.worker import messages as m
from rlbench.worker.profiling import Profiling
from rlbench.workspace.paths import with_real_folder

_FRESH_FILES_SECONDS = 0.01  # to renew a workspace
_MOST_PASSES = 16
_KNOCK_SECONDS = 0.002


class CommandWarmUp(WarmUp):
    """One run is all of it, since every run is its process's first."""

    def _steady_state(self, worker: Worker, cold: m.KeptOutputs) -> tuple[Calibration, Carryover]:
        return Calibration(cold.sample.seconds, cold.sample.untimed_seconds, False), Carryover()

    def _gpu_use(
        self, gpu: GpuWatch, worker: Worker, cold: m.KeptOutputs, found: Calibration
    ) -> GpuUse:
        start = cold.sample.started + cold.sample.untimed_seconds
        return gpu.use(start, start + cold.sample.seconds, cold.sample.seconds)

    def _may_be_sliced(self, tree: TreeUse, carryover: Carryover, cold: m.KeptOutputs) -> bool:
        is_on_the_cpu = self._arm.spec.device == "cpu" and not tree.uses_gpu
        return is_on_the_cpu and tree.keeps_busy and not (cold.script and cold.script.waits)

    def _set_up_span(self, built: m.Built, ended: float, cold: Sample) -> tuple[float, float]:
        return cold.started, cold.untimed_seconds

    def _uses_its_gpu(self, tree: TreeUse) -> bool:
        if (device := self._arm.spec.device).startswith("cuda") and not tree.uses_gpu:
            raise Failure(
                f"the case asks for {device}, but the command never used a GPU; "
                "pass it {device}, or remove `device`"
            )
        return tree.uses_gpu


class CommandPasses(Passes):
    """Each pass is one run, in processes that py-spy has yet to find."""

    def run(self) -> Profile:
        """Raises a Failure if the command or py-spy does not work."""
        if self._warm.script and self._warm.script.python:
            return super().run()
        return Profile(reason="the command runs no Python, and py-spy sees nothing else")

    @property
    def _has_a_loop(self) -> bool:
        return bool(self._warm.script and self._warm.script.clock == Clock.LOOP)

    def _shared_out(self, runs: int) -> tuple[int, int]:
        return min(runs, _MOST_PASSES), 1

    def _warm_up(self, worker: Worker) -> None:
        """A command was timed cold."""

    def _sample(self, worker: Worker, stacks: StackCounter, profiling: Profiling) -> None:
        """py-spy takes a moment to find a new process, so the command waits for it at a gate."""
        for path in (profiling.gate, profiling.knock):
            Path(path).unlink(missing_ok=True)
        deadline = time.monotonic() + self._arm.timeout
        worker.send(self._arm.without_replays(m.TakeSample(self._runs)))
        while not os.path.exists(profiling.knock):
            if worker.has_replied_within(_KNOCK_SECONDS):
                worker.reply()
                return
            if time.monotonic() > deadline:
                raise worker.timed_out(self._arm.timeout)
        knocked = time.time()
        with PySpy(worker.pid, self._rate) as py_spy:
            cpu, opened = CpuTimes(worker.pid), time.time()
            Path(profiling.gate).touch()
            sample = self._await_reply(worker, py_spy, cpu, deadline).sample
            seen_share = None
            if not profiling.waits_at_first_step:
                seen = max(sample.started + sample.seconds - opened, 1e-9)
                seen_share = seen / (seen + knocked - sample.started)
            stacks.add_command(py_spy.stop(), cpu, seen_share)


class CommandRunner(Runner):
    """The worker starts the workload anew for each run."""

    session = "rlbench.runners.command.session:CommandSession"
    judge = "rlbench.runners.command.outputs.judge:CommandJudge"
    has_lockstep, holds_the_workload, has_parts = True, False, False
    off_the_clock_doubt = Doubt.STARTUP_WORK
    warm_up, passes = CommandWarmUp, CommandPasses
    with_own_notes, adapted = staticmethod(notes.with_own_notes), staticmethod(notes.adapted)

    def may_be_cut(self, spec: CaseSpec) -> bool:
        """It may under any `max_steps`."""
        return bool(spec.args.get("max_steps"))

    def finds_its_cut(self, spec: CaseSpec) -> bool:
        """It does under `max_steps: auto`."""
        return str(spec.args.get("max_steps")).lower() == AUTO

    def variables(self, spec: CaseSpec, compile_cache: Path) -> dict[str, str]:
        """`uv run` would change the user's own environment to suit the arm."""
        found = {PROGRAMS_VARIABLE: str(compile_cache / "programs")}
        is_told_not_to = "UV_NO_SYNC" in os.environ | spec.environ
        if is_told_not_to or "--no-sync" in str(spec.args.get(COMMAND)):
            return found
        return found | {"UV_PROJECT_ENVIRONMENT": str(compile_cache / "uv")}

    def named_files(self, spec: CaseSpec) -> set[str]:
        """Return the files in `inputs`, and those on the command line."""
        return _named_by(spec)

    def why_unlike(self, arm: WarmupResult, baseline: WarmupResult) -> str | None:
        """They must count the same unit, on the same clock."""
        if arm.unit != baseline.unit:
            return f"it counts {arm.unit!r} but the baseline counts {baseline.unit!r}; give `steps`"
        if len({each.script and each.script.clock for each in (arm, baseline)}) > 1:
            return "the probe sees a training's loop in only one of the arms; set `clock: whole`"
        return None

    def plan_rounds(
        self,
        experiment: Experiment,
        arms: Mapping[int, Calibration],
        with_head_start: frozenset[int],
        cpu_is_shared: bool,
        is_sliced: bool,
    ) -> Rounds:
        """A sample is one run, and there are as many as fit."""
        timing = experiment.timing
        longest = max(arm.run_seconds + arm.overhead_seconds for arm in arms.values())
        fitting = int(timing.seconds / timing.processes / (longest + _FRESH_FILES_SECONDS))
        count = 1 if experiment.is_judged_by_seeds else timing.samples or max(fitting, 1)
        return Rounds(count, dict.fromkeys(arms, m.Runs()), dict.fromkeys(arms, 0))

    def first_runs_count(
        self, timing: Timing, arms: Sequence[tuple[WarmupResult, Sequence[TimedProcess]]]
    ) -> bool:
        """All runs are alike, but a first one does not have a fresh seed."""
        return not timing.fresh_inputs

    def compare(self, old: Path, new: Path, tolerance: Tolerance | None) -> Difference:
        """Find the first difference, in the order of time, and then file by file."""
        from rlbench.runners.command.outputs import differences  # planning must not wait for NumPy

        return differences.compare(old, new, tolerance)

    def weigh(self, criteria: Criteria, arms: Sequence[tuple[WarmupResult, Sample]]) -> None:
        """A comparison judges the time for the same training."""
        is_unseen = any(warm.script and warm.script.is_mostly_unseen for warm, _ in arms)
        samples = [sample for _, sample in arms]
        works = same_training(samples, is_unseen, bool(criteria.learning), criteria.compares_values)
        for sample, work in zip(samples, works, strict=True):
            sample.work, sample.work_seconds = work


def _named_by(spec: CaseSpec) -> set[str]:
    """The files that a command's case asks for, in `inputs` or on its command line."""
    found = [
        path
        for pattern in spec.inputs
        for path in ([pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True))
    ]
    any_seed = "\0"
    values = {"device": spec.device, **spec.args, "seed": any_seed}
    words = [filled(word, values) for word in split(spec.args.get("command", ""))[1]]
    for name in _possible_files(words):
        found += filter(os.path.isfile, glob.glob(glob.escape(name).replace(any_seed, "*")))
    return {with_real_folder(os.path.abspath(path)) for path in found}


def _possible_files(words: list[str]) -> Iterator[str]:
    """A word may be a whole line for `sh -c`, a `--name=PATH`, or the module after `-m`."""
    parts = list(words)
    for word in words:
        with contextlib.suppress(ValueError):
            parts += shlex.split(word)
    for before, part in zip(["", *parts[:-1]], parts, strict=True):
        yield part.rpartition("=")[2]
        if before == "-m":
            module = part.replace(".", os.sep)
            yield from (f"{module}.py", os.path.join(module, "__main__.py"))


RUNNER = CommandRunner()
