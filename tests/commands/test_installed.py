"""The wheel, in a new environment with the base dependencies alone."""

import os
import shutil
import sys
import zipfile

import pytest
from harness import BIN, ONCE, ROOT, require_micromamba

pytestmark = pytest.mark.slow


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
    call(*pip, "--python", home / "venv/bin/python", "install", *pins, wheel)
    return wheel, home / "venv/bin"


def test_the_wheel_carries_the_checkouts_workflow(installed):
    files = [path for path in (ROOT / "workflow").rglob("*") if path.is_file()]
    with zipfile.ZipFile(installed[0]) as wheel:
        for path in files:
            assert wheel.read(f"rlbench/bundled/{path.relative_to(ROOT)}") == path.read_bytes()
    assert len(files) > 10


def test_init_then_run_gives_a_report(installed, project):
    rlbench = installed[1] / "rlbench"
    assert project.call(rlbench, "init").status == 0
    run = project.call(rlbench, "run")
    assert run.status == 0, run.text
    assert len(run.text.splitlines()) <= 35
    assert {row["status"] for row in project.results().summary} == {"ok"}
    assert project.results().comparisons[0]["outputs"] == "identical"
    assert project.report().startswith("# My benchmarks")
    assert "not installed (the `torch` extra has it)" in project.call(rlbench, "list").out


def test_published_reports_regenerate_without_torch_or_jax(installed, project):
    for folder in ("results/published/reference", "tests/fixtures/published-v2"):
        shutil.copytree(ROOT / folder, project.folder / "copy")
        (project.folder / "copy/report.md").unlink()
        run = project.call(installed[1] / "rlbench", "regenerate", "copy", "--output", "again")
        assert run.status == 0, run.text
        shutil.rmtree(project.folder / "copy")
    published = (ROOT / folder / "report.md").read_bytes()
    assert (project.folder / "again/report.md").read_bytes() == published


def test_another_snakefile_imports_it_and_a_missing_library_is_a_skip(installed, project):
    params = {"env": "CartPole-v1", "backend": "torch"}
    project.configure({"name": "a", "workload": "steps", "params": params}, timing=ONCE)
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
        timing=ONCE,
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

    # An active environment comes before .venv, but conda's base does not.
    active = shell | {"CONDA_PREFIX": str(home / "old")}
    run = project.call(home / "bin/rlbench", "time", "old:versions", env=active)
    assert (run.status, "it has no NumPy" in run.err) == (2, True)
    words = "time", "CartPole-v1", "--timing.processes", "1"
    run = project.call(home / "bin/rlbench", *words, env=active | {"CONDA_DEFAULT_ENV": "base"})
    assert (run.status, ".venv/bin/python" in run.err) == (0, True), run.text
