"""Planning, aggregation and the report at 200 and 2,000 cases of 500 samples each.

One case is really measured. Its records are then copied to every other, since timing 2,000 would
take hours and is not what is asked here.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import yaml
from overheads import BIN, cost, report

from rlbench.config.expand import load_suite
from rlbench.locations import CACHE, LAUNCHER, RENDERINGS

WORKLOAD = """
class Sum:
    def __init__(self, **labels): pass
    def run(self): return sum(range(10_000))
"""
TIMING = {"processes": 5, "samples": 100}
RUN = [str(BIN / "rlbench"), "run"]


def write_suite(name: str, benchmarks: int, backends: int, sizes: int) -> Path:
    sweep = {"backend": list("abcd"[:backends]), "num_envs": [4**n for n in range(sizes)]}
    listed = [
        {"name": f"b{n}", "workload": "work:Sum", "params": {"n": n}, "sweep": sweep}
        for n in range(benchmarks)
    ]
    path = Path(f"{name}.yaml")
    path.write_text(yaml.safe_dump({"name": name, "timing": TIMING, "benchmarks": listed}))
    return path


def commands_at(cases: int, attempt: Path) -> dict[str, list[str]]:
    name = f"of-{cases}"
    config = write_suite(name, cases // 20, 4, 5)
    for entry in load_suite([config]).entries:
        shutil.copytree(attempt, CACHE / entry.job.key / "1", dirs_exist_ok=True)
    cost([*RUN, str(config)])
    job = [sys.executable, str(LAUNCHER), "rlbench.pipeline.jobs", "--log", "log"]
    folder = RENDERINGS / name / "1"
    commands = {
        "plan, all to measure": [*RUN, str(config), "-n", "--fresh"],
        "plan, all measured": [*RUN, str(config), "-n"],
        "aggregate": [*job, "aggregate", str(folder / "tables.json")],
        "report": [*job, "report", str(folder / "report.json")],
        "regenerate": [str(BIN / "rlbench"), "regenerate", f"results/{name}"],
    }
    return {f"{stage}: {cases}": command for stage, command in commands.items()}


def main() -> None:
    Path("work.py").write_text(WORKLOAD)
    cost([*RUN, str(write_suite("one", 1, 1, 1))])
    (measured,) = CACHE.glob("sum-*/1")
    attempt = shutil.move(measured, "measured")
    small, large = (commands_at(cases, Path(attempt)) for cases in (200, 2000))
    report(dict(sorted((small | large).items())), 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
