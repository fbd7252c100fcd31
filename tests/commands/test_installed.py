"""The wheel, in a new environment with the base dependencies alone."""

import shutil
import sys
import zipfile

import pytest
from harness import ONCE, ROOT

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
