"""How a benchmark's cases are arranged: what varies, what goes on the axis, what makes a panel."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from rlbench.model.labels import describe, grouped, show, varying_keys
from rlbench.model.results import CaseResult, Comparison, MeasuredCase, Results, flattened

_BATCH_KEYS = ("num_envs", "batch_size")
_PANEL_KEYS = ("env", "policy")  # cases that differ in these do different work
_MACHINE = "machine id"


class Benchmark:
    """One benchmark's cases and comparisons, and how to label and arrange them."""

    def __init__(
        self, name: str, cases: list[CaseResult], comparisons: list[Comparison], has_targets: bool
    ) -> None:
        self.name, self.cases, self.comparisons = name, cases, comparisons
        self.measured = [case for case in cases if isinstance(case, MeasuredCase)]
        self.machines = list(dict.fromkeys(case.notes.machine for case in self.measured))
        self._params = {case.id: flattened(case.notes.params) for case in cases}
        # The keys that tell its machines apart. No ratio is taken across them.
        self.apart = self._keys_of_machines(has_targets)
        for case in cases:
            self._params[case.id] |= self._machine_of(case)
        self.varying = varying_keys(list(self._params.values()))

    def _keys_of_machines(self, has_targets: bool) -> list[str]:
        if len(self.machines) < 2:
            return []
        if not has_targets:
            return [_MACHINE]
        targets = {repr(self.params(case).get("target")) for case in self.measured}
        return ["target"] if len(targets) == len(self.machines) else [_MACHINE, "target"]

    def _machine_of(self, case: CaseResult) -> dict[str, str]:
        """Where the target does not tell the machine, the machine becomes a parameter."""
        return {_MACHINE: case.notes.machine} if _MACHINE in self.apart else {}

    def params(self, case: CaseResult) -> dict[str, Any]:
        """Return a case's parameters, with nested ones under dotted names."""
        return self._params[case.id]

    def describe(self, case: CaseResult, keys: Iterable[str]) -> str:
        """These parameters of a case, as text for a label."""
        return describe(self.params(case), keys)

    @cached_property
    def axis(self) -> str | None:
        """The parameter that is a size, if one varies."""

        def is_size(key: str) -> bool:
            values = [params.get(key, 0) for params in self._params.values()]
            fit_a_log_axis = all(type(v) in (int, float) and 0 < v < math.inf for v in values)
            return key != "seed" and fit_a_log_axis

        free = [] if self.comparisons else [key for key in self.varying if key not in self.apart]
        return next((key for key in (*_BATCH_KEYS, *free) if key in free and is_size(key)), None)

    @cached_property
    def panel_keys(self) -> list[str]:
        """The varying parameters that get a panel each in a figure."""
        return [key for key in self.varying if key in (*_PANEL_KEYS, *self.apart)]

    @cached_property
    def series_keys(self) -> list[str]:
        """What tells apart the measured cases at one point of one panel."""
        keys = varying_keys([self.params(case) for case in self.measured])
        return [key for key in keys if key != self.axis and key not in self.panel_keys]

    def panels(self) -> dict[tuple[str, str], list[MeasuredCase]]:
        """The measured cases, by panel title and unit."""
        keys = self.panel_keys if self.axis or self.series_keys else self.apart
        return grouped(self.measured, lambda case: (self.describe(case, keys), case.unit))

    @property
    def constants(self) -> str:
        """The parameters that all cases share, as text."""
        params = self.params(self.cases[0])
        return ", ".join(f"{k}={show(v)}" for k, v in params.items() if k not in self.varying)

    @cached_property
    def _settings(self) -> dict[str | None, str]:
        shared = {
            each.notes.comparison: flattened(each.notes.params) | self._machine_of(each.baseline)
            for each in self.comparisons
        }
        swept = varying_keys(list(shared.values()))
        return {comparison: describe(params, swept) for comparison, params in shared.items()}

    @cached_property
    def arms(self) -> list[tuple[str, str]]:
        """Each arm's name, and the parameters in which it differs from the others."""
        found = []
        for cases in grouped(self.cases, lambda case: case.notes.comparison).values():
            keys = varying_keys(list(map(self.params, cases))) if cases[0].notes.arm else []
            for case in cases if keys else []:
                own = self.params(case)
                text = ", ".join(f"{key}: {show(own[key])}" for key in keys if key in own)
                found.append((case.notes.arm or "", text, self.label(case)))
        ways = Counter(arm for arm, _ in {(arm, text) for arm, text, _ in found})
        named = ((arm if ways[arm] == 1 else label, text) for arm, text, label in found)
        return list(dict.fromkeys(named))

    def setting(self, arm: CaseResult) -> str:
        """Names an arm's comparison within its benchmark."""
        return self._settings[arm.notes.comparison]

    def label(self, case: CaseResult) -> str:
        """Names a case within its benchmark."""
        if case.notes.arm is None:
            return self.describe(case, self.varying)
        return ", ".join(filter(None, [self.setting(case), case.notes.arm]))

    def qualified(self, label: str) -> str:
        """The benchmark's name with a label, for use outside its own section."""
        return f"{self.name} ({label})" if label else self.name

    def full_label(self, case: CaseResult) -> str:
        """What names a case among all benchmarks."""
        return self.qualified(self.label(case))

    @cached_property
    def learners(self) -> list[MeasuredCase]:
        """The cases that have episodes to draw a learning curve from."""
        return [case for case in self.measured if case.notes.episodes]

    @cached_property
    def trainers(self) -> list[MeasuredCase]:
        """The cases that have a timeline to draw."""
        return [case for case in self.measured if case.notes.course]

    @cached_property
    def watched(self) -> list[MeasuredCase]:
        """The cases that have memory along their run to draw."""
        return [c for c in self.measured if c.notes.health and c.notes.health.memory[1:]]

    @cached_property
    def profiled(self) -> list[MeasuredCase]:
        """The cases whose workload timed its own phases."""
        return [case for case in self.measured if case.notes.phases]


def benchmarks_of(results: Results) -> list[Benchmark]:
    """The results' cases and comparisons, arranged by benchmark."""
    has_targets = bool(results.manifest.config.get("targets"))
    compared = grouped(results.comparisons, lambda comparison: comparison.notes.benchmark)
    return [
        Benchmark(name, cases, compared.get(name, []), has_targets)
        for name, cases in grouped(results.cases, lambda case: case.notes.benchmark).items()
    ]
