"""Whether arms take turns by slices or by whole runs, and the checks that slices must pass."""

from collections.abc import Callable, Iterable, Mapping

from rlbench.measure.calibration import VERY_LONG_RUN_SECONDS
from rlbench.model.codes import Turns
from rlbench.model.observations import Calibration
from rlbench.model.specs import Timing
from rlbench.worker.messages import Sampled

Round = Mapping[int, Sampled]  # by arm
# Takes a round with slices of that length, or with whole runs; and whether it may be kept.
Take = Callable[[float | None, bool], Round]

SLICE_SECONDS = 0.02
# For runs that each start a process, where the checks would take the whole budget.
_LONG_SLICE_SECONDS = 0.1
_LEAST_SLICES = 3  # in the slowest arm's run, or whole runs are as good
_STEP = 8  # between slice lengths. Cold caches cost about this much more in the shorter one.
_TRIES = 3  # rounds follow each other, so the machine's drift can pass for a cost
_COLD_CACHES = 1.2  # of one arm
_COLD_CACHES_APART = 1.05  # between arms, where the drift cancels
_SUSPICIOUSLY_QUICK = 0.8


def _seconds(taken: Round) -> dict[int, float]:
    return {index: each.sample.seconds_per_run for index, each in taken.items()}


def _ratios(these: Mapping[int, float], those: Mapping[int, float]) -> list[float]:
    """Return the ratios of the arms that are still there."""
    return [these[index] / those[index] for index in these if those.get(index)] or [1.0]


def takes_long(arms: Iterable[Calibration]) -> bool:
    """Whether a run, with its start-up, is too long to be repeated for a check."""
    return any(arm.run_seconds + arm.overhead_seconds >= VERY_LONG_RUN_SECONDS for arm in arms)


class TurnTaking:
    """Takes rounds in slices for as long as the checks allow it."""

    def __init__(
        self,
        timing: Timing,
        arms: Mapping[int, Calibration],
        all_may_be: bool,
        every_run_starts_anew: bool = False,
    ) -> None:
        self._whole_seconds = {index: arm.run_seconds for index, arm in arms.items()}
        are_costly = every_run_starts_anew and takes_long(arms.values())
        self._is_checked = timing.turns is not None or are_costly
        self.slice_seconds: float | None = None
        self._given_up: float | None = None  # the slices, while whole runs are on trial
        if len(arms) > 1 and timing.resident == "all":
            if timing.turns == Turns.SLICES:
                self.slice_seconds = SLICE_SECONDS
            elif timing.turns is None and all_may_be:
                self.slice_seconds = self._if_worthwhile(
                    _LONG_SLICE_SECONDS if are_costly else SLICE_SECONDS
                )
        # Even where a check then ends the slices, the first runs were taken in them.
        self._may_change = timing.turns is None and bool(self.slice_seconds)

    @property
    def is_settled(self) -> bool:
        """Whether no check can change the turns any more."""
        return self._is_checked or not self.slice_seconds

    def change_after(self, went_wrong: bool, may_go_on: bool) -> bool:
        """Told after each set of processes whether an arm failed, or differed from its reference.

        Whole runs then take over. If they are no better and timing `may_go_on`, slices return.
        """
        if self._may_change and went_wrong:
            self._given_up, self.slice_seconds, self._may_change = self.slice_seconds, None, False
            return True
        given_up, self._given_up = self._given_up, None
        if given_up and may_go_on:
            self.slice_seconds = given_up
        return bool(given_up and may_go_on)

    def _if_worthwhile(self, seconds: float) -> float | None:
        return seconds if max(self._whole_seconds.values()) >= _LEAST_SLICES * seconds else None

    def round(self, take: Take) -> Round:
        """Take one round. The first one decides between slices and whole runs for all others."""
        taken = take(self.slice_seconds, True)
        while self.slice_seconds and not self._is_checked:
            if self._time_passes_while_stopped(taken, take):
                self.slice_seconds = None
            elif self._caches_go_cold(taken, take, self.slice_seconds):
                self.slice_seconds = self._if_worthwhile(self.slice_seconds * _STEP)
            else:
                self._is_checked = True
                break
            taken = take(self.slice_seconds, True)
        return taken

    def _time_passes_while_stopped(self, taken: Round, take: Take) -> bool:
        """Detect waits that look like work, such as native code that spins until a deadline."""

        def is_quicker_than(whole: Mapping[int, float]) -> bool:
            return min(_ratios(_seconds(taken), whole)) < _SUSPICIOUSLY_QUICK

        if not is_quicker_than(self._whole_seconds):
            return False
        for _ in range(_TRIES - 1):
            whole, taken = take(None, False), take(self.slice_seconds, False)
            if not is_quicker_than(_seconds(whole)):
                return False
        return True

    def _caches_go_cold(self, taken: Round, take: Take, seconds: float) -> bool:
        for attempt in range(_TRIES):
            taken = take(seconds, False) if attempt else taken
            costs = _ratios(_seconds(take(seconds / _STEP, False)), _seconds(taken))
            if max(costs) <= _COLD_CACHES and max(costs) <= _COLD_CACHES_APART * min(costs):
                return False
        return True
