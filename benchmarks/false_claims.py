"""How often `--tune` claims a gain for a script that no switch can help.

python false_claims.py TRIALS

The script builds a distribution, so `no-validation` is tried. Its training never uses that.
"""

import contextlib
import sys
import tempfile
from collections import Counter
from pathlib import Path

import rlbench

SCRIPT = """
import gymnasium, torch
torch.distributions.Normal(0.0, 1.0)
env = gymnasium.make("CartPole-v1")
env.reset(seed=0)
for step in range(1500):
    sum(range(10_000))
    if env.step(step % 2)[2]:
        env.reset()
"""


def main(trials: int) -> None:
    findings, claims = Counter[str](), 0
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        Path("train.py").write_text(SCRIPT)
        for trial in range(1, trials + 1):
            text = str(rlbench.time(command=f"{sys.executable} train.py", tune=True))
            findings[text.splitlines()[2].split()[1]] += 1
            claims += "To keep" in text
            print(f"{trial}: {claims} claims; the trials found {dict(findings)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
