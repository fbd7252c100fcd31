"""Says what is being measured, how much is left, and about how long that will take."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rlbench.model.codes import Stage
from rlbench.model.labels import roughly
from rlbench.plan.planner import Plan
from rlbench.plan.tasks import Task
from rlbench.report.escaping import as_line

if TYPE_CHECKING:
    import rich.progress

_ACTIVITIES = {
    Stage.PREPARE: "Preparing a checkout, a build or a Python",
    Stage.WARMUP: "Warming up",
    Stage.SEED: "Warming up",
    Stage.MEASURE: "Measuring",
    Stage.BATCH: "Measuring small cases, up to",
    Stage.PROFILE: "Profiling",
}
_WARMUPS_PER_MEASUREMENT = 2  # how much longer an arm's timing usually takes than its warm-up


def _weight(task: Task) -> int:
    if task.parts:
        return sum(map(_weight, task.parts))
    return len(task.arms) * (_WARMUPS_PER_MEASUREMENT if task.stage == Stage.MEASURE else 1)


class Progress:
    """A bar in a terminal, and otherwise a line for each step. Both go to standard error."""

    def __init__(
        self, plan: Plan, clock: Callable[[], float] = time.monotonic, in_jobs: bool = False
    ) -> None:
        tasks = plan.jobs if in_jobs else plan.tasks
        self._tasks = {path: task for path, task in tasks.items() if task.stage in _ACTIVITIES}
        self._labels, self._clock = plan.labels, clock
        self._total = sum(map(_weight, self._tasks.values()))
        self._begun = self._weight_done = 0
        self._first_timed_at: float | None = None
        self._bar: rich.progress.Progress | None = None

    def started(self, output: Path) -> None:
        """Show that the job which writes this file has begun."""
        task = self._tasks.get(output)
        if task is None:
            return
        self._begun += 1
        if _weight(task) and self._first_timed_at is None:
            self._first_timed_at = self._clock()
        arm = next(iter(task.arms)) if task.stage == Stage.WARMUP else None
        doing = f"{_ACTIVITIES[task.stage]} {self._labels.get((task.experiment, arm), '')}"
        self._show(f"[{self._begun} of {len(self._tasks)}{self._time_left()}] {as_line(doing)}")

    def finished(self, output: Path) -> None:
        """Count the job which writes this file as done."""
        if task := self._tasks.get(output):
            self._weight_done += _weight(task)

    def _time_left(self) -> str:
        if not self._weight_done or self._first_timed_at is None:
            return ""
        pace = (self._clock() - self._first_timed_at) / self._weight_done
        return f", about {roughly(pace * (self._total - self._weight_done))} left"

    def _show(self, line: str) -> None:
        if not sys.stderr.isatty():
            print(line, file=sys.stderr, flush=True)
            return
        bar = self._bar = self._bar or _started_bar(self._total)
        bar.update(bar.task_ids[0], description=line, completed=self._weight_done, refresh=True)

    def close(self) -> None:
        """Take the progress bar off the terminal."""
        if self._bar:
            self._bar.stop()
            self._bar = None


def _started_bar(total: int) -> "rich.progress.Progress":
    from rich import console, progress

    bar = progress.Progress(
        progress.BarColumn(20),
        progress.TextColumn("{task.description}", markup=False),
        console=console.Console(stderr=True),
        auto_refresh=False,  # a thread that redraws would run beside the timing
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    bar.start()
    bar.console.show_cursor()  # a kill would leave it hidden
    return bar
