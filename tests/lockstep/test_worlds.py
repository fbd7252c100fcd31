"""Lockstep on scripts whose learner is not seen: the envs, their wrappers and their processes."""

import json

import pytest
from checks import check, outputs, words
from scripts import PYTHON

import rlbench

slow = pytest.mark.slow

# A pendulum under this policy is chaotic, so free runs that round differently part for good.
STEERING = """
import os, signal, socket, sys, time, gymnasium, numpy as np
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.wrappers import TimeLimit, TransformReward, vector
has = sys.argv[1:].__contains__

class Rewritten(PendulumEnv):
    def step(self, action):
        self.state = self.state * (1 + 1e-7)
        return super().step(action)

def make():
    env = (Rewritten if has("rewritten") else PendulumEnv)(g=10.1 if has("heavier") else 10)
    return TransformReward(env, lambda reward: reward / 2) if has("halved") else env

def act(seen):
    torque = 3 * np.sin(40 * seen[:, :1].astype(float) + 9 * seen[:, 2:])
    return (torque * (1 + 2e-7 * has("rounded"))).astype("f")

if __name__ == "__main__":
    if has("port"):
        held = socket.socket(socket.AF_UNIX)
        held.bind("\\0" + os.environ["PORT"])
        time.sleep(0.5)
    kind = gymnasium.vector.AsyncVectorEnv if has("async") else gymnasium.vector.SyncVectorEnv
    envs = kind([make] * 2)
    envs = vector.TransformReward(envs, lambda rewards: rewards / 2) if has("above") else envs
    seen = envs.reset(seed=0)[0]
    for step in range(300):
        action = act(seen) * (1.05 if has("late") and step >= 250 else 1)
        seen = envs.step(action)[0]
        if step == 200 and has("fragile"):
            own = float(seen[0, 0])
            if own == float(os.environ["LEADERS"]):
                os.kill(os.getpid(), signal.SIGSTOP if has("hangs") else signal.SIGSEGV)
        if step == 200 and has("tell"):
            print(float(seen[0, 0]))
"""


def test_rounding_is_close_and_a_late_change_differs_though_free_runs_part_at_once(project):
    found = check(project, STEERING, "old", "rounded async", "rounded late")
    assert outputs(found) == {"rounded async": "close", "rounded late": "differ"}
    close, late = map(words, found.values())
    assert "in lockstep, actions, rewards and observations agree over 600 steps" in close
    assert "No learner's weights were seen" in close
    assert 0 < found["rounded async"].difference.largest_error < 1e-6
    assert "at step 251 of env 0 (PendulumEnv), the action is" in late
    assert ", at train.py:" in late


@slow
def test_a_rewritten_simulator_drifts_and_another_one_differs(project):
    found = check(project, STEERING, "old", "rewritten", "heavier")
    assert outputs(found) == {"rewritten": "unverified", "heavier": "differ"}
    assert "grew from rounding size within an episode" in words(found["rewritten"])
    assert "`outputs: learning`" in words(found["rewritten"])


@slow
def test_rewards_are_compared_as_the_agent_gets_them_wherever_the_wrapper_is(project):
    found = check(project, STEERING, "halved", "above", "plain", "halved above")
    assert list(outputs(found).values()) == ["identical", "differ", "differ"]
    assert "at step 1 of env 0 (PendulumEnv), the reward is" in words(found["plain"])
    assert "of the vector env, above its wrappers, the reward" in words(found["halved above"])


@slow
def test_exact_and_a_tolerance_use_no_lockstep(project):
    for rule in ("exact", {"atol": 1e-4}):
        (found,) = check(project, STEERING, "old", "rounded", outputs=rule).values()
        assert (found.outputs, found.difference.errors) == ("differ", None)


@slow
def test_arms_that_cannot_run_together_go_in_turn(project, monkeypatch):
    monkeypatch.setenv("PORT", str(project.folder))
    found = check(project, STEERING, "port", "port rounded")
    assert outputs(found) == {"port rounded": "close"}


@slow
def test_a_follower_that_crashes_or_hangs_ends_both_and_the_finding_says_where(
    project, monkeypatch
):
    monkeypatch.setattr("rlbench.runners.command.outputs.lockstep_runs._LEAST_PATIENCE_SECONDS", 2)
    project.write("train.py", STEERING)
    monkeypatch.setenv("LEADERS", project.call("sh", "-c", f"{PYTHON} train.py tell").out.strip())
    found = check(project, None, "old", "rounded fragile", "rounded fragile hangs")
    crashed, hung = map(words, found.values())
    assert set(outputs(found).values()) == {"unverified"}
    assert "rounded fragile failed at step 201 of an env: the command died of SIGSEGV" in crashed
    assert "rounded fragile hangs stood still at step 201 of an env" in hung
    assert project.processes() == []


@slow
def test_less_evaluation_is_left_out_and_named_but_another_policy_in_it_differs(project):
    text = """
    import sys, gymnasium
    has = sys.argv[1:].__contains__
    train, test = gymnasium.make("CartPole-v1"), gymnasium.make("CartPole-v1")
    train.reset(seed=0), test.reset(seed=1)
    for step in range(1, 601):
        if train.step(step % 2)[2]:
            train.reset()
        for _ in range((1 if has("shorter") else 2) * (step % (300 if has("rarer") else 150) == 0)):
            test.reset()
            while not test.step(int(has("other")))[2]:
                pass
    """
    found = check(project, text, "old", "rarer", "shorter", "other")
    assert list(outputs(found).values()) == ["identical", "identical", "differ"]
    assert "do not both have it: an evaluation on CartPole-v1" in words(found["shorter"])


def test_the_keys_of_an_action_and_a_reward_are_compared(project):
    text = """
    import sys, gymnasium
    class Game(gymnasium.Env):
        def step(self, moves):
            return 0, {"prize" if "prize" in sys.argv else "score": 1.0}, False, False, {}
    Game().step({sys.argv[1]: 1})
    """
    found = check(project, text, "left", "right", "left prize")
    assert "the action's keys is 'left' in left and 'right' in right" in words(found["right"])
    assert "reward['score'] is 1 number in left and nothing in" in words(found["left prize"])


@slow
def test_check_on_the_command_line_and_in_the_api(project):
    project.write("train.py", STEERING)
    project.commit()
    project.edit("train.py", '2e-7 * has("rounded")', "2e-7")
    command = f"{PYTHON} train.py"
    run = project.rlbench("check", "--base", "main", command, "--json")
    (row,) = json.loads(run.out)
    assert (run.status, row["outputs"], row["speedup"]) == (0, "close", None)
    assert row["outputs_compared"]["in_lockstep"]
    assert project.git("status", "--porcelain", "--ignored") == " M train.py\n"
    outcome = rlbench.check(command, f"{command} late", report="kept")
    assert (outcome.passed, list(outcome.comparisons.verdict)) == (False, ["mismatch"])
    assert str(outcome).startswith(
        "Rejected: the outputs of B and A differ.\n  Where     at step 251"
    )
    assert list(rlbench.load("kept").comparisons.outputs) == ["differ"]
    with pytest.raises(ValueError, match="use `rlbench compare` for that"):
        rlbench.check(command, command, outputs="ignore")


@slow
def test_check_says_so_if_the_baseline_differs_from_itself(project):
    (found,) = check(project, STEERING.replace("seed=0", ""), "old", "new").values()
    assert words(found).startswith("Rejected: old differs from itself")


@slow
def test_bisect_finds_the_first_changed_bit_and_says_that_it_is_close(project):
    project.write("train.py", STEERING)
    project.commit()
    for old, new in [
        ("import os,", "import os, re,"),
        ('2e-7 * has("rounded")', "2e-7"),
        ("300", "299"),
    ]:
        project.edit("train.py", old, new)
        project.commit()
    run = project.rlbench(
        "bisect", "main~3..main", f"{PYTHON} train.py", "--find", "outputs", "--json"
    )
    answer = json.loads(run.out)
    assert (answer["commit"], answer["outputs"]) == (
        project.git("rev-parse", "main~1").strip(),
        "close",
    )
    assert "It is still the same agent: the outputs are the same within" in run.err
