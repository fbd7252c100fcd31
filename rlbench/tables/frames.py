"""`rlbench.load`: the tables as pandas frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rlbench.records import Record
from rlbench.tables.export import parameter_columns
from rlbench.tables.results import read_manifest, read_table
from rlbench.tables.schemas import DERIVED_TABLES


@dataclass(frozen=True)
class Frames:
    samples: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    manifest: Record

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def load(folder: Path) -> Frames:
    manifest, frames, added = read_manifest(folder), {}, {}
    for name in DERIVED_TABLES:
        table = read_table(folder, name)
        params = pd.DataFrame(parameter_columns(name, table.select(["params"]).to_pylist()))
        frames[name], added[name] = table.to_pandas().join(params), list(params)
    of_case = ["case", "benchmark", "arm", "workload", "device", "threads", *added["summary"]]
    samples = read_table(folder, "samples").to_pandas()
    samples = samples.merge(frames["summary"][of_case], on="case", how="left")
    return Frames(samples=samples, manifest=manifest, **frames)
