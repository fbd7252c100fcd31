"""What one run leaves to the next: queued work, a head start, or remembered answers."""

import time
from collections.abc import Callable

from rlbench.measure.arm import Arm
from rlbench.measure.calibration import LONG_RUN_SECONDS
from rlbench.measure.process import Worker
from rlbench.model.codes import NewSeeds
from rlbench.model.observations import Carryover, Sample
from rlbench.worker import messages as m
from rlbench.worker.messages import BackgroundActivity, Runs, WatchBackground

_MUCH_SLOWER = 1.5
_JITTER_SECONDS = 2e-5
_TRIALS = 3
_BUSY_LIMIT_SECONDS = 0.5  # thread pools spin for up to 0.2 s
_AWAKE_LIMIT_SECONDS = 0.15  # a thread that polls would keep us waiting for ever
_NEGLIGIBLE = 0.01  # of the clocked time
_CATCH_UP = 0.1  # of the clocked time; less could not explain a gain worth doubting
_LEAST_RUNS = 4  # for a backlog to stand out from what one run leaves
_BUSY_JITTER_SECONDS, _AWAKE_JITTER_SECONDS = 0.01, 0.09
_WAITS = 0.98  # CPU over wall time, below which a run waits for something
_QUICKER = 0.98
_HEAD_START_TRIALS = 8  # on a shared CPU, a run that follows a pause is often quicker by chance
_LONGEST_PAUSE_SECONDS = 0.1


def _is_much_slower(first: Sample, later: Sample) -> bool:
    return first.seconds_per_run > _MUCH_SLOWER * later.seconds_per_run + _JITTER_SECONDS


def _waiting(sample: Sample) -> float:
    return sample.cpu_wall_seconds - sample.cpu_seconds


def try_new_seeds(
    arm: Arm, worker: Worker, cold: m.KeptOutputs, last: Sample | None
) -> NewSeeds | None:
    """Time runs with new seeds against their replays, to see whether answers are remembered."""
    if not (cold.uses_the_seed and arm.has_seeds_for(_TRIALS)):
        return None
    # Long runs are costly, and one that remembers shows it in its first.
    if last and last.seconds_per_run >= LONG_RUN_SECONDS and not _is_much_slower(cold.sample, last):
        return None
    for _ in range(_TRIALS):
        request = arm.with_fresh_seeds(m.TakeSample(m.Runs(), check=True))
        new, replayed = (worker.ask(request, arm.timeout).sample for _ in range(2))
        if not _is_much_slower(new, replayed):
            return NewSeeds.AS_QUICK if new.digest != cold.sample.digest else None
    return NewSeeds.SLOWER


def caches_to_empty(arm: Arm, worker: Worker, cold: m.KeptOutputs) -> tuple[str, ...]:
    """Name the caches that save much of a replayed run's time, where no seed can change inputs."""
    if not cold.filled_caches:
        return ()
    requests = [m.TakeSample(m.Runs(forgets=names)) for names in (cold.filled_caches, ())]
    for _ in range(_TRIALS):
        if not _is_much_slower(*(worker.ask(each, arm.timeout).sample for each in requests)):
            return ()
    return cold.filled_caches


class CarryoverCheck:
    """Looks for work that a warm-up's runs leave queued, or do ahead of the clock."""

    def __init__(
        self, take: Callable[[Runs], Sample], watch: Callable[[WatchBackground], BackgroundActivity]
    ) -> None:
        """Make the check right after the first run, when it tells whether a helper polls."""
        self._take, self._watch = take, watch
        self._polls = not watch(WatchBackground(0.0, _AWAKE_LIMIT_SECONDS)).fell_silent

    def _rest(self) -> BackgroundActivity:
        awake_limit = 0.0 if self._polls else _BUSY_LIMIT_SECONDS
        return self._watch(WatchBackground(_BUSY_LIMIT_SECONDS, awake_limit))

    def _stays_awake(self, left: BackgroundActivity) -> bool:
        return not self._polls and left.awake_seconds > _AWAKE_JITTER_SECONDS

    def after(self, samples: list[Sample], run_seconds: float) -> Carryover:
        """Find what carries over from `samples`, which were taken back to back just now."""
        left = self._rest()
        runs, clocked = sum(s.runs for s in samples), sum(s.seconds for s in samples)
        # On a busy machine, helpers catch up in the pauses between samples, and a stall can look
        # like a helper that stays awake. So either sign is put to runs with no pause between them.
        caught_up = sum(s.background_seconds for s in samples) > _CATCH_UP * clocked
        if left.came_to_rest and (caught_up or self._stays_awake(left)):
            self._take(Runs(runs, share_clock=True))
            left = self._rest()
        if not left.came_to_rest or not (self._polls or left.fell_silent):
            return Carryover(never_rests=True)
        waits = sum(s.cpu_seconds for s in samples) < _WAITS * clocked
        has_helpers = left.helpers > 0
        lingers = left.busy_seconds > _NEGLIGIBLE * clocked or self._stays_awake(left)
        backlog = self._backlog(left, runs, run_seconds) if lingers else 0.0
        if backlog > run_seconds:  # while runs follow each other, its helper can never catch up
            return Carryover(never_rests=True)
        return Carryover(
            backlog,
            head_start=(waits or has_helpers) and self._has_head_start(run_seconds, has_helpers),
        )

    def _backlog(self, after_many: BackgroundActivity, runs: int, run_seconds: float) -> float:
        """A pool spins as long after one run as after many. Work that was put off piles up."""
        self._take(Runs())
        after_one = self._rest()
        is_unclear = runs < _LEAST_RUNS and after_one.busy_seconds > 0.1 * run_seconds
        # A pool also spins when it is made, which must not be put down to the first runs.
        if is_unclear or self._growth(after_many, after_one):
            runs = self._take(Runs(max(runs, _LEAST_RUNS), share_clock=True)).runs
            after_many = self._rest()
        return self._growth(after_many, after_one) / max(runs - 1, 1)

    def _growth(self, after_many: BackgroundActivity, after_one: BackgroundActivity) -> float:
        piles = [(after_many.busy_seconds, after_one.busy_seconds, _BUSY_JITTER_SECONDS)]
        if not self._polls:
            piles += [(after_many.awake_seconds, after_one.awake_seconds, _AWAKE_JITTER_SECONDS)]
        return max(
            (many - one for many, one, jitter in piles if many > 2 * one + jitter), default=0
        )

    def _has_head_start(self, run_seconds: float, has_helpers: bool) -> bool:
        """A prefetch or a deadline goes on during a pause, even in a process that is stopped."""
        sustained = run_seconds
        for _ in range(_HEAD_START_TRIALS):
            time.sleep(min(2 * run_seconds, _LONGEST_PAUSE_SECONDS))
            rested = self._take(Runs())
            if rested.seconds >= _QUICKER * sustained:
                return False
            following = self._take(Runs())
            # With no helper, a pause can only save waiting. Quicker computing is the host's noise.
            saved = _waiting(following) - _waiting(rested)
            if not has_helpers and saved < (1 - _QUICKER) * following.seconds:
                return False
            sustained = min(following.seconds, run_seconds)
        return True
