import json
import sys

import pytest

from rlbench.commands.listing import BACKEND_LIBRARIES
from rlbench.commands.run import split_configs
from rlbench.commands.selfcheck import too_many_alarms
from rlbench.workloads.steps.backends import BACKENDS

BRIEF = ("--timing.samples", "2", "--timing.warmup", "0", "--timing.processes", "2")


def test_help_and_list_import_no_heavy_library(project):
    script = "import sys; from rlbench.cli import main; main(['list']); print(*sys.modules)"
    out = project.call(sys.executable, "-c", script).out
    assert "num_envs=1" in out
    assert not {"numpy", "snakemake", "pyarrow", "scipy"} & set(out.splitlines()[-1].split())
    assert {*BACKEND_LIBRARIES, "batched"} == set(BACKENDS)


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
    assert split_configs(words.split()) == (configs.split(), others.split())


def test_time_sweeps_an_env_and_leaves_nothing_behind(project):
    options = "--num-envs 1,4 --backend gymnasium --policy mlp --device cpu --threads 1 --steps 5"
    run = project.rlbench("time", "CartPole-v1", *options.split(), "--json", *BRIEF)
    rows = json.loads(run.out)
    assert [row["counts"]["steps"] for row in rows] == [5, 20]
    assert all(row["per_second_low"] < row["per_second"] for row in rows)
    assert list(project.folder.iterdir()) == []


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


def test_selfcheck_runs_every_kind_of_trial(project):
    options = "--trials 1 --gains 50 --max-seconds 0.01 --json"
    found = json.loads(project.rlbench("selfcheck", *options.split()).out)
    assert [(trial["trial"], trial["verdict"]) for trial in found["trials"]] == [
        ("identical arms", "inconclusive"),  # one process decides nothing about speed
        ("50% gain", "inconclusive"),
        ("10% gain, one wrong element", "mismatch"),
    ]
    assert (too_many_alarms(4, 40), too_many_alarms(7, 40)) == (False, True)
