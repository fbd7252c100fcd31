"""The load of `rlbench selfcheck --load`: busy and idle by turns, on one CPU."""

import random
import signal
import time
from typing import NoReturn

from rlbench.worker.lifetime import die_with_parent, pin

_SPELL_SECONDS = (0.2, 2.0)


def main(arguments: list[str]) -> NoReturn:
    die_with_parent(signal.SIGKILL)
    pin([int(arguments[0])])
    while True:
        until = time.monotonic() + random.uniform(*_SPELL_SECONDS)
        while time.monotonic() < until:
            pass
        time.sleep(random.uniform(*_SPELL_SECONDS))
