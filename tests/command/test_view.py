"""What a command finds, what it leaves behind, and when it is measured again."""

import os

import pytest
from harness import carry_out, measure, plan_here
from scripts import PYTHON, benchmark, run_once

from rlbench.worker.command.view import Layout, View

slow = pytest.mark.slow


def files_of(project):
    paths = (path for path in project.folder.rglob("*") if ".git" not in path.parts)
    return {path: path.is_file() and path.stat()[6:9:2] for path in paths}


def sparse(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


@pytest.mark.slow
def test_what_a_command_writes_never_lands_in_the_project(project):
    project.write("model.pt", "mine")
    project.write("lib/helper.py", "")
    for number in range(2100):
        project.write(f"runs/ppo/{number % 30}/{number}.csv", "")
    project.write(
        "train.py",
        """
        import os, pathlib, subprocess, lib.helper
        assert open("model.pt").read() == "mine"
        assert os.path.exists("runs/ppo/7/7.csv")
        subprocess.run(["git", "rev-parse", "HEAD"], check=True)
        open("model.pt", "w").write("new")
        os.makedirs("runs/ppo/new")
        (pathlib.Path(__file__).resolve().parent / "notes.txt").write_text("")
        os.remove("lib/helper.py")
        """,
    )
    project.commit()
    before = files_of(project)
    arms = {"main": {"revision": "main"}, "mine": {}}
    results = measure(benchmark(f"{PYTHON} {project.folder}/train.py", compare=arms))
    assert [row["reason"] for row in results.summary] == [None, None]
    assert files_of(project) == before


def test_large_data_is_linked_and_no_more_of_it_is_visited_than_a_fixed_amount(
    project, tmp_path_factory
):
    sparse(project.folder / "data/big.bin", 8 * 2**30)
    for number in range(2100):
        project.write(f"images/{number}.png", "")
    root, folder = str(project.folder), tmp_path_factory.mktemp("views") / "above/project"
    View(Layout(root, str(folder), root, root, []), set(), [])
    assert (folder / "images").is_symlink()
    assert (folder / "data/big.bin").stat().st_size == 8 * 2**30
    assert (folder / "data/big.bin").lstat().st_blocks < 100


def test_a_write_through_a_link_fails_the_case_and_pythons_is_stopped_in_time(project):
    big = project.folder / "big.bin"
    sparse(big, 2**30)
    by_python = benchmark(f"""{PYTHON} -c 'open("big.bin", "w")'""")
    (row,) = measure(by_python).summary
    if row["status"] == "ok":
        pytest.skip("this file system shares blocks, so nothing is linked")
    assert "was about to write to big.bin" in row["reason"]
    assert big.stat().st_size == 2**30
    (row,) = measure(benchmark("sh -c 'echo >> big.bin'")).summary
    assert "wrote to big.bin" in row["reason"]


@slow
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
def test_a_python_script_is_measured_again_for_what_it_read_and_another_program_for_any_file(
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
    assert due_after("other.log") == []
    assert due_after("notes.txt") == ["b1"]
    assert due_after("log") == ["b1"]
    assert due_after("helper.py") == due_after("state") == due_after("train.py") == ["b0", "b1"]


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
