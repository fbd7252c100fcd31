"""`rlbench time ENV --tune`: the smallest vector env that is nearly as fast as any."""

import logging
import time
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from rlbench.analysis.sweeps import env_metric, recommendations
from rlbench.config.spelling import as_values
from rlbench.errors import UsageError
from rlbench.measure.machine import thread_count
from rlbench.model.results import MeasuredCase, Results
from rlbench.oneoff.direct import measure
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal

Params = dict[str, Any]

_log = logging.getLogger(__name__)
_OFFERS = "rlbench.workloads.envs.steps.tuning:BackendOffers"
_SEARCH_SECONDS = 60.0
_LONGEST_RUN_SECONDS = 0.5  # after which no larger batch is tried
_GROWTH, _MOST_ENVS, _MOST_ENVS_PER_CPU = 4, 2**20, 4  # the last where each is a process
_WORTHWHILE, _CONTENDER, _MOST_CONTENDERS = 1.15, 0.6, 4
_ROUGHLY = {"processes": 1, "seconds": 0.15, "warmup": 2}


class _Point(NamedTuple):
    setting: Params
    rate: float


def _measure(benchmark: Params, context: Params) -> Results:
    config = {"benchmarks": [{"name": "tune", "workload": "steps", **benchmark}]}
    return measure(config, "time", context)


def _offers(params: Params, timing: Params, context: Params) -> Params:
    once = timing | {"processes": 1, "samples": 1, "warmup": 0}
    (case,) = _measure({"workload": _OFFERS, "params": params, "timing": once}, context).cases
    if not isinstance(case, MeasuredCase):
        raise UsageError(case.notes.reason or "")
    return case.notes.metrics


def _ways(offers: Params, given: Params) -> list[Params]:
    """What the user gave stays as it is."""
    options = {
        "vectorization": offers["vectorizations"],
        "threads": sorted({1, thread_count("all")}) if offers["uses_threads"] else [],
    }
    free = {key: values for key, values in options.items() if values and key not in given}
    return [dict(zip(free, values, strict=True)) for values in product(*free.values())]


class _BatchSizeClimb:
    """Climbs through batch sizes. Its figures are rough, and only pick what to time in turns."""

    def __init__(self, params: Params, timing: Params, context: Params) -> None:
        self._timing, self._context = timing | _ROUGHLY, context
        self._params, self._observation_size = params, None
        self.reason = "nothing could be measured"

    def climb(self, way: Params, seconds: float) -> Iterator[_Point]:
        deadline, best, misses = time.monotonic() + seconds, 0.0, 0
        is_async = (self._params | way).get("vectorization") == "async"
        has_processes = is_async and self._params["backend"] != "envpool"
        most = _MOST_ENVS_PER_CPU * thread_count("all") if has_processes else _MOST_ENVS
        way = way | ({"cpus": "all"} if has_processes and "cpus" not in self._params else {})
        count = self._params.get("num_envs", 2 if is_async else 1)
        while case := self._timed(setting := way | {"num_envs": count}):
            yield _Point(setting, case.rate.value)
            misses = 0 if case.rate.value > _WORTHWHILE * best else misses + 1
            best, count = max(best, case.rate.value), count * _GROWTH
            is_slow = case.seconds.median > _LONGEST_RUN_SECONDS or time.monotonic() > deadline
            if misses == 2 or is_slow or count > most or "num_envs" in self._params:
                return

    def _timed(self, setting: Params) -> MeasuredCase | None:
        (case,) = _measure(
            {"params": self._params | setting, "timing": self._timing}, self._context
        ).cases
        words = ", ".join(f"{key}={value}" for key, value in setting.items())
        if not isinstance(case, MeasuredCase):
            self.reason = case.notes.reason or self.reason
            _log.info("%s: %s", words, self.reason)
            return None
        size: Any = env_metric(case, "observation_size")
        self._observation_size = self._observation_size or size
        if size != self._observation_size:
            _log.info("%s: left out, since it has other observations", words)
            return None
        _log.info("%s: about %s steps/s", words, f"{case.rate.value:,.0f}")
        return case


def _contenders(points: list[_Point], may_halve: bool) -> list[Params]:
    """The fastest, and the batch sizes beside them that the climb stepped over."""
    top = sorted(points, key=lambda point: -point.rate)[:_MOST_CONTENDERS]
    found = [
        point.setting
        for point in top
        if point.rate >= _CONTENDER * top[0].rate
        and point.setting["num_envs"] <= top[0].setting["num_envs"]
    ]
    halves = [each | {"num_envs": each["num_envs"] // 2} for each in found if may_halve]
    if may_halve:
        found.append(top[0].setting | {"num_envs": top[0].setting["num_envs"] * 2})
    found += [each for each in halves if each["num_envs"]]
    return sorted(found, key=lambda each: (str(each.get("vectorization")), each["num_envs"]))


class EnvSearch(NamedTuple):
    """The settings that were timed in turns, the one to use, and the code that makes it."""

    results: Results
    chosen: MeasuredCase
    code: str | None

    def text(self) -> str:
        """What the terminal shows."""
        return "\n\n".join(filter(None, [Terminal().one_off(Overview(self.results)), self.code]))

    def as_json(self) -> Params:
        """What `--json` prints."""
        notes, rate = self.chosen.notes, self.chosen.rate.value
        figures = {"per_second": rate, "peak_memory_bytes": notes.peak_memory_bytes}
        return {"params": notes.params, **figures, "code": self.code}


def tune_an_env(benchmark: Params, context: Params) -> EnvSearch:
    """Search for a vector env's best setting."""
    params, timing = as_values(benchmark["params"]), benchmark["timing"]
    offers = _offers(params, timing, context)
    params = {
        "backend": offers["backend"],
        **({} if "total_steps" in params else {"steps": 64}),
    } | params
    _log.info("Tuning %s on %s.", params["env"], params["backend"])
    search, ways = _BatchSizeClimb(params, timing, context), _ways(offers, params)
    points = [point for way in ways for point in search.climb(way, _SEARCH_SECONDS / len(ways))]
    if not points:
        raise UsageError(search.reason)

    settings = _contenders(points, "num_envs" not in params)
    timing = {"seconds": 0.4, "warmup": 2, "max_seconds": 20, **timing}
    keys = {"params": params, "cases": settings, "timing": timing, "paired": len(settings) > 1}
    overview = Overview(results := _measure(keys, context))
    if not overview.measured:
        raise UsageError(overview.cases[0].notes.reason or search.reason)
    advice = recommendations(overview.benchmarks[0])
    chosen = advice[0].case if advice else overview.measured[0]
    return EnvSearch(results, chosen, _offers(chosen.notes.params, timing, context)["code"])
