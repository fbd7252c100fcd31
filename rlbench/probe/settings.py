"""What the worker tells the probe about one run. It reaches each process as a JSON list."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from rlbench.model.cut import Cut


class Detail(enum.IntEnum):
    """How much of a run the probe records."""

    CLOCK_ONLY = 0  # when the run begins and ends; its counts are those of the watched run
    SAMPLE = 1  # the first steps, and then only their number, to show whether the script repeats
    TIMED = 2  # all that is cheap to record
    WATCHED = 3  # all that can be counted; the run's time is never reported
    COMPARED = 4  # the observations and weights too


class ProbeSettings(NamedTuple):
    detail: int = Detail.TIMED
    cut: Cut = Cut()
    is_compiled: bool = False  # its work is, so a clock-only run has no Python steps to detach from
    lockstep: str | None = None  # the file with this run's Role
    unit: str | None = None  # of the run's progress. The first run has yet to find it.
    traces: bool = False  # the statements that a change touches
    # The launcher fills in the rest, which is the same for all runs of a case.
    folder: str = ""  # for the logs
    stopwatch: str = ""
    worker: int = 0  # its process id
    profiling: list[Any] | None = None  # the fields of a Profiling
    envs: list[str] | None = None  # `probe.env`
    update: str | None = None  # `probe.update`
    switches: list[str] | None = None  # the names of those to turn on
    programs: str | None = None  # the folder in which an arm keeps what JAX has compiled
