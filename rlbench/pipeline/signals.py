"""Jobs end with the Snakemake that started them, however it ends."""

import contextlib
import os
import signal
import threading
from types import FrameType
from typing import Any

import psutil

from rlbench.locations import PARENT_VARIABLE
from rlbench.processes import tree
from rlbench.processes.lifetime import adopt_orphans, die_with_parent
from rlbench.store.files import STOPS


def tie_jobs_to_this_process(workflow: Any) -> None:
    """Tell jobs which process they belong to, and pass Ctrl-C on to them."""
    os.environ[PARENT_VARIABLE] = str(os.getpid())
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        submitted = _submissions()
        signal.signal(signal.SIGINT, lambda *_: _interrupt_jobs(workflow, submitted))


def _submissions() -> list[Any]:
    """Return a list to which each job that goes to a cluster will be added."""
    from snakemake_interface_executor_plugins.executors.remote import RemoteExecutor

    submitted, report = [], RemoteExecutor.report_job_submission

    def report_and_keep(executor: Any, job_info: Any, *rest: Any, **named: Any) -> None:
        submitted.append(job_info)
        report(executor, job_info, *rest, **named)

    RemoteExecutor.report_job_submission = report_and_keep
    return submitted


def _interrupt_jobs(workflow: Any, submitted: list[Any]) -> None:
    """Snakemake would wait for them, if the signal came to it alone and not from a terminal."""
    below = tree.descendants_of(os.getpid())
    jobs = (pid for pid in below if "rlbench.pipeline.jobs" in tree.command_line(pid))
    tree.signal_each(jobs, signal.SIGTERM)
    with contextlib.suppress(AttributeError):
        executor = workflow.scheduler._executor
        # A cluster's executor would wait up to minutes for its poller to wake.
        executor.wait_thread.join = lambda: None
        # It would also cancel nothing during a poll, which takes the jobs off its own list.
        cancel, is_finished = executor.cancel_jobs, workflow.dag.finished
        executor.cancel_jobs = lambda _: cancel([e for e in submitted if not is_finished(e.job)])
    raise KeyboardInterrupt


def _leave(number: int, frame: FrameType | None) -> None:
    for stop in STOPS:
        signal.signal(stop, signal.SIG_IGN)  # a second one would cut the clean-up short
    raise SystemExit(128 + number)  # unwinds, which ends the workers


def supervise() -> None:
    """Make this process end its workers when it is told to stop, and find their orphans."""
    for number in STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _leave)
    adopt_orphans()


def end_with_snakemake() -> None:
    """Make this job end when the Snakemake that started it does."""
    die_with_parent(signal.SIGTERM)
    # It may have died while this interpreter was starting.
    expected = int(os.environ.pop(PARENT_VARIABLE, os.getppid()))
    if expected != os.getppid() and expected not in [p.pid for p in psutil.Process().parents()]:
        raise SystemExit("rlbench: the run that started this job has ended")
