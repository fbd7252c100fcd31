"""The measure stage: arms take turns in fresh processes until the job is decided."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rlbench.measure.arm import Arm
from rlbench.measure.environment import conditions
from rlbench.measure.load import Reading
from rlbench.measure.machine import fingerprint_for, node_id, ranked_cpus
from rlbench.measure.process import Failure, Worker
from rlbench.measure.rounds import plan_rounds
from rlbench.measure.warmup import SAMPLE_SECONDS, Calibration
from rlbench.records import Record, read_record, write_record
from rlbench.specs import Attempt, Order
from rlbench.stats.order import balanced_orders
from rlbench.stats.stopping import Budget, Pair, Stopping, sample_until_settled


@dataclass
class _Timed:
    """An arm in a measure job, and what it has produced so far."""

    arm: Arm
    warmup: Record
    failure: Record | None = None
    processes: list[Record] = field(default_factory=list)
    difference: Record | None = None  # the worst, between a run and the arm's reference

    def note_difference(self, reply: Record, process: int) -> None:
        found = reply.get("difference")
        if found and (self.difference is None or _severity(found) > _severity(self.difference)):
            self.difference = {**found, "process": process}

    def as_record(self) -> Record:
        if self.failure is not None:
            return self.failure
        return {
            "status": "ok",
            "processes": self.processes,
            "difference": self.difference,
            "seeds_used": self.arm.seeds_used,
            "facts": self.arm.facts,
        }


def _severity(difference: Record) -> tuple[int, float]:
    rank = ("identical", "close", "unverified", "differ").index(difference["outputs"])
    return rank, difference.get("largest_error", 0.0)


def rates_of(arm: Record) -> list[list[tuple[float, float]]]:
    """An arm's (count, seconds) by process and round."""
    return [
        [(next(iter(s["counts"].values())), s["seconds"]) for s in process["samples"]]
        for process in arm["processes"]
    ]


class _Supervisor:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.order = attempt, Order.read(attempt)
        self.job, cpus = self.order.job, ranked_cpus()
        self.arms = [
            _Timed(Arm(attempt, self.order, index, cpus), read_record(attempt.warmup(index)))
            for index in range(len(self.job.arms))
        ]
        baseline = self.arms[0].warmup
        for timed in self.arms:
            warmup = timed.warmup
            if warmup["status"] != "ok":
                keys = ("status", "reason", "facts", "log", "log_tail")
                timed.failure = {key: warmup[key] for key in keys}
            elif baseline["status"] == "ok" and warmup["unit"] != baseline["unit"]:
                reason = (
                    f"it counts {warmup['unit']!r} but the baseline counts {baseline['unit']!r}; "
                    "arms must have the same first key in counts()"
                )
                timed.failure = Failure("failed", reason, warmup["facts"]).as_record(None)
            else:
                timed.arm.facts = dict(warmup["facts"])

    @property
    def live(self) -> list[_Timed]:
        return [timed for timed in self.arms if timed.failure is None]

    def run(self) -> Stopping | None:
        if not self.live:
            return None
        self.calibrations = {t.arm.index: Calibration(**t.warmup["calibration"]) for t in self.live}
        self.rounds = plan_rounds(self.job, self.calibrations)
        indices, seed = list(self.calibrations), self.job.arms[0].seed
        self.start_orders = balanced_orders(indices, seed)
        self.round_orders = balanced_orders(indices, seed + 1)
        timing, rules = self.job.timing, self.job.rules
        least = max(timing.processes, timing.seeds)
        most = max(timing.max_processes, least) if len(self.arms) > 1 else least
        budget = Budget(least, most, timing.max_seconds, len(self.arms) - 1)
        return sample_until_settled(
            self.add_process, budget, rules.threshold, rules.require, rules.margin
        )

    def add_process(self, process: int) -> list[Pair] | None:
        """Time every arm in one more process. Returns the pairs that more timing could decide."""
        order = [t for index in next(self.start_orders) if (t := self.arms[index]).failure is None]
        if self.job.timing.resident == "all":
            self._time_together(order, process, lambda: next(self.round_orders))
        else:
            for timed in order:
                self._time_together([timed], process, lambda: [t.arm.index for t in order])
        if not self.live:
            return None
        baseline, *candidates = self.arms
        return [
            (rates_of(baseline.as_record()), rates_of(candidate.as_record()))
            for candidate in candidates
            if not (baseline.failure or candidate.failure or self._mismatch(baseline, candidate))
        ]

    def _mismatch(self, *pair: _Timed) -> bool:
        """Whether the verdict is already lost. Tolerances between arms wait for integrity."""
        if self.job.rules.outputs == "ignore":
            return False
        if any(timed.difference and timed.difference["outputs"] == "differ" for timed in pair):
            return True
        old, new = ([r["digest"] for r in t.warmup["references"].values()] for t in pair)
        return self.job.rules.outputs == "identical" and old != new and None not in old + new

    def _time_together(
        self, arms: Sequence[_Timed], process: int, next_order: Callable[[], list[int]]
    ) -> None:
        with contextlib.ExitStack() as stack:
            workers: dict[int, Worker] = {}

            @contextlib.contextmanager
            def guarded(timed: _Timed) -> Iterator[None]:
                """An arm that fails drops out, and the others go on."""
                try:
                    yield
                except Failure as failure:
                    if worker := workers.pop(timed.arm.index, None):
                        worker.close()
                    timed.failure = timed.arm.failed(failure)

            def for_each(step: Callable[[_Timed, Worker], None], order: Sequence[_Timed]) -> None:
                for timed in order:
                    if worker := workers.get(timed.arm.index):
                        with guarded(timed):
                            step(timed, worker)
                            if len(workers) > 1:
                                worker.pause()

            for timed in arms:
                with guarded(timed):
                    workers[timed.arm.index] = stack.enter_context(timed.arm.start())
            for_each(lambda timed, worker: worker.wait_until_ready(), arms)
            for_each(lambda timed, worker: self._begin(timed, worker, process), arms)
            start = Reading.now()
            for_each(self._warm, arms)
            for _ in range(self.rounds.count):
                order = [self.arms[index] for index in next_order()]
                for_each(lambda timed, worker: self._sample(timed, worker, order), order)  # noqa: B023
            end = Reading.now()
            for timed in arms:
                if timed.failure is None:
                    timed.processes[-1]["load"] = end.others_since(start, timed.arm.cpus)
            for_each(self._end, arms)

    def _begin(self, timed: _Timed, worker: Worker, process: int) -> None:
        arm = timed.arm
        seeds = self.job.seeds(arm.index)
        seed = seeds[process % len(seeds)]
        arm.set_up(worker, seed, watch_files=False)
        expect = {
            "path": str(self.attempt.reference(arm.index, seed).absolute()),
            "digest": timed.warmup["references"][str(seed)]["digest"],
            "tolerance": self.job.rules.tolerance,
        }
        first = worker.call("first_run", arm.timeout, expect=expect)
        timed.note_difference(first, process)
        timed.processes.append({"seed": seed, "first_digest": first["digest"], "samples": []})

    def _take(self, timed: _Timed, worker: Worker, runs: int, check: bool) -> Record:
        share_clock = self.calibrations[timed.arm.index].share_clock
        return worker.call(
            "sample", timed.arm.timeout, runs=runs, share_clock=share_clock, check=check
        )

    def _warm(self, timed: _Timed, worker: Worker) -> None:
        left = self.rounds.warm_runs[timed.arm.index]
        at_once = self.calibrations[timed.arm.index].runs_for(10 * SAMPLE_SECONDS)
        while left > 0:  # in pieces, since the timeout is for one sample
            left -= self._take(timed, worker, min(left, at_once), check=False)["runs"]

    def _sample(self, timed: _Timed, worker: Worker, order: Sequence[_Timed]) -> None:
        reply = self._take(timed, worker, self.rounds.runs[timed.arm.index], check=True)
        timed.note_difference(reply, len(timed.processes) - 1)
        sample = {k: v for k, v in reply.items() if k not in ("difference", "can_share_clock")}
        position = [other.arm.index for other in order].index(timed.arm.index)
        timed.processes[-1]["samples"].append({**sample, "position": position})

    def _end(self, timed: _Timed, worker: Worker) -> None:
        if len(timed.processes) <= self.job.timing.processes:
            timed.processes[-1] |= worker.call("time_parts", timed.arm.timeout)
        timed.processes[-1] |= timed.arm.finish(worker)
        timed.arm.confirm_files(worker)
        if not any(count for count, _ in rates_of(timed.as_record())[-1]):
            unit = timed.warmup["unit"]
            raise Failure("failed", f"counts() reported 0 {unit}, so there is no rate")


def measure(attempt: Attempt) -> None:
    started = time.time()
    supervisor = _Supervisor(attempt)
    before = conditions(supervisor.job)  # an edit while it runs is not what measured
    stopping = supervisor.run()
    record = {
        "conditions": before,
        "machine": fingerprint_for(supervisor.job),
        "node": node_id(),
        "started": started,
        "finished": time.time(),
        "stopping": stopping and vars(stopping),
        "arms": [timed.as_record() for timed in supervisor.arms],
    }
    write_record(attempt.measure, record)
    for index in range(len(supervisor.arms)):
        shutil.rmtree(attempt.compile_cache(index), ignore_errors=True)
