"""The wheel, in a new environment with the base dependencies alone."""

import os
import shutil
import sys
import zipfile

import pytest
from harness import BIN, BRIEF, ROOT, Project, require_micromamba

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch):
    """uv compiles nothing as it installs, so each new process would compile every library again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="module")
def installed(shared_project, tmp_path_factory):
    def call(*command):
        run = shared_project.call(*command)
        assert run.status == 0, run.text

    home, pip = tmp_path_factory.mktemp("installed"), [sys.executable, "-m", "pip"]
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", home, ROOT)
    call(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    (wheel,) = home.glob("rlbench_pipeline-*.whl")
    pins = ["--constraint", ROOT / "envs/requirements.txt"]
    call(BIN / "uv", "pip", "install", "--python", home / "venv/bin/python", *pins, wheel)
    return wheel, home / "venv/bin"


def test_the_wheel_carries_the_checkouts_workflow(installed):
    files = [path for path in (ROOT / "workflow").rglob("*") if path.is_file()]
    with zipfile.ZipFile(installed[0]) as wheel:
        for path in files:
            assert wheel.read(f"rlbench/bundled/{path.relative_to(ROOT)}") == path.read_bytes()
    assert len(files) > 10


def test_a_labs_round_from_init_to_a_paper(installed, project, tmp_path_factory):
    active = os.environ | {"PATH": f"{installed[1]}{os.pathsep}{os.environ['PATH']}"}

    def call(*words, status=0, at=project, shell=active):
        run = at.call(installed[1] / "rlbench", *words, env=shell)
        assert run.status == status, run.text
        return run

    call("init")
    assert "not installed (the `torch` extra has it)" in call("list").out
    project.edit(
        "config/config.yaml",
        "benchmarks:\n",
        "timing: {seconds: 0.1}\nbenchmarks:\n",
    )
    project.write(".gitignore", "/results/*\n!/results/published/\n.snakemake/")
    project.commit()
    project.edit("my_training.py", "10_000", "3_000")  # so the tree is dirty
    shell = active | {"OMP_NUM_THREADS": "1"}
    run = project.call(installed[1] / "snakemake", "--cores", "8", env=shell)
    assert (run.status, len(run.text.splitlines()) <= 35) == (0, True), run.text
    assert {row["status"] for row in project.results().summary} == {"ok"}
    assert project.results().comparisons[0]["outputs"] == "identical"
    for line in ("**batched**: batched: true", "| Threads allowed | 1 per", r"OMP_NUM_THREADS=1"):
        assert line in project.report()
    call("publish", "default", "v1")
    project.commit()
    gate = "diff", "results/published/v1", "results/default", "--require", "same-outputs"
    assert "passed, on 5 cases" in call(*gate).out

    project.edit("my_benchmarks.py", "0.99", "0.5")
    told = call("run", shell=shell).out.partition("Since the last run")[2]
    assert ("returns (loop): its outputs changed." in told, "training" in told) == (True, False)
    assert "## Since the last run" in project.report()
    call("clean")
    previous = project.results("cache/suites/default/previous")
    assert previous.summary == project.results("published/v1").summary
    assert "Since the last run" not in call("run", shell=shell).out
    assert "returns (batched): its outputs differ." in call(*gate, status=1).out

    project.git("rm", "--force", "my_benchmarks.py", "my_training.py")
    project.commit()
    clone = Project(tmp_path_factory.mktemp("clone"))
    project.git("clone", "--quiet", ".", clone.folder)
    out = call("reproduce", "results/published/v1", at=clone).out
    assert ("Digests: 5 same." in out, "got back" in out) == (True, False)
    assert clone.git("status", "--porcelain") == ""

    paper = "--figures", "pdf", "--figure-width", "3.3", "--template", "table.tex.j2"
    call("regenerate", "results/published/v1", *paper, "--output", "paper", at=clone)
    assert r"num\_envs=16 &" in (clone.folder / "paper/table.tex").read_text()
    assert (clone.folder / "paper/figures/returns-speedup.pdf").read_bytes().startswith(b"%PDF")
    assert "report and figures follow" in call("verify", "results/published/v1", at=clone).out


def test_published_reports_regenerate_without_torch_or_jax(installed, project):
    for folder in ("results/published/reference-4", "tests/fixtures/published-v2"):
        shutil.copytree(ROOT / folder, project.folder / "copy")
        (project.folder / "copy/report.md").unlink()
        run = project.call(installed[1] / "rlbench", "regenerate", "copy", "--output", "again")
        assert run.status == 0, run.text
        shutil.rmtree(project.folder / "copy")
    published = (ROOT / folder / "report.md").read_bytes()
    assert (project.folder / "again/report.md").read_bytes() == published


def test_another_snakefile_imports_it_and_a_missing_library_is_a_skip(installed, project):
    params = {"env": "CartPole-v1", "backend": "torch"}
    project.configure({"name": "a", "workload": "steps", "params": params}, timing=BRIEF)
    project.write(
        "Snakefile",
        """
        import rlbench

        configfile: "config/config.yaml"

        module bench:
            snakefile: rlbench.snakefile()
            config: config

        use rule * from bench as bench_*
        """,
    )
    run = project.call(installed[1] / "snakemake", "--cores", "2", "bench_summary")
    assert run.status == 0, run.text
    (row,) = project.results().summary
    assert (row["status"], row["reason"]) == ("skipped", "the module 'torch' is not installed here")


OLD_PROJECT = """
import sys, gymnasium, numpy

def versions():
    return f"{sys.version_info[1]} {gymnasium.__version__} {numpy.__version__[0]}"

class Versions:
    run = staticmethod(versions)

    def metrics(self, outputs):
        return {"versions": outputs}

if __name__ == "__main__":
    assert versions() == "10 0.29.1 1"
    env = gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    for step in range(5):
        env.step(step % 2)
"""


def test_as_an_isolated_tool_it_measures_in_the_projects_own_python(
    installed, project, tmp_path_factory
):
    require_micromamba()
    home = tmp_path_factory.mktemp("tools")
    places = {"UV_TOOL_DIR": str(home), "UV_TOOL_BIN_DIR": str(home / "bin")}
    shell = {k: v for k, v in os.environ.items() if not k.startswith(("VIRTUAL_ENV", "CONDA"))}
    pins = "--constraints", ROOT / "envs/requirements.txt"
    create = "micromamba", "create", "-qy", "-p", home / "old", "-c", "conda-forge", "python=3.10"
    for command in (
        (BIN / "uv", "tool", "install", "--python", sys.executable, *pins, installed[0]),
        create,
        (home / "old/bin/python", "-m", "venv", ".venv"),
        (".venv/bin/pip", "install", "gymnasium==0.29.1", "numpy<2"),
    ):
        run = project.call(*command, env=shell | places)
        assert run.status == 0, run.text
    project.write("old.py", OLD_PROJECT)
    project.configure(
        {"name": "class", "workload": "old:Versions"},
        {"name": "function", "workload": "old:versions"},
        {"name": "command", "workload": "command", "params": {"command": "python old.py"}},
        {"name": "env", "workload": "steps", "params": {"env": "FrozenLake-v1", "num_envs": 2}},
        timing=BRIEF,
    )
    run = project.call(home / "bin/rlbench", "run", env=shell)
    assert (run.status, "Using the project's Python, .venv/bin/python." in run.err) == (0, True), (
        run.text
    )
    cases = project.results().manifest["cases"]
    assert cases[0]["metrics"] == {"versions": "10 0.29.1 1"}
    assert {
        (case["status"], case["python"][:4], case["libraries"]["gymnasium"]) for case in cases
    } == {("ok", "3.10", "0.29.1")}
    assert project.call(home / "bin/rlbench", "run", env=shell).timed == []
    assert project.call(home / "bin/rlbench", "publish", "default", "v1", env=shell).status == 0
    pins = (project.folder / "results/published/v1/requirements.txt").read_text()
    assert ("gymnasium==0.29.1" in pins, "numpy==1." in pins, "snakemake" in pins) == (1, 1, 0)
    (environment,) = project.results().manifest["environments"]
    assert cases[2]["libraries"].keys() >= {"gymnasium", "numpy", "farama-notifications"}
    assert environment["benchmarks"] == ["class", "function", "command", "env"]

    # An active environment comes before .venv, but conda's base does not.
    active = shell | {"CONDA_PREFIX": str(home / "old")}
    run = project.call(home / "bin/rlbench", "time", "old:versions", env=active)
    assert (run.status, "it has no NumPy" in run.err) == (2, True)
    words = "time", "CartPole-v1", *(f"--timing.{key}={value}" for key, value in BRIEF.items())
    run = project.call(home / "bin/rlbench", *words, env=active | {"CONDA_DEFAULT_ENV": "base"})
    assert (run.status, ".venv/bin/python" in run.err) == (0, True), run.text
