"""Where a case's time goes, as a sampling profiler saw it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from rlbench.model.codes import Code
from rlbench.model.fields import UserText, optional


class Activity(Code):
    """What a stack is doing, going by the libraries on it."""

    ENV = "env"
    POLICY = "policy"  # and the learner
    WAITING = "waiting"
    OTHER = "other"


class ThreadKind(Code):
    """Who was sampled. Only the main thread's time adds up to that of a run."""

    MAIN = "main"
    THREAD = "thread"
    CHILD = "child"


@dataclass(frozen=True)
class Function:
    """A function that was on a stack. `file` starts at the project or at the library."""

    name: UserText[str]
    file: UserText[str]
    line: int  # of its definition
    is_users: bool = False  # rather than a library's
    at: int | None = optional()  # the line that was running, where that is kept


class Stack(NamedTuple):
    """Calls in progress, from the outermost."""

    lane: ThreadKind
    activity: Activity
    functions: tuple[int, ...]  # places in Profile.functions

    def as_text(self) -> str:
        """Write the stack on one line, which keeps a manifest small."""
        return " ".join(map(str, [self.lane, self.activity, *self.functions]))

    @staticmethod
    def from_text(text: str) -> Stack:
        """The reverse of `as_text`."""
        lane, activity, *functions = text.split()
        return Stack(ThreadKind(lane), Activity(activity), tuple(map(int, functions)))


@dataclass(frozen=True)
class ProfilePass:
    """Some whole runs under the profiler."""

    ticks: float  # how often the profiler looked while the clock would have run
    stacks: dict[str, float]  # how often it saw each, by Stack.as_text()


@dataclass(frozen=True)
class Line:
    """A line of the user's code, with the time of the libraries that it called."""

    function: Function  # with `at`
    ticks: float


@dataclass(frozen=True)
class Profile:
    """All passes of one case. Without any, `reason` says why."""

    functions: list[Function] = field(default_factory=list)
    passes: list[ProfilePass] = field(default_factory=list)
    reason: UserText[str | None] = None
    lines: list[Line] | None = optional()  # those that took longest
