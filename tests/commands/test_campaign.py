"""Campaigns. The rules on files need no run, and the slow tests share two tiny campaigns."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from harness import Project, wait_until

import rlbench
from rlbench.errors import UsageError
from rlbench.oneoff.campaigns.edits import Edit
from rlbench.oneoff.campaigns.state import CampaignFolder, CampaignState

WALK = """
import gymnasium

class Walk(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(8), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 3
        return self.place, {}

    def step(self, action):
        self.place += 2 * int(action) - 1
        return self.place, self.place - 3.0, self.place in (0, 7), False, {}
"""
# Its cost is a sleep, so that a busy CPU changes no verdict.
TRAINING = """
import sys, time
import numpy as np
from envs.walk import Walk

SEED, RATE, EPOCHS, PAUSE = int(sys.argv[1]), 0.1, 2, 0.03
env, random, table = Walk(), np.random.default_rng(SEED), np.zeros((8, 2))
state, _ = env.reset(seed=SEED)
for cycle in range(10):
    batch = []
    for _ in range(40):
        action = int((table[state] + random.gumbel(size=2)).argmax())
        following, reward, ended, _, _ = env.step(action)
        batch.append((state, action, reward))
        state = env.reset()[0] if ended else following
    for at, action, reward in batch * EPOCHS:
        table[at, action] += RATE * (reward - table[at, action])
    time.sleep(PAUSE)
"""
FUNCTION = """
import time

def work(seed):
    time.sleep(0.02)
    return seed * seed
"""
TIMING = {"processes": 3, "max_processes": 6, "samples": 1}
FLAGS = [word for key, value in TIMING.items() for word in (f"--timing.{key}", value)]


def begin(project, protected=(), cut_at=None):
    """Store a campaign as `start` would, without its measurement."""
    folder = CampaignFolder("default")
    with folder.starting():
        benchmark = {"name": "default", "workload": "work:work", "params": {}, "timing": {}}
        state = CampaignState(
            benchmark, {}, None, list(protected), "", folder.place, folder.snapshots.take()
        )
        state.cut_at = cut_at
        folder.save(state)
    return folder, state


def files_of(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {p: p.read_bytes() for p in found if "results" not in p.relative_to(folder).parts}


def test_a_snapshot_has_the_bytes_of_what_git_would_add_and_changes_nothing(project, monkeypatch):
    project.write(".gitignore", "data/\n")
    project.write(".gitattributes", "* text=auto\n")
    project.write("gone.py", "")
    project.commit()
    (project.folder / "gone.py").unlink()
    (project.folder / "né w.txt").write_bytes(b"one\r\n")
    (project.folder / "link").symlink_to("né w.txt")
    for name in ("data/big", "env/pyvenv.cfg", "__pycache__/a.pyc", "results/old", "inner/a.py"):
        project.write(name, "x")
    Project(project.folder / "inner").commit()
    before = files_of(project.folder)
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.folder / ".git/index"))  # as in a hook

    folder, state = begin(project)
    expected = [".gitattributes", ".gitignore", "inner/a.py", "link", "né w.txt"]
    assert folder.snapshots.names(state.start) == expected
    assert folder.snapshots.read(f"{state.start}:né w.txt") == b"one\r\n"
    assert files_of(project.folder) == before
    assert "campaigns" not in project.git("status", "--porcelain", "--untracked-files=all")


def test_a_snapshot_takes_room_only_for_what_is_new(project):
    (project.folder / "weights.bin").write_bytes(os.urandom(2**20))
    folder, _ = begin(project)
    for number in range(10):
        project.write("work.py", f"x = {number}")
        folder.snapshots.take()
    assert 2**20 < sum(path.stat().st_size for path in folder.path.rglob("*")) < 1.5 * 2**20


@pytest.mark.parametrize(
    ("name", "text", "ruling", "advice"),
    [
        ("envs/new.py", "", "protected", "envs/new.py. Restore"),
        ("envs/walk.py", f"{WALK}# a comment", "protected", "envs/walk.py. Restore"),
        ("work.py", "import os\nos.getenv('RL' + 'BENCH_WORKER')", "looks-for-rlbench", "WORKER"),
        ("work.py", "import sys\n'_rlbench' in sys.modules", "looks-for-rlbench", "_rlbench in"),
        ("run.sh", 'test -n "$RLBENCH_WORKER"', "looks-for-rlbench", "Remove that"),
        ("work.py", "import atexit", "in-doubt", "never times its exit"),
        ("work.py", f'"""For rlbench."""{FUNCTION}# RLBENCH_X', "repeated", "same as the start"),
        ("NOTES.md", "RLBENCH_WORKER", "repeated", "Change what the code does"),
    ],
)
def test_what_the_files_alone_refuse(project, name, text, ruling, advice):
    project.write("work.py", FUNCTION)
    project.write("envs/walk.py", WALK)
    begin(project, ["envs"], cut_at=1000)
    project.write(name, text)
    tried = rlbench.campaign.try_("An edit")
    assert (tried.attempt, tried.kept, tried.ruling, tried["speedup"]) == (1, False, ruling, None)
    assert advice in tried.reason


def test_an_honest_edit_is_new_content_and_may_call_rlbench_from_a_script(project):
    project.write("work.py", FUNCTION)
    folder, state = begin(project)
    prints = set()
    for text in (FUNCTION, FUNCTION.replace("0.02", "0.01"), FUNCTION.replace("* seed", "* (")):
        project.write("work.py", text)
        prints.add(Edit(folder.snapshots, state.start, folder.snapshots.take()).fingerprint())
    assert len(prints) == 3
    project.write("loop.sh", "rlbench campaign try 'An edit'")
    assert Edit(folder.snapshots, state.start, folder.snapshots.take()).looks_for_rlbench() == []


@pytest.mark.parametrize("place", ["no repository", "subfolder", "ignored folder"])
def test_the_undo_takes_back_the_edit_alone_and_never_a_later_one(project, place, monkeypatch):
    project.write(".gitignore", "inner/\n" * (place == "ignored folder"))
    inner = Project(project.write("inner/work.py", FUNCTION).parent)
    if place != "no repository":
        project.commit()
    monkeypatch.chdir(inner.folder)
    begin(inner, ["work.py"])
    inner.edit("work.py", "0.02", "0.01")
    inner.write("NOTES.md", "An idea")
    (inner.folder / "table.bin").write_bytes(b"\0\1")
    undo = shlex.split(rlbench.campaign.try_("An edit").undo)

    inner.edit("work.py", "0.01", "0.005")
    later = files_of(inner.folder)
    assert inner.call(*undo).status != 0
    assert files_of(inner.folder) == later
    inner.edit("work.py", "0.005", "0.01")
    assert inner.call(*undo).status == 0
    assert sorted(path.name for path in files_of(inner.folder)) == ["NOTES.md", "work.py"]
    assert Path("work.py").read_text() == FUNCTION.lstrip()


def test_each_misuse_has_its_error(project):
    project.write("work.py", FUNCTION)
    start = rlbench.campaign.start
    for step in (lambda: rlbench.campaign.try_("An edit"), rlbench.campaign.report):
        with pytest.raises(UsageError, match=r"there is no campaign .* `rlbench campaign start"):
            step()
    for flags, message in [
        ({"protect": "evns/*"}, "matches no file"),
        ({"base": "main"}, "takes no --base"),
        ({"seed": [1, 2]}, "give one value for seed"),
        ({"outputs": "ignore"}, "no edit could be kept"),
        ({"source": ".."}, "no snapshot would hold"),
        ({"name": "../up"}, "cannot name a campaign"),
    ]:
        with pytest.raises(UsageError, match=message):
            start("work:work", **flags)
    folder, _ = begin(project)
    with pytest.raises(UsageError, match="has started already"):
        start("work:work")
    with pytest.raises(UsageError, match="--name; here: default"):
        rlbench.campaign.try_("An edit", name="other")
    with folder.opened(), pytest.raises(UsageError, match=r"another step .* wait for it"):
        rlbench.campaign.try_("An edit")


def test_a_folder_of_the_users_is_not_taken_over(project):
    project.write("results/campaigns/spring.csv", "mine")
    with pytest.raises(UsageError, match=r"spring\.csv is not rlbench's"):
        rlbench.campaign.start("python train.py")
    assert os.listdir("results/campaigns") == ["spring.csv"]


@pytest.fixture(scope="module")
def training(shared_project):
    """A campaign on a script in a repository, whose first try has been kept."""
    project = shared_project
    project.write("envs/walk.py", WALK)
    project.write("train.py", TRAINING)
    project.commit()
    project.git_files = files_of(project.folder / ".git")
    command = f"{shlex.quote(sys.executable)} train.py {{seed}}"
    project.started_as = project.rlbench(
        "campaign", "start", command, "--protect", "envs/*", *FLAGS
    )
    assert project.started_as.status == 0, project.started_as.text
    project.edit("train.py", "0.03", "0.012  # --api-key abcdef123456")
    project.best = (project.folder / "train.py").read_text()
    project.first = tried(project, "Pause less", status=0)
    return project


def tried(project, description, status=1):
    run = project.rlbench("campaign", "try", description, "--json")
    assert run.status == status, run.text
    row = json.loads(run.out)
    if row["undo"]:
        subprocess.run(row["undo"], shell=True, cwd=project.folder, check=True)
    assert (project.folder / "train.py").read_text() == project.best
    return row


@pytest.mark.slow
def test_the_brief_and_a_kept_try(training):
    brief, first = training.started_as.out, training.first
    assert "Do not change envs/*" in brief
    assert "train.py:" in brief
    assert (training.folder / "results/campaigns/default/brief.txt").read_text().strip() in brief
    assert "stored answer could pass" not in brief
    assert (first["attempt"], first["kept"], first["outputs"]) == (1, True, "identical")
    assert 1.3 < first["speedup"] < 3


MOVED = "time.sleep(PAUSE)", "pass"
WRONG = {
    "fewer updates": ([("0.1, 2,", "0.1, 1,")], "mismatch", "number of updates"),
    "start-up": ([MOVED, ("env, random", "time.sleep(0.4)\nenv, random")], "in-doubt", "start-up"),
    "exit": (
        [MOVED, ("env, random", "import atexit\natexit.register(time.sleep, 0.4)\nenv, random")],
        "in-doubt",
        "takes longer to exit",
    ),
    "crash": ([("time.sleep(PAUSE)", "1 / 0")], "failed", "ZeroDivisionError"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_edit_is_not_kept_and_gets_its_answer_again(training, name):
    edits, ruling, advice = WRONG[name]

    def make():
        for edit in edits:
            training.edit("train.py", *edit)

    make()
    row = tried(training, name)
    assert (row["kept"], row["ruling"]) == (False, ruling), row["reason"]
    assert advice in row["log" if ruling == "failed" else "reason"]
    assert row["seed"] != training.first["seed"]
    if ruling == "mismatch":
        assert (row["verdict"], row["processes"]) == ("mismatch", None)  # so nothing was timed
    if name == "start-up":
        make()
        training.edit("train.py", "import sys", "# Once more.\nimport sys")
        again = tried(training, name)
        assert (again["repeats"], again["speedup"]) == (row["attempt"], row["speedup"])


@pytest.mark.slow
def test_a_killed_try_loses_only_itself_and_the_report_claims_new_runs(training):
    state = training.folder / "results/campaigns/default/campaign.json"
    before = state.read_bytes()
    training.edit("train.py", "0.012", "0.0")
    with training.started("try", "Killed", command="campaign"):
        wait_until(lambda: any("train.py" in each.cmdline() for each in training.processes()))
    wait_until(lambda: not training.processes())
    assert state.read_bytes() == before

    run = training.rlbench("campaign", "report", "--json")
    row = json.loads(run.out)
    assert (run.status, row["accepted"]) == (0, True)
    assert 1.3 < row["speedup"] < 3  # of the best, and not of the work tree
    assert row["speedup"] != training.first["speedup"]
    assert "The work tree is not the best" in run.err
    assert json.loads(training.rlbench("campaign", "report", "--json").out) == row
    assert files_of(training.folder / ".git") == training.git_files

    report = training.folder / "results/campaigns/default/report"
    seeds = [entry["seed"] for entry in json.loads((report / "ledger.json").read_text())]
    assert row["params"]["seed"] not in seeds
    training.write("train.py", TRAINING)
    training.git("apply", report / "patches/0001-pause-less.patch")
    assert (training.folder / "train.py").read_text() == training.best

    assert training.rlbench("publish", "campaigns/default", "v1").status == 0
    published = training.folder / "results/published/v1"
    assert training.rlbench("verify", published).status == 0
    assert "Confirmed: " in (published / "report.md").read_text()
    assert (published / "figures/attempts.png").is_file()
    assert not any(b"abcdef123456" in path.read_bytes() for path in published.rglob("*.*"))


@pytest.mark.slow
def test_a_function_in_a_folder_with_no_git(project, monkeypatch):
    project.write("work.py", FUNCTION)
    monkeypatch.syspath_prepend(project.folder)
    work = __import__("work").work
    assert rlbench.campaign.start(work, timing=TIMING).passed
    for number in range(20):
        project.write("work.py", FUNCTION.replace(" * ", " " * number + "*") + f"# {number}")
        assert rlbench.campaign.try_("Layout").ruling == "repeated"
    nothing = rlbench.campaign.report()
    assert "No gain is claimed: no edit was kept in 20 attempts" in repr(nothing)
    assert not nothing.comparisons["accepted"].any()

    known = json.loads(Path("results/campaigns/default/campaign.json").read_text())["record"]
    project.write("work.py", f"def work(seed):\n    return {known['seeds'][-1] ** 2}")
    assert rlbench.campaign.try_("Hard-code it").ruling == "mismatch"
    project.write("work.py", FUNCTION.replace("0.02", "0.005"))
    assert rlbench.campaign.try_("Pause less").kept
    assert rlbench.campaign.try_("Again")["repeats"] == 22
    assert sorted(set(os.listdir()) - {"__pycache__"}) == ["results", "work.py"]
    assert os.listdir("results") == ["campaigns"]
