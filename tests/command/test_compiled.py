"""torch.compile under the probe, with the real Inductor on the CPU."""

import json
import os

import pytest
from checks import WITHOUT_GC, words
from harness import measure
from scripts import PYTHON, benchmark, run_once

pytestmark = pytest.mark.slow

# All four ways in one script, so that Inductor starts once.
TRAIN = """
import functools, json, sys, time, gymnasium, torch
has = sys.argv[1:].__contains__
torch.manual_seed(0)
torch.set_num_threads(1)

class Points(gymnasium.Env):
    num_envs, places = 8, torch.zeros(8, 1)
    def step(self, action):
        self.places = self.places + action
        never = self.places[:, 0] > 1e9
        return self.places, -self.places[:, 0], never, never, {}

envs, actor = Points(), torch.nn.Linear(1, 1)
optimiser = torch.optim.SGD(actor.parameters(), 1e-4)
backend = "inductor" if has("inductor") else "eager"
compiled = functools.partial(torch.compile, backend=backend, disable=has("plain"))

@compiled(fullgraph=True)
def policy(seen):
    return torch.distributions.Normal(actor(seen).tanh(), 1.0).mean

@compiled(fullgraph=True, disable=not has("env"))
def collect(seen):
    return envs.step(policy(seen))[0]

@compiled(fullgraph=True)
def loss_of(seen):
    return actor(seen).square().mean()

@compiled
def update(seen):
    optimiser.zero_grad()
    loss_of(seen).backward()
    optimiser.step()

@compiled(dynamic=False, disable=not has("recompiles"))
def summarise(history):
    return history.sum()

seen = envs.places
for round in range(30):
    with torch.no_grad():
        seen = collect(seen)
    update(seen)
    summarise(torch.ones(1 + round // 4))
    time.sleep(0.04 if has("plain") else 0.005)
if has("counts"):
    found = torch._dynamo.utils.counters
    graphs = found["stats"]["unique_graphs"], sum(found["graph_break"].values())
    json.dump([*graphs, found["frames"]["total"]], open("dynamo.json", "w"))
"""


@pytest.fixture(autouse=True)
def script(project):
    project.write("train.py", WITHOUT_GC + TRAIN.lstrip())


def test_a_timed_run_has_the_graphs_of_a_plain_one(project, tmp_path_factory):
    environ = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path_factory.mktemp("cache", numbered=False))}
    environ["TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS"] = "0"
    arguments, counters = "train.py inductor env counts", project.folder / "dynamo.json"
    assert project.call(PYTHON, *arguments.split(), env=os.environ | environ).status == 0
    plain = json.loads(counters.read_text())
    counters.write_text("")
    params = {"environ": environ, "writable": [str(counters), environ["TORCHINDUCTOR_CACHE_DIR"]]}
    (case,) = measure(benchmark(f"{PYTHON} {arguments}", params)).typed.cases
    assert case.status == "ok", case.notes.reason
    *graphs, frames = json.loads(counters.read_text())  # as the last run, a timed one, left them
    assert (graphs, frames <= plain[2]) == (plain[:2], True)  # the plain run had no cache
    assert (case.counts["steps"], case.counts["updates"]) == (8 * 30, 30)
    assert case.seconds.median < case.metrics["compile"].value


def test_a_comparison_leaves_compiling_out_and_says_when_it_pays_back():
    arms = {each: {"command": f"{PYTHON} train.py {each}"} for each in ("plain", "compiled")}
    timing = {"processes": 2, "max_processes": 2, "samples": 1}
    (found,) = measure(benchmark("true", compare=arms, timing=timing)).typed.comparisons
    assert (found.outputs, found.speedup.value > 1.3) == ("identical", True)
    assert found.compiling.candidate > found.candidate.seconds.median
    assert "Compiling: left out; it takes compiled" in words(found)


def test_a_function_that_keeps_compiling_is_named_and_stays_on_the_clock():
    found = run_once(f"{PYTHON} train.py recompiles")
    assert found.health.recompiles.function.startswith("summarise (train.py:")
    assert found.health.recompiles.times == 8
