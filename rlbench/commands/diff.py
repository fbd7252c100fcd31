"""`rlbench diff`."""

from pathlib import Path

from rlbench.analysis.differences import Differences
from rlbench.publishing.derived import read_results
from rlbench.report.terminal import Terminal


def diff(old: Path, new: Path, is_a_gate: bool) -> int:
    """Print two results folders side by side. A gate demands the same outputs."""
    differences, terminal = Differences(read_results(old), read_results(new)), Terminal()
    print(terminal.side_by_side(differences, old, new))
    if not is_a_gate:
        return 0
    print(terminal.page("same-outputs.txt.j2", differences=differences), end="")
    return int(not differences.has_the_same_outputs)
