"""Asks whether recorded facts still hold, where the worker would look."""

import contextlib

from rlbench.measure.process import Failure, Worker
from rlbench.records import canonical
from rlbench.specs import Subject
from rlbench.worker.facts import Facts

_OBSERVE_SECONDS = 3600.0  # inputs may be large


class FactChecker(contextlib.ExitStack):
    """One light worker per import context, which imports nothing; each fact is asked once."""

    def __init__(self) -> None:
        super().__init__()
        self._observers: dict[str, tuple[Worker, Facts]] = {}

    def hold(self, subject: Subject, facts: Facts) -> bool:
        context = subject.import_context()
        key = canonical(vars(context))
        try:
            if key not in self._observers:
                self._observers[key] = self.enter_context(Worker(context, preload=False)), {}
            worker, known = self._observers[key]
            if unknown := [name for name in facts if name not in known]:
                known.update(worker.call("observe", _OBSERVE_SECONDS, keys=unknown))
        except Failure:
            return False  # the case's own worker will fail too, and say why
        return all(known[name] == value for name, value in facts.items())
