"""Everything that a template can read.

A published folder carries its own templates, so each name here must keep its meaning for good.
The classes behind the names are free to change: point the name at the new place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any, get_args, get_type_hints

from jinja2.sandbox import ImmutableSandboxedEnvironment

from rlbench.analysis import function_changes, profiles, rankings, ratios, sweeps
from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.parity import ParitySummary
from rlbench.config.parameters import ParameterRules, rules_for
from rlbench.model import estimates, health, manifest, metrics, observations, results, specs
from rlbench.model.campaign import Ledger, LedgerEntry
from rlbench.model.labels import show
from rlbench.model.profiles import Stack
from rlbench.model.results import Finding
from rlbench.model.timeline import Training
from rlbench.report import escaping, numbers
from rlbench.report.config_text import config_text
from rlbench.report.overview import Headline, Overview, RemarkOnCases
from rlbench.report.table import Column, Table


@dataclass(frozen=True)
class ProfileFiles:
    """The paths of a case's profile within a report's folder."""

    flame_graph: str
    speedscope: str


@dataclass(frozen=True)
class Section:
    """One benchmark's part of a page."""

    benchmark: Benchmark
    findings: list[str]
    figures: dict[str, str]  # paths, by kind
    speed: Table
    cost: Table
    verdicts: Table
    profiles: dict[str, ProfileFiles]  # by case


# A folder stores these classes and all that they contain, so the format already fixes their fields.
# Templates may read every such field, new ones included, with no entry in the table below.
_STORED = (manifest.Manifest, Training, estimates.Learning, estimates.Arrival)

# The other names of each class. `name=path` reads the attribute at `path` under that name.
NAMES: dict[type, str] = {
    Overview: """manifest cases benchmarks measured ratios statuses label findings=headlines
        findings_by_benchmark=headlines_by_benchmark failures warnings skipped without_profile
        unrepeatable parity parity_notes machines days moved day_of_the_last_run exported_settings
        backend_wins""",
    Headline: "kind title subject benchmark",
    RemarkOnCases: "subject cases",
    Section: "benchmark findings figures speed cost verdicts profiles",
    ProfileFiles: "flame_graph speedscope",
    Benchmark: """name cases comparisons measured machines apart varying params describe axis
        panel_keys series_keys panels constants arms setting label qualified full_label learners
        trainers watched profiled""",
    results.CaseResult: "id status notes processes warnings=findings sample_count parity",
    results.MeasuredCase: """unit rate rate_in counts count seconds cpu_per_wall integrity metrics
        joules_per_unit""",
    results.RunTimes: "median mean std p95 max",
    results.Comparison: """notes baseline candidate outputs verdict passed speedup difference
        same_work processes_to_decide findings doubts waived metrics speed_passed is_undecided
        learning arrivals is_of_steady_rates one_off compiling is_unchanged is_only_checked accepted
        is_refused is_slowing""",
    results.MetricRatio: "metric ratio limit passed is_undecided is_large after_the_cut",
    Finding: "code severity seen limit about leak",
    metrics.Metric: "name unit better is_per_work is_signed resolution notable costs_runs",
    observations.Process: "seed samples episodes readings work compared_work",
    observations.Sample: """started runs seconds seconds_per_run cpu_seconds cpu_wall_seconds count
        total counts digest compiles position untimed_seconds background_seconds run_seed
        first_return final_return training work work_seconds""",
    observations.Episodes: "envs steps seconds returns lengths training of_the_training",
    observations.Load: "was_disturbed",
    estimates.Estimate: "bounds spread includes times over",
    estimates.Speedup: "median process_ratios",
    estimates.Learning: "has_learned",
    estimates.OneOff: "baseline candidate break_even",
    Training: "is_cut_short",
    health.StepTimes: "at",
    health.MemoryPoint: "work resident claimed",
    manifest.CaseNotes: "exported_settings",
    specs.Criteria: "compares_values tolerance",
    rankings.Ranking: """benchmark cases way_keys where name best is_paired rivals leaders runner_up
        lead_over""",
    rankings.Plateau: "line start best starts_at_the_end",
    sweeps.Recommendation: "where setting case best is_the_largest",
    sweeps.Scaling: "key where points enough",
    sweeps.ScalingPoint: "count case speedup efficiency",
    ratios.Ratio: "name costs over left_out",
    ratios.Cost: "label unit rate over ties_with",
    ratios.LeftOut: "label case unit why",
    ParitySummary: "label status against disagreements reached missed largest_error transitions",
    profiles.Breakdown: """case profile run_seconds ticks stacks calls activities helper_seconds
        unseen_seconds functions lines switches users_functions""",
    profiles.FunctionTime: "function self_seconds total_seconds",
    Stack: "lane activity functions",
    function_changes.FunctionChange: "function before after change mostly_in",
    numbers.ShownNumber: "value interval span",
    ParameterRules: "has_episodes has_own_metrics",
    Ledger: "kept",
    LedgerEntry: "kept",
    Table: "row text number columns rows",
    Column: "title is_numeric",
}

FILTERS: dict[str, Callable[..., Any]] = {
    "fenced": escaping.fenced,
    "prose": escaping.prose,
    "lines": escaping.as_lines,
    "rate": numbers.rate,
    "ratio": numbers.ratio,
    "duration": numbers.duration,
    "size": numbers.size,
    "plural": numbers.plural,
    "singular": numbers.singular,
    "show": show,
    "as_config": config_text,
    "metric": metrics.metric_named,
    "traits": rules_for,  # of a workload's kind
    "plateaus": rankings.plateaus,
    "policy_shares": rankings.policy_shares,
    "recommendations": sweeps.recommendations,
    "by_env": sweeps.by_env,
    "scalings": sweeps.scalings,
    "breakdown": profiles.breakdown,
    "function_changes": function_changes.function_changes,
}

GLOBALS = {
    "new_table": Table,
    "METRICS": [metrics.Metric(key, **vars(each)) for key, each in metrics.OF_A_TRAINING.items()],
}


def _dataclasses_in(hints: Sequence[Any]) -> Iterator[type]:
    for hint in hints:
        yield from _dataclasses_in(get_args(hint))
        if isinstance(hint, type) and is_dataclass(hint):
            yield hint
            yield from _dataclasses_in(list(get_type_hints(hint).values()))


_STORED_FIELDS = {kind: list(get_type_hints(kind)) for kind in set(_dataclasses_in(_STORED))}


@cache
def paths_of(kind: type) -> Mapping[str, str]:
    """Map the names that templates have for a class to its attributes. Empty if it has none."""
    words = (
        word
        for base in kind.__mro__
        for word in (*_STORED_FIELDS.get(base, ()), *NAMES.get(base, "").split())
    )
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in words}


class ViewSandbox(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, in which the classes above show only their names in the view."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Read `obj.attribute`."""
        if not (paths := paths_of(obj.__class__)):
            return super().getattr(obj, attribute)
        if attribute not in paths:
            return self.undefined(obj=obj, name=attribute)
        return attrgetter(paths[attribute])(obj)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Read `obj[argument]`, which is also how filters such as `map` read attributes."""
        if isinstance(argument, str) and paths_of(obj.__class__):
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)
