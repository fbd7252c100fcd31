"""The summary stage: prints the findings and sets the exit status, measured now or earlier."""

from pathlib import Path

from rlbench.model.folders import Rendering
from rlbench.model.records import Reported
from rlbench.store.records import read_record


def run(report_record: Path) -> int:
    """Print a report's findings, and return the suite's exit status."""
    reported = read_record(report_record, Reported)
    first = Rendering(report_record.parent).first_text
    print(f"\n{first.read_text('utf-8') if first.exists() else reported.terminal_text}", flush=True)
    first.unlink(missing_ok=True)
    return reported.exit_status
