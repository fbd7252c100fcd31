"""What the probe counts, against scripts that count for themselves."""

import re

import pytest
from harness import measure
from scripts import PYTHON, WALK, benchmark, run_once

slow = pytest.mark.slow


def own_counts(project, *arguments):
    printed = project.call(PYTHON, "walk.py", *arguments).out
    return {name: int(count) for name, count in re.findall(r"(\w+) (\d+)", printed)}


def script(project, text, **params):
    project.write("script.py", text)
    return run_once(f"{PYTHON} script.py", **params)


@pytest.mark.parametrize("mode", ["sync", "native", pytest.param("envpool", marks=slow)])
def test_each_real_transition_counts_once_with_the_envs_own_reward(project, mode):
    project.write("walk.py", WALK)
    run = run_once(f"{PYTHON} walk.py --mode {mode}")
    episodes = run.episodes
    own = own_counts(project, "--mode", mode)
    assert run.sample.counts == own | {"training_steps": own["steps"]}
    assert run.sample.counts["steps"] < 900
    assert (episodes.returns, max(episodes.lengths)) == (episodes.lengths, 15)
    assert set(episodes.envs) == {0, 1, 2}
    assert 0 < run.readings["env_share"] < 1
    assert run.readings["startup"] <= run.sample.untimed_seconds


@pytest.mark.parametrize(
    "mode", ["fork", *(pytest.param(mode, marks=slow) for mode in ("spawn", "forkserver"))]
)
def test_envs_in_children_give_the_digest_of_envs_in_turn(project, mode):
    project.write("walk.py", WALK)
    inline, apart = (run_once(f"{PYTHON} walk.py --mode {each}").sample for each in ("sync", mode))
    assert (apart.counts, apart.digest) == (inline.counts, inline.digest)
    assert inline.digest is not None


def test_subclasses_holders_copies_and_wrappers_that_end_episodes(project):
    run = script(
        project,
        """
        import copy, pickle, gymnasium, numpy as np

        class Base(gymnasium.Env):
            def reset(self, seed=None, options=None):
                self.step(np.zeros(2))
                return 0, {}
            def step(self, action):
                action *= 0
                return 0, 1.0, False, False, {}

        class Derived(Base):
            def step(self, action):
                return 0, 2 * super().step(action)[1], False, False, {}

        class Holder(gymnasium.Env):
            def __init__(self):
                self.inner = Derived()
            def reset(self, seed=None, options=None):
                return self.inner.reset()
            def step(self, action):
                return self.inner.step(action)

        class Deadline(gymnasium.Wrapper):
            def step(self, action):
                return *self.env.step(action)[:3], bool(action.sum() == 0 and last), {}

        env = Deadline(pickle.loads(pickle.dumps(copy.deepcopy(Holder()))))
        for length in (3, 5):
            env.reset()
            for step in range(length):
                last = step == length - 1
                env.step(np.ones(2))
        env.reset()
        last = False
        env.step(np.ones(2))
        assert vars(env.env.inner) == {}
        """,
    )
    assert run.sample.counts == {"steps": 9, "episodes": 2, "training_steps": 9}
    assert run.episodes.returns == [6, 10]


@slow
def test_children_with_an_environment_of_their_own_threads_and_relays(project):
    run = script(
        project,
        """
        import multiprocessing, subprocess, sys, threading, gymnasium

        def play(steps):
            env = gymnasium.make("Pendulum-v1")
            env.reset(seed=steps)
            for _ in range(steps):
                if env.step([0.5])[3]:
                    env.reset()

        def serve(pipe):
            env = gymnasium.make("Pendulum-v1")
            env.reset(seed=0)
            while True:
                pipe.send(env.step(pipe.recv()))

        class Relay(gymnasium.Env):
            def step(self, action):
                ours.send(action)
                return ours.recv()

        if sys.argv[1:] == ["threads"]:
            threads = [threading.Thread(target=play, args=(n,)) for n in (3000, 4000)]
            [thread.start() for thread in threads]
        elif sys.argv[1:] == ["relay"]:
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
            relay = Relay()
            for _ in range(50):
                relay.step([1.0])
        else:
            subprocess.run([sys.executable, "script.py", "threads"], env={}, check=True)
            subprocess.run(f"{sys.executable} script.py relay", shell=True, check=True)
        """,
    )
    assert (run.sample.counts["steps"], run.sample.counts["episodes"]) == (7050, 35)


@pytest.mark.parametrize(
    ("mode", "steps"), [("sync", 1000), pytest.param("spawn", 1000, marks=slow), ("native", 3)]
)
def test_max_steps_ends_a_script_that_would_go_on(project, mode, steps):
    project.write("walk.py", WALK)
    run = run_once(f"{PYTHON} walk.py --mode {mode} --steps 1000000000", max_steps=steps)
    assert run.sample.counts["steps"] == steps
    assert project.processes() == []


def test_values_that_are_no_numbers_are_counted_and_give_no_digest(project):
    run = script(
        project,
        """
        import gymnasium
        class Chess(gymnasium.Env):
            def step(self, move):
                return 0, 0.0, False, False, {}
        env = Chess()
        env.step({"piece": "king", "to": (1, 2)})
        env.step(object())
        """,
    )
    assert (run.sample.counts["steps"], run.sample.digest) == (2, None)


def test_without_an_env_the_count_is_given_or_read_and_the_clock_is_whole(project):
    command = "printf 'step 10 return -3.5\\rstep 2,048 return 1e2'"
    assert run_once(command).sample.counts == {"runs": 1}
    assert run_once(command, steps=64).sample.counts == {"steps": 64}
    run = run_once(command, read={"steps": r"step (\S+)", "final_return": r"return (\S+)"})
    assert (run.sample.counts, run.readings) == ({"steps": 2048}, {"final_return": 100})
    assert (run.sample.first_return, run.sample.untimed_seconds) == (-3.5, 0)


@slow
def test_memory_does_not_grow_with_the_run(project):
    run = script(
        project,
        """
        import gymnasium, numpy as np, psutil
        class Wide(gymnasium.Env):
            def step(self, action):
                return 0, 0.0, False, False, {}
        env, action, sizes = Wide(), np.ones(100), []
        for _ in range(2):
            for _ in range(100_000):
                env.step(action)
            sizes.append(psutil.Process().memory_info().rss)
        assert sizes[1] - sizes[0] < 2**20
        """,
    )
    assert run.sample.counts["steps"] == 200_000


def test_a_script_may_import_another_package_called_rlbench(project):
    project.write("rlbench/__init__.py", "ROBOT = 'arm'")
    project.write("walk.py", f"import rlbench\nassert rlbench.ROBOT\n{WALK}")
    (row,) = measure(benchmark(f"{PYTHON} walk.py --mode spawn --steps 10")).summary
    assert (row["reason"], row["unit"]) == (None, "steps")


def test_a_script_whose_own_env_is_named_may_execute_code_before_it_and_import_after_it(project):
    text = """
        import dataclasses

        @dataclasses.dataclass
        class Settings:
            steps: int = 5

        exec("import json")

        class Course:
            def step(self, action):
                return action, 1.0, False, False, {}

        import colorsys
        env = Course()
        for step in range(Settings().steps):
            env.step(step)
        """
    assert script(project, text, probe={"env": "script:Course"}).sample.counts["steps"] == 5
