"""`max_steps`: the signal that ends a run."""

import os
import signal
import subprocess
import sys

from harness import wait_until

from rlbench.probe import limit


def test_it_is_repeated_until_the_worker_acts_on_it(tmp_path):
    script = (
        "from rlbench.probe import limit, state; from rlbench.worker.stopwatch import Stopwatch\n"
        f"state.clock = Stopwatch('clock'); limit.Limit('.', 5, {os.getpid()}, int).count(5)"
    )
    received = []
    before = signal.signal(limit.SIGNAL, lambda *_: received.append(True))
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        try:
            wait_until(lambda: len(received) >= 3, 10)
            assert process.poll() is None
        finally:
            process.kill()
    signal.signal(limit.SIGNAL, before)
