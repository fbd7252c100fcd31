"""pyperf, with its defaults, on the changes that `rlbench selfcheck` plants.

Usage: python benchmarks/pyperf_baseline.py [TRIALS]
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from rlbench.commands.selfcheck.sets import PASSES, calibrated_size, slower_passes

PYPERF = [sys.executable, "-m", "pyperf"]


def timed(size: int, passes: int, output: Path) -> float:
    setup = f"from rlbench.workloads.planted import Planted; run = Planted(0, {size}, {passes}).run"
    start = time.perf_counter()
    command = [*PYPERF, "timeit", "--quiet", "--output", str(output), "--setup", setup, "run()"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def verdict(baseline: Path, candidate: Path) -> str:
    command = [*PYPERF, "compare_to", str(baseline), str(candidate)]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return next((word for word in ("faster", "slower") if word in text), "not significant")


def main(trials: int, folder: Path) -> None:
    size, seconds = calibrated_size(), []
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    # In this order, each baseline is timed right beside its candidate.
    sequence = [slower_passes(3), PASSES, PASSES, slower_passes(10)]
    pairs = {"identical": (1, 2), "3% gain": (0, 1), "10% gain": (3, 2)}
    for trial in range(trials):
        files = [folder / f"{trial}-{index}.json" for index in range(len(sequence))]
        seconds += [timed(size, *run) for run in zip(sequence, files, strict=True)]
        for kind, (baseline, candidate) in pairs.items():
            verdicts[kind][verdict(files[baseline], files[candidate])] += 1
    for kind, counts in verdicts.items():
        print(f"{kind}: {', '.join(f'{n} {word}' for word, n in counts.most_common())}")
    print(f"A comparison, which is two runs, takes {2 * median(seconds):.0f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 8, Path(scratch))
