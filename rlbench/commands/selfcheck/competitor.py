"""Other programs for the arms to compete with."""

import contextlib
import os
import random
import sys
import time
from collections.abc import Iterator
from typing import NoReturn

from rlbench.locations import LAUNCHER
from rlbench.measure.machine import usable_cpus
from rlbench.processes.lifetime import pin
from rlbench.processes.reaper import Reaper

_SPELL_SECONDS = (0.2, 2.0)


@contextlib.contextmanager
def competing_load(rests: bool = True) -> Iterator[None]:
    """Start a busy process on each CPU, or the measure job would simply pick an idle one."""
    command = [sys.executable, str(LAUNCHER), __name__, str(int(rests))]
    with contextlib.closing(Reaper()) as reaper:
        for cpu in usable_cpus():
            reaper.start([*command, str(cpu)], os.environ)
        yield


@contextlib.contextmanager
def one_shared_cpu() -> Iterator[None]:
    """Confines this process, and all that it starts, to a CPU that a busy loop wants too."""
    cpus = usable_cpus()
    pin(cpus[-1:])
    try:
        with competing_load(rests=False):
            yield
    finally:
        pin(cpus)


def main(arguments: list[str]) -> NoReturn:
    """Keep one CPU busy, with or without rests, until it is killed."""
    rests, cpu = map(int, arguments)
    pin([cpu])
    while True:
        until = time.monotonic() + random.uniform(*_SPELL_SECONDS)
        while time.monotonic() < until:
            pass
        time.sleep(rests * random.uniform(*_SPELL_SECONDS))
