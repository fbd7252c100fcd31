import pytest

from rlbench.measure.calibration import calibrate, runs_for
from rlbench.model.observations import Calibration, RunSummary, Sample
from rlbench.model.specs import CaseSpec, Experiment, Timing
from rlbench.runners.callable.rounds import plan_rounds
from rlbench.worker.messages import Sampled


class Scripted:
    """A workload under a fake clock. `cost` gives the seconds of run n."""

    def __init__(self, cost, compiles=lambda run: False):
        self.cost, self.compiles, self.now, self.runs = cost, compiles, 0.0, 0

    def sample(self, asked):
        count = asked.count
        runs = range(self.runs, self.runs + count)
        seconds = sum(map(self.cost, runs))
        self.now, self.runs = self.now + seconds, self.runs + count
        compiles = sum(map(self.compiles, runs))
        return Sampled(
            RunSummary(Sample(0, count, seconds, compiles=compiles)), can_share_clock=True
        )

    def calibrate(self, fixed=None):
        return calibrate(self.sample, self.cost(0), fixed, lambda: self.now)


def counts(rounds):
    return {arm: runs.count for arm, runs in rounds.runs.items()}


def test_it_waits_for_a_slow_start_to_end_and_remembers_how_long_that_took():
    found = Scripted(lambda run: 0.01 + 0.2 * 0.8**run).calibrate()
    assert found.steady
    assert found.run_seconds == pytest.approx(0.01, rel=0.05)
    assert found.settle_runs >= 20


def test_a_cost_that_keeps_growing_reaches_the_cap_unsteady():
    workload = Scripted(lambda run: 0.01 * (1 + run / 20))
    assert workload.calibrate().steady is False
    assert 5 <= workload.now < 6


def test_a_late_compilation_belongs_to_the_warm_up():
    assert Scripted(lambda run: 0.01, lambda run: run == 30).calibrate().settle_runs > 30


def test_short_runs_are_repeated_within_a_sample():
    found = Scripted(lambda run: 1e-5).calibrate()
    assert found.share_clock
    assert runs_for(0.005, found) == 500


def test_a_20_second_run_is_made_only_as_often_as_the_config_says():
    workload = Scripted(lambda run: 20.0)
    found = workload.calibrate(fixed=0)
    experiment = Experiment((CaseSpec("a:A"), CaseSpec("a:B")), Timing(samples=1, warmup=0))
    rounds = plan_rounds(experiment, {0: found, 1: found})
    assert (workload.runs, rounds.count) == (0, 1)
    assert (counts(rounds), rounds.warm_runs) == ({0: 1, 1: 1}, {0: 0, 1: 0})


@pytest.mark.parametrize(("repeatable", "runs"), [(True, {0: 1, 1: 10}), (False, {0: 1, 1: 1})])
def test_samples_are_equally_long_unless_the_arms_must_stay_in_step(repeatable, runs):
    experiment = Experiment((CaseSpec("a:A", repeatable=repeatable),) * 2)
    arms = {0: Calibration(0.01, 0, False), 1: Calibration(0.001, 0, False)}
    assert counts(plan_rounds(experiment, arms)) == runs


def test_arms_of_like_speed_make_the_same_runs_and_long_samples_on_a_shared_cpu():
    experiment = Experiment((CaseSpec("a:A"),) * 2)
    arms = {0: Calibration(0.001, 0, False), 1: Calibration(0.0016, 0, False)}
    assert counts(plan_rounds(experiment, arms)) == {0: 5, 1: 5}
    assert counts(plan_rounds(experiment, arms, cpu_is_shared=True)) == {0: 60, 1: 60}
