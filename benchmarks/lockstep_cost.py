"""What `rlbench check` costs beside plain runs, in time and in memory.

python lockstep_cost.py ROUNDS "CMD" "CMD THAT ROUNDS DIFFERENTLY"
"""

import contextlib
import shlex
import subprocess
import sys
import time
from statistics import median

import psutil

LOOK_SECONDS = 0.05


def run(words: list[str], script: list[str]) -> tuple[float, float]:
    """Return a command's seconds, and the most MiB that one process of the script had."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(words, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for each in (process, *process.children(recursive=True)):
                if each.cmdline()[1:2] == script[1:2]:
                    peak = max(peak, each.memory_info().rss)
        time.sleep(LOOK_SECONDS)
    assert process.returncode == 0, words
    return time.perf_counter() - started, peak / 2**20


def main() -> None:
    rounds, old, new = int(sys.argv[1]), sys.argv[2], sys.argv[3]
    script, check = shlex.split(old), [sys.executable, "-m", "rlbench", "check", old]
    commands = {"plain": script, "equal arms": [*check, old], "in lockstep": [*check, new]}
    found = [{name: run(words, script) for name, words in commands.items()} for _ in range(rounds)]
    for name in commands:
        seconds, peak = (median(each[name][at] for each in found) for at in (0, 1))
        ratios = sorted(each[name][0] / each["plain"][0] for each in found)
        spread = f"{ratios[0]:.2f}–{ratios[-1]:.2f}"
        print(
            f"{name}: {seconds:.1f} s, {median(ratios):.2f} plain runs ({spread}), {peak:.0f} MiB"
        )


if __name__ == "__main__":
    main()
