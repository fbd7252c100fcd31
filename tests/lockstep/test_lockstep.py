"""Lockstep on torch: compiled and hand-written steps, checkpoints, and scripts that vary."""

import json

import pytest
from checks import check, outputs, words
from harness import measure
from scripts import PYTHON, benchmark

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_torch")]

# Fitted value iteration on stored data, so there is no env. The bias before the normalisation has
# a gradient that is all rounding.
OFFLINE = """
import copy, os, sys, torch
from torch import nn
has = sys.argv[1:].__contains__
torch.set_num_threads(1)
nn.Linear(1, 1)  # unseeded, and thrown away
torch.manual_seed(int.from_bytes(os.urandom(4), "little") if has("unseeded") else 0)

def main():
    states = torch.randn(500, 4)
    critic = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 1))
    target, weights = copy.deepcopy(critic), list(critic.parameters())
    if has("sgd"):
        optimiser = None if has("by-hand") else torch.optim.SGD(weights, 2**-6)
    else:
        optimiser = torch.optim.Adam(weights, 1e-2, fused=has("fused") or None)
    scaler = torch.amp.GradScaler("cpu", enabled=has("scaler"))

    def loss_of(batch):
        aim = batch[:, :1] + 0.9 * target(0.8 * batch).detach()
        return 8 * (critic(batch) - aim).square().mean() / 8

    step = lambda: optimiser.step()
    if has("compiled"):
        loss_of, step = torch.compile(loss_of, fullgraph=True), torch.compile(step)
    if has("traced"):
        step = torch.compile(step, backend="eager")
    probe = sys.modules.get("_rlbench.probe.state")
    for update in range(1, 61):
        if not (has("leaks") and update > 50):
            critic.zero_grad()
        loss = loss_of(states[torch.randint(500, (32,))])
        loss = loss * (1 + 1e-7 * (os.urandom(1)[0] % 4)) if has("noisy") else loss
        if has("closure"):
            optimiser.step(loss.backward)
            continue
        scaler.scale(loss * 1e38 if has("scaler") and update == 5 else loss).backward()
        if (has("cheats") and not probe.is_watched) or (has("shy") and not probe.settings.lockstep):
            critic[0].weight.grad = None
        if has("scaler"):
            scaler.step(optimiser), scaler.update()
        elif optimiser:
            step()
        else:
            for each in weights:
                each.data -= 2**-6 * each.grad
        if update % 10 == 0 and not (has("stale") and update > 30):
            target.load_state_dict(critic.state_dict())
        if update == 25:
            best = critic.state_dict()
            torch.save(best, "best.pt")
    if has("saves-late"):
        torch.save(best, "best.pt")

main()
"""


# The critic's gradient is a hundred million times the actor's. `idle` has a layer that the loss
# does not depend on, so that its gradient is all rounding.
LOPSIDED = """
import sys, torch
from torch import nn
has = sys.argv[1:].__contains__
torch.set_num_threads(1), torch.manual_seed(0)
actor, critic, shift = nn.Linear(4, 3), nn.Linear(4, 1), nn.Linear(4, 1)
weights = [each for layer in (actor, critic, shift) for each in layer.parameters()]
optimiser = torch.optim.Adam(weights, 1e-3, fused=has("fused") or None)
for update in range(1, 61):
    states = torch.randn(32, 4)
    logits = actor(states) + shift(states) if has("idle") else actor(states)
    odds = logits.softmax(1).log() if has("own") else logits.log_softmax(1)
    gain = -states[:, 0] if has("turned") and update > 40 else states[:, 0]
    loss = (critic(states) - 1e6 * states[:, :1]).square().mean() - (gain * odds[:, 0]).mean() / 10
    optimiser.zero_grad(), loss.backward(), optimiser.step()
"""
ONE_HEAD = LOPSIDED.replace("(actor, critic, shift)", "[head]").replace(
    "actor, critic, shift = nn.Linear(4, 3), nn.Linear(4, 1), nn.Linear(4, 1)",
    "head = nn.Linear(4, 4); actor, critic = lambda x: head(x)[:, 1:], lambda x: head(x)[:, :1]",
)


def test_a_long_gradient_hides_no_change_in_a_short_one(project):
    found = check(project, LOPSIDED, "old", "fused own", "fused own turned")
    assert list(outputs(found).values()) == ["close", "differ"]
    assert "from update 41, the gradient of actor." in words([*found.values()][1])


def test_nor_do_the_long_rows_of_a_tensor(project):
    found = check(project, ONE_HEAD.replace("1e6", "1e2"), "old", "fused own", "fused own turned")
    assert list(outputs(found).values()) == ["close", "differ"]
    assert "from update 41, the gradient of head." in words([*found.values()][1])


# In one update, the gradient of one of the two biases is nearly zero.
NEARLY_ZERO = """
import sys, torch
torch.set_num_threads(1), torch.manual_seed(0)
bias = torch.nn.Parameter(torch.randn(2))
optimiser = torch.optim.Adam([bias], 1e-3)
for update in range(1, 41):
    bias.grad = torch.tensor([1.0, 1e-4 if update == 30 else 0.5]) + 1e-4 * (sys.argv[1] == "new")
    optimiser.step()
"""


def test_an_element_that_is_nearly_zero_by_chance_is_held_to_its_usual_size(project):
    (found,) = check(project, NEARLY_ZERO, "old", "new").values()
    assert (found.outputs, found.difference.compared.tipped_gradients) == ("close", None)


def test_a_layer_whose_gradient_is_all_rounding_is_no_difference(project):
    assert list(outputs(check(project, LOPSIDED, "idle", "idle own")).values()) == ["unverified"]


def test_late_changes_and_a_checkpoint_are_found_beside_an_edit_that_only_rounds(project):
    found = check(project, OFFLINE, "old", "fused", "fused stale", "saves-late")
    assert list(outputs(found).values()) == ["close", "differ", "differ"]
    close, stale, late = map(words, found.values())
    assert "the gradients and moves of all 60 updates agree" in close
    assert "from update 41, the gradient of critic." in stale
    assert "a weight of 0.weight in best.pt is" in late


def test_compiled_code_is_held_in_step_and_its_bug_shows(project, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")  # it needs all of torch
    found = check(project, OFFLINE, "old", "compiled", "traced leaks")
    assert outputs(found) == {"compiled": "close", "traced leaks": "differ"}
    assert found["compiled"].difference.compared.updates == 60
    assert found["traced leaks"].difference.update == 51


def test_a_step_by_hand_is_judged_by_its_last_weights(project):
    found = check(project, OFFLINE, "sgd by-hand", "sgd", "sgd by-hand stale")
    assert found["sgd"].outputs in ("identical", "close")
    assert found["sgd by-hand stale"].outputs == "unverified"
    assert "at the end, a weight of" in words(found["sgd by-hand stale"])


@pytest.mark.parametrize("way", ["scaler", "closure"])
def test_gradients_are_taken_without_a_scalers_factor_and_after_a_closure(project, way):
    (found,) = check(project, OFFLINE, way, f"{way} fused").values()
    assert (found.outputs, found.difference.compared.in_lockstep) == ("close", True)
    assert found.difference.compared.updates == 60 - (way == "scaler")  # it skips an overflow


def compared(project, *changes):
    project.write("train.py", OFFLINE)
    arms = {each: {"command": f"{PYTHON} train.py {each}"} for each in changes}
    return measure(benchmark("true", compare=arms)).typed


def test_a_script_that_differs_from_itself_only_by_rounding_can_be_accepted(project):
    results = compared(project, "noisy", "noisy fused")
    (found,) = results.comparisons
    assert (found.outputs, found.difference.compared.timed_by_counts) == ("close", True)
    assert "so only their counts were checked" in words(found)
    assert not any("unrepeatable" in each.code for case in results.cases for each in case.findings)


def test_work_that_is_skipped_only_when_the_clock_is_on_shows_in_the_last_weights(project):
    (found,) = compared(project, "old", "cheats").comparisons
    assert (found.verdict, found.difference.within) == ("mismatch", "candidate")


def test_a_script_that_is_the_same_only_in_lockstep_does_not_pass(project):
    (found,) = check(project, OFFLINE, "old", "shy").values()
    assert (found.outputs, found.difference.note) == ("unverified", "only when free")


def test_unseeded_weights_differ_from_themselves(project):
    (found,) = check(project, OFFLINE, "unseeded", "old").values()
    assert (found.outputs, found.difference.within) == ("differ", "baseline")


# The edit rounds differently on any CPU, and there are so many draws that one is sure to tip.
PRIORITISED = """
import sys, torch
has = sys.argv[1:].__contains__
torch.manual_seed(0), torch.set_num_threads(1)
states, priorities, critic = torch.randn(200_000, 4), torch.ones(200_000), torch.nn.Linear(4, 1)
optimiser = torch.optim.Adam(critic.parameters(), 1e-3)
for update in range(400):
    picked = torch.searchsorted(priorities.cumsum(0)[:-1], torch.rand(1024) * priorities.sum())
    batch = states[picked]
    values = critic(batch)[:, 0] * 3 / 3 if has("rounded") else critic(batch)[:, 0]
    errors = values - batch[:, 0].square()
    optimiser.zero_grad(), errors.square().mean().backward(), optimiser.step()
    priorities[picked] = errors.detach().abs() + 0.01
"""


def test_a_prioritised_draw_that_rounding_tips_is_no_difference(project):
    (found,) = check(project, PRIORITISED, "old", "rounded").values()
    assert (found.outputs, found.difference.note) == ("unverified", "tipped draw")


ANNEALED = """
import sys, gymnasium, torch
torch.manual_seed(0), torch.set_num_threads(1)
env, policy = gymnasium.make("CartPole-v1"), torch.nn.Linear(4, 1)
optimiser, seen = torch.optim.Adam(policy.parameters(), 1e-3), env.reset(seed=0)[0]
for cycle in range(100_000):
    optimiser.param_groups[0]["lr"] = 1e-3 * (1 - cycle / 100_000 * (sys.argv[1] != "constant"))
    odds = []
    for _ in range(200):
        odds.append(policy(torch.as_tensor(seen)))
        seen, _, is_over, *_ = env.step(int(odds[-1] > torch.randn(1)))
        seen = env.reset()[0] if is_over else seen
    optimiser.zero_grad(), torch.stack(odds).square().mean().backward(), optimiser.step()
"""


def test_a_cut_run_shows_a_slow_schedule_and_equal_arms_need_no_lockstep(project):
    project.write("train.py", ANNEALED)
    arms = [f"{PYTHON} train.py {each}" for each in ("old", "same", "constant")]
    run = project.rlbench("check", *arms, "--quick", "--json", "--report", "kept")
    same, constant = json.loads(run.out)
    assert (same["outputs"], "in_lockstep" in same["outputs_compared"]) == ("identical", False)
    assert (constant["difference"]["path"], constant["difference"]["update"]) == ("lr", 2)
    (figure,) = (project.folder / "kept/figures").glob("*-lockstep.png")
    assert figure.name in (project.folder / "kept/report.md").read_text()
