"""Expands a validated config into combinations: lone cases and comparisons."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rlbench.config.characters import places_of_broken_text
from rlbench.config.limits import Place
from rlbench.config.loader import LONGEST_NUMBER
from rlbench.config.parameters import rules_for
from rlbench.config.schema import (
    BenchmarkConfig,
    HarnessKeys,
    SuiteConfig,
    ToleranceConfig,
    first_problem,
    normal_device,
    validate,
)
from rlbench.config.source import Source, deep_merge, parse_value, read_source, suggestion
from rlbench.config.spelling import as_a_label
from rlbench.model import specs
from rlbench.model.codes import Gate, OutputRule, Turns
from rlbench.model.keys import canonical, key_of, slug
from rlbench.model.labels import grouped
from rlbench.model.metrics import COMPARED, metric_named
from rlbench.model.specs import Case, CaseSpec, Combination, Criteria, Experiment, Resources, Timing

_ABSENT = object()
# Cases that differ in these do other work, or do it elsewhere, so they are never ranked together.
_KEYS_OF_THE_JOB = ("env", "policy", "num_envs", "seed", "target")


@dataclass(frozen=True)
class MergedParameters:
    """Merged parameters, and the place in the config where each was last set."""

    values: dict[str, Any] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)

    def updated(self, layer: Mapping[str, Any], place: Place) -> "MergedParameters":
        """These values with a layer on top, which stands at `place` in the config."""
        values, places = self.values, dict(self.places)
        for key, value in layer.items():
            top, *inner = key.split(".")
            for part in reversed(inner):
                value = {part: value}
            values = deep_merge(values, {top: _normalised(top, value)})
            places[top] = (*place, key)
        return MergedParameters(values, places)


@dataclass(frozen=True)
class Suite:
    """A checked config, and every lone case and comparison that it asks for."""

    source: Source
    config: SuiteConfig
    combinations: tuple[Combination, ...]
    places: dict[str, dict[str, Place]]  # by case and parameter; "" is the benchmark itself

    def error(self, case: Case, key: str, message: str) -> Exception:
        """An error at the line that gave a case its parameter `key`."""
        places = self.places[case.id]
        return self.source.error(places.get(key) or places[""], message)


def load_suite(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Suite:
    """Read config files, check them, and make their cases."""
    return expand(read_source(files, overrides))


def expand(source: Source) -> Suite:
    """Check a config's values, and make its cases."""
    source.check_limits()
    for place in places_of_broken_text(source.values):
        raise source.error(place, "this text is not valid Unicode; write it in UTF-8")
    config = validate(source)
    _check_suite(source, config)
    places: dict[str, dict[str, Place]] = {}
    combinations = tuple(
        combination
        for index in range(len(config.benchmarks))
        for combination in _Expansion(source, config, index, places).combinations()
    )
    return Suite(source, config, combinations, places)


def _check_suite(source: Source, config: SuiteConfig) -> None:
    names = set()
    for index, benchmark in enumerate(config.benchmarks):
        place = ("benchmarks", index)
        if benchmark.name in names:
            message = f"duplicate name {benchmark.name!r}; give each benchmark its own"
            raise source.error((*place, "name"), message)
        names.add(benchmark.name)
        for key in ("learning_margin", "max_seeds"):
            if benchmark.outputs != "learning" and key in benchmark.model_fields_set:
                raise source.error((*place, key), "has no effect without `outputs: learning`")
        for key in ("threshold", "require", "margin", "at_most", "undecided", "target_return"):
            if benchmark.compare is None and key in benchmark.model_fields_set:
                raise source.error((*place, key), "has no effect without `compare`; add arms")
        if benchmark.paired and benchmark.compare:
            raise source.error((*place, "paired"), "arms take turns already; remove it")
        for key in ("sweep", "cases", "compare"):
            if key in benchmark.model_fields_set and getattr(benchmark, key) is None:
                raise source.error((*place, key), "is empty; give it a value or remove it")


def _normalised(key: str, value: Any) -> Any:
    with contextlib.suppress(ValueError):  # reported later, with its place
        return normal_device(value) if key == "device" else value
    return value


def _lookup(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part, _ABSENT) if isinstance(values, Mapping) else _ABSENT
    return values


def _matches(key: str, wanted: Any, actual: Any) -> bool:
    if isinstance(wanted, Mapping):
        return all(_matches("", item, _lookup(actual, name)) for name, item in wanted.items())
    choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return any(actual == _normalised(key, choice) for choice in choices)


def matches(rule: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    """Whether a case's values are among those that a rule, as in `exclude`, names."""
    return all(_matches(key, wanted, _lookup(values, key)) for key, wanted in rule.items())


class _Expansion:
    """The expansion of one benchmark."""

    def __init__(
        self, source: Source, config: SuiteConfig, index: int, places: dict[str, dict[str, Place]]
    ) -> None:
        self._source, self._config, self._places = source, config, places
        self._benchmark: BenchmarkConfig = config.benchmarks[index]
        self._place: Place = ("benchmarks", index)
        self._timing = self._merge_timing()

    def _merge_timing(self) -> Timing:
        given = self._config.timing.model_dump(exclude_unset=True)
        given |= self._benchmark.timing.model_dump(exclude_unset=True)
        self._own_max_seconds = given.get("max_seconds")
        timing = Timing(**{key: value for key, value in given.items() if value != "auto"})
        timing = replace(timing, turns=timing.turns and Turns(timing.turns))
        if timing.turns == Turns.SLICES and timing.resident == "one":
            own = bool({"turns", "resident"} & self._benchmark.timing.model_fields_set)
            message = "slices need all arms in memory; remove `turns` or `resident`"
            raise self._source.error((*(self._place if own else ()), "timing"), message)
        if "max_processes" in given and timing.max_processes < timing.processes:
            own = "max_processes" in self._benchmark.timing.model_fields_set
            place = (*(self._place if own else ()), "timing", "max_processes")
            message = f"is below `processes` ({timing.processes}); raise it"
            raise self._source.error(place, message)
        return timing

    def combinations(self) -> list[Combination]:
        found = list(self._each_by_itself())
        self._check_together(found)
        return _with_peers(found) if self._benchmark.paired else found

    def _check_together(self, found: Sequence[Combination]) -> None:
        benchmark = self._benchmark
        arms = {case.id: each.experiment.arms[case.index] for each in found for case in each.cases}
        by_rules = grouped(arms.values(), lambda spec: rules_for(spec.workload))
        if len(by_rules) > 1 and (benchmark.compare or benchmark.paired):
            message = "a command can only take turns with other commands"
            raise self._source.error((*self._place, "workload"), message)
        needs_episodes = benchmark.outputs == "learning" or benchmark.target_return is not None
        if needs_episodes and not all(rules.has_episodes for rules in by_rules):
            key = "outputs" if benchmark.outputs == "learning" else "target_return"
            raise self._source.error((*self._place, key), "this needs `workload: command`")
        for rules, specs_alike in by_rules.items():
            if problem := rules.unused_parameter(specs_alike):
                name, message = problem
                places = next(self._places[case] for case in arms if name in arms[case].args)
                raise self._source.error(places.get(name, self._place), message)

    def _timing_of(self, spec: CaseSpec) -> Timing:
        """Under `outputs: learning` every process has a fresh seed already."""
        warms_up = rules_for(spec.workload).takes_warm_up_runs
        timing = self._timing if warms_up else replace(self._timing, warmup=None)
        is_learning = self._benchmark.outputs == "learning"
        return replace(timing, fresh_inputs=False, seeds=1) if is_learning else timing

    def _each_by_itself(self) -> Iterator[Combination]:
        seen = set()
        for combination in self._without_excluded(list(self._swept())):
            text = canonical(combination.values)
            if text in seen:
                message = f"the case {text} occurs twice; remove the repeated value"
                raise self._source.error(self._place, message)
            seen.add(text)
            yield self._combination(combination)

    def _swept(self) -> Iterator[MergedParameters]:
        benchmark, place = self._benchmark, self._place
        sweep = benchmark.sweep or {}
        base = MergedParameters(places={"": place, "workload": (*place, "workload")})
        base = base.updated(benchmark.params, (*place, "params"))
        for index, case in enumerate(benchmark.cases or [{}]):
            linked = base.updated(case, (*place, "cases", index))
            for values in itertools.product(*sweep.values()):
                yield linked.updated(dict(zip(sweep, values, strict=True)), (*place, "sweep"))

    def _without_excluded(self, combinations: list[MergedParameters]) -> list[MergedParameters]:
        kept = combinations
        for index, rule in enumerate(self._benchmark.exclude):
            for key in rule:
                if all(_lookup(found.values, key) is _ABSENT for found in combinations):
                    known = dict.fromkeys(name for found in combinations for name in found.values)
                    message = f"no case has this parameter; {suggestion(key, known)}"
                    raise self._source.error((*self._place, "exclude", index, key), message)
            wanted = self._labelled(rule)
            kept = [found for found in kept if not matches(wanted, self._labelled(found.values))]
        if not kept:
            raise self._source.error((*self._place, "exclude"), "leaves no case; exclude less")
        return kept

    def _labelled(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Parameters as results show them."""
        if not rules_for(values.get("workload", self._benchmark.workload)).are_text:
            return dict(values)

        def label(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(label, value))
            is_short = isinstance(value, str) and len(value) <= LONGEST_NUMBER
            return as_a_label(value, parse_value(value)) if is_short else value

        return {key: value if key == "revision" else label(value) for key, value in values.items()}

    def _id(self, *parts: Any) -> str:
        name = self._benchmark.name
        words = slug("-".join([name, *(part for part in parts if isinstance(part, str))]))
        return f"{words}-{key_of([name, *parts], 10)}"

    def _combination(self, combination: MergedParameters) -> Combination:
        benchmark = self._benchmark
        arms: dict[str | None, MergedParameters] = {None: combination}
        if benchmark.compare:
            arms = {
                name: combination.updated(arm, (*self._place, "compare", name))
                for name, arm in benchmark.compare.items()
            }
        case_specs = {name: self._spec(values) for name, values in arms.items()}
        # Candidates in a fixed order: rearranging them in the config measures nothing again.
        baseline, *candidates = case_specs
        order = [baseline, *sorted(candidates, key=lambda name: canonical(case_specs[name]))]
        cases = []
        for name, values in arms.items():
            case_id = self._id(combination.values, name)
            shown = self._labelled(values.values)
            cases.append(Case(case_id, benchmark.name, name, shown, order.index(name)))
            self._places[case_id] = values.places
        target = self._target(list(arms.values()))
        of_target = self._config.targets[target].model_dump(exclude_none=True) if target else {}
        experiment = Experiment(
            tuple(case_specs[name] for name in order),
            self._timing_of(case_specs[baseline]),
            self._criteria(),
            target,
            Resources(**of_target).placing,
            measures=self._measures(case_specs[baseline]),
        )
        resources = Resources(
            **self._config.resources.model_dump(exclude_none=True)
            | benchmark.resources.model_dump(exclude_none=True)
            | of_target
        )
        shared, allow = combination.values, tuple(benchmark.allow)
        return Combination(
            self._id(shared),
            benchmark.name,
            self._labelled(shared),
            experiment,
            tuple(cases),
            resources,
            allow,
            benchmark.target_return,
            benchmark.profile,
        )

    def _measures(self, spec: CaseSpec) -> list[str] | None:
        """Any other name than ours may be a number of a class, which only a run can tell."""
        benchmark, has_own = self._benchmark, rules_for(spec.workload).has_own_metrics
        for key, names in (("at_most", benchmark.at_most), ("measure", benchmark.measure)):
            for name in (each for each in names if not has_own and each not in COMPARED):
                message = f"a command has no metric {name!r}; {suggestion(name, COMPARED)}"
                raise self._source.error((*self._place, key), message)
        asked = {*benchmark.at_most, *benchmark.measure}
        return sorted(name for name in asked if metric_named(name).costs_runs) or None

    def _criteria(self) -> Criteria:
        benchmark, outputs = self._benchmark, self._benchmark.outputs
        return Criteria(
            specs.Tolerance(outputs.rtol, outputs.atol)
            if isinstance(outputs, ToleranceConfig)
            else OutputRule(outputs),
            benchmark.threshold,
            Gate(benchmark.require) if benchmark.require else None,
            benchmark.margin,
            specs.LearningRule(
                benchmark.learning_margin, benchmark.max_seeds, self._own_max_seconds
            )
            if outputs == "learning"
            else None,
            passes_undecided=benchmark.undecided == "pass" or None,
            at_most=benchmark.at_most or None,
            same_within=benchmark.same_within,
        )

    def _target(self, arms: Sequence[MergedParameters]) -> str | None:
        """Without `targets`, a parameter of this name is the workload's own."""
        targets, name = self._config.targets, arms[0].values.get("target")
        for arm in arms if targets else []:
            if arm.values.get("target") != name:
                message = "a comparison's arms take turns on one node; put `target` in `sweep`"
                raise self._source.error(arm.places.get("target", self._place), message)
        if not targets or name is None:
            return None
        if str(name) not in targets:
            message = f"there is no target {name!r}; {suggestion(name, targets)}"
            raise self._source.error(arms[0].places["target"], message)
        return str(name)

    def _spec(self, merged: MergedParameters) -> CaseSpec:
        values = {
            k: v for k, v in merged.values.items() if k != "target" or not self._config.targets
        }
        ours = {key: value for key, value in values.items() if key in HarnessKeys.model_fields}
        try:
            keys = HarnessKeys.model_validate(ours)
        except ValidationError as error:
            (key, *_), message = first_problem(error, HarnessKeys)
            raise self._source.error(merged.places[str(key)], message) from None
        workload = keys.workload or self._benchmark.workload
        if workload is None:
            message = (
                "this key is required; name a built-in workload, module:Class or module:function"
            )
            raise self._source.error((*self._place, "workload"), message)
        seed = self._config.seed if keys.seed is None else keys.seed
        is_learning = self._benchmark.outputs == "learning"
        seeds = self._benchmark.max_seeds if is_learning else self._timing.seeds
        highest, limit = seed + seeds - 1, self._config.seed_limit
        if highest >= limit:
            raise self._source.error(
                merged.places.get("seed", ("seed",)),
                f"seed {highest:,} reaches seed_limit ({limit:,}), where the seeds reserved for "
                "final evaluation begin; lower `seed`",
            )
        for folder in keys.source:
            if not os.path.isdir(folder or "."):
                message = f"there is no folder {folder!r}; paths start at the working directory"
                raise self._source.error(merged.places["source"], message)
        theirs = {key: value for key, value in values.items() if key not in ours}
        others = keys.model_dump(exclude={"workload", "args", "seed"})
        spec = CaseSpec(workload, deep_merge(theirs, keys.args), seed, **others)
        rules = rules_for(workload)
        for key, message in rules.problems_of(spec, needs_seed=is_learning):
            raise self._source.error(merged.places.get(key, self._place), message)
        return rules.with_defaults(spec, values)


def _with_peers(combinations: Sequence[Combination]) -> list[Combination]:
    """Under `paired: true`, join the lone cases that do one job into one experiment."""

    def job(combination: Combination) -> str:
        return canonical([combination.params.get(key) for key in _KEYS_OF_THE_JOB])

    groups = grouped(combinations, job)
    joined = {each.id: each for group in groups.values() for each in _joined(group)}
    return [joined[combination.id] for combination in combinations]


def _joined(group: list[Combination]) -> list[Combination]:
    if len(group) == 1:
        return group
    # In a fixed order: rearranging them in the config measures nothing again.
    group = sorted(group, key=lambda combination: canonical(combination.experiment.arms))
    arms = tuple(combination.experiment.arms[0] for combination in group)
    experiment = replace(group[0].experiment, arms=arms, are_peers=True)
    return [
        replace(each, experiment=experiment, cases=(replace(each.cases[0], index=index),))
        for index, each in enumerate(group)
    ]
