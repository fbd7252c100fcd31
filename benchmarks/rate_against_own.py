"""The rate that rlbench reports, over the rate that a script prints when it runs with no probe.

python rate_against_own.py ROUNDS python ../examples/ppo.py

The script must end with `N steps/s` or `N tokens/s`. Its runs with and without the probe take
turns, and both kinds are timed by a worker, on the same CPUs.
"""

import shlex
import sys
import tempfile

from rlbench.measure.machine import usable_cpus
from rlbench.measure.process import Worker, arguments_of
from rlbench.model.specs import CaseSpec
from rlbench.stats.intervals import geometric_estimate
from rlbench.worker import messages as m

_TIMEOUT = 600


def main(rounds: str, *words: str) -> None:
    probed = CaseSpec("command", {"command": shlex.join(words)})
    own_rate = {"final_return": r"(\d+) (?:steps|tokens)/s"}
    alone = CaseSpec(
        "command", {"command": f"env -u PYTHONPATH {shlex.join(words)}", "read": own_rate}
    )
    with (
        tempfile.NamedTemporaryFile() as kept,
        Worker(probed, is_watched=False) as with_probe,
        Worker(alone, is_watched=False) as without,
    ):
        cpus = usable_cpus()
        with_probe.ask(m.SetUp(probed, arguments_of(probed), cpus), _TIMEOUT)
        script = with_probe.ask(m.ReferenceRun(m.OutputsFile(kept.name, 0)), _TIMEOUT).script
        plan = script.plan() if script else None
        set_up = m.SetUp(probed, arguments_of(probed), cpus, plan=plan, reference=kept.name)
        with_probe.ask(set_up, _TIMEOUT)
        without.ask(m.SetUp(alone, arguments_of(alone), cpus), _TIMEOUT)
        ratios = []
        for number in range(int(rounds)):
            order = (with_probe, without)[:: 1 if number % 2 else -1]
            runs = {worker: worker.ask(m.FirstRun(), _TIMEOUT).sample for worker in order}
            reported = runs[with_probe].count / runs[with_probe].seconds
            ratios.append(reported / (runs[without].final_return or 0))
    found = geometric_estimate(ratios)
    print(f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f}), over {rounds} rounds")


if __name__ == "__main__":
    main(*sys.argv[1:])
