"""The seed stage: one training of each arm under `outputs: learning`, all on one machine."""

from pathlib import Path

from rlbench.measure.sampling import measured
from rlbench.model.codes import Stage
from rlbench.model.folders import Attempt
from rlbench.model.records import Instructions, Measurement, Warmup
from rlbench.stages import run_stage
from rlbench.store.files import taking_turns
from rlbench.store.records import read_record, try_record, write_record


def run(output: Path) -> None:
    """Time the seed that `output` names. On a cluster, the first such job does the warm-ups."""
    kept = Attempt(output.parent)
    instructions = read_record(kept.instructions, Instructions)
    with taking_turns(output.with_suffix(".lock")):
        if output == kept.seed(None):
            for index in range(len(instructions.experiment.arms)):
                if not try_record(kept.warmup(index), Warmup):
                    run_stage(Stage.WARMUP, kept.warmup(index))
            write_record(output, None)
        elif not try_record(output, Measurement):
            number = int(output.stem.rpartition("-")[2])
            write_record(output, measured(kept, instructions, lambda by: by.run_one_seed(number)))
