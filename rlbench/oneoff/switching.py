"""`rlbench time --command CMD --tune`: finds switches that make a training faster, and proves it.

The best of several noisy trials looks better than it is. So the trials only choose, and the answer
comes from one more comparison, whose runs took no part in the choice.
"""

import logging
import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from rlbench.analysis.trainings import trainings_of
from rlbench.config.expand import MergedParameters
from rlbench.model.codes import Code, Outputs, Stage, Status
from rlbench.model.commands import AUTO, COMMAND, HARNESS, names_in, settings_in
from rlbench.model.results import Comparison, MeasuredCase, Results
from rlbench.oneoff.configs import Config, as_texts
from rlbench.oneoff.direct import measure, planned, results_of, run_tasks, warm_up
from rlbench.probe.switches import SWITCHES
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal

_log = logging.getLogger(__name__)
_AS_IT_IS, _TUNED = "the script", "the tuned script"
_WORTH_CONFIRMING = 1.02
_TRIAL_PROCESSES, _TRIAL_SECONDS, _CONFIRMING_SECONDS = 2, 600, 90
_HANGS_AFTER, _LEAST_TIMEOUT = 5, 20  # times the script's own watched run; seconds
_COMPILING_SECONDS = 600  # that a switch which compiles may take on top
_MOST_PAYBACK_SECONDS = 600  # of training, since a run must show that the script lasts so long
_WHOLE_RUN_SECONDS = 60  # up to which the confirmation is not cut


class TrialOutcome(Code):
    """What the trial of one switch showed."""

    FASTER = "faster"
    NO_GAIN = "no-gain"
    NO_PAYBACK = "no-payback"
    CHANGES_THE_AGENT = "changes-the-agent"
    UNVERIFIED = "unverified"
    CRASHES = "crashes"
    HANGS = "hangs"


@dataclass(frozen=True)
class Trial:
    """One switch against the script as it is."""

    name: str
    comparison: Comparison
    pays_back: bool = True  # what it costs once
    is_seen_enough: bool = True

    @property
    def finding(self) -> TrialOutcome:
        """Say what the trial showed. Only a switch that is `FASTER` is kept."""
        found, difference = self.comparison, self.comparison.difference
        if found.speedup is None:
            has_hung = found.candidate.status == Status.TIMEOUT
            return TrialOutcome.HANGS if has_hung else TrialOutcome.CRASHES
        if found.outputs == Outputs.DIFFER and difference and not difference.within:
            return TrialOutcome.CHANGES_THE_AGENT
        if found.outputs not in (Outputs.IDENTICAL, Outputs.CLOSE) or found.doubts:
            return TrialOutcome.UNVERIFIED
        if found.speedup.value < _WORTH_CONFIRMING:
            return TrialOutcome.NO_GAIN
        if not self.is_seen_enough:
            return TrialOutcome.UNVERIFIED
        return TrialOutcome.FASTER if self.pays_back else TrialOutcome.NO_PAYBACK


@dataclass(frozen=True)
class SwitchSearch:
    """What `--tune` found for a command."""

    results: Results  # of the last thing that was measured
    trials: list[Trial]
    confirmation: Comparison | None = None

    @property
    def switches(self) -> list[str]:
        """List the switches that were confirmed together."""
        is_confirmed = self.confirmation and self.confirmation.accepted
        return _winners(self.trials) if is_confirmed else []

    @property
    def code(self) -> str | None:
        """The lines to paste at the top of the script."""
        undone_at = self.results.cases[0].notes.switches or {}
        blocks = [SWITCHES[name].lines(undone_at.get(name, "")) for name in self.switches]
        lines = "\n".join(blocks).splitlines()
        imports = dict.fromkeys(each for each in lines if each.startswith(("import ", "from ")))
        return "\n".join([*imports, *(each for each in lines if each not in imports)]) or None

    def text(self) -> str:
        """What the terminal shows."""
        if self.trials:
            return Terminal().page("switches.txt.j2", switched=self).rstrip()
        is_measured = self.results.cases[0].status == Status.OK
        ending = "\n\nNo switch applies to it." if is_measured else ""
        return Terminal().one_off(Overview(self.results)) + ending

    def as_json(self) -> dict[str, Any]:
        """The figures are the confirmation's, and are null unless it confirms a gain."""
        tried = [
            {
                "name": each.name,
                "finding": each.finding,
                **_figures(each.comparison),
                "reason": each.comparison.candidate.notes.reason,
                "difference": each.comparison.difference,
            }
            for each in self.trials
        ]
        figures = _figures(self.confirmation if self.switches else None)
        return {"switches": self.switches, **figures, "code": self.code, "tried": tried}


def _figures(comparison: Comparison | None) -> dict[str, Any]:
    if not (comparison and (found := comparison.speedup)):
        return dict.fromkeys(["speedup", "low", "high", "outputs"])
    bounds = {"low": found.low, "high": found.high}
    return {"speedup": found.value, **bounds, "outputs": comparison.outputs}


def _winners(trials: list[Trial]) -> list[str]:
    return [each.name for each in trials if each.finding == TrialOutcome.FASTER]


class _Tuner:
    """Measures one command, as it is and with switches."""

    def __init__(self, benchmark: Config) -> None:
        self._benchmark, self._timing = benchmark, benchmark["timing"]
        self._params = params = dict(benchmark["params"])
        settings = settings_in(MergedParameters().updated(params, ()).values)
        self._own = as_texts(settings.get("switches") or [])
        has_its_own = "switches" in names_in(params[COMMAND])
        self._key = f"{HARNESS}.switches" if has_its_own else "switches"
        # The user has asked for no cut, but a trial needs only a steady rate.
        self._is_cut_by_us = not any(map(settings.get, ("result", "read", "max_steps")))
        self._cut: Config = {"max_steps": AUTO} if self._is_cut_by_us else {}
        self._timeout = 0.0

    def _alone(self, cut: Config, timing: Config) -> Config:
        keys = {"params": self._params | cut, "timing": {"max_seconds": 120, **timing}}
        return {"benchmarks": [{**self._benchmark, **keys}]}

    def search(self) -> SwitchSearch:
        _log.info("Watching it, to see which switches apply.")
        with planned(self._alone(self._cut, self._timing), "time") as plan:
            _, warmup = warm_up(plan)
            script = warmup.found.script if warmup.found else None
            if not (script and script.switches):
                run_tasks(plan, (Stage.MEASURE, Stage.INTEGRITY))
                return SwitchSearch(results_of(plan), [])
        if self._is_cut_by_us or self._params.get("max_steps") == AUTO:
            self._cut = {"max_steps": script.max_steps}
        self._timeout = max(_HANGS_AFTER * (warmup.finished - warmup.started), _LEAST_TIMEOUT)

        switches = [each for name, each in SWITCHES.items() if name in script.switches]
        if script.compile_seconds:  # it has chosen for itself what to compile
            switches = [each for each in switches if not each.compiles]
        trials: list[Trial] = []
        for _, group in groupby(switches, lambda each: each.compiles):
            results = self._try([each.name for each in group])
            if results.cases[0].status != Status.OK:
                return SwitchSearch(results, [])
            trials += map(self._trial, results.comparisons)
        return self._confirm(trials, results) if trials else self._as_it_is()

    def _as_it_is(self) -> SwitchSearch:
        return SwitchSearch(measure(self._alone(self._cut, self._timing), "time"), [])

    def _compare(self, candidates: dict[str, list[str]], budget: Config) -> Results:
        """The user's own `timing` holds against the budget."""
        arms = {name: {self._key: [*self._own, *each]} for name, each in candidates.items()}
        keys = {"params": self._params | self._cut, "compare": {_AS_IT_IS: {}, **arms}}
        compiles = any(SWITCHES[name].compiles for each in candidates.values() for name in each)
        timeout = round(self._timeout + _COMPILING_SECONDS * compiles)
        keys["timing"] = {"timeout": timeout, **budget, **self._timing}
        return measure({"benchmarks": [{**self._benchmark, **keys}]}, "time")

    def _try(self, names: list[str]) -> Results:
        _log.info("Trying %s.", ", ".join(names))
        processes = self._timing.get("processes", _TRIAL_PROCESSES)
        budget = {"processes": processes, "max_processes": processes, "max_seconds": _TRIAL_SECONDS}
        return self._compare({name: [name] for name in names}, budget)

    def _trial(self, found: Comparison) -> Trial:
        trial = Trial(str(found.candidate.notes.arm), found)
        if SWITCHES[trial.name].compiles and trial.finding == TrialOutcome.FASTER:
            return replace(trial, pays_back=self._pays_back(found))
        return trial

    def _pays_back(self, found: Comparison) -> bool:
        """Whether the training goes on for long enough to win back the time of compiling."""
        baseline, speedup = found.baseline, found.speedup
        assert isinstance(baseline, MeasuredCase)
        assert speedup
        cost = found.compiling.candidate - found.compiling.baseline if found.compiling else 0.0
        seconds = cost / (1 - 1 / speedup.value)
        if seconds <= baseline.seconds.median:
            return True
        return seconds <= _MOST_PAYBACK_SECONDS and self._outlasts(baseline, seconds)

    def _outlasts(self, baseline: MeasuredCase, seconds: float) -> bool:
        """Run the script for about so long, and say whether it was still training."""
        if not any(run.is_cut for run in trainings_of(baseline)):
            return False
        _log.info("Seeing whether it trains for over %.0f s.", seconds)
        rate = (baseline.rate_in(baseline.unit) or baseline.rate).value
        timing = {**self._timing, "timeout": round(self._timeout + _HANGS_AFTER * seconds)}
        with planned(self._alone({"max_steps": math.ceil(seconds * rate)}, timing), "time") as plan:
            found = warm_up(plan)[1].found
        return bool(found and found.script and found.script.is_cut)

    def _confirm(self, trials: list[Trial], results: Results) -> SwitchSearch:
        baseline, budget = results.cases[0], {"max_seconds": _CONFIRMING_SECONDS}
        if _winners(trials) and self._is_cut_by_us and self._cut["max_steps"]:
            assert isinstance(baseline, MeasuredCase)
            if not self._outlasts(baseline, _WHOLE_RUN_SECONDS):
                self._cut, budget = {}, {"max_seconds": _TRIAL_SECONDS}
                self._timeout += _HANGS_AFTER * _WHOLE_RUN_SECONDS
        if self._cut.get("max_steps"):
            trials = [replace(e, is_seen_enough=not SWITCHES[e.name].moves_envs) for e in trials]
        if not (winners := _winners(trials)):
            return SwitchSearch(results, trials)
        _log.info("Confirming %s, in new runs.", " with ".join(winners))
        results = self._compare({_TUNED: winners}, budget)
        return SwitchSearch(results, trials, results.comparisons[0])


def tune_a_command(benchmark: Config) -> SwitchSearch:
    """`benchmark` has its `params` and `timing`. The user's files are never edited."""
    return _Tuner(benchmark).search()
