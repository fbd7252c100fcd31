"""Has two workers run their commands in lockstep, side by side or else in turn."""

from __future__ import annotations

import contextlib
import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from rlbench.measure.arm import Arm
from rlbench.measure.failure import Failure
from rlbench.measure.process import Worker
from rlbench.model import metrics
from rlbench.model.codes import Obstacle, Outputs, Side
from rlbench.model.observations import Difference
from rlbench.model.records import WarmupResult
from rlbench.probe.lockstep.channel import Signal, signals_in
from rlbench.probe.lockstep.role import Role
from rlbench.worker import messages as m
from rlbench.workspace.removal import remove
from rlbench.workspace.writes import would_meet

# Side by side, the leader uses this much only while the follower wants its values in another order.
_ROOM_BYTES = 2**29
_MOST_ROOM_IN_TURN, _SHARE_OF_THE_DISK = 2**33, 0.25
# A pair has hung once it has stood still for this many times its free runs, and these seconds more.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 3, 20
_LONGEST = 10  # times that patience, for a follower that goes on for ever
_WITH_A_COPY = 1.33  # of the weights, which are at most a third of a learner's memory with Adam
_POLL_SECONDS = 0.05
_SIDES = Side.BASELINE, Side.CANDIDATE


class Participant(NamedTuple):
    """The leader or the follower."""

    arm: Arm
    warm: WarmupResult
    seed: int
    other_keys: dict[str, str | None]


@dataclass(frozen=True)
class Ending:
    """How a pair of runs ended."""

    outputs: tuple[Path, Path] | None  # the leader's and the follower's, unless one crashed
    are_partial: bool = False
    obstacle: Difference | None = None  # why they are partial, if the follower did not stop them


class Lockstep:
    """One pair of runs. Their outputs stay in `folder`."""

    def __init__(
        self, pair: Sequence[Participant], folder: Path, needs_hooks: bool, **role: Any
    ) -> None:
        """`role` has further fields of the follower's Role."""
        self._pair, self._folder, self._needs_hooks, self._role = pair, folder, needs_hooks, role
        self._queue, self._outputs = folder / "queue", (folder / "leader", folder / "follower")
        free = sum(
            e.warm.calibration.run_seconds + e.warm.calibration.overhead_seconds for e in pair
        )
        self._patience = _PATIENCE * free + _LEAST_PATIENCE_SECONDS

    def run(self) -> Ending:
        """A crash side by side may be over a port or a GPU's memory, so they then go in turn."""
        try:
            if self._fit_together() and (ending := self._attempt(in_turn=False)).outputs:
                return ending
            return self._attempt(in_turn=True)
        finally:
            remove(self._queue)

    def _fit_together(self) -> bool:
        warm = [each.warm for each in self._pair]
        needed = sum(map(_peak_bytes, warm)) * _WITH_A_COPY
        would_collide = would_meet([each.workspace for each in warm]) or any(
            each.arm.spec.writable for each in self._pair
        )
        return needed < psutil.virtual_memory().available and not would_collide

    def _attempt(self, in_turn: bool) -> Ending:
        remove(self._queue)
        self._queue.mkdir(parents=True)
        self._signals, self._has_hung = signals_in(str(self._queue)), False
        free = int(_SHARE_OF_THE_DISK * shutil.disk_usage(self._queue).free)
        room = min(_MOST_ROOM_IN_TURN if in_turn else _ROOM_BYTES, free)
        roles = [
            Role(not at, room, in_turn, each.other_keys, **self._role)
            for at, each in enumerate(self._pair)
        ]
        for sides in ([0], [1]) if in_turn else ([0, 1],):
            if crash := self._run({at: roles[at] for at in sides}):
                return Ending(None, True, crash)
        signals = self._signals
        note = Obstacle.HUNG if self._has_hung else Obstacle.IN_TURN
        obstacle = self._obstacle(note) if self._has_hung or signals[Signal.CAPPED] else None
        return Ending(self._outputs, bool(signals[Signal.STOP] or obstacle), obstacle)

    def _obstacle(
        self, note: Obstacle, reason: str | None = None, side: Side | None = None
    ) -> Difference:
        update, step = (int(self._signals[each]) or None for each in (Signal.UPDATES, Signal.STEPS))
        return Difference(
            Outputs.UNVERIFIED, reason, note=note, update=update, step=step, crashed=side
        )

    def _run(self, roles: dict[int, Role]) -> Difference | None:
        """Return what is to be said of the first that crashes."""
        with contextlib.ExitStack() as stack:
            at = 0
            try:
                workers = {}
                for at in roles:
                    worker = self._pair[at].arm.start(False, self._needs_hooks)
                    workers[at] = stack.enter_context(worker)
                for at, worker in workers.items():
                    self._pair[at].arm.set_up(worker, self._pair[at].seed)
                    worker.send(self._request(at, roles[at]))
                watchdog = _Watchdog(self._signals, self._patience)
                while workers:
                    for at, worker in list(workers.items()):
                        if self._has_ended(worker, watchdog):
                            del workers[at]
            except Failure as failure:
                return self._obstacle(Obstacle.CRASHED, failure.reason, _SIDES[at])
        return None

    def _request(self, at: int, role: Role) -> m.LockstepRun:
        path = self._queue / f"role-{at}.json"
        path.write_text(json.dumps(role))
        shown = self._pair[at].arm.workspace.path_for_workers
        return m.LockstepRun(shown(path), role.leads, shown(self._outputs[at]))

    def _has_ended(self, worker: Worker, watchdog: _Watchdog) -> bool:
        if worker.has_replied_within(_POLL_SECONDS):
            worker.reply()
            return True
        if watchdog.is_due():
            if self._has_hung:
                raise worker.timed_out(self._patience)
            self._has_hung, self._signals[Signal.STOP] = True, 1
        return False


def _peak_bytes(warm: WarmupResult) -> float:
    return max(warm.peak_tree_bytes, warm.readings.get(metrics.PEAK_RSS, 0))


class _Watchdog:
    def __init__(self, signals: Any, patience: float) -> None:
        self._signals, self._patience = signals, patience
        self._started = self._moved = time.monotonic()
        self._progress: list[float] = []

    def is_due(self) -> bool:
        """Whether the runs have stood still, or gone on, for too long. It then begins anew."""
        marks = (
            Signal.SENT,
            Signal.UPDATES,
            Signal.STEPS,
            Signal.LEADER_ENDED,
            Signal.FOLLOWER_ENDED,
        )
        now, progress = time.monotonic(), [self._signals[each] for each in marks]
        if progress != self._progress:
            self._moved, self._progress = now, progress
        if now - self._moved < self._patience and now - self._started < _LONGEST * self._patience:
            return False
        self._started = self._moved = now
        return True
