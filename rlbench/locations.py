"""Where the package keeps its files, and where results go."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
LAUNCHER = PACKAGE / "launch.py"
# A wheel carries workflow/, profiles/ and envs/ inside the package; a checkout has them beside it.
BUNDLE = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
SNAKEFILE = BUNDLE / "workflow" / "Snakefile"
PROFILES = BUNDLE / "workflow" / "profiles"
TEMPLATES = BUNDLE / "workflow" / "templates"

DEFAULT_CONFIG = Path("config/config.yaml")
RESULTS_VARIABLE = "RLBENCH_RESULTS"
RESULTS = Path(os.path.expanduser(os.environ.get(RESULTS_VARIABLE) or "results"))
CACHE = RESULTS / "cache"
CACHE_IGNORE_FILE = CACHE / ".gitignore"
CORPORA = CACHE / "corpus"
DESCRIPTIONS = CACHE / "described"
DIGESTS = CACHE / "digests"
LOCK = CACHE / "lock"
PREPARED = CACHE / "prepared"
REFERENCES = CACHE / "references"
RENDERINGS = CACHE / "suites"
REPRODUCTIONS = CACHE / "reproduce"
USAGE = CACHE / "used"
PUBLISHED = RESULTS / "published"
CAMPAIGNS = RESULTS / "campaigns"

WORKSPACE_VARIABLE = "RLBENCH_WORKSPACE"
# How `rlbench run` tells the Snakefile its config files and what to measure again, as JSON.
RUN_VARIABLE = "RLBENCH_RUN"
# How a supervisor tells a command's worker where to keep compiled programs between its runs.
PROGRAMS_VARIABLE = "RLBENCH_PROGRAMS"
# The process id of the Snakemake that a job must not outlive.
PARENT_VARIABLE = "RLBENCH_PARENT"


def renderings_for(results: Path) -> Path:
    """Where the reports that go to this folder are built. A module's `prefix` moves both."""
    return results / RENDERINGS.relative_to(RESULTS)
