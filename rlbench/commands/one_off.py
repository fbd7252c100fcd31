"""`rlbench time`, `compare`, `check` and `profile`: words in, and text or JSON out."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

from rlbench import api
from rlbench.commands.flags import flag_values
from rlbench.commands.options import Given
from rlbench.errors import UsageError
from rlbench.locations import RESULTS
from rlbench.model.commands import COMMAND, HARNESS
from rlbench.model.keys import slug
from rlbench.oneoff.configs import flags_for_time, timing_config
from rlbench.oneoff.direct import measure, write_report
from rlbench.pipeline.signals import supervise
from rlbench.report.notes import interim_estimates
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json
from rlbench.store.ownership import MOVE_THE_RESULTS, require_room, require_writable
from rlbench.store.rows import decoded, derived_rows


def command_line() -> str:
    """Return the command that is running, for a report to show."""
    return shlex.join(["rlbench", *sys.argv[1:]])


def _subject_and_flags(words: Sequence[str], flags: Given) -> tuple[str, dict[str, Any]]:
    """The first word names the subject, unless there is a `--command`. Others are `name=value`."""
    flags = {name.replace(f"{HARNESS}.{COMMAND}", COMMAND): text for name, text in flags.items()}
    if words and (COMMAND not in flags or "=" not in words[0]):
        subject, *words = words
    elif COMMAND in flags:
        subject = COMMAND
    else:
        raise UsageError('name an env or a workload first, or give --command "CMD"')
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise UsageError(f"cannot read {word!r}; write a parameter as --name VALUE")
        flags[name.replace("-", "_")] = text
    return subject, flag_values(flags, [str(flags.get(COMMAND))] if subject == COMMAND else [])


def _print(outcome: api.Outcome, table: str | None) -> int:
    """Print the outcome as text, or as the JSON of one table's rows."""
    overview, terminal = Overview(outcome.results), Terminal()
    if overview.failures:
        # The run's folder is not kept, so the logs are printed whole.
        logs = terminal.page("logs.txt.j2", overview=overview, most=None, names_files=False)
        print(logs, end="", file=sys.stderr)
    if table is None:
        print(outcome)
    elif outcome.search:
        print(to_json(outcome.search.as_json(), indent=1))
    else:
        gone = {"log": None} if table == "summary" else {}
        rows = derived_rows(outcome.results, terminal.warning)[table]
        print(to_json([decoded(table, row) | gone for row in rows], indent=1))
        for finding in overview.headlines[: len(overview.failures) * (table != "summary")]:
            print(terminal.phrase("findings", "sentence", finding), file=sys.stderr)
    return int(not outcome.passed)


def time_once(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Measure what the words name, and print its rate."""
    supervise()
    subject, values = _subject_and_flags(words, flags)
    return _print(api.time(subject, **values), "summary" if as_json else None)


def compare(subjects: Sequence[str], flags: Given, as_json: bool) -> int:
    """Time the subjects in turns, and print the verdicts."""
    supervise()
    with interim_estimates() as so_far:
        try:
            outcome = api.compare_with(subjects, flag_values(flags, subjects), command_line())
        except SystemExit:
            known = (
                f"{so_far[-1]} Outputs and doubts were not judged."
                if so_far
                else "Nothing was timed."
            )
            print(f"Undecided: it was interrupted. {known}", file=sys.stderr if as_json else None)
            raise
    return _print(outcome, "comparisons" if as_json else None)


def check(subjects: Sequence[str], flags: Given, as_json: bool) -> int:
    """Compare the subjects' outputs, and print whether they are the same."""
    supervise()
    values = flag_values(flags, subjects)
    outcome = api.compare_with(subjects, values, command_line(), only_checks=True)
    return _print(outcome, "comparisons" if as_json else None)


def profile(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Time it briefly, sample it, print the result and keep it in results/profiles/."""
    from rlbench.report.files import all_derived_rows, profile_files

    supervise()
    subject, values = _subject_and_flags(words, flags)
    config = timing_config(subject, flags_for_time(subject, values), {})
    (benchmark,) = config["benchmarks"]
    benchmark |= {"profile": True, "timing": {"processes": 1, **benchmark["timing"]}}
    folder = RESULTS / "profiles" / slug(str(values.get(COMMAND, benchmark["name"])), 60)
    require_room(folder, MOVE_THE_RESULTS)
    require_writable(folder)
    results = measure({"name": "profile", **config}, "profile", command=command_line())
    overview, terminal, files = Overview(results), Terminal(), profile_files(results.cases)
    try:
        if files:
            write_report(results, folder)
    finally:  # a failed write must not lose what was measured
        if as_json:
            print(to_json(all_derived_rows(results, terminal).get("functions", []), indent=1))
        elif files:
            text = terminal.page("profile.txt.j2", overview=overview, folder=folder, files=files)
            print(text.rstrip())
        print(terminal.what_went_wrong(overview), end="", file=sys.stderr)
    return results.exit_status or int(not files or bool(overview.without_profile))
