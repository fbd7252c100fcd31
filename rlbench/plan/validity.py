"""Asks whether recorded facts still hold, where the worker would look."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache, cached_property

from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.failure import Failure
from rlbench.measure.machine import survey_cpus
from rlbench.measure.process import Worker
from rlbench.model.codes import Fact
from rlbench.model.keys import canonical
from rlbench.model.observations import Facts
from rlbench.model.specs import CaseSpec
from rlbench.worker.messages import Observe
from rlbench.worker.places import is_code
from rlbench.worker.tracking.facts import parts_of, path_of
from rlbench.worker.tracking.variables import changed_since, is_named_in

_OBSERVE_SECONDS = 3600.0  # inputs may be large
_SHELL = f"{Fact.SHELL}:"
_SETTINGS = (".yaml", ".yml", ".toml", ".json", ".gin", ".cfg", ".ini", ".env", "Makefile")


class FactChecker(contextlib.ExitStack):
    """Keeps one worker for each import context. It loads no workload, so it starts quickly."""

    def __init__(self) -> None:
        super().__init__()
        self._observers: dict[str, tuple[Worker, Facts]] = {}
        self._is_named_in = cache(is_named_in)

    @cached_property
    def is_on_a_quiet_machine(self) -> bool:
        """Whether no other program keeps a CPU busy just now."""
        return not survey_cpus().busy

    def hold(self, spec: CaseSpec, facts: Facts | None) -> bool:
        """Whether all that a stored result depended on is still the same."""
        return self.changed(spec, facts) == []

    def changed(self, spec: CaseSpec, facts: Facts | None) -> list[str] | None:
        """List the keys of the facts that no longer hold. None if nobody can tell."""
        if facts is None:
            return None
        context, shell = spec.import_context(), facts.get(_SHELL)
        facts = {key: value for key, value in facts.items() if key != _SHELL}
        key = canonical(context)
        try:
            if key not in self._observers:
                workspace = self.enter_context(ArmWorkspace(context, loads_the_workload=False))
                worker = Worker(context, loads_numpy=False, is_watched=False, workspace=workspace)
                self._observers[key] = self.enter_context(worker), {}
            worker, known = self._observers[key]
            if unknown := [name for name in facts if name not in known]:
                known.update(worker.ask(Observe(unknown), _OBSERVE_SECONDS))
        except Failure:
            return None  # the case's own worker will fail too, and say why
        changed = [name for name, value in facts.items() if known[name] != value]
        return [*changed, *self._variables_it_may_read(shell, facts)] if shell else changed

    def _variables_it_may_read(self, shell: str, facts: Facts) -> Iterator[str]:
        """Yield the changed variables that it may read although it did not ask for them by name."""
        for name in changed_since(shell, os.environ):
            key = f"{Fact.VARIABLE}:{name}"
            if key not in facts and any(self._is_named_in(path, name) for path in _code_of(facts)):
                yield key


def _code_of(facts: Facts) -> Iterator[str]:
    """Yield the code that was used, and the settings, which may name a variable for it."""
    for kind, subject in map(parts_of, facts):
        if kind in (Fact.FILE, Fact.LARGE_FILE, Fact.NATIVE):
            path = path_of(subject)
            if path.endswith(_SETTINGS) or is_code(path):
                yield path
