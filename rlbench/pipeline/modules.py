"""What changes when another Snakefile imports this workflow, perhaps more than once."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snakemake.path_modifier import PathModifier

from rlbench.locations import RESULTS


def take_over_prefix(workflow: Any) -> Path:
    """The folder for reports under the module's `prefix`, which Snakemake then no longer applies.

    The measurements stay in the project's one cache, where `rlbench run` and `clean` find them.
    """
    results = Path(workflow.modifier.path_modifier.replace_prefix(f"{RESULTS}/"))
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return results


@dataclass
class SharedByImports:
    """What the imports in one workflow share. Each has the same rules for the cache's files."""

    makers: dict[Path, object] = field(default_factory=dict)  # the import that makes each file

    @staticmethod
    def within(workflow: Any) -> "SharedByImports":
        """The one for this workflow."""
        return vars(workflow).setdefault("rlbench_shared", SharedByImports())
