"""A suite that a command has made in memory, and has Snakemake measure on a cluster."""

import json
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.errors import UsageError
from rlbench.locations import RUN_VARIABLE
from rlbench.model.folders import Attempt
from rlbench.pipeline.launching import snakemake_call
from rlbench.plan.planner import Plan
from rlbench.processes.lifetime import die_with_parent

Measured = tuple[Suite, dict[str, Attempt]]  # as it was planned; and by experiment


@dataclass(frozen=True)
class ClusterRequest:
    """A request to Snakemake, in a private folder that only the two of them open."""

    folder: Path

    def suite(self) -> Suite:
        """What is to be measured."""
        return pickle.loads((self.folder / "suite").read_bytes())

    def answer(self, plan: Plan) -> None:
        """Say where the results will be."""
        attempts = {key: progress.attempt for key, progress in plan.progress.items()}
        (self.folder / "answer").write_bytes(pickle.dumps((plan.suite, attempts)))


def _obey_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    die_with_parent(signal.SIGINT)


def send(suite: Suite, profile: str) -> Measured:
    """Returns once all is measured. The caller holds the lock on the results."""
    command, variables = snakemake_call([], ["timed", "--profile", profile], None)
    if "--cores" in command:
        raise UsageError(
            f"--cluster {profile}: that is no profile with a cluster's executor; "
            "give slurm, generic or a profile's folder"
        )
    with tempfile.TemporaryDirectory(prefix="rlbench_request_") as folder:
        Path(folder, "suite").write_bytes(pickle.dumps(suite))
        variables[RUN_VARIABLE] = json.dumps({"request": folder})
        # In a session of its own: a second interrupt would keep it from cancelling the jobs.
        process = subprocess.Popen(
            command,
            env=variables,
            stdout=sys.__stderr__,
            start_new_session=True,
            preexec_fn=_obey_ctrl_c,
        )
        try:
            status = process.wait()
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
        if status == 2:
            raise UsageError("nothing was measured")
        if status:
            raise OSError("some of the cluster's jobs did not finish; the same command goes on")
        return pickle.loads(Path(folder, "answer").read_bytes())
