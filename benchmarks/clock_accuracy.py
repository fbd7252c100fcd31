"""The harness's time per run over that of a bare `perf_counter` loop around the same call.

Both take turns on one CPU, each in a process of its own, so that drift falls on both alike.
"""

import multiprocessing
import time
from multiprocessing.connection import Connection

from rlbench.measure.machine import survey_cpus
from rlbench.measure.process import Worker, arguments_of
from rlbench.model.specs import CaseSpec
from rlbench.stats.intervals import ALPHA
from rlbench.stats.order import balanced_orders
from rlbench.stats.paired import Work, speedup
from rlbench.worker.lifetime import pin
from rlbench.worker.messages import FirstRun, Runs, SetUp, TakeSample
from rlbench.workloads.planted import Planted

TARGET = "rlbench.workloads.planted:Planted"
SIZE, PROCESSES, ROUNDS, TIMEOUT = 3000, 12, 100, 60.0


def bare_loop(channel: Connection, cpu: int, passes: int) -> None:
    pin([cpu])
    run = Planted(0, SIZE, passes).run
    while runs := channel.recv():
        start = time.perf_counter()
        for _ in range(runs):
            run()
        channel.send(time.perf_counter() - start)


def time_in_turns(cpu: int, passes: int, runs: int) -> tuple[Work, Work]:
    """The harness's samples, and the bare loop's."""
    spec = CaseSpec(TARGET, {"size": SIZE, "passes": passes})
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    bare = context.Process(target=bare_loop, args=(theirs, cpu, passes))
    bare.start()
    samples: tuple[list[tuple[float, float]], ...] = ([], [])
    with Worker(spec, is_watched=False) as worker:
        worker.ask(SetUp(spec, arguments_of(spec), [cpu]), TIMEOUT)
        worker.ask(FirstRun(), TIMEOUT)
        for _, order in zip(range(ROUNDS + 4), balanced_orders([0, 1], 0), strict=False):
            for side in order:
                if side == 0:
                    reply = worker.ask(TakeSample(Runs(runs), check=True), TIMEOUT)
                    samples[0].append((runs, reply.sample.seconds))
                else:
                    ours.send(runs)
                    samples[1].append((runs, ours.recv()))
    ours.send(0)
    bare.join()
    return samples[0][4:], samples[1][4:]


def main() -> None:
    cpu = survey_cpus().ranked[0]
    for passes, runs in ((20, 5), (200, 1)):
        harness, bare = zip(
            *(time_in_turns(cpu, passes, runs) for _ in range(PROCESSES)), strict=True
        )
        found = speedup(harness, bare, ALPHA)
        per_run = min(seconds for _, seconds in bare[0]) / runs
        print(
            f"run of {per_run * 1e3:.1f} ms: reported / bare = {found.value:.3f} "
            f"({found.low:.3f} to {found.high:.3f})"
        )


if __name__ == "__main__":
    main()
