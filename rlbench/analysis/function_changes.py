"""Which functions account for the difference between two arms' runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import variance

from rlbench.analysis.profiles import Breakdown, breakdown
from rlbench.model.profiles import Function, Stack
from rlbench.model.results import Comparison

Name = tuple[str, str]  # the same for a function in both arms, although its line may have moved
Path = tuple[Name, ...]  # the last few of the user's functions on a stack

_STANDARD_ERRORS = 3.5  # many functions are looked at, so each must clear a high bar
_LEAST_SHARE = 0.02  # of the longer run: shares differ by about this much between processes
_LONGEST_PATH = 4
_PREFERENCE_FOR_THE_CALLEE = 1.15
_MOST_LISTED = 10


@dataclass(frozen=True)
class FunctionChange:
    """Seconds per run in a function and the libraries that it calls, in each arm."""

    function: Function
    before: float
    after: float
    mostly_in: Function | None  # what it calls, if one function holds most of the change

    @property
    def change(self) -> float:
        """The seconds that the candidate spends here beyond the baseline's."""
        return self.after - self.before


@dataclass(frozen=True, eq=False)
class _Seen:
    """One stack of one arm."""

    calls: list[Function]
    paths: set[Path]  # those that it counts for
    counts: list[float]  # by pass


def _ambiguous_names(arms: Iterable[Breakdown]) -> set[str]:
    """Any other name is matched whatever its file, as between slow.py and fast.py."""
    found = set()
    for arm in arms:
        places = {(function.name, function.file) for function in arm.profile.functions}
        found |= {name for name, count in Counter(name for name, _ in places).items() if count > 1}
    return found


def _name(function: Function, ambiguous: set[str]) -> Name:
    return function.name, function.file if function.name in ambiguous else ""


def _to_blame(calls: Sequence[Function]) -> list[Function]:
    """The user's functions, or the innermost where there is none of theirs."""
    return [function for function in calls if function.is_users] or [calls[-1]]


class _Arm:
    """The stacks of one arm that no listed function accounts for yet."""

    def __init__(self, found: Breakdown, run_seconds: float, ambiguous: set[str]) -> None:
        self._ticks = [each.ticks for each in found.profile.passes]
        self.seconds_per_tick = run_seconds / found.ticks
        self.by_path: dict[Path, list[_Seen]] = defaultdict(list)
        for stack in found.stacks:
            calls, text = found.calls(stack), Stack.as_text(stack)
            names = [_name(function, ambiguous) for function in _to_blame(calls)]
            paths = {tuple(names[-length:]) for length in range(1, _LONGEST_PATH + 1)}
            seen = _Seen(calls, paths, [each.stacks.get(text, 0) for each in found.profile.passes])
            for path in paths:
                self.by_path[path].append(seen)

    def seconds(self, path: Path, without: Path = ()) -> tuple[float, float]:
        """Return a path's seconds per run, and the larger of two estimates of their variance."""
        stacks = [seen for seen in self.by_path.get(path, []) if without not in seen.paths]
        ticks = sum(self._ticks)
        counts = [sum(seen.counts[i] for seen in stacks) for i in range(len(self._ticks))]
        share = sum(counts) / ticks
        # Helpers can take it above 1, and then samples no longer exclude each other.
        spread = (share * (1 - share) if share < 1 else share) / ticks + 1 / ticks**2
        if len(counts) > 1:
            shares = [count / each for count, each in zip(counts, self._ticks, strict=True)]
            spread = max(spread, variance(shares) / len(shares))
        run_seconds = self.seconds_per_tick * ticks
        return share * run_seconds, spread * run_seconds**2

    def take(self, path: Path) -> list[_Seen]:
        """Remove the stacks of a path, and return them."""
        taken = list(self.by_path.get(path, []))
        for seen in taken:
            for each in seen.paths:
                self.by_path[each].remove(seen)
        return taken


def function_changes(comparison: Comparison) -> list[FunctionChange] | None:
    """The largest first, and none that noise could explain. None without both profiles."""
    old, new = breakdown(comparison.baseline), breakdown(comparison.candidate)
    speedup = comparison.speedup
    if not (old and new and speedup):
        return None
    # By the paired speed-up, since the machine's drift is in each arm's own time.
    work = new.case.counts[new.case.unit] / old.case.counts[old.case.unit]
    new_seconds, ambiguous = old.run_seconds * work / speedup.value, _ambiguous_names([old, new])
    arms = _Arm(old, old.run_seconds, ambiguous), _Arm(new, new_seconds, ambiguous)
    # One process gives no interval, and two runs can easily be a tenth apart.
    doubt = max((abs(speedup.value / bound - 1) for bound in speedup.bounds), default=0.1)
    least = _LEAST_SHARE * max(old.run_seconds, new_seconds)
    changes = _explain(arms, doubt, least, ambiguous)
    return sorted(changes, key=lambda found: -abs(found.change))[:_MOST_LISTED]


def _explain(
    arms: tuple[_Arm, _Arm], doubt: float, least: float, ambiguous: set[str]
) -> Iterator[FunctionChange]:
    """Takes the clearest change first. A shared helper's may be clearest under one caller."""

    def clarity(path: Path, without: Path = ()) -> float:
        (before, old_variance), (after, new_variance) = (arm.seconds(path, without) for arm in arms)
        noise = _STANDARD_ERRORS * math.sqrt(old_variance + new_variance)
        noise += doubt * min(before, after)
        if abs(after - before) <= max(noise, least):
            return 0.0
        return abs(after - before) / noise / _PREFERENCE_FOR_THE_CALLEE ** len(path)

    paths = sorted({*arms[0].by_path, *arms[1].by_path})
    while paths := [path for path in paths if clarity(path)]:
        path = max(paths, key=clarity)
        # A helper is not to blame if it takes as long as before under all callers but one.
        for longer in sorted(paths, key=len):
            is_part = longer[-len(path) :] == path
            if is_part and not clarity(path, without=longer) and _outgrows(longer, path, arms):
                path = longer
        before, after = (arm.seconds(path)[0] for arm in arms)
        by_callee: dict[Name, float] = defaultdict(float)
        functions: dict[Name, Function] = {}
        for sign, arm in zip((-1, 1), arms, strict=True):
            for seen in arm.take(path):
                functions |= {_name(function, ambiguous): function for function in seen.calls}
                below = _called_by(path[0], [_name(each, ambiguous) for each in seen.calls])
                by_callee[below] += sign * sum(seen.counts) * arm.seconds_per_tick
        callee = max(by_callee, key=lambda name: by_callee[name] / (after - before))
        holds_most = callee != path[0] and by_callee[callee] / (after - before) > 0.5
        mostly_in = functions[callee] if holds_most else None
        yield FunctionChange(functions[path[0]], before, after, mostly_in)


def _outgrows(part: Path, whole: Path, arms: tuple[_Arm, _Arm]) -> bool:
    """Whether the rest of the whole clearly failed to change in step with the part."""
    (part_before, _), (part_after, _) = (arm.seconds(part) for arm in arms)
    (before, old_variance), (after, new_variance) = (arm.seconds(whole, part) for arm in arms)
    # In step, the two products are equal. Written so, either arm's part may be missing.
    noise = math.sqrt(old_variance * part_after**2 + new_variance * part_before**2)
    return abs(before * part_after - after * part_before) > _STANDARD_ERRORS * noise


def _called_by(caller: Name, names: list[Name]) -> Name:
    """What it is calling on this stack, or itself if it is the innermost."""
    last = max(index for index, name in enumerate(names) if name == caller)
    return names[min(last + 1, len(names) - 1)]
