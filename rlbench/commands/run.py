"""`rlbench run`: Snakemake on the packaged workflow, in the working directory."""

import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from rlbench.locations import BUNDLE, RUN_VARIABLE, SNAKEFILE

_CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
_CONFIG_OPTIONS = ("--configfile", "--configfiles")
_TAKE_A_YAML_FILE = ("--profile", "--workflow-profile", "--report-metadata")


def split_configs(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The config files, wherever they stand, and the words that are meant for Snakemake."""
    configs, others = [], []
    for previous, word in zip([None, *words], words, strict=False):
        named = word.lower().endswith(_CONFIG_SUFFIXES) and "=" not in word
        is_config = (named and previous not in _TAKE_A_YAML_FILE) or previous in _CONFIG_OPTIONS
        if not word.startswith("-") and (is_config or previous is None):
            configs.append(word)
        elif word not in _CONFIG_OPTIONS:
            others.append(word)
    return configs, others


def run(words: Sequence[str], fresh: list[str] | None) -> NoReturn:
    configs, options = split_configs(words)
    if fresh:  # `--fresh suite.yaml`
        configs += [word for word in fresh if word.lower().endswith(_CONFIG_SUFFIXES)]
        fresh = [word for word in fresh if word not in configs]
    # -P: a user's random.py or yaml.py in the working directory must not shadow a library.
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(SNAKEFILE)]
    command += ["--workflow-profile", str(BUNDLE / "profiles" / "default"), "--cores", "all"]
    request = json.dumps({"configs": configs, "fresh": fresh})
    os.execve(sys.executable, [*command, *options], {**os.environ, RUN_VARIABLE: request})
