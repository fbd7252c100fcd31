"""`rlbench history`: speed and digests along the commits, against one fixed reference."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlbench.analysis.benchmarks import benchmarks_of
from rlbench.analysis.history import Series, refinements, series_of, thinned
from rlbench.commands.commit_pairs import CommitPairs, Pair
from rlbench.commands.options import Given
from rlbench.locations import REFERENCES, RESULTS
from rlbench.model.commits import Commit
from rlbench.model.keys import key_of, slug
from rlbench.model.results import Comparison, Results
from rlbench.model.specs import Timing
from rlbench.oneoff.configs import is_a_config
from rlbench.report.history_figure import history_figure
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json
from rlbench.store.files import write_together
from rlbench.store.ownership import MOVE_THE_RESULTS, json_in, require_room, require_writable
from rlbench.store.records import try_record, write_record

# A fixed number of processes, so that every point's interval means the same.
_PROCESSES = 5
_REFINEMENTS_PER_POINT = 2


def _with_fixed_processes(timing: Timing) -> Timing:
    count = _PROCESSES if timing.processes == Timing.processes else timing.processes
    return replace(timing, processes=count, max_processes=count)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _runs(results: Results) -> bool:
    return any(comparison.speedup for comparison in results.comparisons)


def _candidates(
    pairs: CommitPairs, last_used: Commit | None, grid: Iterable[int]
) -> Iterator[Commit]:
    """Yield commits to try as the reference. The last one used is first, for its cached results."""
    if last_used and pairs.has(last_used):
        yield last_used
    yield from (pairs.range.commits[position] for position in grid)


def _choose_reference(
    pairs: CommitPairs, name: str | None, grid: Sequence[int], terminal: Terminal
) -> tuple[Commit, Results] | None:
    """The first candidate that runs, and its comparison with itself."""
    record = REFERENCES / f"{key_of(pairs.target)}.json"
    last_used = try_record(record, Commit)
    for commit in [pairs.commit(name)] if name else _candidates(pairs, last_used, grid):
        results = pairs.compare(commit, commit)
        if _runs(results):
            write_record(record, commit)
            return commit, results
        _say(terminal.phrase("commits", "why_unmeasured", results.comparisons[0]))
    print(terminal.what_went_wrong(Overview(results)), end="", file=sys.stderr)
    return None


def _labels(results: Results, target: str) -> list[str]:
    labels = {
        each: benchmark.qualified(benchmark.setting(each.candidate))
        for benchmark in benchmarks_of(results)
        for each in benchmark.comparisons
    }
    if len(labels) == 1 and not is_a_config(target):
        return [target]
    return [labels[each] for each in results.comparisons]


def _rows(all_series: Sequence[Series], reference: Commit) -> Iterator[dict[str, Any]]:
    for series in all_series:
        for point in series.points:
            speed, change = point.speed, series.change_at(point)
            yield {
                "case": series.label,
                "commit": point.commit.hash,
                "subject": point.commit.subject,
                "reference": reference.hash,
                "status": point.comparison.candidate.status,
                "speedup": speed and speed.value,
                "speedup_low": speed and speed.low,
                "speedup_high": speed and speed.high,
                "digest": point.digest,
                "step": change.speed.value if change and change.speed else None,
                "outputs_changed": bool(change and change.outputs),
                "metrics": {name: vars(each) for name, each in point.metrics.items()},
                "metric_steps": {n: e.value for n, e in change.metrics.items()} if change else {},
            }


def _is_a_history(folder: Path) -> bool:
    rows = json_in(folder / "history.json")
    return isinstance(rows, list) and all(
        isinstance(row, dict) and {"reference", "outputs_changed"} <= row.keys() for row in rows
    )


def history(
    words: Sequence[str],
    flags: Given,
    reference_name: str | None,
    points: int,
    as_json: bool,
) -> int:
    """Measure about `points` commits of a range, and more round each change that they show."""
    pairs, terminal = CommitPairs("history", words, flags, _with_fixed_processes), Terminal()
    commits = pairs.range.commits
    grid = thinned(len(commits), pairs.range.depth, points)
    folder = RESULTS / "history" / slug(pairs.target, 60)
    require_room(folder, MOVE_THE_RESULTS, _is_a_history)
    require_writable(folder)
    pairs.open_cache()
    require_writable(REFERENCES)
    if note := terminal.phrase("commits", "other_start", pairs.range):
        _say(note)
    chosen = _choose_reference(pairs, reference_name, grid, terminal)
    if chosen is None:
        _say("rlbench: no commit that was tried as the reference runs")
        return 1
    reference, labels = chosen[0], _labels(chosen[1], pairs.target)
    found: dict[int, list[Comparison]] = {}

    def measure(positions: Sequence[int]) -> None:
        measured = pairs.compare_all([Pair(reference, commits[at]) for at in positions])
        for position, results in zip(positions, measured, strict=True):
            found[position] = results.comparisons
            line = terminal.phrase("commits", "step", found[position][0], None)
            _say(f"[{len(found)} of {max(len(grid), len(found))}] {line}")

    measure(grid)
    while (room := len(grid) + _REFINEMENTS_PER_POINT * points - len(found)) > 0:
        wanted = list(
            dict.fromkeys(refinements(series_of(commits, labels, found, asked=pairs.metrics)))
        )
        if not wanted:
            break
        measure(wanted[: room if pairs.cluster else 1])

    # Among many points, some stray by chance.
    all_series = series_of(commits, labels, found, asked=pairs.metrics)
    suspected = [(at, each) for at, series in enumerate(all_series) for each in series.suspected]
    measured = pairs.compare_all([Pair(c.before.commit, c.after.commit, at) for at, c in suspected])
    direct: dict[int, dict[tuple[int, int], Comparison]] = {}
    for (index, change), results in zip(suspected, measured, strict=True):
        direct.setdefault(index, {})[change.positions] = results.comparisons[0]
        _say(terminal.phrase("commits", "step", results.comparisons[0], None))
    all_series = series_of(commits, labels, found, direct, pairs.metrics)
    names = {"all_series": all_series, "range": pairs.range, "reference": reference}
    rows = to_json(list(_rows(all_series, reference)), indent=1)
    files = {
        "history.md": terminal.page("history.md.j2", target=pairs.target, **names).encode(),
        "history.png": history_figure(all_series, commits, reference, terminal),
        "history.json": rows.encode(),
    }
    try:
        write_together({folder / name: content for name, content in files.items()})
    finally:  # a failed write must not lose what was measured
        print(rows if as_json else terminal.page("history.txt.j2", folder=folder, **names).rstrip())
    return 0
