"""A training along its steps: what the timeline of a command's run holds, and what it shows."""

from __future__ import annotations

from dataclasses import dataclass, field

from rlbench.model.fields import UserText, optional


@dataclass(frozen=True)
class Mark:
    """The moment at which a training step begins, with all that came before it."""

    steps: int = 0  # the agent's decisions in the training envs
    seconds: float = 0.0  # on the clock
    updates: int = 0
    rounds: int = 0  # of updates, each with training steps before it
    other_seconds: float = 0.0  # spent on other envs, as in evaluation
    gap: float = 0.0  # since the step before it ended, in any env


@dataclass(frozen=True)
class Timeline:
    """A bounded number of marks, however long the run."""

    end: Mark
    along: list[Mark] = field(default_factory=list)  # evenly spaced
    after_updates: list[Mark] = field(default_factory=list)  # the first and last rounds, and some
    after_gaps: list[Mark] = field(default_factory=list)  # the longest, in order of time
    expects_updates: bool = False  # an optimiser was built, and its steps would be seen
    updates_overlap: bool = False  # they go on beside the steps


@dataclass(frozen=True)
class Steady:
    """The part of a run that the rest of the training would repeat."""

    first_step: int
    steps: int
    seconds: float
    one_off_seconds: float  # what came before it took beyond its pace
    updates: int | None = optional()
    lengthening: float | None = optional()  # its usual last cycle over its usual first, by step


@dataclass(frozen=True)
class MemoryOutlook:
    """What a cut run shows of the memory that its training would need later."""

    reserved_bytes: int  # that are not resident yet
    steady_growth: float  # in bytes for each unit. It is 0 unless memory rises all along the run.


@dataclass
class GroupUse:
    """How a script used a group of envs that were first stepped from the same lines."""

    site: int
    are_copies: bool = False
    is_named: bool = False  # by `probe.env`
    steps: int = 0
    first: int = 0  # of all envs' steps, how many came before its first
    last: int = 0
    resumed: int = 0  # how often it went on with an episode, after other envs or an update
    rounds_before: int = 0  # of updates, before its first step
    rounds_within: int = 0  # from its first step to its last
    rounds_fed: int = 0  # that came after some of its steps
    rounds_led: int = 0  # that came right after its steps
    updates_before: int = 0


@dataclass(frozen=True)
class Training:
    """What the timeline of one run shows."""

    steps: int  # the agent's decisions in the training envs, or else its tokens or its updates
    seen_steps: int  # the transitions of all envs
    envs: int  # those of the training that ran side by side
    mix: list[float]  # each group of envs' share of the transitions
    is_sure: bool  # of which envs are the training
    is_cut: bool  # by `max_steps`
    cycles: int | None = optional()  # whole ones. None in a loop that has no cycles.
    steady: Steady | None = optional()  # of a run that was cut
    queued_seconds: float | None = optional()  # of work, at the cut
    given_steps: float | None = optional()  # by `steps` or `read.steps`, if no count of ours agrees
    episode_span: float | None = optional()  # the share of the training that a late episode lasts
    first_eval_return: float | None = optional()
    eval_return: float | None = optional()
    unit: str | None = optional()  # of `steps`, if they make the rate. Earlier releases have none.
    compile_seconds: float | None = optional()  # among the untimed seconds, as is the next
    shutdown_seconds: float | None = optional()
    memory_outlook: MemoryOutlook | None = optional()  # of a run that was cut

    @property
    def is_cut_short(self) -> bool:
        """Whether the cut left too few cycles to tell a steady rate."""
        return self.is_cut and self.cycles is not None and self.cycles < LEAST_CYCLES


LEAST_CYCLES = 3


@dataclass(frozen=True)
class Course:
    """One run's rate along its training, as the report draws it."""

    steps: list[int]
    seconds: list[float]
    updates: list[int]
    other_seconds: list[float]
    steady: Steady | None = optional()


@dataclass(frozen=True)
class Compared:
    """What a comparison of two commands' outputs covered."""

    steps: int = 0
    observations: int = 0
    are_sampled: bool = False  # the observations, of which a long run has only some recorded
    updates: int = 0  # only the first ones in a folder that has no `has_weights`
    files: int = 0
    left_out: UserText[list[str]] = field(default_factory=list)  # they differ from themselves
    shares_a_buffer: bool = False  # the candidate's env does, and the baseline's does not
    has_weights: bool | None = optional()
    is_cut: bool | None = optional()
    in_lockstep: bool | None = optional()
    tipped_actions: int | None = optional()  # that were excused
    tipped_gradients: int | None = optional()
    one_sided: UserText[list[str] | None] = optional()  # what the arms do not both have
    unit: str | None = optional()  # of `steps`, where they are tokens
    lacks_rewards: bool | None = optional()
    timed_by_counts: bool | None = optional()  # as they do not repeat the watched run to the bit


@dataclass(frozen=True)
class ErrorCurve:
    """The follower's largest errors in each `stride` of updates, as shares."""

    stride: int
    gradients: list[float]
    moves: list[float]
    limit: float
