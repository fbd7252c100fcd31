"""Measuring changes none of the user's files, in either kind of workspace."""

import os
import signal
from pathlib import Path

import pytest
from harness import BIN, ONCE, measure, wait_until
from precious import ANOTHER_USER, make_lab, shared_with_runs, state_of, variables_for
from scripts import PYTHON, benchmark

TRAIN = f"{PYTHON} train.py"


@pytest.fixture(params=["clone"])
def lab(request, tmp_path, tmp_path_factory, monkeypatch, kind):
    """Fails the test if anything has changed, or been left behind, by its end."""
    lab = make_lab(tmp_path, request.param == "linked worktree")
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.chdir(lab.folder)
    for name, value in {**variables_for(lab), "TMPDIR": str(temporary)}.items():
        monkeypatch.setenv(name, value)
    before, mounts = state_of(tmp_path), Path("/proc/self/mounts").read_text()
    yield lab
    assert state_of(tmp_path) == before
    assert Path("/proc/self/mounts").read_text() == mounts
    wait_until(lambda: not list(temporary.glob("rlbench-*")), 20)


def reasons(results):
    return [row["reason"] for row in results.summary]


@pytest.mark.parametrize("lab", ["clone", "linked worktree"], indirect=True)
def test_a_command_a_class_and_a_function_are_measured_whatever_they_write(lab):
    results = measure(
        benchmark(TRAIN),
        {"workload": "train:Once"},
        {"workload": "train:save"},
        timing=ONCE,
    )
    assert reasons(results) == [None] * 3, results.manifest["cases"]


def test_so_they_are_for_a_user_who_is_not_root(lab):
    words = "time", "--command", TRAIN, "--timing.processes", "2"
    run = lab.call(*ANOTHER_USER, BIN / "rlbench", *words)
    assert run.status == 0, run.text


def test_a_write_that_only_a_later_run_makes_is_thrown_away_too(lab):
    later = """sh -c 'test {seed} = 0 || echo new > model.ckpt'"""
    timing = {"processes": 2, "max_processes": 2, "samples": 2, "fresh_inputs": True}
    assert reasons(measure(benchmark(later, timing=timing))) == [None]


def test_a_folder_can_be_renamed(lab, monkeypatch):
    monkeypatch.delenv("RLBENCH_WORKSPACE")  # an overlay cannot, so a copy takes over
    rename = f"""{PYTHON} -c 'import os; os.rename("runs/old", "runs/older")'"""
    assert reasons(measure(benchmark(rename))) == [None]


def test_another_programs_absolute_path_is_covered_or_refused_by_name(lab, kind):
    script = lab.folder.parent.parent / f"{lab.folder.parent.name}.sh"
    script.write_text(f"echo new > '{lab.folder}/model.ckpt'")
    (reason,) = reasons(measure(benchmark(f"sh {script}")))
    assert reason is None if kind == "overlay" else "model.ckpt by an absolute path" in reason


def test_a_build_changes_its_copy_alone(lab):
    build = f"echo new > built; echo new > '{lab.folder}/model.ckpt'"
    (reason,) = reasons(measure(benchmark("cat built", {"build": build})))
    assert "name the path in `writable`" in reason
    assert reasons(measure(benchmark("cat built", {"build": "echo new > built"}))) == [None]


@pytest.mark.slow
def test_profile_compare_bisect_and_history_change_nothing(lab):
    save = f"{PYTHON} -c 'import train; [train.save() for _ in range(50)]'"
    few = "--timing.processes", "2", "--timing.max-processes", "2", "--timing.samples", "2"
    assert lab.rlbench("profile", "--command", save).status == 0
    assert lab.rlbench("compare", "--base", "main", save, *few).status == 0
    assert lab.rlbench("history", "main", save, *few).status == 0
    assert "not in a git" not in lab.rlbench("bisect", "main..main", save, *few).text


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nor_does_a_run_that_is_ended_half_way(lab, number, tmp_path_factory):
    sign = tmp_path_factory.mktemp("signs") / "wrecked"
    words = "--command", f"{TRAIN} hang"
    env = {**os.environ, "SIGN": str(sign), **shared_with_runs(sign.parent)}
    with lab.started(*words, command="time", env=env) as run:
        wait_until(sign.exists)
        os.killpg(run.pid, number)
        run.wait(30)
    wait_until(lambda: not lab.processes(), 20)
