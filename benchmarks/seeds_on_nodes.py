"""How much sooner ten seeds finish on two nodes than on one, on the tests' Slurm. It needs root.

PYTHONPATH=tests python benchmarks/seeds_on_nodes.py SECONDS_OF_A_TRAINING
"""

import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rlbench.locations import PROFILES

_TRAINING = "sh -c 'echo score 0; sleep {seconds}; echo score 9; true {seed}'"


def main(seconds: str) -> None:
    taken = {}
    with importlib.import_module("loopback_slurm").running_slurm() as slurm:
        for partition in ("both", "plain"):
            with tempfile.TemporaryDirectory() as folder:
                profile = Path(folder, "site/config.yaml")
                profile.parent.mkdir()
                ours = (PROFILES / "slurm/config.yaml").read_text()
                profile.write_text(f"{ours}default-resources: {{slurm_partition: {partition}}}")
                command = [sys.executable, "-m", "rlbench", "compare", _TRAINING, _TRAINING]
                command += ["--seconds", seconds, "--read.final-return", r"score (\d)"]
                command += ["--outputs", "learning", "--max-seeds", "10", "--cluster", "site"]
                start = time.monotonic()
                subprocess.run(command, cwd=folder, env=slurm.env, check=True)
                taken[partition] = time.monotonic() - start
    one, two = taken["plain"], taken["both"]
    print(f"One node took {one:.0f} s and two took {two:.0f} s: {one / two:.2f} times sooner.")


if __name__ == "__main__":
    main(*sys.argv[1:])
