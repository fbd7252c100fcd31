"""What is left to do, one stage at a time."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rlbench.model.codes import Stage


@dataclass(frozen=True)
class Task:
    """One run of a stage."""

    stage: Stage
    output: Path
    inputs: list[Path]  # the outputs of other tasks; what is finished is never named
    experiment: str | None = None  # its key
    arms: Collection[int] = ()  # those that it times
    follows_waves: bool = False  # it also waits for the last wave of seeds
    parts: tuple["Task", ...] = ()  # of a batch
