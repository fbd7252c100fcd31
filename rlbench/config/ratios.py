"""Finds the cases that each of a config's `ratios` is between."""

from collections.abc import Iterator

from rlbench.config.expand import Suite, matches
from rlbench.config.schema import CaseChoice
from rlbench.config.source import Place, suggestion
from rlbench.model.keys import canonical
from rlbench.model.manifest import RatioSide, RatioSpec
from rlbench.model.specs import Case


def _chosen(suite: Suite, choice: CaseChoice, place: Place) -> list[Case]:
    names = [benchmark.name for benchmark in suite.config.benchmarks]
    if choice.benchmark not in names:
        message = f"there is no such benchmark; {suggestion(choice.benchmark, names)}"
        raise suite.source.error((*place, "benchmark"), message)
    cases = [
        case
        for combination in suite.combinations
        for case in combination.cases
        if case.benchmark == choice.benchmark
        and choice.arm in (None, case.arm)
        and matches(choice.params, case.params)
    ]
    if not cases:
        raise suite.source.error(place, f"matches no case of {choice.benchmark}")
    return cases


def resolved_ratios(suite: Suite) -> Iterator[RatioSpec]:
    """One for each case under `over`, with the cases that are set against it."""
    for name, ratio in suite.config.ratios.items():
        place: Place = ("ratios", name)
        aboves = _chosen(suite, ratio.time_of, (*place, "time_of"))
        seen = set()
        for below in _chosen(suite, ratio.over, (*place, "over")):
            shared = {key: below.params.get(key) for key in ratio.by}
            if canonical(shared) in seen:
                message = "matches several cases; narrow its `params`, or name what differs in `by`"
                raise suite.source.error((*place, "over"), message)
            seen.add(canonical(shared))
            ids = [a.id for a in aboves if all(a.params.get(k) == v for k, v in shared.items())]
            if not ids:
                raise suite.source.error((*place, "by"), f"`time_of` has no case with {shared}")
            time_of = [RatioSide(case, ratio.time_of.per) for case in ids]
            yield RatioSpec(name, shared, time_of, RatioSide(below.id, ratio.over.per))
