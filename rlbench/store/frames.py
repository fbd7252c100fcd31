"""`rlbench.load`: the tables as pandas frames."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rlbench.store.columns import EPISODE_COLUMNS
from rlbench.store.export import name_beside, parameter_columns
from rlbench.store.folder import EPISODES, read_plain_manifest, read_table


@dataclass(frozen=True)
class Frames:
    samples: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    manifest: dict[str, Any]
    episodes: pd.DataFrame

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def _with_parameters(folder: Path, name: str) -> tuple[pd.DataFrame, list[str]]:
    """A table, and the columns that were added to it."""
    table = read_table(folder, name)
    params = pd.DataFrame(parameter_columns(name, table.select(["params"]).to_pylist()))
    added = list(params)
    own = table.to_pandas().rename(columns=lambda column: name_beside(column, added))
    return own.join(params), added


def load(folder: Path) -> Frames:
    manifest = read_plain_manifest(folder)
    summary, parameters = _with_parameters(folder, "summary")
    of_case = ["case", "benchmark", "arm", "workload", "device", "threads", *parameters]
    samples = read_table(folder, "samples").to_pandas()
    samples = samples.rename(columns=lambda column: name_beside(column, parameters))
    samples = samples.merge(summary[of_case], on="case", how="left")
    episodes = pd.DataFrame(columns=list(EPISODE_COLUMNS))
    if (folder / EPISODES).exists():
        episodes = read_table(folder, "episodes").to_pandas()
    of_episode = [name for name in of_case if name == "case" or name not in episodes]
    episodes = episodes.merge(summary[of_episode], on="case", how="left")
    return Frames(samples, summary, _with_parameters(folder, "comparisons")[0], manifest, episodes)
