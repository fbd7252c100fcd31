"""The measure stage: the samples of one experiment."""

import shutil
from dataclasses import replace
from pathlib import Path

from rlbench.measure.sampling import Supervisor, measured
from rlbench.measure.seeds import Seeds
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
    if instructions.seeds:
        seeds = Seeds(instructions)
        record = seeds.gathered(attempt, lambda n: run_stage(Stage.SEED, seeds.kept.seed(n)))
    else:
        record = measured(attempt, instructions, Supervisor.run)
    write_record(attempt.measure, record)
    for index in range(len(record.arms)):
        shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)


def _run_on_node(attempt: Attempt, instructions: Instructions) -> None:
    """With the warm-ups, the checks and the profile, so that all of them see the same node."""
    with taking_turns(attempt.folder / "lock"):
        is_measured = try_record(attempt.measure, Measurement)
        if not (is_measured and try_record(attempt.integrity, Integrity)):
            attempt.integrity.unlink(missing_ok=True)
            instructions = _with_working_corpora(attempt, instructions)
            for index in [] if instructions.seeds else range(len(instructions.experiment.arms)):
                run_stage(Stage.WARMUP, attempt.warmup(index))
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
