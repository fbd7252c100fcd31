"""The measurements of a campaign. Each runs snapshots, so the user may go on editing."""

from collections.abc import Mapping
from dataclasses import replace

from rlbench.config.expand import Suite
from rlbench.config.source import deep_merge
from rlbench.model.commands import COMMAND, names_in
from rlbench.model.results import Results
from rlbench.model.specs import Timing
from rlbench.oneoff import checking
from rlbench.oneoff.campaigns.state import CampaignFolder, CampaignState
from rlbench.oneoff.configs import Config
from rlbench.oneoff.direct import measure_suite, suite_from

_ORIGIN = "campaign"  # stands for the config in error messages
_START, _BEST = "the start", "the best"
_CONFIRMATION_LENGTH = 10  # times that of a try which was cut
# A comparison stops once its verdict is clear, but this one's figure is the claim. Three processes
# leave its interval about three times as wide.
_CONFIRMATION_PROCESSES = 6


class CampaignRuns:
    """Turns a campaign's rules into suites, and measures them. Each gets a new seed."""

    def __init__(self, folder: CampaignFolder, state: CampaignState) -> None:
        self._folder, self._state = folder, state

    def of_the_start(self) -> Results:
        """Profile the start. Two seeds show whether its outputs depend on the seed."""
        benchmark = self._state.benchmark
        command = benchmark["params"].get(COMMAND)
        seeds = 2 if command is None or "seed" in names_in(command) else 1
        timing = benchmark["timing"] | dict.fromkeys(["processes", "max_processes", "seeds"], seeds)
        own = {"revision": self._revision(self._state.start), "seed": self._state.new_seed()}
        keys = {k: v for k, v in benchmark.items() if k in ("name", "workload", "allow")}
        keys |= {"params": benchmark["params"] | own, "timing": timing, "profile": True}
        return self._measure(self._suite({"benchmarks": [keys]}))

    def of_a_try(self, attempt: int, snapshot: str) -> Results:
        """Compare a snapshot with the best so far. If their outputs differ, nothing is timed."""
        best = self._state.best
        arms = {f"attempt {best}" if best else _START: self._state.snapshot_of(best)}
        suite = self._suite(self._config(arms | {f"attempt {attempt}": snapshot}))
        (only,) = suite.combinations
        criteria = replace(only.experiment.criteria, skips_mismatches=True)
        only = replace(only, experiment=replace(only.experiment, criteria=criteria))
        return self._measure(replace(suite, combinations=(only,)))

    def confirmation(self) -> Results:
        """Compare the best with the start."""
        state = self._state
        arms = {_START: state.start, _BEST: state.snapshot_of(state.best)}
        if not state.kept:  # timing the start against itself could only give a false gain
            config = self._config(arms, {"outputs": "identical"})
            for key in ("learning_margin", "max_seeds"):
                config["benchmarks"][0].pop(key, None)
            return checking.check(config, state.context, state.command, state.cluster)
        longer: Config = {"timing": {}}
        if not {"processes", "max_processes"} & state.benchmark["timing"].keys():
            longer["timing"]["processes"] = _CONFIRMATION_PROCESSES
        if cut := max(each.cut_at or 0 for each in state.kept) or state.cut_at:
            given = {"timeout": Timing.timeout} | state.benchmark["timing"]
            limits = (key for key in ("timeout", "max_seconds") if key in given)
            longer["timing"] |= {key: _CONFIRMATION_LENGTH * given[key] for key in limits}
            longer["params"] = {"max_steps": _CONFIRMATION_LENGTH * cut}
        return self._measure(self._suite(self._config(arms, longer)))

    def _revision(self, snapshot: str) -> str:
        return self._folder.snapshots.revision(snapshot)

    def _config(self, arms: Mapping[str, str], own: Config | None = None) -> Config:
        benchmark = deep_merge(self._state.benchmark, own or {})
        benchmark["params"] = benchmark["params"] | {"seed": self._state.new_seed()}
        benchmark["compare"] = {arm: {"revision": self._revision(s)} for arm, s in arms.items()}
        title = f"Campaign: {self._folder.name}"
        return {"name": _ORIGIN, "title": title, "benchmarks": [benchmark]}

    def _suite(self, config: Config) -> Suite:
        return suite_from(config, _ORIGIN, self._state.context)

    def _measure(self, suite: Suite) -> Results:
        return measure_suite(suite, self._state.command, self._state.cluster)
