"""Asks a worker what each workload accepts, once, and holds the config's parameters to it."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlbench.config.expand import Suite
from rlbench.config.schema import HARNESS_KEYS
from rlbench.config.source import suggestion
from rlbench.locations import DESCRIPTIONS
from rlbench.measure.environment import measuring_code
from rlbench.measure.failure import Failure
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.codes import Status
from rlbench.model.keys import canonical, key_of
from rlbench.model.specs import Case, CaseSpec
from rlbench.plan.artifacts import Artifacts
from rlbench.plan.validity import FactChecker
from rlbench.store.records import try_record, write_record
from rlbench.worker.messages import Cause, Describe, Signature, WorkloadDescription
from rlbench.worker.protocol import PROVIDED


def _context(spec: CaseSpec) -> CaseSpec:
    neutral: dict[str, Any] = {"device": "cpu", "threads": 1, "cpus": None, "repeatable": True}
    neutral["as_in_shell"] = None
    return replace(spec, args={}, seed=0, inputs=[], **neutral)


class Signatures:
    """The parameters of a suite's workloads. One that a workload lacks raises a ConfigError."""

    def __init__(
        self, suite: Suite, artifacts: Artifacts, checker: FactChecker, may_write: bool
    ) -> None:
        self._suite, self._checker, self._may_write = suite, checker, may_write
        self.files: set[Path] = set()
        groups: dict[str, list[tuple[Case, CaseSpec, float]]] = defaultdict(list)
        for combination in suite.combinations:
            experiment = combination.experiment
            for case in combination.cases:
                spec = artifacts.in_work_tree(experiment.arms[case.index])
                groups[canonical(_context(spec))].append((case, spec, experiment.timing.timeout))
        self._found = {key: self._describe(members) for key, members in groups.items()}

    def of(self, spec: CaseSpec) -> Signature | None:
        """Return None if the workload's module cannot be imported; its cases will then say why."""
        return self._found[canonical(_context(spec))]

    def _describe(self, members: list[tuple[Case, CaseSpec, float]]) -> Signature | None:
        first, spec, timeout = members[0]
        request = Describe(spec.target, [arguments_of(each) for _, each, _ in members])
        try:
            found = self._ask(_context(spec), request, timeout)
        except Failure as failure:
            if failure.cause in (Cause.NO_MODULE, Cause.NO_WORKLOAD):
                raise self._suite.error(first, "workload", failure.reason) from None
            return None
        if found.signature:
            for case, spec, _ in members:
                self._check_names(case, spec, found.signature)
        if refused := found.refused:
            raise self._suite.error(members[refused.index][0], refused.parameter, refused.reason)
        return found.signature

    def _ask(self, context: CaseSpec, request: Describe, timeout: float) -> WorkloadDescription:
        path = DESCRIPTIONS / f"{key_of([context, request, measuring_code()])}.json"
        self.files.add(path)
        found = try_record(path, WorkloadDescription)
        if found is not None and self._checker.hold(context, found.facts):
            return found
        try:
            found = ask_once(context, lambda _: request, timeout, loads_numpy=False)
        except Failure as failure:
            if failure.status != Status.SKIPPED or failure.facts is None:
                raise
            found = WorkloadDescription(failure.facts)
        if self._may_write:
            write_record(path, found)
        return found

    def _check_names(self, case: Case, spec: CaseSpec, signature: Signature) -> None:
        parameters = signature.parameters
        for name in spec.args:
            if name not in parameters and not signature.takes_any:
                choices = [*(p for p in parameters if p not in PROVIDED), *HARNESS_KEYS]
                message = f"{spec.workload} has no parameter {name!r}; {suggestion(name, choices)}"
                raise self._suite.error(case, name, message)
        given = [*spec.args, *arguments_of(spec).offered, *signature.defaults, *PROVIDED]
        for name in parameters:
            if name not in given:
                section = "params.args" if name in HARNESS_KEYS else "params"
                message = f"{spec.workload} needs the parameter {name!r}; add it to `{section}`"
                raise self._suite.error(case, "", message)
