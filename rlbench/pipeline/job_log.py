"""Shows progress in place of Snakemake's job log, which still goes to its file in full."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snakemake.logging import get_event, logger
from snakemake.settings.enums import Quietness
from snakemake_interface_logger_plugins.common import LogEvent

from rlbench.locations import RESULTS
from rlbench.model.codes import Stage
from rlbench.plan.planner import Plan
from rlbench.report.progress import Progress

_OUR_RULES = {*Stage, "timed", "deliver", "regenerate"}


class JobLog(logging.Handler):
    """Turns Snakemake's log records into progress."""

    def __init__(self, workflow: Any, executes: Callable[[], bool]) -> None:
        super().__init__()
        self._workflow, self._executes = workflow, executes
        self._progress: Progress | None = None
        self._outputs: dict[int, Path] = {}  # by job id
        self._is_summing_up = False
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler":  # a logger plugin's stream is left alone
                handler.addFilter(self._is_shown)
                logger.handlers.insert(0, self)  # first, to clear the bar before an error
                break

    @property
    def _is_replaced(self) -> bool:
        """Snakemake's log stays in a dry run, under --verbose, and among someone else's rules."""
        workflow = self._workflow
        is_ours = all(rule.name in _OUR_RULES for rule in workflow.rules)
        return is_ours and self._executes() and not workflow.output_settings.verbose

    @property
    def _is_quiet(self) -> bool:
        return bool(
            {Quietness.ALL, Quietness.PROGRESS} & set(self._workflow.output_settings.quiet or ())
        )

    def say(self, lines: str) -> None:
        """Print to the terminal, unless the run is to be quiet."""
        if not self._is_quiet:
            print(lines, end="", file=sys.stderr, flush=True)

    def follow(self, plan: Plan) -> None:
        """Start showing this plan's progress, and say where the full log is."""
        if self._is_replaced and not self._is_quiet:
            self._progress = Progress(plan, in_jobs=True)
            for file in self._workflow.logger_manager.get_logfile():
                # As `reproduce` sets it, when it runs us in another folder than the user's.
                path = os.path.abspath(file) if RESULTS.is_absolute() else os.path.relpath(file)
                print(f"Log: {path}", file=sys.stderr, flush=True)

    def _is_shown(self, record: logging.LogRecord) -> bool:
        if not self._is_replaced:
            return True
        if self._is_summing_up:  # that job fails on purpose, to set the exit status
            return False
        # Making a conda environment takes minutes, and -p asks for the commands.
        asked_for = record.module == "conda" or get_event(record) == LogEvent.SHELLCMD
        return asked_for or record.levelno >= logging.WARNING

    def emit(self, record: Any) -> None:
        """Turn one of Snakemake's events into progress."""
        event = get_event(record)
        if event == LogEvent.JOB_INFO and record.rule_name == Stage.SUMMARY:
            self._is_summing_up = True
        if self._progress is None:
            return
        if self._is_summing_up or record.levelno >= logging.WARNING:
            self._progress.close()
        elif event == LogEvent.JOB_INFO and record.output:
            self._outputs[record.jobid] = Path(record.output[0])
            self._progress.started(self._outputs[record.jobid])
        elif event == LogEvent.JOB_FINISHED and record.job_id in self._outputs:
            self._progress.finished(self._outputs.pop(record.job_id))
