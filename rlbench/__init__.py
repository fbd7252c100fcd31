"""A reproducible benchmark pipeline for reinforcement-learning code."""

__version__ = "0.1.0"


def snakefile() -> str:
    """The workflow's path, for a `module` directive in another Snakefile."""
    from rlbench.locations import SNAKEFILE

    return str(SNAKEFILE)
