"""Several ranks, under the real torchrun and accelerate, over gloo."""

import pytest
from checks import WITHOUT_GC, outputs, words
from harness import measure
from scripts import PYTHON, benchmark, run_once

from rlbench.oneoff import checking
from rlbench.report.wording import Wording

pytestmark = pytest.mark.slow

TRAIN = """
import sys, time, gymnasium, torch, torch.distributed as dist
has = sys.argv[1:].__contains__
if has("accelerate"):
    from accelerate import Accelerator
    Accelerator(cpu=True)
else:
    dist.init_process_group("gloo")
torch.manual_seed(0)
rank, net = dist.get_rank(), torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
optimiser = torch.optim.Adam(net.parameters(), 0.01, fused=has("fused") or None)
env = gymnasium.make("CartPole-v1")
seen = env.reset(seed=rank)[0]
for update in range(12):
    batch = []
    for step in range(16):
        batch.append(torch.as_tensor(seen))
        seen, _, ended, *_ = env.step(int(net.module(batch[-1]).argmax()))
        seen = env.reset()[0] if ended else seen
    time.sleep(0.1 * (has("slow") and rank == 1))
    optimiser.zero_grad()
    learner = net.module if has("nosync") and update > 8 else net
    (learner(torch.stack(batch)) - 1).square().mean().backward()
    optimiser.step()
dist.destroy_process_group()
"""
TORCHRUN = f"{PYTHON} -m torch.distributed.run --standalone --nproc_per_node 2 train.py"
COUNTS = {"steps": 2 * 12 * 16, "updates": 12, "ranks": 2}


@pytest.fixture(autouse=True)
def script(project):
    project.write("train.py", WITHOUT_GC + TRAIN.lstrip())


def test_work_is_summed_and_an_update_counts_once_and_a_straggler_is_named():
    (case,) = measure(benchmark(f"{TORCHRUN} slow")).typed.cases
    first, second = case.notes.health.ranks
    assert COUNTS.items() <= case.counts.items()
    assert (first.waiting > 0.3 > second.waiting, first.rate) == (True, second.rate)
    (warning,) = (each for each in case.findings if each.code == "straggler")
    assert Wording().phrase("warnings", "sentence", warning).startswith("Rank 1 holds the others")


def test_accelerate_counts_alike():
    # On a CPU its own launcher starts ranks only through MPI.
    assert COUNTS.items() <= run_once(f"{TORCHRUN} accelerate").sample.counts.items()


def test_ranks_are_held_in_step_one_by_one():
    arms = {each: {"command": f"{TORCHRUN} {each}"} for each in ("plain", "fused", "nosync")}
    results = checking.check(
        {"benchmarks": [{"name": "b", "workload": "command", "compare": arms}]}
    )
    found = {each.candidate.notes.arm: each for each in results.comparisons}
    assert outputs(found) == {"fused": "close", "nosync": "differ"}
    assert "from update 10, the gradient of" in words(found["nosync"])
