"""`rlbench compare`: a verdict with no config, or on every case of one."""

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from rlbench.commands.comparison_config import (
    MOST_COMMANDS,
    comparison_config,
    is_a_config,
    take_flag,
)
from rlbench.commands.direct import measure, write_report
from rlbench.commands.flags import parse_parameters
from rlbench.errors import UsageError
from rlbench.pipeline.signals import supervise
from rlbench.publishing.folder import require_unpublished
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.codec import to_json
from rlbench.store.ownership import NAME_ANOTHER_FOLDER, require_room
from rlbench.store.rows import decoded, derived_rows

_WORK_TREE = "work tree"


def _as_yaml(value: Mapping[str, Any]) -> str:
    return yaml.safe_dump(
        value, sort_keys=False, allow_unicode=True, width=math.inf, default_flow_style=True
    ).strip()


def compare(
    words: Sequence[str], base: str | None, criteria: Mapping[str, str], as_json: bool
) -> int:
    """Time what the words name in turns, and print the verdicts."""
    targets: list[str] = []
    given = parse_parameters(words, targets)
    if base and len(targets) != 1:
        raise UsageError(f"--base takes one command or config, in quotes; found {len(targets)}")
    if not (base or 2 <= len(targets) <= MOST_COMMANDS or any(map(is_a_config, targets[:1]))):
        raise UsageError(f"give two commands, or --base REV, each in quotes; found {len(targets)}")
    folder = None
    if (name := take_flag("report", given, targets)) is not None:
        if name == "true":  # what a flag with no value reads as
            raise UsageError("--report needs a folder, as in --report results/compare")
        folder = require_unpublished(Path(name))
        require_room(folder, NAME_ANOTHER_FOLDER)
    arms = {base: {"revision": base}, _WORK_TREE: {}} if base else None
    config = comparison_config(targets, arms, given, criteria)
    supervise()
    results = measure(config, "compare")
    if folder:
        from rlbench.publishing.privacy import for_others

        write_report(for_others(results), folder)

    overview, terminal = Overview(results), Terminal()
    if overview.failures:
        print(terminal.logs_that_are_gone(overview), end="", file=sys.stderr)
    if as_json:
        rows = derived_rows(results, terminal.warning)["comparisons"]
        print(to_json([decoded("comparisons", row) for row in rows], indent=1))
        for finding in overview.findings[: len(overview.failures)]:
            print(terminal.phrase("findings", "sentence", finding), file=sys.stderr)
    else:
        suite = None
        if not is_a_config(targets[0]):
            suite = f"name: {config['name']}\nbenchmarks:\n  - {_as_yaml(config['benchmarks'][0])}"
        print(terminal.after_comparing(overview, suite, _as_yaml(arms or {}), folder))
    return results.exit_status or int(not overview.measured)
