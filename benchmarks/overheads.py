"""The wall time and peak memory of commands, in a folder that is thrown away."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import yaml

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
SNAKEMAKE = [str(BIN / "snakemake"), "--cores", "8"]
PIPELINE = [*SNAKEMAKE, "--snakefile", str(ROOT / "Snakefile"), "--configfile"]


def cost(command: list[str]) -> tuple[float, int]:
    """Seconds, and the peak resident bytes of its largest process."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            output.seek(0)
            raise SystemExit(output.read().decode())
    return seconds, usage.ru_maxrss * 1024


def report(commands: dict[str, list[str]], repeats: int) -> None:
    """The commands take turns."""
    rounds = [[cost(command) for command in commands.values()] for _ in range(repeats)]
    for name, costs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, peak = median(c[0] for c in costs), max(c[1] for c in costs)
        print(f"{name:<40} {seconds:6.2f} s {peak / 2**20:6.0f} MiB", flush=True)


def main() -> None:
    Path("Snakefile").write_text('rule all:\n    shell: "true"\n')
    sweep = {"num_envs": list(range(1, 1001))}
    large = {"name": "a", "workload": "steps", "params": {"env": "CartPole-v1"}, "sweep": sweep}
    Path("large.yaml").write_text(yaml.safe_dump({"benchmarks": [large]}))
    rlbench, smoke = str(BIN / "rlbench"), [*PIPELINE, str(ROOT / "config/smoke.yaml")]
    one_off = [rlbench, "time", "CartPole-v1", "--num-envs", "64", "--backend", "gymnasium"]

    report({"smoke suite": smoke}, 1)
    report({"smoke suite, nothing to do": smoke, "a trivial Snakefile": SNAKEMAKE}, 5)
    report({"dry run of 1,000 cases": [*PIPELINE, "large.yaml", "--dry-run"]}, 1)
    report({"rlbench --help": [rlbench, "--help"], "rlbench list": [rlbench, "list"]}, 5)
    report({"rlbench time, one case": one_off}, 5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
