"""Which env of one run stands for which of another, whatever their order and their processes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from rlbench.runners.command.streams import Index, Trajectory


class EnvPair(NamedTuple):
    number: int  # of the env in its run
    old: Trajectory | None
    new: Trajectory | None

    @property
    def either(self) -> Trajectory:
        """Return the old env, or the new one if only that run has it."""
        return next(each for each in (self.old, self.new) if each)


_Left = list[dict[int, Trajectory]]  # for each run, the envs that have no partner yet


def pairs_of(old: Index, new: Index) -> Iterator[EnvPair]:
    """Pair twins first, then envs with one seed and purpose, and then the rest in order."""
    left = [dict(enumerate(index.trajectories)) for index in (old, new)]
    yield from _taken_from(left, lambda each: (each.digest, each.observations_digest))
    yield from _taken_from(left, lambda each: (each.digest, each.seed, each.lane))
    yield from _taken_from(left, lambda each: each.digest)
    # A key does not change with rounding, as the order of the envs without a seed does.
    left = [dict(sorted(each.items(), key=lambda item: _order_of(item[1]))) for each in left]
    yield from _taken_from(left, lambda each: (each.seed, each.lane, each.evaluates_at is None))
    yield from _taken_from(left, lambda each: each.evaluates_at is None)
    yield from _taken_from(left, lambda each: None)  # the runs may disagree on their purposes
    yield from (EnvPair(number, each, None) for number, each in left[0].items())
    yield from (EnvPair(number, None, each) for number, each in left[1].items())


def _order_of(env: Trajectory) -> tuple[int, str, int]:
    return len(env.key), env.key, env.lane


def _taken_from(left: _Left, key: Callable[[Trajectory], Hashable]) -> Iterator[EnvPair]:
    waiting: dict[Hashable, list[int]] = {}
    for number, each in reversed(left[1].items()):
        waiting.setdefault(key(each), []).append(number)
    for number, each in list(left[0].items()):
        if others := waiting.get(key(each)):
            yield EnvPair(number, left[0].pop(number), left[1].pop(others.pop()))


def is_one_sided_evaluation(pair: EnvPair, is_cut: bool) -> bool:
    """Whether it is an evaluation that one run lacks, or makes at other times or for longer.

    Another policy changes an evaluation's steps or its episodes, but a script fixes one of the two.
    """
    envs = [each for each in (pair.old, pair.new) if each]
    times = [each.evaluates_at for each in envs if each.evaluates_at is not None]
    if len(times) < 2:
        return len(times) == len(envs)
    common = min(map(len, times)) if is_cut else None
    is_longer = envs[0].steps != envs[1].steps and envs[0].episodes != envs[1].episodes
    return is_longer or times[0][:common] != times[1][:common]


def keys_for_lockstep(leader: Index, follower: Index) -> list[dict[str, str | None]]:
    """Return each arm's `other_keys`, going by their free runs.

    An env follows another only if all of their lanes are pairs, and no other env has either key.
    """
    partners: dict[str, set[str | None]] = {}
    lanes = [Counter((e.key, e.lane) for e in index.trajectories) for index in (leader, follower)]
    widths = [Counter(key for key, _ in each) for each in lanes]
    for _, old, new in pairs_of(leader, follower):
        if new and new.key:
            partner = None
            if old and old.lane == new.lane and widths[0][old.key] == widths[1][new.key]:
                is_unique = lanes[0][old.key, old.lane] == lanes[1][new.key, new.lane] == 1
                partner = (is_unique and old.key) or None
            partners.setdefault(new.key, set()).add(partner)
    follows = {key: each.pop() if len(each) == 1 else None for key, each in partners.items()}
    unfollowed = dict.fromkeys(widths[0].keys() - follows.values())
    return [unfollowed, unfollowed | {key: to for key, to in follows.items() if to != key}]
