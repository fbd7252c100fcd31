"""Whether `profile: true` names a planted function that takes 10% of a run, and nothing else.

The planted function calls the same helper as the rest of the program, so only its callers differ.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from rlbench.analysis.function_changes import function_changes
from rlbench.oneoff.direct import measure

MODULE = """\
def spin(count):
    total = 0
    for index in range(count):
        total += index * index % 7
    return total

def observe():
    return spin(30_000)

def act():
    return spin(40_000)

def learn():
    return sum(index * index % 7 for index in range(20_000))

def planted():
    spin(10_000)

def episode(slow):
    if slow:
        planted()
    return observe() + act() + learn()
"""


def listed(is_planted: bool, seed: int) -> list[str]:
    """The functions that one comparison lists, in its order."""
    benchmark = {
        "name": "trial",
        "workload": "trial:episode",
        "params": {"seed": seed},
        "profile": True,
        "timing": {"max_seconds": 10},
        "compare": {"old": {"slow": False}, "new": {"slow": is_planted}},
    }
    (comparison,) = measure({"benchmarks": [benchmark]}, "trial").comparisons
    changes = function_changes(comparison)
    if changes is None:
        raise SystemExit(f"no profile: {comparison.baseline.notes}")
    return [change.function.name for change in changes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("trial.py").write_text(MODULE)
        planted = [listed(True, seed) for seed in range(trials)]
        print(f"Planted: first in {sum(names[:1] == ['planted'] for names in planted)} of {trials}")
        print(f"  listed: {planted}", flush=True)
        identical = [listed(False, seed) for seed in range(trials // 2)]
        print(f"Identical arms: something listed in {sum(map(bool, identical))} of {trials // 2}")


if __name__ == "__main__":
    main()
