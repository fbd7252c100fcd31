"""Seeded, simulated trainings, which write the probe's log and are read into run records."""

import numpy as np

from rlbench.model.cut import Cut
from rlbench.probe.log import TERMINATED, EventKind, Log
from rlbench.probe.settings import Detail, ProbeSettings
from rlbench.runners.command.figures import RunFigures
from rlbench.runners.command.reading import read_run
from rlbench.runners.command.workload import Lifetime

STEP, EPISODE = 1e-4, 37  # seconds, and steps


def read(folder, ended=1e6, max_steps=None, detail=Detail.TIMED):
    """The record of the logs in a folder, for a run that started at 1 s."""
    settings = ProbeSettings(detail, Cut(max_steps), folder=str(folder))
    with open(folder / "outputs", "wb") as outputs:
        return read_run(settings, Lifetime(1, 1.0, ended, 0.0, False), outputs, {})


class SimulatedRun:
    """Each duration is off by up to a third, and one in 500 has a stall of 2 ms."""

    def __init__(self, folder, seed=0, has_optimiser=True, stall=0.002):
        folder.mkdir(exist_ok=True)
        self.folder, self.log, self.random = folder, Log(str(folder)), np.random.default_rng(seed)
        self.now, self.ages, self.has_optimiser = 1.0, {}, has_optimiser
        self.stall = stall
        if has_optimiser:
            self.log.write(EventKind.OPTIMISER, 0, self.now)

    def spend(self, seconds):
        self.now += seconds * self.random.uniform(2 / 3, 4 / 3)
        self.now += self.stall * (self.random.random() < 0.002)

    def step(self, env, count=1, site=None, origin=0, reward=1, ends=None, unit="steps"):
        for _ in range(count):
            if env not in self.ages:
                self.log.write(EventKind.ENV, env, self.now, payload=b"env")
                first = (
                    0,
                    env if site is None else site,
                    0,
                    origin,
                    f"{unit} {env} train.py:1".encode(),
                )
                self.log.write(EventKind.FIRST_STEP, env, self.now, *first)
            age = self.ages.get(env, 0) + 1
            has_ended = age == EPISODE if ends is None else ends(age)
            self.ages[env] = 0 if has_ended else age
            self.log.write(EventKind.STEP, env, self.now, 1e-5, 0, reward, TERMINATED * has_ended)
            self.spend(STEP)

    def evaluate(self, env, episodes=3, reward=1):
        self.step(env, EPISODE * episodes, reward=reward)

    def update(self, seconds, count=1):
        for _ in range(count):
            self.spend(seconds / count)
            if self.has_optimiser:
                self.log.write(EventKind.UPDATE, 0, self.now - 1e-6, 1e-7)

    def on_policy(self, cycles, length=256, compile_seconds=0.0, evaluates=lambda _: False):
        for cycle in range(cycles):
            self.step(0, length)
            self.update(0.05, 8)
            self.now += compile_seconds * (cycle == 1)
            if evaluates(cycle):
                self.evaluate(1)
        return self

    def record(self, max_steps=None):
        return read(self.folder, self.now, max_steps)

    def figures(self, max_steps=None):
        return RunFigures(self.record(max_steps))
