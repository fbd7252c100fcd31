"""The tables' columns. docs/results.md explains each."""

import pyarrow as pa

FORMAT_VERSION = 1
VERSION_KEY = b"rlbench.format_version"
DERIVED_TABLES = ("summary", "comparisons")  # they follow from the samples
JSON_COLUMNS = ("params", "counts", "metrics", "phases", "warnings", "difference")

_TYPES = {"text": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}


def _schema(*groups: tuple[str, str]) -> pa.Schema:
    fields = [(name, _TYPES[kind]) for kind, names in groups for name in names.split()]
    return pa.schema(fields, metadata={VERSION_KEY: str(FORMAT_VERSION)})


SCHEMAS = {
    "samples": _schema(
        ("text", "case comparison"),
        ("int", "process round position seed"),
        ("float", "started seconds"),
        ("int", "runs"),
        ("float", "count"),
        ("text", "digest counts"),
        ("float", "cpu_seconds cpu_wall_seconds"),
        ("int", "compiles"),
    ),
    "summary": _schema(
        ("text", "case benchmark arm comparison params status reason unit counts metrics"),
        ("float", "per_second per_second_low per_second_high"),
        ("float", "seconds_median seconds_mean seconds_std seconds_p95 seconds_max"),
        ("float", "call_seconds_median call_seconds_p95"),
        ("text", "phases"),
        ("int", "samples processes"),
        ("float", "setup_seconds first_run_seconds cpu_per_wall"),
        ("int", "peak_rss_bytes peak_device_bytes"),
        ("text", "digest"),
        ("bool", "deterministic"),
        ("text", "parity warnings machine device_name workload device"),
        ("int", "threads"),
        ("text", "compile_cache log"),
    ),
    "comparisons": _schema(
        ("text", "comparison benchmark params baseline candidate baseline_case candidate_case"),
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
        ("text", "difference"),
    ),
}
