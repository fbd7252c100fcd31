"""A reproducible benchmark pipeline for reinforcement-learning code."""

TYPE_CHECKING = False  # every worker loads this file, so it imports nothing
if TYPE_CHECKING:
    from os import PathLike

    from rlbench import campaign as campaign
    from rlbench.api import Outcome as Outcome
    from rlbench.api import check as check
    from rlbench.api import compare as compare
    from rlbench.api import run as run
    from rlbench.api import time as time
    from rlbench.store.frames import Frames

__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    if name == "campaign":
        from importlib import import_module

        return import_module("rlbench.campaign")
    if name not in ("Outcome", "check", "compare", "run", "time"):
        raise AttributeError(f"module 'rlbench' has no attribute {name!r}")
    from rlbench import api

    return getattr(api, name)


def load(path: "str | PathLike[str]") -> "Frames":
    """A results folder's tables as pandas frames, and its `manifest`."""
    from pathlib import Path

    from rlbench.store import frames

    return frames.load(Path(path))


def snakefile() -> str:
    """The workflow's path, for a `module` directive in another Snakefile."""
    from rlbench.locations import SNAKEFILE

    return str(SNAKEFILE)
