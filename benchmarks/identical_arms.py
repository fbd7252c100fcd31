"""How often `compare --quick` tells a script from itself, or fails a gate of 1.1 on its metrics.

python identical_arms.py TRIALS "python ppo.py --steps 10000000"
"""

import sys
import time
from collections import Counter

import rlbench

LIMITS = {"peak_memory": 1.1, "step_p50": 1.1}


def main(trials: int, command: str) -> None:
    verdicts, failed = Counter[str](), Counter[str]()
    for trial in range(1, trials + 1):
        start = time.perf_counter()
        outcome = rlbench.compare(command, command, quick=True, at_most=LIMITS)
        verdicts.update(outcome.comparisons.verdict)
        gates = outcome.metrics.dropna(subset="limit")
        failed.update(gates.metric[~gates.passed.astype(bool)])
        seconds = time.perf_counter() - start
        print(f"{trial} ({seconds:.0f} s): {dict(verdicts)}, failed {dict(failed)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
