"""Takes the probe out of a script whose steps are so cheap that recording them would show."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from typing import Any

from rlbench.probe import state
from rlbench.probe.log import EventKind

SAMPLE_STEPS = 50_000  # enough to show whether a script repeats, and recorded in 0.1 s
CALLS = "calls"  # the file that says how often a sampled run called `step`


class Detacher:
    """Detaches the probe after the first step, or after a sample, leaving at most a counter."""

    def __init__(self, is_a_sample: bool, max_steps: int | None) -> None:
        self._left = SAMPLE_STEPS if is_a_sample else 1
        self._is_counting = is_a_sample or bool(max_steps)
        self._max_steps, self._calls = max_steps, itertools.count(1)
        if is_a_sample:
            state.at_the_end.append(self._write_count)

    def count(self, steps: int) -> None:
        """Called after each step that is recorded."""
        next(self._calls)
        self._left -= steps
        if self._left <= 0:
            from rlbench.probe import recorder

            recorder.detach(self._counted if self._is_counting else None)

    def _counted(self, cls: type, original: Any) -> Callable[..., Any]:
        tick, last = self._calls.__next__, self._max_steps

        def step(env: Any, /, *given: Any, **named: Any) -> Any:
            is_plain = len(given) == 1 and not named  # which Python calls with far less work
            result = original(env, given[0]) if is_plain else original(env, *given, **named)
            if not state.is_traced() and type(env) is cls and tick() == last and state.after_steps:
                state.log.write(EventKind.CUT_POINT, 0, state.clock())
                state.after_steps(last)
            return result

        return step

    def _write_count(self) -> None:
        if calls := next(self._calls) - 1:
            with open(os.path.join(state.settings.folder, CALLS), "w") as file:
                file.write(str(calls))
