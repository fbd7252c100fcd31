"""How lockstep judges edits that only round differently: over seeds, or over a long training.

python honest_edits.py seeds COUNT
python honest_edits.py steps COUNT
"""

import contextlib
import shlex
import sys
import tempfile
from pathlib import Path

import rlbench
from rlbench.commands.selfcheck.edits import HONEST, judged

EXAMPLE = Path(__file__).parents[1] / "examples/ppo.py"
# The example with its networks in double precision, so that every action's odds round differently.
IN_DOUBLE = """

class InDouble(nn.Sequential):
    def forward(self, inputs):
        return super().forward(inputs.double()).float()

single = network
network = lambda inputs, outputs: InDouble(*single(inputs, outputs)).double()

class Trainer:"""


def over_seeds(count: int) -> None:
    """Each agent gets all of its honest edits at once, which gives the most rounding."""
    for agent, edits in HONEST.items():
        together = " ".join(dict.fromkeys(" ".join(edits).split()))
        together = together.replace(" no-evaluation", "").replace(" rarer-evaluation", "")
        for seed in range(count):
            ((_, _, found),) = judged(agent, [together], f"--seed {seed}")
            assert found.difference
            print(agent, seed, found.outputs, found.difference.largest_error, found.difference.note)


def over_steps(count: int) -> None:
    with tempfile.TemporaryDirectory() as project, contextlib.chdir(project):
        Path("old.py").write_text(text := EXAMPLE.read_text())
        Path("new.py").write_text(text.replace("\n\nclass Trainer:", IN_DOUBLE))
        flags = f"--steps {count} --num-envs 64 --no-validate"
        python = shlex.quote(sys.executable)
        print(rlbench.check(f"{python} old.py {flags}", f"{python} new.py {flags}"))


if __name__ == "__main__":
    {"seeds": over_seeds, "steps": over_steps}[sys.argv[1]](int(sys.argv[2]))
