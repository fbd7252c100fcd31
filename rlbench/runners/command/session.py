"""Answers a worker's requests for a command: it decides which runs to make, and checks them."""

from __future__ import annotations

import faulthandler
import os
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path

from rlbench.model import metrics
from rlbench.model.codes import Outputs
from rlbench.model.cut import UPDATES, Cut
from rlbench.model.observations import Difference, RunSummary, Sample
from rlbench.model.script import RunPlan, Script
from rlbench.probe import detach
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command import clock_only
from rlbench.runners.command.activity import turns_between
from rlbench.runners.command.clock_only import WatchedCounts
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.launcher import CommandLauncher
from rlbench.runners.command.lockstep_monitor import LockstepMonitor
from rlbench.runners.command.outputs import differences
from rlbench.runners.command.outputs.departures import Closeness
from rlbench.runners.command.outputs.differences import RunComparison
from rlbench.runners.command.outputs.weights import against_its_warm_up
from rlbench.runners.command.streams import Index, Stored, Trajectory, Writer
from rlbench.stats.health import memory_outlook
from rlbench.stats.training import steady_part
from rlbench.worker import messages as m
from rlbench.worker.devices import Device
from rlbench.worker.exceptions import PlainError
from rlbench.worker.files import file_digest
from rlbench.worker.gpu.driver import visible_gpus
from rlbench.worker.tracking.program import Program
from rlbench.workspace.workspace import Workspace

_LEAST_WORKING_SHARE = 0.95  # below it, the waits that pass during a slice's pause would show
_MOST_OFFERED = 6  # classes that might be its env; a warning has room for no more


class CommandSession:
    """The counterpart of `Session` for a command."""

    def __init__(
        self, request: m.SetUp, launch: m.Launch, program: Program, workspace: Workspace
    ) -> None:
        spec = request.spec
        device = Device("cuda" if spec.leaves_alone("device") else spec.device)
        if not spec.leaves_alone("device"):
            device.require_hardware()
        faulthandler.unregister(signal.SIGUSR1)  # where the worker waits is of no interest
        self._launcher = CommandLauncher(request, launch, program, workspace)
        self._is_the_warm_up, self._plan = request.plan is None, request.plan or RunPlan()
        self._launcher.environment.shims = self._plan.shims
        self._cut = self._plan.cut or Cut(self._launcher.command.max_steps)
        self._seed, self._reference = request.arguments.seed, request.reference
        self._outputs = os.path.join(launch.scratch, "outputs")  # of the latest run
        self._expected: m.Expected | None = None
        self._measures = request.measures
        self.built = m.Built(0.0, self._seed, self._seed, device.bus_id())
        if self._is_the_warm_up and self.built.gpu:  # a script chooses its GPUs itself
            bus_ids = tuple(each.bus_id for each in visible_gpus())
            self.built = replace(self.built, visible_gpus=bus_ids)

    def reference_run(self, request: m.ReferenceRun) -> m.KeptOutputs:
        """Watch the command and keep its outputs, for later runs to match."""
        detail = Detail.COMPARED if request.is_compared else Detail.WATCHED
        probe, path = ProbeSettings(detail, request.cut or self._cut), request.keep_in.path
        self._launcher.traced = request.statements
        probe = probe._replace(traces=bool(request.statements))
        watched = self._watch(self._seed, probe, path)
        cold_compile = watched.summary.readings.get(metrics.COMPILE)
        if self._launcher.environment.add_shims():
            watched = self._watch(self._seed, probe, path)
        if self._is_the_warm_up:
            watched = self._in_its_own_unit(watched, probe, path)
        script = self._script(watched, has_weights=bool(_index(path).learners))
        script = replace(script, compile_seconds=cold_compile)
        if self._is_the_warm_up and script.is_clock_only and not request.only_looks:
            script = self._checked(script, watched, path, detail)
        return m.KeptOutputs(watched.summary, file_digest(path), _index(path).opaque, script=script)

    def _in_its_own_unit(
        self, watched: RunFigures, probe: ProbeSettings, outputs: str
    ) -> RunFigures:
        """The first run did not know its unit. Watch another if that has changed its cut."""
        self._plan = replace(self._plan, unit=watched.unit)
        cut = Cut(int(watched.record.readings.get(metrics.MAX_STEPS, 0)))
        lacks_cut_points = watched.unit == UPDATES and watched.record.notes.has_compiled_updates
        if not (watched.clock.is_cut and (watched.work < (cut.steps or 0) or lacks_cut_points)):
            return watched
        return self._watch(self._seed, probe._replace(cut=cut), outputs)

    def first_run(self, request: m.FirstRun) -> m.Sampled:
        """Time a process's first run, and check it against the reference."""
        self._expected, plan = request.expected, self._plan
        run = self._time(self._seed)
        difference = self._against_reference(run.sample)
        if self._measures and plan.is_clock_only and not plan.is_compiled:
            # The times of single steps and resets take a run that records them.
            seen = self._run(self._seed, ProbeSettings(Detail.TIMED, self._cut)).summary.health
            times = replace(
                run.health, step_times=seen.step_times, reset_seconds=seen.reset_seconds
            )
            run = replace(run, health=times)
        return m.Sampled(run, False, difference)

    def sample(self, request: m.TakeSample) -> m.Sampled:
        """Time one run. It is checked here unless it has a fresh seed."""
        seed, keep_in = request.runs.fresh_seed, request.keep_in.path if request.keep_in else None
        sample = self._time(self._seed if seed is None else seed, keep_in).sample
        sample.run_seed = seed
        difference = self._against_reference(sample) if seed is None else None
        return m.Sampled(RunSummary(sample), False, difference)

    def lockstep_run(self, request: m.LockstepRun) -> None:
        """Watch the command as it leads or follows another, and keep its outputs."""
        probe = ProbeSettings(Detail.COMPARED, self._cut, lockstep=request.role)
        self._watch(
            self._seed, probe, request.outputs, LockstepMonitor(request.role, request.leads)
        )

    def look_ahead(self, request: m.LookAhead) -> m.Lengthening:
        """See how its cycles go on after the cut."""
        run = self._run(self._seed, ProbeSettings(Detail.WATCHED, request.cut))
        steady = steady_part(run.timeline)
        return m.Lengthening(run.work, (steady and steady.lengthening) or 1.0)

    def finish(self) -> m.ProcessSummary:
        """Return the peak memory over all runs."""
        peak = self._launcher.peak_rss_bytes or None
        return m.ProcessSummary(metrics.readings_of({metrics.PEAK_RSS: peak}))

    def _run(
        self,
        seed: int,
        probe: ProbeSettings,
        outputs: str | None = None,
        lockstep: LockstepMonitor | None = None,
    ) -> RunFigures:
        command, plan = self._launcher.command, self._plan
        probe = probe._replace(unit=plan.unit)
        record = self._launcher.record(seed, probe, outputs or self._outputs, lockstep)
        clock = None if lockstep else command.clock  # such a run may be ended before any step
        return RunFigures(record, clock, command.steps, plan.is_mostly_unseen)

    def _watch(
        self, seed: int, probe: ProbeSettings, outputs: str, lockstep: LockstepMonitor | None = None
    ) -> RunFigures:
        """Make a watched run, and add to the index of its outputs what follows from its record."""
        watched = self._run(seed, probe, outputs, lockstep)
        is_counted_by = self._plan.is_clock_only or clock_only.is_called_for(watched)
        index = _index(outputs)
        index = index._replace(
            trajectories=_with_their_purposes(index.trajectories, watched),
            updates_overlap=watched.activity.updates_overlap,
            longest_round=watched.activity.longest_round,
            unit=watched.unit,
            has_rewards=all(each.has_rewards for each in watched.record.groups),
            is_mostly_unseen=watched.is_mostly_unseen,
            counted=WatchedCounts.of(watched).plain() if is_counted_by and not lockstep else None,
        )
        with open(outputs, "ab") as file:
            Writer(file).end_with(index)
        return watched

    def _script(self, watched: RunFigures, has_weights: bool) -> Script:
        environment, record = self._launcher.environment, watched.record
        working_share = record.readings.get(metrics.WORKING_SHARE, 1.0)
        visible = enumerate(self.built.visible_gpus)
        cut_at = int(record.readings.get(metrics.MAX_STEPS, 0)) or None
        return Script(
            watched.clock.kind,
            environment.python,
            waits=environment.spins or working_share < _LEAST_WORKING_SHARE,
            is_mostly_unseen=watched.is_mostly_unseen,
            unit=watched.unit,
            is_compiled=clock_only.is_compiled(watched),
            needs_watched_counts=clock_only.is_needed(watched),
            is_clock_only=clock_only.is_called_for(watched),
            shims=environment.shims,
            classes_that_step=sorted(set(record.notes.classes_that_step))[:_MOST_OFFERED],
            updates=watched.activity.updates,
            has_weights=has_weights,
            max_steps=cut_at if self._launcher.command.finds_its_cut else None,
            is_cut=watched.clock.is_cut,
            statements_run=self._launcher.statements_run(),
            switches=record.notes.switches,
            rewards_unseen=record.notes.rewards_unseen,
            unsupported=record.notes.unsupported,
            gpus=[bus_id for at, bus_id in visible if at in record.notes.gpus],
        )

    def _checked(self, script: Script, watched: RunFigures, outputs: str, detail: Detail) -> Script:
        """Clock-only runs take the watched run's counts, so one more must show that it repeats."""
        steps = script.max_steps or self._cut.steps
        if script.needs_watched_counts:  # in the same detail, or it would be another program
            probe = ProbeSettings(detail, Cut(steps))
        elif steps:
            probe = ProbeSettings(Detail.TIMED, Cut(min(steps, detach.SAMPLE_STEPS)))
        else:
            probe = ProbeSettings(Detail.SAMPLE)
        again = self._run(self._seed, probe)
        found = differences.compare(outputs, self._outputs, None)
        difference = found if found.outputs == Outputs.DIFFER and found.step else None
        if script.needs_watched_counts:
            if again.work != watched.work:
                raise PlainError(
                    f"it makes another number of {script.unit} in each run with the same seed, and "
                    "they are compiled or on a GPU, where counting would slow it; seed the script"
                )
            return replace(script, difference=difference)
        count = Path(self._launcher.folder, detach.CALLS)
        has_as_many = count.exists() and int(count.read_text()) == watched.activity.step_calls
        repeats = (watched.clock.is_cut or has_as_many) and not difference
        return replace(script, is_clock_only=repeats)

    def _time(self, seed: int, keep_in: str | None = None) -> RunSummary:
        run = self._timed_run(seed, keep_in)
        if (training := run.sample.training) and training.is_cut:
            outlook = memory_outlook(run.health.memory)
            run.sample.training = replace(training, memory_outlook=outlook)
        return run

    def _timed_run(self, seed: int, keep_in: str | None) -> RunSummary:
        plan = self._plan
        if not plan.is_clock_only:
            timed = self._run(seed, ProbeSettings(Detail.TIMED, self._cut), keep_in)
            if plan.updates and len(timed.clock.compiles):  # only a watched run sees optax's
                timed.summary.sample.counts.setdefault("updates", plan.updates)
            return timed.summary
        watched = self._reference if seed == self._seed else None
        if watched is None:
            watched = keep_in or self._outputs
            self._watch(seed, ProbeSettings(Detail.WATCHED, self._cut), watched)
        counts = WatchedCounts.from_plain(_index(watched).counted)
        cut = counts.cut(self._cut)
        probe = ProbeSettings(Detail.CLOCK_ONLY, cut, plan.is_compiled, unit=plan.unit)
        record = self._launcher.record(seed, probe, self._outputs)
        return counts.timed_by(record, self._launcher.command.clock)

    def _against_reference(self, sample: Sample) -> Difference | None:
        if (expected := self._expected) is None:
            return None
        found = None
        with differences.opened(expected.path, self._outputs) as (watched, timed):
            if self._plan.is_clock_only:
                files = watched.index.files, timed.index.files, bool(expected.tolerance)
                found = self._plan.difference or differences.of_files(*files)
            elif sample.digest != expected.digest:
                found = RunComparison(watched, timed, Closeness(expected.tolerance)).difference()
                if found.outputs == Outputs.IDENTICAL:  # but for where they were cut, or for dates
                    sample.digest, found = expected.digest, None
            if found and found.outputs == Outputs.DIFFER:
                return found
            return against_its_warm_up(watched, timed, Closeness(expected.tolerance)) or found


def _with_their_purposes(envs: list[Trajectory], run: RunFigures) -> list[Trajectory]:
    """Mark the envs that evaluate, if it is clear which those are."""
    turns = turns_between(run.record, run.training) if run.is_sure else {}
    turns = {at: each for at, each in turns.items() if not run.record.groups[at].are_copies}
    episodes = Counter(run.record.episodes["env"].tolist())
    return [
        each._replace(evaluates_at=turns.get(each.group), episodes=episodes[number])
        for number, each in enumerate(envs)
    ]


def _index(outputs: str) -> Index:
    with open(outputs, "rb") as file:
        return Stored(file).index
