"""`rlbench bisect`: the first commit that made a program slower, faster or different."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlbench.analysis.bisection import CHANGED_SHARE, Bounds, bisect_positions
from rlbench.commands.commit_pairs import CommitPairs
from rlbench.commands.options import Given
from rlbench.errors import UsageError
from rlbench.measure.runner import runner_of
from rlbench.model.codes import OutputRule, Outputs, Side, Turns, Verdict
from rlbench.model.commits import Commit
from rlbench.model.estimates import Estimate
from rlbench.model.results import Comparison, Results
from rlbench.model.specs import Timing
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.stats.paired import speed_verdict
from rlbench.store.codec import to_json

_OUTPUTS, _OF_SPEED = "outputs", ("slower", "faster")
_MAX_PROCESSES = 24
_LEAST_GROWTH = 1.05  # of a metric, between the ends
_LEAST_THRESHOLD, _MOST_THRESHOLD = 1.002, 10.0


def _timing_for_speed(timing: Timing) -> Timing:
    """One wrong step loses the search, so noise gets more processes than by default."""
    if timing.max_processes == Timing.max_processes:
        return replace(timing, max_processes=_MAX_PROCESSES)
    return timing


def _timing_for_outputs(timing: Timing) -> Timing:
    """Two processes, so that a program that differs from itself is seen to."""
    return replace(timing, processes=2, max_processes=2, samples=1, warmup=0, turns=Turns.RUNS)


def _ratio(comparison: Comparison, sought: str) -> Estimate | None:
    """Return the ratio of the metric that is sought, or else that of the speeds."""
    if sought in (_OUTPUTS, *_OF_SPEED):
        return comparison.speedup
    return found.ratio if (found := comparison.metrics.get(sought)) else None


def _shows(comparison: Comparison, sought: str) -> bool:
    """Whether it shows the change that is sought."""
    if comparison.speedup is None:
        return False
    if sought == _OUTPUTS:
        return comparison.outputs == Outputs.DIFFER and not _baseline_varies(comparison)
    if sought not in _OF_SPEED:
        found, limits = _ratio(comparison, sought), comparison.notes.rules.at_most or {}
        return bool(found and (found.low or 0) > 1 and found.value >= limits[sought])
    return speed_verdict(comparison.speedup, comparison.notes.rules.threshold) == Verdict(sought)


def _baseline_varies(comparison: Comparison) -> bool:
    found = getattr(comparison.baseline, "integrity", None)
    if found and found.difference and found.difference.outputs == Outputs.DIFFER:
        return True
    return bool(comparison.difference and comparison.difference.within == Side.BASELINE)


def _log_ratio(comparison: Comparison, sought: str) -> float:
    return math.log(found.value) if (found := _ratio(comparison, sought)) else 0.0


def _criteria_for(sought: str, line: float) -> dict[str, Any]:
    """The stopping rule then asks only which side of the line a ratio is on."""
    if sought in _OF_SPEED:
        return {"threshold": line}
    return {} if sought == _OUTPUTS else {"threshold": _MOST_THRESHOLD, "at_most": {sought: line}}


def _for_bits(pairs: CommitPairs, sought: str) -> dict[str, Any]:
    """A search for a change of outputs finds the first changed bit, unless it has a tolerance."""
    has_lockstep = (
        each.criteria.outputs == OutputRule.IDENTICAL and runner_of(each.arms[0]).has_lockstep
        for each in pairs.experiments
    )
    return {"outputs": OutputRule.EXACT} if sought == _OUTPUTS and all(has_lockstep) else {}


class _Bisection:
    """Measures the steps of a bisection, in the one case that shows the change most."""

    def __init__(self, pairs: CommitPairs, sought: str, ends: Results, terminal: Terminal) -> None:
        self.in_lockstep: Comparison | None = None  # of the commits that a search for bits found
        self._pairs, self._sought, self._terminal = pairs, sought, terminal
        self._commits = pairs.range.commits
        showing = [each for each in ends.comparisons if _shows(each, sought)]
        self.ends = max(showing, key=lambda each: abs(_log_ratio(each, sought)))
        self._index, self.others = ends.comparisons.index(self.ends), len(showing) - 1
        self.confirmation = self.ends
        self._whole = _log_ratio(self.ends, sought)
        self._whole_change = math.exp(self._whole) if sought in _OF_SPEED else None
        line = round(math.exp(abs(self._whole) * CHANGED_SHARE), 3)
        self._criteria = _criteria_for(sought, min(max(line, _LEAST_THRESHOLD), _MOST_THRESHOLD))
        self._criteria |= _for_bits(pairs, sought)

    def _compare(self, old: int, new: int, suspected: float | None = None) -> Comparison:
        results = self._pairs.compare(
            self._commits[old],
            self._commits[new],
            self._index,
            suspected_speedup=suspected,
            **self._criteria,
        )
        (comparison,) = results.comparisons
        line = self._terminal.phrase("commits", "step", comparison, self._sought)
        print(line, file=sys.stderr, flush=True)
        return comparison

    def share_at(self, position: int, second_opinion: bool = False) -> float | None:
        if second_opinion:  # with its arms swapped, so that the cache keeps it apart
            found = self._compare(position, 0)
        else:
            found = self._compare(0, position, suspected=self._whole_change)
        if _ratio(found, self._sought) is None:
            return None
        if self._sought == _OUTPUTS:
            return None if found.outputs == Outputs.UNVERIFIED else found.outputs == Outputs.DIFFER
        sign = -1 if second_opinion else 1
        return sign * _log_ratio(found, self._sought) / self._whole

    def confirms(self, old: int, new: int) -> bool:
        if (old, new) != (0, len(self._commits) - 1):
            self.confirmation = self._compare(old, new)
        return _shows(self.confirmation, self._sought)

    def check_the_agent(self, bounds: Bounds) -> None:
        """Find out whether the commit that changed the first bit also changed the agent."""
        if bounds.is_confirmed and _for_bits(self._pairs, self._sought):
            old, new = self._commits[bounds.old], self._commits[bounds.new]
            results = self._pairs.compare(old, new, self._index, only_checks=True)
            (self.in_lockstep,) = results.comparisons

    @property
    def confirmed_share(self) -> float:
        """How much of the ends' change the last confirmation showed."""
        if self._sought == _OUTPUTS:
            return 1.0
        return _log_ratio(self.confirmation, self._sought) / self._whole


def _speedup_fields(comparison: Comparison | None) -> dict[str, Any] | None:
    if not (comparison and comparison.speedup):
        return None
    found = comparison.speedup
    bounds = {"speedup": found.value, "speedup_low": found.low, "speedup_high": found.high}
    metrics = {name: vars(each.ratio) for name, each in comparison.metrics.items() if each.ratio}
    return bounds | {"outputs": comparison.outputs, "metrics": metrics}


def _as_json(commits: Sequence[Commit], search: _Bisection | None, bounds: Bounds | None) -> str:
    answer: dict[str, Any] = dict.fromkeys(["commit", "subject", "range", "ends", "confirmation"])
    answer["broken"], answer["outputs"] = [], None
    if search and bounds:
        old, new = commits[bounds.old], commits[bounds.new]
        answer["range"] = f"{old.hash}..{new.hash}"
        answer["ends"] = _speedup_fields(search.ends)
        answer["broken"] = [commits[position].hash for position in bounds.broken]
        if bounds.is_confirmed:
            answer["confirmation"] = _speedup_fields(search.confirmation)
        if search.in_lockstep:
            answer["outputs"] = search.in_lockstep.outputs
        if bounds.is_one_commit:
            answer |= {"commit": new.hash, "subject": new.subject}
    return to_json(answer, indent=1)


def bisect(words: Sequence[str], flags: Given, sought: str, as_json: bool) -> int:
    """Confirm that the ends differ, search between them, and print the commit or the range."""
    timing = _timing_for_outputs if sought == _OUTPUTS else _timing_for_speed
    is_a_metric = sought not in (_OUTPUTS, *_OF_SPEED)
    flags = {**flags, "harness.measure": sought} if is_a_metric else flags
    pairs, terminal = CommitPairs("bisect", words, flags, timing), Terminal()
    commits = pairs.range.commits
    if len(commits) < 2:
        raise UsageError("bisect needs a range of at least two commits, as GOOD..BAD")
    if sought == _OUTPUTS and not any(e.criteria.compares_values for e in pairs.experiments):
        raise UsageError("--find outputs needs `--outputs identical`, or a tolerance")
    pairs.open_cache()
    print(terminal.phrase("commits", "comparing_ends", pairs.range), file=sys.stderr, flush=True)
    criteria = _criteria_for(sought, _LEAST_GROWTH) if is_a_metric else _for_bits(pairs, sought)
    ends = pairs.compare(commits[0], commits[-1], **criteria)
    overview, search, bounds = Overview(ends), None, None
    print(terminal.what_went_wrong(overview), end="", file=sys.stderr)
    if any(_shows(each, sought) for each in ends.comparisons):
        search = _Bisection(pairs, sought, ends, terminal)
        print(terminal.phrase("commits", "step", search.ends, sought), file=sys.stderr)
        bounds = bisect_positions(len(commits) - 1, search)
        search.check_the_agent(bounds)
    names = {"overview": overview, "commits": commits, "search": search, "bounds": bounds}
    text = terminal.page("bisect.txt.j2", sought=sought, is_a_metric=is_a_metric, **names).rstrip()
    print(text, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(_as_json(commits, search, bounds))
    return int(not (bounds and bounds.is_one_commit))
