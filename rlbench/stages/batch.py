"""The batch stage: the warm-ups, timing and checks of several small experiments, in one job."""

from pathlib import Path

from rlbench.model.folders import Attempt
from rlbench.model.records import Batch
from rlbench.stages import run_stage
from rlbench.store.records import read_record, write_record


def run(output: Path) -> None:
    """Run a batch's stages. Each writes its own record, so a kill loses only the current one."""
    for stage, path in read_record(Attempt(output.parent).parts_of_its_batch, Batch).parts:
        run_stage(stage, Path(path))
    write_record(output, None)
