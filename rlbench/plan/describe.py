"""Asks a worker what each workload accepts, once, and holds the config's parameters to it."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.config.schema import HarnessKeys
from rlbench.config.source import suggestion
from rlbench.locations import DESCRIPTIONS
from rlbench.measure.corpus import provided_values
from rlbench.measure.environment import measuring_code
from rlbench.measure.process import Failure, Worker
from rlbench.plan.preparations import Preparations
from rlbench.plan.validity import FactChecker
from rlbench.records import Record, canonical, key_of, try_record, write_record
from rlbench.specs import Case, Subject
from rlbench.worker.protocol import PROVIDED


def _context(subject: Subject) -> Subject:
    return replace(subject, args={}, seed=0, device="cpu", threads=1, repeatable=True, inputs=[])


class Descriptions:
    """Raises a ConfigError for an unknown workload, or a parameter that it does not take."""

    def __init__(
        self, suite: Suite, preparations: Preparations, checker: FactChecker, may_write: bool
    ) -> None:
        self._suite, self._checker, self._may_write = suite, checker, may_write
        self.files: set[Path] = set()
        groups: dict[str, list[tuple[Case, Subject, float]]] = defaultdict(list)
        for entry in suite.entries:
            for case in entry.cases:
                subject = preparations.in_work_tree(entry.job.arms[case.index])
                groups[self._key(subject)].append((case, subject, entry.job.timing.timeout))
        self._found = {key: self._describe(members) for key, members in groups.items()}

    @staticmethod
    def _key(subject: Subject) -> str:
        return canonical(vars(_context(subject)))

    def of(self, subject: Subject) -> Record | None:
        """None if the workload's module cannot be imported; its cases will then say why."""
        return self._found[self._key(subject)]

    def _describe(self, members: list[tuple[Case, Subject, float]]) -> Record | None:
        cases = [{"args": s.args, "provided": provided_values(s)} for _, s, _ in members]
        first, subject, timeout = members[0]
        try:
            found = self._ask(_context(subject), cases, timeout)
        except Failure as failure:
            if failure.status == "unknown":
                raise self._suite.error(first, "workload", failure.reason) from None
            return None
        if "parameters" not in found:
            return None
        for case, subject, _ in members:
            self._check_names(case, subject, found)
        if refused := found.get("refused"):
            case, subject, _ = members[refused["case"]]
            culprit = refused["reason"].split(" ")[0].strip("`:")
            raise self._suite.error(case, culprit, refused["reason"])
        return found

    def _ask(self, context: Subject, cases: list[Record], timeout: float) -> Record:
        path = DESCRIPTIONS / f"{key_of([vars(context), cases, measuring_code()])}.json"
        self.files.add(path)
        found = try_record(path)
        if found is not None and self._checker.hold(context, found["facts"]):
            return found
        try:
            with Worker(context, preload=False) as worker:
                found = worker.call("describe", timeout, target=context.target, cases=cases)
        except Failure as failure:
            if failure.status != "skipped":
                raise
            found = {"facts": failure.facts}
        if self._may_write:
            write_record(path, found)
        return found

    def _check_names(self, case: Case, subject: Subject, found: Record) -> None:
        parameters = found["parameters"]
        for name in subject.args:
            if name not in parameters and not found["takes_any"]:
                choices = [*(p for p in parameters if p not in PROVIDED), *HarnessKeys.model_fields]
                message = (
                    f"{subject.workload} has no parameter {name!r}; {suggestion(name, choices)}"
                )
                raise self._suite.error(case, name, message)
        for name in parameters:
            if name not in (*subject.args, *found["defaults"], *PROVIDED):
                section = "params.args" if name in HarnessKeys.model_fields else "params"
                message = f"{subject.workload} needs the parameter {name!r}; add it to `{section}`"
                raise self._suite.error(case, "", message)
