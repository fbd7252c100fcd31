"""The measure stage: the samples of one experiment."""

import shutil
from dataclasses import replace
from pathlib import Path

from rlbench.measure.machine import fingerprint_for, node_id
from rlbench.measure.sampling import Supervisor, measured
from rlbench.measure.seeds import LearningSeeds
from rlbench.measure.unchanged import arm_to_watch, is_unchanged
from rlbench.model.codes import Stage, Status, StopReason
from rlbench.model.estimates import Stopping
from rlbench.model.folders import Attempt, Corpus
from rlbench.model.records import (
    CorpusInstructions,
    Fault,
    Instructions,
    Integrity,
    MadeCorpus,
    Measurement,
    TimedArm,
    Warmup,
)
from rlbench.model.specs import Experiment
from rlbench.stages import run_stage
from rlbench.stats.intervals import ALPHA
from rlbench.store.files import taking_turns
from rlbench.store.records import read_record, try_record, write_record


def run(output: Path) -> None:
    """Time an attempt's arms. On a cluster's node, also warm them up and check them."""
    attempt = Attempt(output.parent)
    instructions = read_record(attempt.instructions, Instructions)
    if instructions.experiment.site:
        _run_on_node(attempt, instructions)
    else:
        measure(attempt, instructions)


def measure(attempt: Attempt, instructions: Instructions) -> None:
    """Write the attempt's record of its timed runs."""
    if instructions.experiment.looks_first:
        if record := _if_unchanged(attempt, instructions):
            return write_record(attempt.measure, record)
        instructions = replace(
            instructions, experiment=replace(instructions.experiment, looks_first=None)
        )
        _warm_up(attempt, instructions)
    if instructions.seeds:
        seeds = LearningSeeds(instructions)
        record = seeds.gathered(attempt, lambda n: run_stage(Stage.SEED, seeds.kept.seed(n)))
    elif is_unchanged(
        experiment := instructions.experiment, warmups := _warmups(attempt, experiment)
    ):
        record = _untimed(experiment, warmups)
    else:
        record = measured(attempt, instructions, Supervisor.run)
    write_record(attempt.measure, record)
    for index in range(len(record.arms)):
        shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)


def _warmups(attempt: Attempt, experiment: Experiment) -> list[Warmup]:
    return [read_record(attempt.warmup(index), Warmup) for index in range(len(experiment.arms))]


def _warm_up(attempt: Attempt, instructions: Instructions) -> None:
    """Warm up all arms within this job."""
    home = Attempt(Path(instructions.seeds)) if instructions.seeds else attempt
    write_record(home.instructions, instructions)
    for index in range(len(instructions.experiment.arms)):
        if home == attempt or not try_record(home.warmup(index), Warmup):
            run_stage(Stage.WARMUP, home.warmup(index))


def _if_unchanged(attempt: Attempt, instructions: Instructions) -> Measurement | None:
    """Answer from one watched run, unless that fails or uses a file in which the arms differ."""
    experiment = instructions.experiment
    run_stage(Stage.WARMUP, attempt.warmup(watched := arm_to_watch(experiment)))
    warmup = read_record(attempt.warmup(watched), Warmup)
    warmups = [replace(warmup, facts={}, corpora=[])]
    warmups.insert(watched, warmup)
    if not is_unchanged(experiment, warmups):
        attempt.warmup(watched).unlink()
        return None
    write_record(attempt.warmup(1 - watched), warmups[1 - watched])
    return _untimed(experiment, warmups)


def _untimed(experiment: Experiment, warmups: list[Warmup]) -> Measurement:
    fault = Fault(
        Status.SKIPPED, "there is nothing to time, since it uses no file that has changed"
    )
    arms = [TimedArm(each.facts, fault) for each in warmups]
    where = fingerprint_for(experiment), node_id()
    when = min(each.started for each in warmups), max(each.finished for each in warmups)
    stopping = Stopping(0, ALPHA, StopReason.UNCHANGED)
    return Measurement(warmups[0].conditions, *where, *when, stopping, arms, experiment.timing)


def _run_on_node(attempt: Attempt, instructions: Instructions) -> None:
    """Also run the warm-ups, the checks and the profile, so that all of them see the same node."""
    with taking_turns(attempt.folder / "lock"):
        is_measured = try_record(attempt.measure, Measurement)
        if not (is_measured and try_record(attempt.integrity, Integrity)):
            attempt.integrity.unlink(missing_ok=True)
            instructions = _with_working_corpora(attempt, instructions)
            if not (instructions.seeds or instructions.experiment.looks_first):
                _warm_up(attempt, instructions)
            measure(attempt, instructions)
            run_stage(Stage.INTEGRITY, attempt.integrity)
        if instructions.profiles:
            run_stage(Stage.PROFILE, attempt.profile)


def _with_working_corpora(attempt: Attempt, instructions: Instructions) -> Instructions:
    """A corpus that the login node could not make may need this node's device or libraries."""
    folders = {folder: folder for by_seed in instructions.corpora for folder in by_seed.values()}
    for folder in folders:
        shared = Corpus(Path(folder))
        if read_record(shared.record, MadeCorpus).fault:
            own = Corpus(shared.folder / f"{attempt.folder.parent.name}-{attempt.folder.name}")
            write_record(own.instructions, read_record(shared.instructions, CorpusInstructions))
            run_stage(Stage.CORPUS, own.record)
            folders[folder] = str(own.folder)
    corpora = [{s: folders[f] for s, f in by_seed.items()} for by_seed in instructions.corpora]
    if corpora != instructions.corpora:
        instructions = replace(instructions, corpora=corpora)
        write_record(attempt.instructions, instructions)
    return instructions
