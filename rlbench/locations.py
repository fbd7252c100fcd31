"""Where the package keeps its files, and where results go."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
LAUNCHER = PACKAGE / "launch.py"
# A wheel carries workflow/, profiles/ and envs/ inside the package; a checkout has them beside it.
BUNDLE = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
TEMPLATES = BUNDLE / "workflow" / "templates"

DEFAULT_CONFIG = Path("config/config.yaml")
RESULTS = Path("results")
CACHE = RESULTS / "cache"
CORPORA = CACHE / "corpus"
DESCRIPTIONS = CACHE / "described"
RENDERINGS = CACHE / "suites"
