"""The measure stage: the samples of one experiment. On a cluster it is the only job submitted."""

import contextlib
import fcntl
import shutil
import time
from dataclasses import replace
from pathlib import Path

from rlbench.measure.environment import conditions
from rlbench.measure.machine import fingerprint_for, node_id
from rlbench.measure.sampling import Supervisor
from rlbench.model.codes import Stage
from rlbench.model.folders import Attempt, Corpus
from rlbench.model.records import (
    CorpusInstructions,
    Instructions,
    Integrity,
    MadeCorpus,
    Measurement,
)
from rlbench.stages import run_stage
from rlbench.store.records import read_record, try_record, write_record


def run(output: Path) -> None:
    """Time an attempt's arms. On a cluster's node, also warm them up and check them."""
    attempt = Attempt(output.parent)
    instructions = read_record(attempt.instructions, Instructions)
    if instructions.experiment.site:
        _run_on_node(attempt, instructions)
    else:
        _measure(attempt, instructions)


def _measure(attempt: Attempt, instructions: Instructions) -> None:
    experiment, started = instructions.experiment, time.time()
    before = conditions(experiment)  # an edit while it runs is not what measured
    supervisor = Supervisor(attempt, instructions)
    stopping = supervisor.run()
    machine, arms = fingerprint_for(experiment), supervisor.records()
    record = Measurement(
        before,
        machine,
        node_id(),
        started,
        time.time(),
        stopping,
        arms,
        supervisor.timing,
        supervisor.turns.slice_seconds,
    )
    write_record(attempt.measure, record)
    for index in range(len(arms)):
        shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)


def _run_on_node(attempt: Attempt, instructions: Instructions) -> None:
    """With the warm-ups, the checks and the profile, so that all of them see the same node."""
    with (attempt.folder / "lock").open("a") as lock:
        # A job whose Snakemake was killed may still be at work here.
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        is_measured = try_record(attempt.measure, Measurement)
        if not (is_measured and try_record(attempt.integrity, Integrity)):
            attempt.integrity.unlink(missing_ok=True)
            instructions = _with_working_corpora(attempt, instructions)
            for index in range(len(instructions.experiment.arms)):
                run_stage(Stage.WARMUP, attempt.warmup(index))
            _measure(attempt, instructions)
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
