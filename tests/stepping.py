"""The `steps` workload, driven inside the test's own process."""

from functools import cache

from rlbench.worker.digest import digest_of, flatten
from rlbench.workloads.envs.steps.workload import Steps

corpus = cache(Steps.make_corpus)


def build(env, seed=0, threads=1, **params):
    return Steps(seed, "cpu", threads, corpus(seed), env, **{"num_envs": 4, "steps": 12, **params})


def play(workload):
    """One run's counts, outputs and digest."""
    workload.reset()
    outputs = workload.run()
    return workload.counts(outputs), outputs, digest_of(flatten(outputs))


def repeatable_counts(workload):
    counts, _, digest = play(workload)
    assert play(workload)[2] == digest
    workload.close()
    return counts
