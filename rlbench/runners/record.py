"""The record of one run. Rates, cycles, returns and health are all pure functions of it."""

from __future__ import annotations

import enum
import json
import os
import tempfile
import weakref
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from rlbench.model.health import MemoryPoint
from rlbench.model.metrics import Readings


class SpanKind(enum.IntEnum):
    """What went on during a span. The last five are moments, which end as they start."""

    RUN = 1  # all of a run: a command's processes from start to exit, or the calls of a workload
    STEP = 2  # a call of an env that did `count` units of work
    REPEAT = 3  # `count` of the group's last steps were a wrapper's, and no decisions of the agent
    RESET = 4
    ENV_CALL = 5  # any other time in an env, such as sending it actions
    UPDATE = 6
    COMPILE = 7  # `count` is a place in the notes' `compiled`
    COMPILED_WORK = 8  # newly compiled code begins to run, whose work only a watched run counts
    CUT_POINT = 9  # a run that records no steps can be cut here
    CUT = 10  # `max_steps` ended the run
    SCRIPT_END = 11  # the script's own code is done, and its exit hooks are yet to run
    COLLECTIVE = 12  # a rank has reached a call that all ranks make together


SPAN = np.dtype(
    [
        ("rank", "<u2"),  # of its process in a distributed training, or else 0
        ("kind", "u1"),
        ("group", "<i2"),  # a place in the record's `groups`, or NO_GROUP
        ("start", "<f8"),  # in seconds on the stopwatch, which stands still between slices
        ("end", "<f8"),
        ("count", "<f8"),
        ("unit", "u1"),  # of the count, as a place in `Spans.units`
        ("resumes", "?"),  # a step goes on with an episode that its env had begun
        ("is_background", "?"),  # an update ran outside the main thread
    ]
)
NO_GROUP = -1
EPISODE = np.dtype(
    [
        ("env", "<i8"),  # its env's place among the trajectories of the outputs
        ("group", "<i2"),
        ("step", "<i8"),  # the steps that all envs had made when it ended
        ("end", "<f8"),  # on the stopwatch
        ("return", "<f8"),
        ("length", "<i8"),
    ]
)
_BLOCK_BYTES = 2**16 * SPAN.itemsize  # enough rows to hide the cost of NumPy's calls


class Spans:
    """A table of `SPAN` rows in order of time. A long one lies in a file, so memory is bounded."""

    def __init__(self, folder: str | None = None) -> None:
        self.units: list[str] = [""]  # the first is that of spans that count nothing
        self._file = tempfile.SpooledTemporaryFile(_BLOCK_BYTES, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def unit_number(self, unit: str) -> int:
        """Return the number that stands for a unit in the column `unit`."""
        if unit not in self.units:
            self.units.append(unit)
        return self.units.index(unit)

    def add(
        self, kind: SpanKind, start: float, end: float, count: float = 0.0, unit: str = ""
    ) -> None:
        """Append one span that belongs to no group of envs."""
        row = 0, kind, NO_GROUP, start, end, count, self.unit_number(unit), False, False
        self.extend(np.array([row], SPAN))

    def extend(self, rows: Any) -> None:
        """Append an array of spans."""
        self._file.seek(0, os.SEEK_END)
        self._file.write(rows.tobytes())

    def blocks(self, *kinds: SpanKind) -> Iterator[Any]:
        """Yield the spans of these kinds, or else all spans, in arrays that are never empty."""
        for position in range(0, self._file.seek(0, os.SEEK_END), _BLOCK_BYTES):
            self._file.seek(position)
            rows = np.frombuffer(self._file.read(_BLOCK_BYTES), SPAN)
            rows = rows.compress(np.isin(rows["kind"], kinds or list(SpanKind)))
            if len(rows):
                yield rows

    def of(self, *kinds: SpanKind) -> Any:
        """Return the spans of these kinds in one array. Use it only for kinds that are rare."""
        return np.concatenate([np.zeros(0, SPAN), *self.blocks(*kinds)])

    def first(self, kind: SpanKind) -> float | None:
        """Return when the first span of a kind started, if there is one."""
        return next((float(rows["start"][0]) for rows in self.blocks(kind)), None)

    def totals(self, *kinds: SpanKind) -> dict[str, float]:
        """Sum the counts of these kinds of span by unit, in the order that the units appeared."""
        totals: Counter[int] = Counter()
        for rows in self.blocks(*kinds):
            totals.update(dict(enumerate(np.bincount(rows["unit"], rows["count"]).tolist())))
        return {unit: totals[at] for at, unit in enumerate(self.units) if totals[at]}


@dataclass
class EnvGroup:
    """Envs of one name that were first stepped from the same lines, and so serve one purpose."""

    name: str
    site: int  # a checksum of those lines
    unit: str  # in which their work is counted
    are_copies: bool  # they were never reset, as a planner's copies are
    is_named: bool  # by `probe.env`
    most_alive: int = 0  # how many existed at one time, counting each env of a batch
    unfinished_lengths: list[int] = field(default_factory=list)  # of episodes, at the run's end
    has_rewards: bool = True


@dataclass
class ProbeNotes:
    """What the probe saw of a script that is neither a span nor a number."""

    has_optimiser: bool = False
    has_compiled_updates: bool = False  # in JAX, where only a watched run sees them
    updates_by_rank: list[int] = field(default_factory=list)  # empty unless it has several ranks
    compiled: list[str] = field(default_factory=list)  # the functions, by name
    has_a_kept_program: bool = False  # so it compiled less than the script alone would
    prompt_tokens: int = 0
    finished_lanes: int = 0  # steps that a batch made in envs whose loop had ended
    rewards_unseen: str | None = None  # for lack of this method of a trainer
    unsupported: str | None = None  # a library, its version, and the oldest that can be watched
    is_on_a_gpu: bool = False  # an env is
    has_an_abrupt_end: bool = False  # a process at work left with no word to the probe
    gpus: list[int] = field(default_factory=list)  # that it used, numbered as it saw them
    classes_that_step: list[str] = field(default_factory=list)  # of the project: `module:Class`
    # The switches that would change something, each with the line at which the script undoes it.
    switches: dict[str, str] = field(default_factory=dict)
    stepping_processes: int = 0
    batch_calls: int = 0  # how many of the step spans are those of a batch of envs


@dataclass
class RunRecord:
    """All that was observed of one run. A function or a class leaves the last four empty."""

    spans: Spans
    readings: Readings = field(default_factory=dict)
    outputs: str | None = None  # the path of the file that holds what is compared
    digest: str | None = None  # of the outputs
    started: float = 0.0  # in Unix seconds
    groups: list[EnvGroup] = field(default_factory=list)
    episodes: Any = field(default_factory=lambda: np.zeros(0, EPISODE))  # in the order of ending
    memory: list[MemoryPoint] = field(default_factory=list)  # their `work` is on the stopwatch
    notes: ProbeNotes = field(default_factory=ProbeNotes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Store the record as a zip file. The outputs stay in their own file."""
        rest = {name: getattr(self, name) for name in ("outputs", "digest", "started", "memory")}
        rest |= {
            "units": self.spans.units,
            "readings": self.readings,
            "groups": list(map(asdict, self.groups)),
            "notes": asdict(self.notes),
        }
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("record.json", json.dumps(rest))
            archive.writestr("episodes", self.episodes.tobytes())
            with archive.open("spans", "w", force_zip64=True) as file:
                file.writelines(rows.tobytes() for rows in self.spans.blocks())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> RunRecord:
        """Read a record that `save` stored."""
        spans = Spans()
        with zipfile.ZipFile(path) as archive, archive.open("spans") as file:
            rest = json.loads(archive.read("record.json"))
            episodes = np.frombuffer(archive.read("episodes"), EPISODE)
            while block := file.read(_BLOCK_BYTES):
                spans.extend(np.frombuffer(block, SPAN))
        spans.units = rest.pop("units")
        rest["groups"] = [EnvGroup(**each) for each in rest["groups"]]
        rest["memory"] = [MemoryPoint(*each) for each in rest["memory"]]
        rest["notes"] = ProbeNotes(**rest["notes"])
        return RunRecord(spans, episodes=episodes, **rest)
