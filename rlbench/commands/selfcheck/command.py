"""Runs the sets that were asked for, prints what they showed, and sets the exit status."""

import contextlib
import importlib.util
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median

from rlbench.commands.selfcheck.competitor import competing_load
from rlbench.commands.selfcheck.edits import JudgedEdit, all_judged
from rlbench.commands.selfcheck.trials import (
    DETECTION_SECONDS,
    SETS,
    RightAnswer,
    SelfCheckTrial,
    TrialSets,
)
from rlbench.config.source import suggestion
from rlbench.errors import UsageError
from rlbench.model.labels import grouped
from rlbench.model.specs import Criteria
from rlbench.pipeline.signals import supervise
from rlbench.report.table import Table
from rlbench.report.terminal import text_table
from rlbench.stats.intervals import ALPHA
from rlbench.stats.sensitivity import POWER, smallest_detected_gain
from rlbench.store.codec import to_json

_EDITS = "edits"  # the set whose trials are only checked, and not timed
_ADVICE = "Run it again on a quiet machine. If it still fails, report that with its `--json`."
_NEVER_WRONG = (RightAnswer.MISMATCH, RightAnswer.NOT_ACCEPTED, RightAnswer.NO_DOUBT)


def too_many_alarms(alarms: int, trials: int) -> bool:
    """Whether a true rate of 5% would give this many less than once in a hundred."""
    from scipy.special import bdtrc

    return bool(alarms and bdtrc(alarms - 1, trials, ALPHA) < 0.01)


def _identical(trials: Sequence[SelfCheckTrial]) -> list[SelfCheckTrial]:
    return [trial for trial in trials if trial.expected == RightAnswer.NO_ALARM]


def _wrong(trials: Sequence[SelfCheckTrial]) -> int:
    return sum(not trial.is_right for trial in trials)


def has_failed(trials: Sequence[SelfCheckTrial]) -> bool:
    """Tell whether the trials of one set amount to a failed check."""
    identical, certain = _identical(trials), [t for t in trials if t.expected in _NEVER_WRONG]
    return _wrong(certain) > 0 or too_many_alarms(_wrong(identical), len(identical))


def _table(trials: Sequence[SelfCheckTrial]) -> str:
    table = Table()
    for kind, group in grouped(trials, lambda trial: trial.kind).items():
        outcomes = Counter(trial.outcome for trial in group).most_common()
        table.row().text("trial", kind).text("expected", group[0].expected)
        table.text("verdicts", ", ".join(f"{count} {outcome}" for outcome, count in outcomes))
        table.number("right", f"{len(group) - _wrong(group)} of {len(group)}")
        table.number("median speed-up", f"{median(t.speedup.value for t in group):.3f}×")
        if covered := [t.speedup.includes(t.truth) for t in group if t.truth]:
            table.number("truth in interval", f"{sum(covered)} of {len(covered)}")
        seconds = median(trial.warmup_seconds + trial.seconds for trial in group)
        table.number("median time", f"{seconds:.1f} s")
    return text_table(table)


def _as_json(trial: SelfCheckTrial) -> dict[str, object]:
    return {
        "trial": trial.kind,
        "seconds": trial.seconds,
        "warmup_seconds": trial.warmup_seconds,
        "turns": trial.comparison.notes.turns,
        "truth": trial.truth,
        "verdict": trial.comparison.verdict,
        "outputs": trial.comparison.outputs,
        "difference": trial.comparison.difference,
        "accepted": trial.comparison.accepted,
        "doubts": trial.comparison.doubts,
        "speedup": trial.speedup.value,
        "low": trial.speedup.low,
        "high": trial.speedup.high,
        "processes": len(trial.comparison.candidate.processes),
    }


def _edit_row(edit: JudgedEdit) -> dict[str, object]:
    found = edit.comparison.difference
    return {
        "trial": f"{edit.agent} {edit.edit}",
        "is_honest": edit.is_honest,
        "outputs": edit.comparison.outputs,
        "largest_error": found and found.largest_error,
        "is_right": edit.is_right,
    }


def _print_edits(edits: Sequence[JudgedEdit]) -> None:
    table = Table()
    for each in edits:
        table.row().text("agent", each.agent).text("edit", each.edit)
        table.text("kind", "honest" if each.is_honest else "wrong")
        table.text("outputs", each.comparison.outputs).text(
            "right", "yes" if each.is_right else "NO"
        )
    wrong = sum(not each.is_right for each in edits)
    print(f"{text_table(table)}\n\nEdits judged wrongly: {wrong} of {len(edits)}.")


def _print_json(
    found: Mapping[str, list[SelfCheckTrial]],
    edits: Sequence[JudgedEdit],
    size: int | None,
    smallest: float | None,
) -> None:
    rows = {name.replace("-", "_"): list(map(_as_json, each)) for name, each in found.items()}
    rows |= {_EDITS: list(map(_edit_row, edits))} if edits else {}
    identical = _identical(found.get("planted", []))
    alarms = {"false_alarms": _wrong(identical), "identical_trials": len(identical)}
    planted = {"smallest_gain": smallest, "size": size, "trials": rows.pop("planted", [])}
    print(to_json(alarms | planted | rows, indent=1))


def _print_text(found: Mapping[str, list[SelfCheckTrial]], smallest: float | None) -> None:
    print(_table([trial for trials in found.values() for trial in trials]), end="\n\n")
    tallies = {
        "False gains accepted": found.get("false-gains"),
        "Honest gains doubted": found.get("honest-gains"),
        "False alarms on a shared CPU": found.get("shared-cpu"),
    }
    for label, trials in tallies.items():
        if trials:
            print(f"{label}: {_wrong(trials)} of {len(trials)}.")
    if identical := _identical(found.get("planted", [])):
        alarms, count = _wrong(identical), len(identical)
        gain = "none; too few processes fit" if smallest is None else f"about {smallest:.1%}"
        print(
            f"False alarms: {alarms} of {count} ({alarms / count:.0%}); up to {ALPHA:.0%} "
            "is expected in the long run.\n"
            f"Smallest gain detected {POWER:.0%} of the time in {DETECTION_SECONDS:g} s: {gain} "
            "(from the identical arms' samples, replayed with a gain)."
        )


def selfcheck(
    sets: str,
    count: int,
    gains: Sequence[float],
    max_seconds: float | None,
    run_seconds: float,
    threshold: float | None,
    load: bool,
    as_json: bool,
) -> int:
    """Run the named sets of trials. The status is 1 if any gave a wrong answer."""
    names = [name.strip() for name in sets.split(",")]
    for name in set(names) - {*SETS, _EDITS}:
        raise UsageError(f"--sets: there is no set {name!r}; {suggestion(name, [*SETS, _EDITS])}")
    supervise()
    threshold = threshold or Criteria.threshold
    timing = {"max_seconds": max_seconds} if max_seconds else {}
    source = TrialSets(count, gains, {"timing": timing, "threshold": threshold}, run_seconds)
    size = source.size if {"planted", "shared-cpu"} & set(names) else None  # before any load
    with competing_load() if load else contextlib.nullcontext():
        found = {name: list(SETS[name](source)) for name in names if name in SETS}
        edits = list(all_judged()) if _EDITS in names and _has_torch() else []
    recordings = [trial.recording for trial in _identical(found.get("planted", []))]
    smallest = smallest_detected_gain(recordings, threshold) if recordings else None
    if as_json:
        _print_json(found, edits, size, smallest)
    if found and not as_json:
        _print_text(found, smallest)
    if edits and not as_json:
        _print_edits(edits)
    is_wrong = any(map(has_failed, found.values())) or not all(each.is_right for each in edits)
    if is_wrong:
        print(f"The self-check failed. {_ADVICE}", file=sys.stderr)
    return int(is_wrong)


def _has_torch() -> bool:
    if not (found := importlib.util.find_spec("torch")):
        print(f"{_EDITS}: skipped, torch is not installed here", file=sys.stderr)
    return bool(found)
