"""The tasks that are left to do, and the jobs that Snakemake gets for them.

Many small experiments share one job, since starting a job takes longer than each of them does.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from rlbench.model.codes import Stage
from rlbench.model.records import Instructions

_SMALL_SECONDS = 0.1  # as `timing.seconds`
_LEAST_EXPERIMENTS, _MOST_IN_A_BATCH = 10, 25


@dataclass(frozen=True)
class Task:
    """One run of a stage."""

    stage: Stage
    output: Path
    inputs: list[Path]  # the outputs of other tasks; what is finished is never named
    experiment: str | None = None  # its key
    arms: Collection[int] = ()  # those that it times
    follows_waves: bool = False  # it also waits for the last wave of seeds
    parts: tuple["Task", ...] = ()  # of a batch


def _is_small(instructions: Instructions) -> bool:
    experiment = instructions.experiment
    is_plain = not (experiment.site or instructions.profiles or instructions.seeds)
    return is_plain and experiment.timing.seconds <= _SMALL_SECONDS


def _batch(tasks: list[Task]) -> Task:
    """Join tasks under the name of the last measure task. Each experiment keeps its own records."""
    lead = next(task for task in reversed(tasks) if task.stage is Stage.MEASURE)
    own = {task.output for task in tasks}
    inputs = dict.fromkeys(path for task in tasks for path in task.inputs if path not in own)
    output = lead.output.with_name("batch.json")
    return Task(Stage.BATCH, output, list(inputs), lead.experiment, parts=tuple(tasks))


def jobs_of(tasks: dict[Path, Task], unfinished: dict[str, Instructions]) -> Iterator[Task]:
    """The tasks as Snakemake gets them."""
    to_time = (task.experiment for task in tasks.values() if task.stage is Stage.MEASURE)
    small = [key for key in to_time if key and _is_small(unfinished[key])]
    small = small if len(small) >= _LEAST_EXPERIMENTS else []
    numbers = {key: place // _MOST_IN_A_BATCH for place, key in enumerate(small)}
    batches: dict[int, list[Task]] = {}
    for task in tasks.values():
        if task.experiment in numbers:
            batches.setdefault(numbers[task.experiment], []).append(task)
        else:
            yield task
    yield from map(_batch, batches.values())
