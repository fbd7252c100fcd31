"""Scripts are judged by their training: its observations, its weights and its steady rate."""

import json
import shutil

import pytest
from checks import check, outputs
from harness import ROOT, measure
from scripts import PYTHON, SINGLE, benchmark, run_once, sentence, stable_baselines

slow = pytest.mark.slow
THRICE = {"processes": 3, "max_processes": 3, "samples": 1}

SEEING = """
import sys, time, gymnasium, numpy as np
change = sys.argv[1]

class Dot(gymnasium.Env):
    def reset(self, seed=None, options=None):
        self.t = 0
        return self.seen(), {}
    def seen(self):
        image = np.zeros((84, 84), np.uint8)
        image[5, 7] = 0 if change == "blind" and self.t > 2 else self.t
        speed = np.array([0.1 * self.t], np.float32 if change == "single" else float)
        return {"image": image, "pace" if change == "renamed" else "speed": speed}
    def step(self, action):
        self.t += 1
        info = {"took": time.perf_counter(), "lives": 3 - (change == "lives")}
        info |= {"more": 1} if change == "single" else {}
        return self.seen(), 1.0, self.t >= 9, False, info

env = Dot()
env.reset()
for _ in range(20):
    if env.step(0)[2]:
        env.reset()
"""

OFFLINE = """
import sys, torch
change = sys.argv[1]
torch.manual_seed(0)
torch.set_num_threads(1)
layers = torch.nn.Linear(4, 32), torch.nn.BatchNorm1d(32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
network, data = torch.nn.Sequential(*layers), torch.randn(50, 64, 4)
rate = 1.01e-3 if change == "rate" else 1e-3
weights = list(network.parameters())
groups = [[each] for each in weights[::-1]] if change == "split" else [weights]
optimisers = [torch.optim.Adam(each, rate, fused=change == "fused") for each in groups]
for step, batch in enumerate(data[: 49 if change == "shorter" else 50]):
    network.zero_grad()
    (network(batch)[:, 0] - batch[:, 2]).square().mean().backward()
    if not (change == "skip" and step == 6):
        [each.step() for each in optimisers]
"""


def compare(project, text, *changes, params=(), timing=SINGLE, arguments="{change}", **keys):
    project.write("train.py", text)
    arms = {change: {"change": change} for change in changes}
    command = f"{PYTHON} train.py {arguments}"
    return measure(benchmark(command, params, compare=arms, timing=timing, **keys))


def differences(results):
    return [json.loads(row["difference"] or "{}") for row in results.comparisons]


@pytest.mark.slow
def test_observations_are_compared_without_what_differs_from_itself(project):
    results = compare(project, SEEING, "old", "single", "blind", "renamed", "lives")
    found = [(each.get("path"), each.get("step")) for each in differences(results)]
    assert found == [
        (None, None),
        ("observation['image']", 3),
        ("observation['speed'] before it", 1),
        ("info['lives']", 1),
    ]
    assert "observations agree over 20 steps, leaving out info['took']" in sentence(results)


@slow
@pytest.mark.usefixtures("quick_torch")
def test_a_script_with_no_env_is_compared_by_its_weights(project):
    found = check(project, OFFLINE, "old", "split", "rate", "skip", "shorter")
    assert list(outputs(found).values()) == ["identical", "differ", "differ", "differ"]
    rate, skip, shorter = (each.difference for each in list(found.values())[1:])
    assert (rate.update, skip.update, shorter.actual) == (1, 7, "49")
    results = compare(project, OFFLINE, "old", "fused")
    assert results.comparisons[0]["outputs"] == "close"
    assert json.loads(results.summary[0]["counts"]) == {"updates": 50}
    assert "the gradients and moves of all 50 updates agree" in sentence(results)
    assert "nothing-seen" not in results.summary[0]["warning_codes"]


def test_the_difference_that_comes_first_in_time_is_named(project):
    text = """
    import sys, gymnasium
    train, test = gymnasium.make("Pendulum-v1"), gymnasium.make("Pendulum-v1")
    train.reset(seed=5), test.reset(seed=1)
    for step in range(60):
        train.step([float(sys.argv[1] == "new" and step >= 50)])
    test.step([float(sys.argv[1] == "new")])
    """
    (found,) = differences(compare(project, text, "old", "new"))
    assert (found["env"], found["step"]) == (1, 51)


def test_a_wrappers_repeats_and_evaluation_are_steps_but_no_training_steps(project):
    project.write(
        "train.py",
        """
        import gymnasium
        def make():
            return gymnasium.wrappers.MaxAndSkipObservation(gymnasium.make("Pendulum-v1"), 4)
        env, test = make(), make()
        env.reset(seed=0)
        for step in range(1, 121):
            if env.step([0.0])[3]:
                env.reset()
            if step % 40 == 0:
                test.reset(seed=1)
                while not test.step([2.0])[3]:
                    pass
        """,
    )
    run = run_once(f"{PYTHON} train.py")
    assert run.sample.counts == {"steps": 1080, "episodes": 5, "training_steps": 120}
    episodes, metrics = run.episodes, run.readings
    assert episodes.training == [False, True, False, True, False]
    assert [metrics["final_return"], metrics["eval_return"]] == episodes.returns[-2:]


def test_a_function_of_the_script_itself_can_be_the_update(project):
    project.write(
        "train.py",
        """
        import time, gymnasium
        class Agent:
            def learn(self):
                time.sleep(0.05)  # so that a busy CPU makes no cycle look like a slow start
        env, learn = gymnasium.make("Pendulum-v1"), Agent().learn
        env.reset(seed=0)
        for step in range(1, 1000):
            env.step([0.0])
            if step % 10 == 0:
                learn()
        """,
    )
    run = run_once(f"{PYTHON} train.py", probe={"update": "train:Agent.learn"}, max_steps=55)
    assert (run.sample.counts["updates"], run.sample.training.steady.steps) == (5, 40)


def test_a_crash_that_an_exit_hook_hides_fails_the_case(project):
    project.write("train.py", "import atexit, os\natexit.register(os._exit, 0)\nint('shapes')")
    (case,) = measure(benchmark(f"{PYTHON} train.py")).manifest["cases"]
    assert (case["status"], "Traceback" in case["log_tail"]) == ("failed", True)
    assert "it had crashed: ValueError" in case["reason"]


def test_a_smoke_test_verifies_nothing_and_gives_way_to_the_users_count(project):
    text = """
    import time, gymnasium
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0), env.step(0)
    time.sleep(0.2)
    """
    results = compare(project, text, "old", "new", params={"steps": 5000})
    assert results.comparisons[0]["outputs"] == "unverified"
    assert json.loads(results.summary[0]["counts"])["steps"] == 5000
    assert {"mostly-unseen", "count-disagrees"} < set(
        json.loads(results.summary[0]["warning_codes"])
    )


def test_a_zip_is_compared_by_its_members_without_their_dates(project):
    text = """
    import random, sys, time, zipfile
    with zipfile.ZipFile("agent.zip", "w") as archive:
        date = 2000 + random.randrange(50), 1, 1, 1, random.randrange(60), 0
        archive.writestr(zipfile.ZipInfo("weights", date), "1 2 3")
        archive.writestr("data", str(time.time() if sys.argv[1] == "timed" else 0))
    """
    results = compare(project, text, "old", "same", "timed", params={"result": "agent.zip"})
    assert [row["outputs"] for row in results.comparisons] == ["identical", "differ"]
    assert "Only agent.zip/data:1 differs from run to run" in results.summary[2]["warnings"]


def test_an_exported_hash_seed_is_honoured(project, monkeypatch):
    command = benchmark(
        f"sh -c '{PYTHON} -c \"print(hash(str()+chr(97)))\" > out'", {"result": "out"}
    )
    assert measure(command).summary[0]["deterministic"] is True
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    assert measure(command).summary[0]["deterministic"] is False


@slow
def test_a_one_off_cost_is_named_with_the_step_at_which_it_pays_back_and_drawn(project):
    project.write(
        "train.py",
        """
        import sys, time, gymnasium
        is_compiled, env = sys.argv[1] == "compiled", gymnasium.make("Pendulum-v1")
        env.reset(seed=0)
        for step in range(1, 10**7):
            env.step([0.0])
            if step % 20 == 0:
                time.sleep(0.02 + 1.2 * (step == 20) if is_compiled else 0.06)
        """,
    )
    commands = (f"{PYTHON} train.py {each}" for each in ("eager", "compiled"))
    flags = "--max-steps", "200", "--allow", "cut-short", "--report", "out"  # it has no learner
    run = project.rlbench("compare", *commands, *flags)
    assert run.out.startswith("Accepted: B is 2.")
    assert int(run.out.partition("pays that back after about ")[2].split()[0]) in range(550, 660)
    assert (project.folder / "out/figures/compare-timeline.png").exists()
    assert project.rlbench("regenerate", "out", "--output", "again").status == 0


@slow
def test_a_wait_beside_a_busy_helper_is_not_timed_in_slices(project):
    text = """
    import multiprocessing, sys, time, gymnasium
    if sys.argv[1] == "remote":
        multiprocessing.Process(target=sum, args=(range(10**12),), daemon=True).start()
    env = gymnasium.make("Pendulum-v1")
    env.reset(seed=0)
    for step in range(10):
        env.step([0.0])
        time.sleep(0.15) if sys.argv[1] == "remote" else sum(range(8 * 10**6))
    """
    results = compare(project, text, "local", "remote")
    assert results.comparisons[0]["turns"] == "runs"
    assert results.summary[1]["seconds_median"] >= 1.5


@slow
@pytest.mark.usefixtures("quick_torch")
def test_stable_baselines_with_an_evaluation_callback(project, tmp_path_factory):
    shutil.copy(ROOT / "benchmarks/sb3_training.py", project.folder / "train.py")
    arms = {name: {"change": name} for name in ("none", "fused", "fewer-updates", "evaluation")}
    params = {"environ": stable_baselines(tmp_path_factory), "max_steps": 1500}
    results = measure(benchmark(f"{PYTHON} train.py ppo {{change}}", params, compare=arms))
    fused, fewer, evaluation = results.comparisons
    assert (fused["outputs"], fused["doubts"], fewer["verdict"]) == ("close", "[]", "mismatch")
    assert (evaluation["outputs"] in ("identical", "close"), evaluation["accepted"]) == (
        True,
        False,
    )
    counts = json.loads(results.summary[0]["counts"])
    assert counts["updates"] == (counts["training_steps"] - 1) // 256 * 40
    assert counts["training_steps"] < counts["steps"] == 1500
    assert "eval_return" in results.summary[0]["metrics"]
