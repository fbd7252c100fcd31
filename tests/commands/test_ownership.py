"""rlbench replaces and deletes only what it made."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ONCE, ROOT
from precious import state_of

from rlbench.cli import main
from rlbench.workspace.sources.git import RevisionError, repository_root

FIXTURES = ROOT / "tests" / "fixtures"
PUBLISHED = str(FIXTURES / "published-v2")


def refused(project, capsys, *words):
    before = state_of(project.folder, ours=())
    assert main(words) == 2
    assert state_of(project.folder, ours=()) == before
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        ("docs/summary.md", ["regenerate", PUBLISHED, "--output", "docs"]),
        ("docs/samples.parquet", ["regenerate", PUBLISHED, "--output", "docs"]),
        ("docs/manifest.json", ["compare", "true", "true", "--report", "docs"]),
        ("docs/summary.csv", ["export", PUBLISHED, "--output", "docs"]),
        ("docs/samples.json", ["export", PUBLISHED, "--format", "json", "--output", "docs"]),
        ("docs/bencher.json", ["export", PUBLISHED, "--format", "bencher", "--output", "docs"]),
        ("results/published-v2-exported/summary.csv", ["export", PUBLISHED]),
        ("results/published-v2-reproduced/report.md", ["reproduce", PUBLISHED]),
        ("results/cache/table.pkl", ["reproduce", PUBLISHED]),
        ("results/profiles/true/report.md", ["profile", "--command", "true"]),
        ("results/history/true/history.md", ["history", "main", "true"]),
    ],
)
def test_a_users_file_in_the_way_is_named_and_left(project, capsys, theirs, words):
    project.write(theirs, '[{"case": 1}]')
    project.commit()
    assert f"{theirs} is not rlbench's" in refused(project, capsys, *words)


@pytest.mark.parametrize("form", ["csv", "json", "bencher", "github-action-benchmark"])
def test_an_export_replaces_an_earlier_one_and_leaves_the_rest(project, form):
    notes = project.write("docs/notes.md", "mine")
    for folder in ("published-v1", "published-v2"):
        assert main(["export", str(FIXTURES / folder), "--format", form, "--output", "docs"]) == 0
    assert notes.read_text() == "mine"


def test_a_releases_report_is_ours_and_what_the_user_added_to_it_is_not(project, capsys):
    shutil.copytree(FIXTURES / "results-v1", "old")
    mine = [project.write(f"old/{name}", "mine") for name in ("figures/a.png", "episodes.parquet")]
    assert main(["compare", "true", "true", "--report", "old", "--timing.max-seconds", "1"]) == 0
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not Path("old/figures/cartpole-throughput.png").exists()
    project.write("old/config.yaml", "mine")
    assert "old/config.yaml" in refused(project, capsys, "regenerate", PUBLISHED, "--output", "old")


@pytest.mark.slow
def test_a_run_refuses_the_users_results_and_the_variable_is_the_way_out(project, tmp_path_factory):
    project.write("work.py", "def work():\n    return 1")
    project.configure({"name": "a", "workload": "work:work"}, name="ppo", timing=ONCE)
    for name in ("ppo/summary.md", "cache/table.pkl", "cache/features/x.npy"):
        project.write(f"results/{name}", "mine")
    project.commit()
    before = state_of(project.folder, ours=[".snakemake"])
    assert project.rlbench("clean").status == 0
    assert "RLBENCH_RESULTS" in project.run(status=2).err
    elsewhere = tmp_path_factory.mktemp("else where")
    env = {**os.environ, "RLBENCH_RESULTS": str(elsewhere)}
    project.run(env=env)
    assert project.rlbench("publish", "ppo", "v1", env=env).status == 0
    assert state_of(project.folder, ours=[".snakemake"]) == before
    assert '"dirty": false' in (elsewhere / "published/v1/manifest.json").read_text()

    (elsewhere / "cache/corpus").mkdir(exist_ok=True)
    theirs = [elsewhere / "cache" / name for name in ("table.pkl", "corpus/mine.txt")]
    for path in theirs:
        path.write_text("mine")
    (project.folder / "config/config.yaml").unlink()
    assert project.rlbench("clean", env=env).status == 0
    assert all(path.exists() for path in theirs)
    assert not list(elsewhere.glob("cache/work-*"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_gits_own_advice_is_shown_for_a_repository_that_it_does_not_trust(project, monkeypatch):
    project.commit()
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    os.chown(project.folder, 1234, 1234)
    with pytest.raises(RevisionError, match=r"--add safe\.directory"):
        repository_root(".")


@pytest.mark.parametrize(
    ("link", "words"),
    [
        ("docs", ["compare", "true", "true", "--report", "docs/report"]),
        ("results/profiles", ["profile", "--command", "true"]),
        ("results/history", ["history", "main", "true"]),
        ("results", ["reproduce", PUBLISHED]),
    ],
)
def test_a_folder_that_cannot_be_written_is_named_before_any_timing(
    project, capsys, monkeypatch, link, words
):
    project.commit()
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to("unmounted")  # permissions would not hold root back
    monkeypatch.setattr("rlbench.oneoff.direct.run_stage", lambda *_: pytest.fail("it was timed"))
    assert main(words) == 1
    assert f"No such file or directory: '{link}" in capsys.readouterr().err
