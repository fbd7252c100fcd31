"""What the probe costs the command that is given as the argument, which prints `step N` lines.

One arm runs under `env -u`, which takes the probe away. Both are timed as whole runs, in slices,
so the figure includes loading the probe. Give the script enough steps to dwarf its start-up.
"""

import shutil
import sys

from rlbench.oneoff.direct import measure


def main(command: str) -> None:
    python, _, arguments = command.partition(" ")
    command = f"{shutil.which(python)} {arguments}"  # one that is looked up gets the probe back
    benchmark = {
        "name": "probe",
        "workload": "command",
        "params": {"clock": "whole", "read": {"steps": r"^step (\d+)"}, "threads": 1},
        "compare": {
            "probed": {"command": f"env {command}"},
            "bare": {"command": f"env -u PYTHONPATH {command}"},
        },
        "outputs": "ignore",
        "timing": {"processes": 10, "max_processes": 10, "turns": "slices"},
    }
    (comparison,) = measure({"benchmarks": [benchmark]}, __file__).comparisons
    if comparison.speedup is None:
        sys.exit(comparison.baseline.notes.reason or comparison.candidate.notes.reason)
    if comparison.candidate.notes.episodes:
        sys.exit("The bare arm had the probe too.")
    found, samples = comparison.speedup, comparison.candidate.processes[0].samples
    costs = [f"{ratio - 1:.2%}" for ratio in (found.value, *found.bounds)]
    print(
        "The probe costs {} ({} to {})".format(*costs), f"of a run of {samples[0].seconds:.0f} s."
    )


if __name__ == "__main__":
    main(sys.argv[1])
