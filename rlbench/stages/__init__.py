"""One module for each rule. Snakemake's jobs and the one-off commands both run them from here.

A stage is given the record that it must write, and finds its instructions in that record's folder.
"""

from importlib import import_module
from pathlib import Path

from rlbench.model.codes import Stage

# By name, so that a job imports only what its own stage needs.
STAGES = {stage: f"{__name__}.{stage}" for stage in Stage}


def run_stage(stage: Stage, output: Path) -> int:
    """Run one stage in this process, and return its exit status."""
    return import_module(STAGES[stage]).run(output) or 0
