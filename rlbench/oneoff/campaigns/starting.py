"""The first step of a campaign: fixes its rules, takes a snapshot, and writes the brief."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlbench.config.spelling import as_meant
from rlbench.errors import UsageError
from rlbench.model.codes import OutputRule
from rlbench.model.results import CaseResult, MeasuredCase, Results
from rlbench.oneoff import configs
from rlbench.oneoff.campaigns.edits import matching
from rlbench.oneoff.campaigns.runs import CampaignRuns
from rlbench.oneoff.campaigns.state import CampaignFolder, CampaignState
from rlbench.oneoff.configs import Config
from rlbench.oneoff.direct import suite_from
from rlbench.probe.switches import SWITCHES
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.files import write_atomically

_RUNS_OF_A_TRY = 14  # a warm-up and six processes for each arm


class Started(NamedTuple):
    """The start's measurement, whether a campaign began with it, and what to print."""

    results: Results
    has_begun: bool
    brief: str


def start(
    folder: CampaignFolder,
    subject: str,
    given: Mapping[str, Any],
    protected: Sequence[str],
    context: Config,
    command: str,
) -> Started:
    """Begin a campaign, unless its start cannot be measured."""
    flags = configs.flags_for_compare([subject], given)
    for name in (each for each in ("base", "revision", "report") if flags.take(each) is not None):
        raise UsageError(
            f"a campaign takes no --{name}: it starts from the work tree, and reports to "
            f"{folder.report}"
        )
    cluster = configs.take_cluster(flags)
    if configs.is_a_config(subject):
        raise UsageError("a campaign takes no config; give it one command, function or class")
    config = configs.comparison_config([subject], {"old": {}, "new": {}}, flags)
    _require_fit(config, folder.snapshots.root)
    benchmark = {"params": {}, "timing": {}, **as_meant(config)["benchmarks"][0]}
    benchmark["name"] = folder.name
    del benchmark["compare"]

    with folder.starting():
        snapshot = folder.snapshots.take()
        names = folder.snapshots.names(snapshot)
        for pattern in protected:
            if not matching(names, [pattern], folder.snapshots.root):
                raise UsageError(
                    f"--protect {pattern} matches no file of the project; check its spelling, and "
                    "that git does not ignore it"
                )
        state = CampaignState(
            benchmark, context, cluster, list(protected), command, folder.place, snapshot
        )
        results = CampaignRuns(folder, state).of_the_start()
        (case,) = results.cases
        if has_begun := isinstance(case, MeasuredCase):
            state.follows_the_seed, state.cut_at = _follows_the_seed(case), cut_of(case)
            own_timing = configs.flags_for_compare([subject], given).take_mapping("timing")
            if "max_seconds" in benchmark["timing"].keys() - own_timing.keys():
                _make_time_for(case, benchmark["timing"])
        brief = _brief(folder.name, state, results)
        if has_begun:
            write_atomically(folder.path / "brief.txt", brief.encode(errors="replace"))
            folder.save(state)
    return Started(results, has_begun, brief.rstrip())


def _brief(name: str, state: CampaignState, results: Results) -> str:
    undone_at = results.cases[0].notes.switches or {}
    switches = {switch: SWITCHES[switch].lines(at) for switch, at in undone_at.items()}
    names = {"overview": Overview(results), "name": name, "state": state, "switches": switches}
    return Terminal().page("campaign-start.txt.j2", **names)


def cut_of(case: CaseResult) -> int | None:
    """Return the steps after which a command's runs were ended, if they were."""
    trainings = (sample.training for each in case.processes for sample in each.samples)
    if not any(training and training.is_cut for training in trainings):
        return None
    return case.notes.cut_at or int(case.notes.params["max_steps"])


def _make_time_for(case: MeasuredCase, timing: Config) -> None:
    """A try's answer is final, so its budget must hold enough runs to decide, however long."""
    needed = _RUNS_OF_A_TRY * (case.seconds.mean + (case.notes.setup_seconds or 0))
    timing["max_seconds"] = max(timing["max_seconds"], round(needed))


def _follows_the_seed(case: CaseResult) -> bool:
    firsts = (process.samples[0].digest for process in case.processes)
    return len(set(firsts)) > 1


def _require_fit(config: Config, root: Path) -> None:
    """Refuse rules under which no try could be judged."""
    for key in config["benchmarks"][0].get("sweep", {}):
        raise UsageError(f"a campaign is about one case, so give one value for {key}")
    (combination,) = suite_from(config, "campaign").combinations
    if combination.experiment.criteria.outputs == OutputRule.IGNORE:
        raise UsageError("no edit could be kept under `--outputs ignore`; leave that flag out")
    for folder in combination.experiment.arms[0].source:
        if not Path(os.path.realpath(folder)).is_relative_to(root):
            raise UsageError(
                f"--source {folder} lies outside {root}, so no snapshot would hold its edits; "
                "start in a folder or repository that holds it"
            )
