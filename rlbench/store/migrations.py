"""Brings the manifest of an earlier format up to today's shape, as it is read."""

from typing import Any

from rlbench.store.columns import column_names


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """`format_version` stays what it was: it says how the folder's other files were written."""
    if manifest["format_version"] == 1:
        versions = {"workload_version": 1, "digest_version": 1}
        return manifest | {
            "analysis_version": 1,
            "columns": column_names(1),
            "cases": [case | versions for case in manifest["cases"]],
        }
    return manifest
