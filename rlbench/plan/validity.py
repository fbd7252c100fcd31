"""Asks whether recorded facts still hold, where the worker would look."""

import contextlib

from rlbench.measure.failure import Failure
from rlbench.measure.keeper import Keeper
from rlbench.measure.process import Worker
from rlbench.model.keys import canonical
from rlbench.model.observations import Facts
from rlbench.model.specs import CaseSpec
from rlbench.worker.messages import Observe

_OBSERVE_SECONDS = 3600.0  # inputs may be large


class FactChecker(contextlib.ExitStack):
    """Keeps one worker for each import context. It loads no workload, so it starts quickly."""

    def __init__(self) -> None:
        super().__init__()
        self._observers: dict[str, tuple[Worker, Facts]] = {}

    def hold(self, spec: CaseSpec, facts: Facts | None) -> bool:
        """Whether all that a stored result depended on is still the same."""
        return self.changed(spec, facts) == []

    def changed(self, spec: CaseSpec, facts: Facts | None) -> list[str] | None:
        """The keys of those that no longer hold. None if nobody can tell."""
        if facts is None:
            return None
        context = spec.import_context()
        key = canonical(context)
        try:
            if key not in self._observers:
                keeper = self.enter_context(Keeper(context, loads_the_workload=False))
                worker = Worker(context, loads_numpy=False, is_watched=False, keeper=keeper)
                self._observers[key] = self.enter_context(worker), {}
            worker, known = self._observers[key]
            if unknown := [name for name in facts if name not in known]:
                known.update(worker.ask(Observe(unknown), _OBSERVE_SECONDS))
        except Failure:
            return None  # the case's own worker will fail too, and say why
        return [name for name, value in facts.items() if known[name] != value]
