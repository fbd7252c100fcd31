"""Paired comparisons between commits, kept in results/cache/ so that none is measured twice."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rlbench.commands.flags import flag_values
from rlbench.commands.options import Given
from rlbench.config.expand import Suite
from rlbench.errors import UsageError
from rlbench.model.commits import Commit
from rlbench.model.results import Results
from rlbench.model.specs import Combination, Timing
from rlbench.oneoff.configs import Config, comparison_config, flags_for_compare, take_cluster
from rlbench.oneoff.direct import on_a_cluster, results_of, run_tasks, suite_from
from rlbench.pipeline.lock import keep_the_cache_from_git, lock_results
from rlbench.pipeline.signals import supervise
from rlbench.plan.planner import make_plan
from rlbench.workspace.project import git
from rlbench.workspace.sources.ranges import CommitRange, find_commit, find_range

_ONLY_FOR_A_VERDICT = ("require", "at_most", "undecided", "profile")


class Pair(NamedTuple):
    old: Commit
    new: Commit
    only: int | None = None  # picks one of the config's combinations


class CommitPairs:
    """One command or config, and a range of commits between which it can be compared."""

    def __init__(
        self,
        origin: str,
        words: Sequence[str],
        given: Given,
        adjust_timing: Callable[[Timing], Timing],
    ) -> None:
        """`words` are a range, and a command or config."""
        self._origin, self._adjust_timing = origin, adjust_timing
        if len(words) != 2:
            raise UsageError(
                f"give a range of commits and one command or config, as in `rlbench {origin} "
                f'v1.0..main "python train.py"`; found {len(words)} such words'
            )
        range_text, self.target = words
        arms: Config = {"old": {"revision": "HEAD"}, "new": {"revision": "HEAD"}}
        flags = flags_for_compare([self.target], flag_values(given, [self.target]))
        self.cluster = take_cluster(flags)
        self._config = comparison_config([self.target], arms, flags)
        suite = self._suite(arms)
        self.experiments = [each.experiment for each in suite.combinations]
        self.metrics = [name for each in suite.config.benchmarks for name in each.measure]
        self._folder = self.experiments[0].arms[0].source[0]
        self.range: CommitRange = find_range(self._folder, range_text)

    def commit(self, name: str) -> Commit:
        """Any commit of the repository."""
        return find_commit(self._folder, name)

    def has(self, commit: Commit) -> bool:
        """Whether the repository still holds it, which after a rebase it may not."""
        return git(self._folder, "cat-file", "-e", commit.hash) is not None

    def open_cache(self) -> None:
        """Take the lock on the results. Call this once, before any comparison."""
        supervise()
        lock_results()
        keep_the_cache_from_git()

    def compare(
        self, old: Commit, new: Commit, only: int | None = None, **criteria: Any
    ) -> Results:
        """Compare two commits. `criteria` replace the config's own."""
        return next(self.compare_all([Pair(old, new, only)], **criteria))

    def compare_all(self, pairs: Sequence[Pair], **criteria: Any) -> Iterator[Results]:
        """Yield each pair's results, in order. A cluster gets all pairs at once."""
        suites = [self._suite_of(pair, criteria) for pair in pairs]
        if self.cluster and suites:
            yield from on_a_cluster(suites, self.cluster)
            return
        for suite in suites:
            plan = make_plan(suite, checks_parity=False)
            plan.write_instructions()
            run_tasks(plan)
            yield results_of(plan)

    def _suite_of(self, pair: Pair, criteria: Mapping[str, Any]) -> Suite:
        old, new, only = pair
        names = old.short, new.short + " again" * (old == new)
        arms = {name: {"revision": each.hash} for name, each in zip(names, (old, new), strict=True)}
        suite = self._suite(arms)
        chosen = suite.combinations if only is None else [suite.combinations[only]]
        return replace(suite, combinations=tuple(self._adjusted(each, criteria) for each in chosen))

    def _adjusted(self, combination: Combination, criteria: Mapping[str, Any]) -> Combination:
        experiment = replace(
            combination.experiment,
            timing=self._adjust_timing(combination.experiment.timing),
            criteria=replace(combination.experiment.criteria, times_mismatches=True, **criteria),
        )
        return replace(combination, experiment=experiment)

    def _suite(self, arms: Config) -> Suite:
        # A gate would only keep the timing going for an answer that nobody reads.
        benchmarks = [
            {key: value for key, value in each.items() if key not in _ONLY_FOR_A_VERDICT}
            | {"compare": arms}
            for each in self._config["benchmarks"]
        ]
        return suite_from(self._config | {"benchmarks": benchmarks}, self._origin)
