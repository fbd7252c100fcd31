"""`rlbench init`: a config, a workload, a script and a Snakefile that run as they are."""

import os
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import BUNDLE, DEFAULT_CONFIG, PACKAGE

_STARTER = PACKAGE / "starter"
_PROFILE = Path("profiles/default/config.yaml")
_FILES = {
    DEFAULT_CONFIG: _STARTER / "config.yaml",
    Path("my_benchmarks.py"): _STARTER / "my_benchmarks.py",
    Path("my_training.py"): _STARTER / "my_training.py",
}
_FOR_SNAKEMAKE = {Path("Snakefile"): _STARTER / "Snakefile", _PROFILE: BUNDLE / _PROFILE}
_OTHER_SNAKEFILES = [Path("snakefile"), Path("workflow/Snakefile"), Path("workflow/snakefile")]


def write_starter() -> int:
    """Write the starter files, unless that would replace one of the user's."""
    if taken := [str(path) for path in _FILES if os.path.lexists(path)]:
        raise UsageError(
            f"nothing was written, because it would replace {' and '.join(taken)}; "
            "move that aside, or use another folder"
        )
    has_a_workflow = any(map(os.path.lexists, [*_FOR_SNAKEMAKE, *_OTHER_SNAKEFILES]))
    for path, source in (_FILES if has_a_workflow else _FILES | _FOR_SNAKEMAKE).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(source.read_bytes())
        print(f"Wrote {path}")
    if has_a_workflow:
        print("This folder has a Snakemake workflow of its own, so no Snakefile was written.")
    ways = "`rlbench run`" + ", or `snakemake --cores 8`" * (not has_a_workflow)
    print(f"Next: {ways}. In a git repository, ignore results/ and .snakemake/.")
    return 0
