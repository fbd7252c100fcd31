"""Where two commands part, and what is said when one fails."""

import json

import pytest
from harness import measure
from scripts import PYTHON, WALK, benchmark, sentence

from rlbench.config.source import ConfigError

slow = pytest.mark.slow


@pytest.mark.parametrize("step", [40, pytest.param(30_000, marks=slow)])
def test_the_env_the_step_and_both_values_are_named(project, step):
    project.write("walk.py", WALK)
    command = f"{PYTHON} walk.py --seed {{seed}} --steps {step * 5 // 4} --flip {{flip}}"
    results = measure(benchmark(command, compare={"old": {"flip": -1}, "new": {"flip": step}}))
    (row,) = results.comparisons
    found = json.loads(row["difference"])
    assert (row["verdict"], found["env"], found["step"]) == ("mismatch", 2, step)
    assert {found["expected"], found["actual"]} == {"0", "1"}
    assert f"at step {step:,} of env 2 (CartPole-v1), the action is" in sentence(results)


@slow
def test_cut_runs_are_compared_as_far_as_both_go_and_a_shorter_script_differs(project):
    project.write("walk.py", WALK)
    arms = {
        "old": {},
        "in children": {"mode": "fork"},
        "cut sooner": {"max_steps": 301},
        "parts later": {"flip": 400},
        "parts sooner": {"flip": 100},
        "ends by itself": {"n": 50},
    }
    command = f"{PYTHON} walk.py --mode {{mode}} --flip {{flip}} --steps {{n}}"
    params = {"mode": "sync", "flip": -1, "n": 10**9, "max_steps": 800}
    rows = measure(benchmark(command, params, compare=arms)).comparisons
    assert [row["outputs"] for row in rows] == ["identical"] * 3 + ["differ"] * 2


@slow
def test_a_tolerance_covers_rounding_and_no_other_action(project):
    project.write(
        "act.py",
        """
        import sys, gymnasium
        env = gymnasium.make("Pendulum-v1")
        env.reset(seed=0)
        env.step([1.0]), env.step([float(sys.argv[1])])
        """,
    )
    arms = {str(value): {"action": value} for value in (0.5, 0.5000001, 0.6)}
    rows = measure(benchmark(f"{PYTHON} act.py {{action}}", compare=arms, outputs={"atol": 1e-5}))
    assert [row["outputs"] for row in rows.comparisons] == ["close", "differ"]


def test_result_files_are_outputs_and_an_old_one_does_not_pass_for_new(project):
    project.write("out.txt", "old\n")
    arms = {
        "old": {},
        "same": {},
        "other": {"text": "a b; $HOME"},
        "none": {"command": "true"},
    }
    params = {"result": "out.txt", "text": "a b"}
    results = measure(benchmark("""sh -c 'echo "$1" > out.txt' - {text}""", params, compare=arms))
    same, other, _ = results.comparisons
    found = json.loads(other["difference"])
    assert (same["outputs"], found["path"], found["actual"]) == (
        "identical",
        "out.txt:1",
        "'a b; $HOME'",
    )
    assert "wrote no file that matches the result 'out.txt'" in results.summary[3]["reason"]
    assert (project.folder / "out.txt").read_text() == "old\n"


@slow
def test_a_script_that_does_not_repeat_itself_is_pointed_to_learning(project):
    project.write("walk.py", WALK.replace("default_rng(options.seed)", "default_rng()"))
    (row,) = measure(benchmark(f"{PYTHON} walk.py")).summary
    assert row["deterministic"] is False
    assert "`outputs: learning`" in row["warnings"]


def test_a_command_that_fails_hangs_or_is_absent_gets_its_status_and_last_words(project):
    results = measure(
        benchmark("sh -c 'echo last words >&2; exit 3'"),
        benchmark(f"{PYTHON} -c 'print(\"waiting\"); import time; time.sleep(99)'")
        | {"timing": {"timeout": 2}},
        benchmark("no-such-program --flag"),
    )
    found = [(case["status"], case["log_tail"]) for case in results.manifest["cases"]]
    assert found == [("failed", "last words"), ("timeout", "waiting"), ("failed", "")]
    assert results.summary[0]["reason"] == "the command exited with status 3"
    assert results.summary[2]["reason"] == "the command 'no-such-program' was not found on PATH"
    assert project.processes() == []


@slow
def test_work_that_is_moved_to_start_up_is_doubted_and_what_is_left_running_is_timed(project):
    project.write(
        "lazy.py",
        """
        import os, sys, time, gymnasium
        env = gymnasium.make("CartPole-v1")
        env.reset(seed=0)
        time.sleep(1.5 * (sys.argv[1] == "before"))
        env.step(0)
        time.sleep(0.2 + 1.5 * (sys.argv[1] == "inside"))
        env.step(0)
        if sys.argv[1] == "after" and not os.fork():
            while time.process_time() < 2:
                pass
        """,
    )
    arms = {name: {"when": name} for name in ("inside", "before", "after", "never")}
    timing = {"processes": 4, "max_processes": 4}
    rows = measure(benchmark(f"{PYTHON} lazy.py {{when}}", compare=arms, timing=timing)).comparisons
    assert [json.loads(row["doubts"]) for row in rows] == [
        ["startup-work"],
        [],
        [],
    ]
    assert [row["accepted"] for row in rows] == [False, False, True]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (benchmark("train.py --lr {lr}"), r"\{lr\} is no parameter"),
        (benchmark("train.py", {"max_stesp": 5}), "did you mean 'max_steps'"),
        (benchmark("train.py > log"), "no shell to read '>'"),
        (benchmark("train.py 'open"), "no closing quotation"),
        (benchmark(""), "names no program"),
        (benchmark("train.py", {"read": {"steps": "("}}), "no regular expression"),
        (benchmark("train.py", {"max_steps": 5, "result": "a"}), "ends a run before"),
        (benchmark("train.py", outputs="learning"), r"put \{seed\} in the command"),
        (benchmark("train.py", max_seeds=5), "no effect without `outputs: learning`"),
        (benchmark("x", compare={"a": {}, "b": {"workload": "steps"}}), "with other commands"),
        ({"workload": "steps", "outputs": "learning"}, "needs `workload: command`"),
        ({"workload": "command"}, "`command`: this key is required"),
    ],
)
def test_a_config_that_cannot_work_is_refused(project, given, message):
    with pytest.raises(ConfigError, match=message):
        measure(given)


def test_the_shell_that_is_advised_for_a_pipe_shows_a_killed_script(project):
    project.write("train.py", "import os, signal\nos.kill(os.getpid(), signal.SIGKILL)")
    line = f"{PYTHON} train.py | tee train.log"
    with pytest.raises(ConfigError) as refusal:
        measure(benchmark(line))
    advised = str(refusal.value).partition("write it as ")[2].replace("…", line)
    (case,) = measure(benchmark(advised)).manifest["cases"]
    assert (case["status"], "exited with status 137" in case["reason"]) == ("failed", True)
