"""`rlbench time --command CMD --tune`: finds switches that make a training faster, and proves it.

The best of several noisy trials looks better than it is. So the trials only choose, and the answer
comes from one more comparison, whose runs took no part in the choice.
"""

import logging
from dataclasses import dataclass
from typing import Any

from rlbench.config.expand import MergedParameters
from rlbench.model.codes import Code, Outputs, Stage, Status
from rlbench.model.commands import AUTO, COMMAND, HARNESS, names_in, settings_in
from rlbench.model.results import Comparison, Results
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


class TrialOutcome(Code):
    """What the trial of one switch showed."""

    FASTER = "faster"
    NO_GAIN = "no-gain"
    CHANGES_THE_AGENT = "changes-the-agent"
    UNVERIFIED = "unverified"
    CRASHES = "crashes"
    HANGS = "hangs"


@dataclass(frozen=True)
class Trial:
    """One switch against the script as it is."""

    name: str
    comparison: Comparison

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
        is_faster = found.speedup.value >= _WORTH_CONFIRMING
        return TrialOutcome.FASTER if is_faster else TrialOutcome.NO_GAIN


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
        return "\n".join(dict.fromkeys("\n".join(blocks).splitlines())) or None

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


def tune_a_command(benchmark: Config) -> SwitchSearch:
    """`benchmark` has its `params` and `timing`. The user's files are never edited."""
    params, timing = dict(benchmark["params"]), benchmark["timing"]
    settings = settings_in(MergedParameters().updated(params, ()).values)
    if not (settings.get("result") or settings.get("read")):
        params.setdefault("max_steps", AUTO)
    own = as_texts(settings.get("switches") or [])
    key = f"{HARNESS}.switches" if "switches" in names_in(params[COMMAND]) else "switches"

    _log.info("Watching it, to see which switches apply.")
    alone = {**benchmark, "params": params, "timing": {"max_seconds": 120, **timing}}
    with planned({"benchmarks": [alone]}, "time") as plan:
        _, warmup = warm_up(plan)
        script = warmup.found.script if warmup.found else None
        if not (script and script.switches):
            run_tasks(plan, (Stage.MEASURE, Stage.INTEGRITY))
            return SwitchSearch(results_of(plan), [])
    if params.get("max_steps") == AUTO:
        params["max_steps"] = script.max_steps
    timeout = max(_HANGS_AFTER * (warmup.finished - warmup.started), _LEAST_TIMEOUT)

    def compare(candidates: dict[str, list[str]], budget: Config) -> Results:
        """The user's own `timing` holds against the budget."""
        arms = {name: {key: [*own, *each]} for name, each in candidates.items()}
        keys = {"params": params, "compare": {_AS_IT_IS: {}, **arms}}
        keys["timing"] = {"timeout": round(timeout), **budget, **timing}
        return measure({"benchmarks": [{**benchmark, **keys}]}, "time")

    names = [name for name in SWITCHES if name in script.switches]
    _log.info("Trying %s.", ", ".join(names))
    processes = timing.get("processes", _TRIAL_PROCESSES)
    budget = {"processes": processes, "max_processes": processes, "max_seconds": _TRIAL_SECONDS}
    results = compare({name: [name] for name in names}, budget)
    if results.cases[0].status != Status.OK:
        return SwitchSearch(results, [])
    trials = [Trial(str(each.candidate.notes.arm), each) for each in results.comparisons]
    if not (winners := _winners(trials)):
        return SwitchSearch(results, trials)
    _log.info("Confirming %s, in new runs.", " with ".join(winners))
    results = compare({_TUNED: winners}, {"max_seconds": _CONFIRMING_SECONDS})
    return SwitchSearch(results, trials, results.comparisons[0])
