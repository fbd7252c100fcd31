"""Learning curves over seeds, and when they reach a target."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlbench.model.estimates import Arrival
from rlbench.model.observations import Episodes
from rlbench.model.results import CaseResult
from rlbench.stats.intervals import ALPHA
from rlbench.stats.learning import interquartile_mean, resamples

_POINTS = 40
_BAND_RESAMPLES = 1000
_EPISODES_AT_TARGET = 10  # one lucky episode is not arriving


@dataclass(frozen=True)
class Curve:
    """An arm's return along steps or time, with an interval over seeds."""

    places: NDArray[np.float64]
    returns: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def runs_of(case: CaseResult) -> list[Episodes]:
    """Return the training's episodes for each seed of a case."""
    by_seed = {each.seed: each.episodes for each in reversed(case.processes) if each.episodes}
    return [by_seed[seed].of_the_training() for seed in sorted(by_seed)]


def _binned(places: Any, returns: Any, edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """A bin in which no episode ends lies between its neighbours."""
    counts, sums = (np.histogram(places, edges, weights=each)[0] for each in (None, returns))
    filled = np.flatnonzero(counts)
    if not filled.size:
        return np.full(len(counts), returns[0])
    return np.interp(np.arange(len(counts)), filled, sums[filled] / counts[filled])


def curve(runs: list[Episodes], over_time: bool) -> Curve:
    """The curve goes as far as the median run. A run that has ended keeps its last return."""
    places = [run.seconds if over_time else run.steps for run in runs]
    edges = np.linspace(0, max(np.median([max(each) for each in places]), 1e-6), _POINTS + 1)
    pairs = zip(places, runs, strict=True)
    returns = np.transpose([_binned(each, run.returns, edges) for each, run in pairs])
    resampled = interquartile_mean(returns[:, resamples(len(runs), _BAND_RESAMPLES)])
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2], axis=1)
    return Curve((edges[1:] + edges[:-1]) / 2, interquartile_mean(returns), low, high)


def _arrival(run: Episodes | None, target: float) -> tuple[float, float]:
    if run:
        run = run.of_the_training()
        window = min(_EPISODES_AT_TARGET, len(run.returns))
        sums = np.convolve(run.returns, np.ones(window), "valid")
        for index in np.flatnonzero(sums >= target * window)[:1] + window - 1:
            return run.seconds[index], run.steps[index]
    return math.inf, math.inf


def arrival(case: CaseResult, target: float) -> Arrival:
    """A run that never arrives counts as the slowest."""
    runs = [_arrival(process.episodes, target) for process in case.processes]
    means = map(float, interquartile_mean(np.transpose(runs)))
    seconds, steps = (mean if mean < math.inf else None for mean in means)
    return Arrival(len(runs), sum(each < math.inf for each, _ in runs), seconds, steps)
