"""What a config needs to know about the parameters of a kind of workload."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

from rlbench.model.built_in import runner_package
from rlbench.model.specs import CaseSpec

Problem = tuple[str, str]  # the parameter at fault, and why


class ParameterRules:
    """Each runner's `parameters.py` has one as `RULES`. These defaults suit plain arguments."""

    are_text = False  # values are filled into text, so their spelling counts
    has_episodes = False  # so it can be judged by its returns, and cut by `max_steps`
    has_own_metrics = True  # it may report numbers that rlbench does not know
    takes_warm_up_runs = True

    # How `time` and `compare` read a command line for this kind.
    subject_key = "workload"  # the parameter that a subject's word fills
    benchmark_flags: tuple[str, ...] = ("measure",)  # of `time`, that are no parameters
    text_flags: tuple[str, ...] = ()  # whose commas make no sweep
    list_flags: tuple[str, ...] = ()  # whose commas make one list of texts

    def users_flags(self, given: Mapping[str, Any]) -> Collection[str]:
        """Return the flags of `time` that are the workload's parameters, though we have such."""
        return "quick", "measure", "tune"

    def arm_names(self, subjects: Sequence[str]) -> list[str]:
        """Return short names for these subjects, if they have any."""
        return [subject.rpartition(":")[2] for subject in subjects]

    def problems_of(self, spec: CaseSpec, needs_seed: bool) -> Iterable[Problem]:
        """Find what is wrong with one case's parameters, without loading its workload."""
        return ()

    def unused_parameter(self, specs: Sequence[CaseSpec]) -> Problem | None:
        """Find a parameter that none of a benchmark's cases uses."""
        return None

    def with_defaults(self, spec: CaseSpec, given: Collection[str]) -> CaseSpec:
        """Fill in this kind's defaults for the keys that the config has not `given`."""
        return spec


def rules_for(workload: object) -> ParameterRules:
    """Return the rules for a config's `workload`, which may not have been validated yet."""
    return import_module(f"{runner_package(workload)}.parameters").RULES
