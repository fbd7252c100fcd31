"""`rlbench run`: Snakemake on the packaged workflow, in the working directory."""

import json
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from rlbench.config.source import ConfigError, LimitError, read_source
from rlbench.errors import UsageError
from rlbench.locations import BUNDLE, DEFAULT_CONFIG, PROFILES, RUN_VARIABLE, SNAKEFILE

_CONFIG_SUFFIXES = (".yaml", ".yml", ".json")
_CONFIG_OPTIONS = ("--configfile", "--configfiles")
_TAKE_A_YAML_FILE = ("--profile", "--workflow-profile", "--report-metadata")
_PLUGINS = {"slurm": "slurm", "generic": "cluster_generic"}  # by shipped profile
_MAY_PICK_AN_EXECUTOR = ("--profile", "--executor", "-e")
_MAY_CHANGE_THE_CONFIG = ("--config", "-C")


def is_a_config(word: str) -> bool:
    """Whether a word has the suffix of a config file."""
    return word.lower().endswith(_CONFIG_SUFFIXES)


def split_configs(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The config files, wherever they stand, and the words that are meant for Snakemake."""
    configs, others = [], []
    for previous, word in zip([None, *words], words, strict=False):
        named = is_a_config(word) and "=" not in word
        is_config = (named and previous not in _TAKE_A_YAML_FILE) or previous in _CONFIG_OPTIONS
        if not word.startswith("-") and (is_config or previous is None):
            configs.append(word)
        elif word not in _CONFIG_OPTIONS:
            others.append(word)
    return configs, others


def _with_shipped_profiles(words: Sequence[str]) -> list[str]:
    """`--profile slurm` means ours, unless the working directory has a folder of that name."""
    split = [part for w in words for part in (w.split("=", 1) if w[:10] == "--profile=" else [w])]
    for index, name in enumerate(split[1:], 1):
        if split[index - 1] == "--profile" and name in _PLUGINS and not _is_profile(name):
            if find_spec(f"snakemake_executor_plugin_{_PLUGINS[name]}") is None:
                raise UsageError(f"--profile {name} needs rlbench's `cluster` extra; install it")
            split[index] = str(PROFILES / name)
    return split


def _is_profile(folder: str) -> bool:
    return any(any(Path(folder).glob(f"{stem}*.yaml")) for stem in ("config", "profile"))


def _goes_to_a_cluster(options: Sequence[str]) -> bool:
    named = any(word.startswith(_MAY_PICK_AN_EXECUTOR) for word in options)
    if not (named or "SNAKEMAKE_PROFILE" in os.environ):
        return False  # asking Snakemake takes a second or two
    from rlbench.pipeline.invocation import is_remote, parsed_options

    return is_remote(parsed_options(options))


def snakemake_call(
    configs: Sequence[str], options: Sequence[str], fresh: list[str] | None
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment."""
    # -P: a user's random.py or yaml.py in the working directory must not shadow a library.
    command = [sys.executable, "-P", "-m", "rlbench.pipeline.quiet_snakemake"]
    command += ["--snakefile", str(SNAKEFILE)]
    command += ["--workflow-profile", str(BUNDLE / "profiles" / "default")]
    options = _with_shipped_profiles(options)
    if not _goes_to_a_cluster(options):  # there, --cores would limit the jobs in the queue
        command += ["--cores", "all"]
    request = json.dumps({"configs": configs, "fresh": fresh})
    return [*command, *options], {**os.environ, RUN_VARIABLE: request}


def refuse_past_a_limit(configs: Sequence[str], options: Sequence[str]) -> None:
    """Raise LimitError at once for an oversized config, without the wait for Snakemake."""
    files = [Path(config) for config in configs] or [DEFAULT_CONFIG]
    if not all(map(os.path.isfile, files)):  # a pipe can be read only once
        return
    try:
        source = read_source(files)
    except LimitError:
        raise
    except ConfigError:
        return  # the Snakefile reports it, if what was asked for needs the config
    if not any(word.startswith(_MAY_CHANGE_THE_CONFIG) for word in options):
        source.check_limits()


def run(words: Sequence[str], fresh: list[str] | None) -> NoReturn:
    """Become Snakemake. `fresh` names the benchmarks to measure again, and is empty for all."""
    configs, options = split_configs(words)
    refuse_past_a_limit(configs, options)
    os.execve(sys.executable, *snakemake_call(configs, options, fresh))
