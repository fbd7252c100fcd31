"""The tables' columns and their types. docs/results.md explains each."""

from dataclasses import dataclass

DERIVED_TABLES = ("summary", "comparisons")  # they follow from the samples


@dataclass(frozen=True)
class StoredColumn:
    kind: str  # text, json, int, float or bool
    since: int  # the format version that brought it


def _columns(*groups: tuple[str, str], since: int = 1) -> dict[str, StoredColumn]:
    return {name: StoredColumn(kind, since) for kind, names in groups for name in names.split()}


COLUMNS = {
    "samples": _columns(
        ("text", "case comparison"),
        ("int", "process round position seed"),
        ("float", "started seconds"),
        ("int", "runs"),
        ("float", "count"),
        ("text", "digest"),
        ("json", "counts"),
        ("float", "cpu_seconds cpu_wall_seconds"),
        ("int", "compiles"),
    )
    | _columns(
        ("float", "untimed_seconds background_seconds"),
        ("int", "run_seed"),
        ("float", "first_return final_return"),
        since=2,
    )
    | _columns(
        ("float", "judged_count judged_seconds"), ("json", "of_the_timeline readings"), since=3
    ),
    "summary": _columns(
        ("text", "case benchmark arm comparison"),
        ("json", "params"),
        ("text", "status reason unit"),
        ("json", "counts metrics"),
        ("float", "per_second per_second_low per_second_high"),
        ("float", "seconds_median seconds_mean seconds_std seconds_p95 seconds_max"),
        ("float", "call_seconds_median call_seconds_p95"),
        ("json", "phases"),
        ("int", "samples processes"),
        ("float", "setup_seconds first_run_seconds cpu_per_wall"),
        ("int", "peak_rss_bytes peak_device_bytes"),
        ("text", "digest"),
        ("bool", "deterministic"),
        ("text", "parity"),
        ("json", "warnings"),
        ("text", "machine device_name workload device"),
        ("int", "threads"),
        ("text", "compile_cache log"),
    )
    | _columns(
        ("json", "warning_codes"),
        ("text", "commit"),
        ("int", "cpus peak_memory_bytes"),
        ("float", "device_busy joules_per_unit"),
        since=2,
    )
    | _columns(("float", "startup_seconds compile_seconds shutdown_seconds"), since=3),
    "comparisons": _columns(
        ("text", "comparison benchmark"),
        ("json", "params"),
        ("text", "baseline candidate baseline_case candidate_case"),
        ("float", "speedup low high median_speedup threshold"),
        ("text", "outputs verdict"),
        ("bool", "accepted"),
        ("text", "require"),
        ("bool", "passed"),
        ("float", "margin alpha"),
        ("int", "processes"),
        ("text", "stopped"),
        ("int", "processes_to_decide"),
        ("bool", "same_work"),
        ("json", "difference"),
    )
    | _columns(("json", "doubts waived"), ("text", "turns"), ("json", "learning target"), since=2)
    | _columns(("json", "outputs_compared"), since=3),
    "metrics": _columns(
        ("text", "case metric unit"),
        ("float", "value low high ratio ratio_low ratio_high limit"),
        ("bool", "passed"),
        since=3,
    ),
    # Only a folder with a profile has this table.
    "functions": _columns(
        ("text", "case function file"),
        ("int", "line"),
        ("float", "self_seconds total_seconds"),
        since=2,
    ),
}
# Only in a folder with a command that has episodes.
EPISODE_COLUMNS = _columns(
    ("text", "case"),
    ("int", "process seed env step"),
    ("float", "seconds return"),
    ("int", "length"),
    since=2,
) | _columns(("bool", "is_training"), since=3)


def column_names(format_version: int) -> dict[str, list[str]]:
    """List the columns that each table has in a format."""
    return {
        table: [name for name, column in columns.items() if column.since <= format_version]
        for table, columns in COLUMNS.items()
    }
