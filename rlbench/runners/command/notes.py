"""What the manifest and the warnings say of a command, and not of other workloads."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from rlbench.model.codes import WarningCode
from rlbench.model.commands import Clock
from rlbench.model.cut import UPDATES
from rlbench.model.manifest import RATE_VERSION, CaseNotes
from rlbench.model.metrics import OF_A_TRAINING
from rlbench.model.records import TimedProcess, WarmupResult
from rlbench.model.results import Finding, MeasuredCase

# The advice of the codes on the left is about run() and reset(), which a command does not have.
_OWN_CODES: dict[str, WarningCode] = {
    WarningCode.BACKGROUND_WORK: WarningCode.LEFT_RUNNING,
    WarningCode.NO_OUTPUTS: WarningCode.NOTHING_SEEN,
    WarningCode.UNCOVERED_OUTPUTS: WarningCode.OPAQUE_ENV,
    WarningCode.STATE_CARRIES_OVER: WarningCode.UNREPEATABLE_COMMAND,
    WarningCode.UNREPEATABLE: WarningCode.UNREPEATABLE_COMMAND,
}


def with_own_notes(
    notes: CaseNotes, warm: WarmupResult, processes: Sequence[TimedProcess]
) -> CaseNotes:
    """Add what the probe saw. Readings come from timed runs, since watching slows a warm-up."""
    script, by_process = warm.script, [each.readings for each in processes] or [warm.readings]
    assert script
    saw_little = script.is_mostly_unseen or script.clock == Clock.WHOLE or script.unit == UPDATES
    return replace(
        notes,
        clock=script.clock,
        rate_version=RATE_VERSION,
        rewards_unseen=script.rewards_unseen,
        unsupported=script.unsupported,
        python=script.python,
        device="cuda" if warm.tree.uses_gpu and notes.device == "cpu" else notes.device,
        cut_at=script.max_steps,
        switches=script.switches or None,
        mostly_unseen=script.is_mostly_unseen or None,
        classes_that_step=(saw_little and script.classes_that_step) or None,
        course=processes[0].course if processes else None,
        is_bare=any(process.is_clock_only for process in processes) or None,
        metrics={
            key: median(values)
            for key, metric in OF_A_TRAINING.items()
            if (values := [each[metric] for each in by_process if metric in each])
        },
    )


def adapted(warning: Finding, case: MeasuredCase) -> Finding | None:
    """Return a warning under a command's own code, or None if it does not apply."""
    # A command gets every CPU unless it asks for fewer, and most use only one or two.
    if warning.code is WarningCode.SHARED_CORES and case.cpu_per_wall <= (warning.limit or 0):
        return None
    if warning.code is WarningCode.NO_OUTPUTS and UPDATES in case.counts:  # it has its weights
        return None
    if warning.code is WarningCode.NO_OUTPUTS and case.notes.unsupported:  # that has its own
        return None
    return replace(warning, code=_OWN_CODES.get(warning.code, warning.code))
