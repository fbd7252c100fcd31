"""The wave stage: which seeds go to a cluster next, from those that have come back."""

from pathlib import Path

from rlbench.measure.seeds import LearningSeeds
from rlbench.model.folders import Attempt
from rlbench.model.records import Instructions, Wave
from rlbench.stages.measure import measure
from rlbench.store.records import read_record, write_record


def run(output: Path) -> None:
    """Name the next seeds, or join them if none is needed. A profile leaves that to its own job."""
    attempt = Attempt(output.parent)
    instructions = read_record(attempt.instructions, Instructions)
    seeds = LearningSeeds(instructions).next_wave()
    if not (seeds or instructions.profiles):
        measure(attempt, instructions)
    write_record(output, Wave(seeds))
