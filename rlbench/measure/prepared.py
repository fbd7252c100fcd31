"""A checkout, a build or a Python environment that a rule makes once per content."""

from dataclasses import dataclass
from pathlib import Path

from rlbench.records import Record, numbered_folders, try_record


@dataclass(frozen=True)
class Prepared:
    """Tries are numbered folders beside the product, whose own path therefore never changes."""

    folder: Path

    @property
    def product(self) -> Path:
        return self.folder / "product"

    def latest(self) -> Record | None:
        tries = numbered_folders(self.folder)
        return try_record(tries[0] / "prepared.json") if tries else None
