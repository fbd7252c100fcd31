import json
import os
import sys

import pytest
from harness import ROOT

from rlbench import __version__, cli
from rlbench.commands.selfcheck.command import too_many_alarms
from rlbench.commands.selfcheck.trials import (
    FALSE_GAINS,
    FALSE_GAINS_OF_A_SCRIPT,
    HONEST_GAINS,
    HONEST_GAINS_OF_A_SCRIPT,
)
from rlbench.pipeline import launching
from rlbench.workloads.envs.steps.shipped_backends import SHIPPED

BRIEF = ("--timing.samples", "2", "--timing.warmup", "0", "--timing.processes", "2")
BRIEF += ("--timing.seconds", "0.1")
# Identical arms are held only to this ratio, so no more processes are spent on a closer verdict.
ROUGHLY = "--trials=1", "--threshold=1.25", "--json"


def test_help_and_list_import_no_heavy_library(project):
    script = "import sys; from rlbench.cli import main; main(['list']); print(*sys.modules)"
    out = project.call(sys.executable, "-c", script).out
    assert "num_envs=1" in out
    assert not {"numpy", "snakemake", "pyarrow", "scipy"} & set(out.splitlines()[-1].split())
    assert all(f"\n  {name} " in out for name in SHIPPED)


@pytest.mark.parametrize("name", cli.rlbench.commands)
def test_each_command_has_help_that_names_its_options_and_is_in_the_manual(name, capsys):
    command = cli.rlbench.commands[name]
    assert cli.main([name, "--help"]) == cli.main([name, "-h"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert f"Usage: rlbench {name}" in text
    assert command.help.splitlines()[0] in text
    flags = [flag for option in command.params for flag in option.opts if flag[:2] == "--"]
    manual = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("commands", "publishing"))
    assert [flag for flag in flags if flag not in text] == []
    keys = "".join((ROOT / page).read_text() for page in ("config/README.md", "docs/scripts.md"))
    for flag in (each for each in flags if each not in manual):  # then it stands for a key
        for part in flag[2:].removesuffix(".NAME").replace("-", "_").split("."):
            assert f"`{part}`" in keys


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("--version", 0, f"rlbench {__version__}"),
        ("", 2, "regenerate"),
        ("tim", 2, "No such command"),
        ("verify a b", 2, "unexpected extra argument"),
        ("selfcheck --gains 3,-1", 2, "expected a number above 0"),
        ("selfcheck --trials 0", 2, "--trials"),
        ("selfcheck --sets plant", 2, "did you mean 'planted'"),
    ],
)
def test_usage(words, status, text, capsys):
    assert cli.main(words.split()) == status
    assert text in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("words", "fresh", "others"),
    [
        ("a.yaml -n", None, "a.yaml -n"),
        ("--fresh", [], ""),
        ("--fresh x y --cores 2", ["x", "y"], "--cores 2"),
        ("--fresh a.yaml x", ["x"], "a.yaml"),
        ("--fresh=x summary", ["x"], "summary"),
    ],
)
def test_fresh_takes_the_names_that_follow_it(words, fresh, others, monkeypatch):
    monkeypatch.setattr(launching, "run", lambda *given: calls.append(given))
    calls = []
    cli.main(["run", *words.split()])
    assert calls == [(tuple(others.split()), fresh)]


def test_time_prints_phases_and_a_shared_traceback_once(project):
    project.write(
        "mine.py",
        """
        class Step:
            def __init__(self, n):
                self.n = n
            def run(self):
                return 1 / (self.n == 0)
            def profile(self, phase):
                with phase("actor"):
                    self.run()
        """,
    )
    run = project.rlbench("time", "mine:Step", "--n", "0,1,2,3", *BRIEF)
    assert (run.status, run.text.count("Traceback"), "rlbench/worker" in run.text) == (1, 1, False)
    assert "Failed, with 2 more cases: ZeroDivisionError" in run.out
    header, _, row = run.out.split("Phases of a run")[1].splitlines()[1:4]
    assert (header.split()[:2], row.count("%)")) == (["n", "actor"], 2)


def test_init_never_overwrites(project):
    project.write("my_benchmarks.py", "mine")
    run = project.rlbench("init")
    assert (run.status, (project.folder / "my_benchmarks.py").read_text()) == (2, "mine")
    assert not (project.folder / "config").exists()


@pytest.mark.parametrize(
    ("words", "configs", "others"),
    [
        ("suite -n", "suite", "-n"),
        ("-n --cores 2 a.yaml", "a.yaml", "-n --cores 2"),
        ("--configfile a.json --config x=b.yaml", "a.json", "--config x=b.yaml"),
        ("--profile p.yaml", "", "--profile p.yaml"),
    ],
)
def test_run_finds_its_config_among_snakemakes_options(words, configs, others):
    assert launching.split_configs(words.split()) == (configs.split(), others.split())


def test_time_sweeps_an_env_and_leaves_nothing_behind(project):
    options = "--num-envs 1,4 --backend gymnasium --policy mlp --device cpu --threads 1 --steps 5"
    run = project.rlbench("time", "CartPole-v1", *options.split(), "--json", *BRIEF)
    rows = json.loads(run.out)
    assert [row["counts"]["steps"] for row in rows] == [5, 20]
    assert all(row["per_second_low"] < row["per_second"] for row in rows)
    assert list(project.folder.iterdir()) == []


@pytest.mark.slow
def test_time_takes_a_workload_class_or_an_env_factory_with_any_parameter(project):
    project.write(
        "mine.py",
        """
        class Sum:
            def __init__(self, sizes, fast=False):
                assert fast is True
                self.sizes = sizes
            def run(self):
                return sum(self.sizes)
            def counts(self, outputs):
                return {"games": outputs}

        def make(g):
            import gymnasium
            return gymnasium.make("Pendulum-v1", g=g)
        """,
    )
    run = project.rlbench("time", "mine:Sum", "--sizes", "[1, 2]", "--fast", *BRIEF)
    assert (run.status, "games/s" in run.out) == (0, True)
    run = project.rlbench("time", "mine:make", "--env-kwargs.g=9.8", "--steps", "3", *BRIEF)
    assert (run.status, "steps/s" in run.out) == (0, True)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("CartPole-v1 --num-envs 0", 2, "num_envs must be a whole number of 1 or more"),
        ("CartPole-v1 --backend numpi", 2, "did you mean 'numpy'"),
        ("CartPole-v1 --stepz 4", 2, "did you mean 'steps'"),
        ("CartPole-v1 stray", 2, "cannot read 'stray'"),
        ("nowhere:Thing", 2, "there is no module 'nowhere'"),
        ("CartPole-v1 --device cuda:99", 1, "skipped: no cuda:99 device"),
    ],
)
def test_time_says_why_there_is_no_figure(project, words, status, message):
    run = project.rlbench("time", *words.split())
    assert run.status == status
    assert message in run.text
    assert "Traceback" not in run.text


@pytest.mark.slow
def test_selfcheck_finds_a_planted_gain_and_a_wrong_output(project):
    run = project.rlbench("selfcheck", "--sets=planted", "--gains=50", *ROUGHLY)
    same, gain, wrong = json.loads(run.out)["trials"]
    assert (same["trial"], 0.8 < same["speedup"] < 1.25) == ("identical arms", True)
    assert (gain["trial"], gain["verdict"], gain["accepted"]) == ("50% gain", "faster", True)
    assert (wrong["trial"], wrong["verdict"]) == ("10% gain, one wrong element", "mismatch")


@pytest.mark.slow
@pytest.mark.usefixtures("quick_torch")
def test_selfcheck_accepts_no_false_gain_and_doubts_no_honest_one(project):
    run = project.rlbench("selfcheck", "--sets=false-gains", "--json")
    # Only a verdict needs more than the first processes, and these are held to their doubts.
    brief = project.rlbench("selfcheck", "--sets=honest-gains", "--max-seconds=5", "--json")
    false, honest = json.loads(run.out)["false_gains"], json.loads(brief.out)["honest_gains"]
    assert [trial["trial"] for trial in false if not trial["accepted"]] == [
        *FALSE_GAINS,
        "a launcher that does not wait",
        *FALSE_GAINS_OF_A_SCRIPT,
    ]
    assert [trial for trial in honest if trial["doubts"]] == []
    assert [trial["trial"] for trial in honest] == [
        *HONEST_GAINS,
        "a launcher whose actors overlap",
        *HONEST_GAINS_OF_A_SCRIPT,
    ]
    assert [trial for trial in honest if trial["outputs"] not in ("identical", "close")] == []
    assert (run.status, brief.status) == (0, 0)


@pytest.mark.slow
def test_selfcheck_times_identical_arms_on_a_shared_cpu(project):
    run = project.rlbench("selfcheck", "--sets=shared-cpu", *ROUGHLY)
    (trial,) = json.loads(run.out)["shared_cpu"]
    assert 0.8 < trial["speedup"] < 1.25
    assert project.processes() == []


def test_selfcheck_fails_only_on_more_alarms_than_chance_explains():
    assert (too_many_alarms(4, 40), too_many_alarms(7, 40)) == (False, True)


@pytest.mark.slow
def test_no_secret_is_in_a_report_folder_or_a_suites_summary(project):
    key = "0123456789abcdef" * 2
    project.write("train.py", "import os\ndef train():\n    raise ValueError(os.environ['A_KEY'])")
    project.configure({"name": "a", "workload": "train:train"})
    project.commit()
    env, words = {**os.environ, "A_KEY": key}, ("config/config.yaml", "--report", "shared")
    assert project.rlbench("compare", "--base", "main", *words, env=env).status == 1
    assert "[secret " in (project.folder / "shared/summary.md").read_text()
    assert project.call("grep", "-r", key, "shared").status == 1
    project.run(env=env, status=1)
    assert key in project.report()
    assert "[secret " in (project.folder / "results/default/summary.md").read_text()
