"""What `compare --quick` answers for known changes to examples/ppo.py, and in how many starts.

python quick_trials.py TRIALS [ARMS...]

A start is the script's own time to its first step. It is timed before each trial, since the
machine's speed drifts. A gain and a loss are planted as a wait in each step, which is a share of
the time that the script itself has taken since the last.
`gain-loaded` runs beside the load of `rlbench selfcheck --load`.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

import rlbench
from rlbench.commands.selfcheck.competitor import competing_load

SCRIPT = (Path(__file__).parents[1] / "examples/ppo.py").read_text()
COMMAND = f"{sys.executable} ppo.py --steps 10000000"
START = "import os, ppo; ppo.Trainer('CartPole-v1', 4, 0, 1e-3); os._exit(0)"
SLOWED = """
import time, gymnasium
def slowed(envs, actions, step=gymnasium.vector.SyncVectorEnv.step, last=[0.0]):
    now = time.thread_time()
    until = now + SHARE * (now - (last[0] or now))
    while time.thread_time() < until:
        pass
    last[0] = time.thread_time()
    return step(envs, actions)
gymnasium.vector.SyncVectorEnv.step = slowed
"""
GATE = {"require": "not-slower"}
# The baseline's share and the candidate's, the file that changes, and the flags.
ARMS: dict[str, tuple[float, float, str, dict[str, Any]]] = {
    "unused": (0, 0, "plots.py", {}),
    "equal": (0, 0, "ppo.py", {}),
    "equal-gated": (0, 0, "ppo.py", GATE),
    "gain": (0.15, 0, "ppo.py", {}),
    "gain-loaded": (0.15, 0, "ppo.py", {}),
    "loss-gated": (0, 0.1, "ppo.py", GATE),
    "equal-metrics": (0, 0, "ppo.py", {"at_most": {"peak_memory": 1.1, "step_p50": 1.1}}),
}


def _prepare(old: float, new: float, changed: str) -> None:
    def write(share: float) -> None:
        Path("ppo.py").write_text(f"SHARE = {share}\n{SLOWED * (old != new)}{SCRIPT}")
        Path("plots.py").write_text("")

    write(old)
    for words in ("init -qb main", "add .", "-c user.name=u -c user.email=u commit -qm start"):
        subprocess.run(["git", *words.split()], check=True)
    write(new)
    Path(changed).write_text(f"idle = 1\n{Path(changed).read_text()}")


def _start_seconds() -> float:
    before = time.perf_counter()
    subprocess.run([sys.executable, "-Bc", START], check=True)
    return time.perf_counter() - before


def main(trials: str, *names: str) -> None:
    for name in names or ARMS:
        *change, flags = ARMS[name]
        answers, seconds, starts = Counter[str](), [], []
        with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
            _prepare(*change)  # type: ignore[arg-type]
            for _ in range(int(trials)):
                start, before = _start_seconds(), time.perf_counter()
                with competing_load() if name.endswith("-loaded") else contextlib.nullcontext():
                    outcome = rlbench.compare(COMMAND, base="main", quick=True, **flags)
                seconds.append(time.perf_counter() - before)
                starts.append(seconds[-1] / start)
                row = outcome.comparisons.iloc[0]
                answers[f"{row.verdict}, accepted {row.accepted}, passed {row.passed}"] += 1
                interval = f"{row.low:.3f} to {row.high:.3f}"
                print(f"  {seconds[-1]:.0f} s: {row.verdict}, {interval}, {row.doubts}", flush=True)
        print(
            f"{name}: {dict(answers)}, in {median(seconds):.0f} s, or {median(starts):.1f} starts"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
