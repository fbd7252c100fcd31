"""The harness's time per run over that of a bare `perf_counter` loop around the same call.

Both take turns on one CPU, each in a process of its own, so that drift falls on both alike.
"""

import contextlib
import multiprocessing
import time
from multiprocessing.connection import Connection

from rlbench.measure.arm_workers import Slicing, ask_in_slices
from rlbench.measure.machine import survey_cpus
from rlbench.measure.process import Worker, arguments_of
from rlbench.measure.turns import SLICE_SECONDS
from rlbench.model.specs import CaseSpec
from rlbench.processes.lifetime import pin
from rlbench.stats.intervals import ALPHA
from rlbench.stats.paired import Work, speedup
from rlbench.stats.stopping import balanced_orders
from rlbench.worker.messages import FirstRun, Runs, SetUp, TakeSample
from rlbench.workloads.planted import Planted

TARGET = "rlbench.workloads.planted:Planted"
SIZE, PROCESSES, ROUNDS, SLICED_ROUNDS, TIMEOUT = 3000, 12, 100, 20, 60.0


def bare_loop(channel: Connection, cpu: int, passes: int) -> None:
    pin([cpu])
    run = Planted(0, SIZE, passes).run
    while runs := channel.recv():
        start = time.perf_counter()
        for _ in range(runs):
            run()
        channel.send(time.perf_counter() - start)


def time_in_turns(cpu: int, passes: int, runs: int, is_sliced: bool) -> tuple[Work, Work]:
    """The harness's samples, and the bare loop's. In slices, the harness has a second arm."""
    spec = CaseSpec(TARGET, {"size": SIZE, "passes": passes})
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    bare = context.Process(target=bare_loop, args=(theirs, cpu, passes))
    bare.start()
    samples: tuple[list[tuple[float, float]], ...] = ([], [])
    request = TakeSample(Runs(runs), check=True, is_sliced=is_sliced)
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(spec, is_watched=False)) for _ in range(1 + is_sliced)
        ]
        for worker in workers:
            worker.ask(SetUp(spec, arguments_of(spec), [cpu]), TIMEOUT)
            worker.ask(FirstRun(), TIMEOUT)
            worker.pause()
        asked = {index: (worker, request) for index, worker in enumerate(workers)}
        rounds = SLICED_ROUNDS if is_sliced else ROUNDS
        for _, order in zip(range(rounds + 4), balanced_orders([0, 1], 0), strict=False):
            for side in order:
                if side == 1:
                    ours.send(runs)
                    seconds = ours.recv()
                elif is_sliced:
                    seconds = ask_in_slices(asked, Slicing(SLICE_SECONDS), TIMEOUT)[
                        0
                    ].sample.seconds
                else:
                    seconds = workers[0].ask(request, TIMEOUT).sample.seconds
                samples[side].append((runs, seconds))
    ours.send(0)
    bare.join()
    return samples[0][4:], samples[1][4:]


def main() -> None:
    cpu = survey_cpus().ranked[0]
    for passes, runs, is_sliced in ((20, 5, False), (200, 1, False), (3000, 1, True)):
        harness, bare = zip(
            *(time_in_turns(cpu, passes, runs, is_sliced) for _ in range(PROCESSES)), strict=True
        )
        found = speedup(harness, bare, ALPHA)
        per_run = min(seconds for _, seconds in bare[0]) / runs
        print(
            f"run of {per_run * 1e3:.1f} ms{', in slices' * is_sliced}: "
            f"reported / bare = {found.value:.3f} "
            f"({found.low:.3f} to {found.high:.3f})"
        )


if __name__ == "__main__":
    main()
