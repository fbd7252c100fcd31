"""Seconds per run in each function and activity, from a case's profile.

The profiler gives shares of a run. They are multiplied by the time of a run as it was measured
with no profiler, so neither py-spy's cost nor the machine's drift since then is in the figures.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from rlbench.model.profiles import Activity, Function, Profile, Stack, ThreadKind
from rlbench.model.results import CaseResult, MeasuredCase
from rlbench.probe.switches import SWITCHES

_HOT_SHARE = 0.05


@dataclass(frozen=True)
class FunctionTime:
    """A function's time in one run, summed over all threads and processes."""

    function: Function
    self_seconds: float
    total_seconds: float  # with all that it calls


class Breakdown:
    """Where the time of one case's run goes."""

    def __init__(self, case: MeasuredCase, profile: Profile) -> None:
        self.case, self.profile, self.run_seconds = case, profile, case.seconds.mean
        self.ticks = sum(each.ticks for each in profile.passes)
        self.stacks: dict[Stack, float] = defaultdict(float)  # with their seconds per run
        for each in profile.passes:
            for text, count in each.stacks.items():
                self.stacks[Stack.from_text(text)] += count / self.ticks * self.run_seconds

    def calls(self, stack: Stack) -> list[Function]:
        """Return the functions on a stack, from the outermost."""
        return [self.profile.functions[place] for place in stack.functions]

    @cached_property
    def activities(self) -> dict[Activity, float]:
        """The seconds per run that are spent in each activity."""
        seconds = dict.fromkeys(Activity, 0.0)
        for stack, spent in self.stacks.items():
            seconds[stack.activity] += spent
        return seconds

    @cached_property
    def helper_seconds(self) -> float:
        """Return the time of other threads and processes, which comes on top of a run's own."""
        return sum(spent for stack, spent in self.stacks.items() if stack.lane != ThreadKind.MAIN)

    @property
    def unseen_seconds(self) -> float:
        """Return a run's time in imports, Python's start and exit, and our own frames."""
        return max(self.run_seconds - sum(self.stacks.values()) + self.helper_seconds, 0.0)

    @cached_property
    def functions(self) -> list[FunctionTime]:
        """List the functions, beginning with those that have the most time of their own."""
        own: dict[Function, float] = defaultdict(float)
        total: dict[Function, float] = defaultdict(float)
        for stack, spent in self.stacks.items():
            calls = self.calls(stack)
            own[calls[-1]] += spent
            for function in dict.fromkeys(calls):  # once, however deep it recurses
                total[function] += spent
        times = (FunctionTime(function, own[function], total[function]) for function in total)
        return sorted(times, key=lambda time: (-time.self_seconds, -time.total_seconds))

    @property
    def lines(self) -> list[tuple[Function, float]]:
        """List the user's lines with their seconds per run, including the libraries called."""
        return [
            (e.function, e.ticks / self.ticks * self.run_seconds) for e in self.profile.lines or []
        ]

    @property
    def switches(self) -> list[tuple[str, str, float]]:
        """List the switches that apply to a hot spot, with their files and the seconds there."""
        found = []
        for switch in (
            SWITCHES[name] for name in self.case.notes.switches or {} if name in SWITCHES
        ):
            seconds = sum(
                spent
                for stack, spent in self.stacks.items()
                if any(each.file.startswith(switch.hot_spots) for each in self.calls(stack))
            )
            if seconds >= _HOT_SHARE * self.run_seconds:
                found.append((switch.name, switch.hot_spots[0], seconds))
        return sorted(found, key=lambda each: -each[2])

    @property
    def users_functions(self) -> list[FunctionTime]:
        """List the project's own functions, ordered by their time with all that they call."""
        found = (time for time in self.functions if time.function.is_users)
        return sorted(found, key=lambda time: -time.total_seconds)


def breakdown(case: CaseResult) -> Breakdown | None:
    """Split up a case's time. It returns None unless the case was measured and profiled."""
    profile = case.notes.profile
    if isinstance(case, MeasuredCase) and profile and profile.passes:
        return Breakdown(case, profile)
    return None
