"""`rlbench.load`: the tables as pandas frames."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rlbench.store.columns import COLUMNS, EPISODE_COLUMNS
from rlbench.store.export import parameter_columns
from rlbench.store.folder import read_plain_manifest, read_table


@dataclass(frozen=True)
class Frames:
    """What `rlbench.load` returns: a frame for each table, and the manifest."""

    samples: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    manifest: dict[str, Any]
    episodes: pd.DataFrame
    functions: pd.DataFrame
    metrics: pd.DataFrame

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def _with_parameters(folder: Path, name: str) -> tuple[pd.DataFrame, list[str]]:
    """A table, and the columns that were added to it."""
    table = read_table(folder, name)
    params = pd.DataFrame(parameter_columns(table.to_pylist()))
    return table.to_pandas().join(params), list(params)


def load(folder: Path) -> Frames:
    """The tables of a results folder as pandas frames, with a column for each parameter."""
    manifest = read_plain_manifest(folder)
    summary, parameters = _with_parameters(folder, "summary")
    of_case = ["case", "benchmark", "arm", "workload", "device", "threads", *parameters]
    of_case += ["cpus"] * ("cpus" in summary and "cpus" not in parameters)
    samples = read_table(folder, "samples").to_pandas()
    samples = samples.merge(summary[of_case], on="case", how="left")

    def optional_table(name: str, columns: Iterable[str]) -> pd.DataFrame:
        """Empty if the folder has none."""
        table = pd.DataFrame(columns=list(columns))
        if (folder / f"{name}.parquet").exists():
            table = read_table(folder, name).to_pandas()
        added = [column for column in of_case if column == "case" or column not in table]
        return table.merge(summary[added], on="case", how="left")

    return Frames(
        samples,
        summary,
        _with_parameters(folder, "comparisons")[0],
        manifest,
        optional_table("episodes", EPISODE_COLUMNS),
        optional_table("functions", COLUMNS["functions"]),
        optional_table("metrics", COLUMNS["metrics"]),
    )
