"""The config that a suite was measured with, for those who measure it again."""

from typing import Any

from rlbench.config.loader import as_yaml
from rlbench.model.manifest import Manifest
from rlbench.store.codec import to_plain


def config_of(manifest: Manifest) -> dict[str, Any]:
    """The resolved config, in a form that runs."""
    config = to_plain(manifest.config)
    for timing in (each["timing"] for each in [config, *config["benchmarks"]]):
        # The default may lie below `processes`; written out, that is an error.
        timing["max_processes"] = max(timing["max_processes"], timing["processes"])
    return config


def config_text(manifest: Manifest) -> str:
    """The same as YAML."""
    return as_yaml(config_of(manifest))
