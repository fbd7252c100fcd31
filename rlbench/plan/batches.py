"""Joins many small experiments into few jobs, since starting a job takes longer than each does."""

from collections.abc import Iterator
from pathlib import Path

from rlbench.model.codes import Stage
from rlbench.model.records import Instructions
from rlbench.plan.tasks import Task

_SMALL_SECONDS = 0.1  # as `timing.seconds`
_LEAST_EXPERIMENTS, _MOST_IN_A_BATCH = 10, 25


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
