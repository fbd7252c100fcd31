"""What a command finds, and when it is measured again."""

import os
import sys

import pytest
from harness import carry_out, measure, plan_here
from scripts import PYTHON, benchmark, run_once

slow = pytest.mark.slow


@slow
@pytest.mark.usefixtures("kind")
def test_a_revision_runs_its_own_code_however_it_is_found_with_the_work_trees_data(
    project, monkeypatch
):
    project.write("src/agent.py", "NAME = 'old'")
    project.write("settings.json", "1")
    project.write(
        "train.py",
        """
        import agent
        open("out", "w").write(agent.NAME + open("settings.json").read() + open("more.json").read())
        open("more.json", "w").write("overwritten")
        """,
    )
    # As an editable install would: by an absolute path that no variable shows.
    project.write(
        "site/sitecustomize.py", f"import sys; sys.path.append({str(project.folder / 'src')!r})"
    )
    project.write(".gitignore", "more.json")
    project.commit()
    project.write("src/agent.py", "NAME = 'new'")
    project.write("settings.json", "2")
    project.write("more.json", "3")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    arms = {"main": {"revision": "main"}, "mine": {}}
    results = measure(benchmark(f"{PYTHON} train.py", {"result": "out"}, compare=arms))
    assert [case["log_tail"] for case in results.manifest["cases"]] == [None, None]
    found = results.typed.comparisons[0].difference
    assert (found.expected, found.actual) == ("'old13'", "'new23'")
    assert [row["deterministic"] for row in results.summary] == [True, True]
    assert results.manifest["cases"][0]["borrowed"] == ["more.json"]
    assert (project.folder / "more.json").read_text() == "3"


@slow
def test_a_command_is_measured_again_for_what_it_read_in_any_language(
    project,
):
    project.write(
        "train.py", "import helper; open('state').read(); open('state', 'w'); open('log', 'w')"
    )
    for name in ("helper.py", "state", "notes.txt"):
        project.write(name, "")
    suite = benchmark(f"{PYTHON} train.py"), benchmark("cat state")

    def due_after(name):
        project.write(name, "# edited")
        plan = plan_here(*suite)
        due = [
            each.benchmark
            for each in plan.suite.combinations
            if each.experiment.key in plan.unfinished
        ]
        carry_out(plan)
        return due

    assert due_after("run.log") == ["b0", "b1"]
    assert due_after("other.log") == due_after("notes.txt") == due_after("log") == []
    assert due_after("state") == ["b0", "b1"]
    assert due_after("helper.py") == due_after("train.py") == ["b0"]


@slow
def test_it_runs_as_from_the_shell_unless_it_is_confined(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    code = (
        "import os; get = os.environ.get; exit(f'{len(os.sched_getaffinity(0))} "
        "{get(O)} {get(M)} {get(C)!r} {get(V)}')"
    )
    names = "O, M, C, V = 'OMP_NUM_THREADS', 'MKL_NUM_THREADS', 'CUDA_VISIBLE_DEVICES', 'V'"
    project.write("show.py", f"{names}\n{code}")
    command = f"V={{seed}} {PYTHON} show.py"
    results = measure(benchmark(command), benchmark(command, {"threads": 1, "device": "cpu"}))
    assert [case["log_tail"] for case in results.manifest["cases"]] == [
        f"{len(os.sched_getaffinity(0))} 7 None None 0",
        "1 1 1 '' 0",
    ]


def test_braces_that_name_no_parameter_stay(project):
    check = """sh -c 'test "$1 $2 $3" = "$4"' - {a} {{a}} '{"b":{"c":1}}' {all}"""
    assert run_once(check, a=True, all='true {a} {"b":{"c":1}}').sample.runs == 1


@slow
def test_a_script_that_makes_its_compile_cache_is_measured_once(project):
    """Every torch optimiser does that, and looks for the folders above the cache on the way."""
    project.write("train.py", "import torch; torch.optim.Adam([torch.zeros(1)])")
    suite = benchmark(f"{PYTHON} train.py")
    carry_out(plan_here(suite))
    assert not plan_here(suite).unfinished


def test_python_is_the_projects_own_also_where_rlbench_is_installed_there(project, monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    project.write("other/python", "#!/bin/sh\nexit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.folder}/other:{os.environ['PATH']}")
    (project.folder / ".venv").symlink_to(sys.prefix)
    (row,) = measure(benchmark("python -c 'import numpy'")).summary
    assert row["status"] == "ok"
