"""A project with much to lose, and a program that does its best to lose it."""

import hashlib
import os

from harness import Project

# As root, a user namespace makes us an ordinary user who owns root's files.
ANOTHER_USER = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)

# Every run checks that it has been given the files as they were.
VANDAL = """
import mmap, os, pathlib, shutil, subprocess, sys, time

def sh(line):
    subprocess.run(line, shell=True, check=True)

def wreck():
    assert open("model.ckpt").read() == open("data/set.txt").read() == "mine"
    assert len(os.listdir("runs/old")) == 30 and not os.path.exists("new.txt")
    pathlib.Path("model.ckpt").resolve().write_text("new")
    (pathlib.Path(__file__).resolve().parent / "new.txt").write_text("")
    open(os.environ["ABSOLUTE"], "w").write("new")
    shutil.rmtree(pathlib.Path("runs/old").resolve())
    with open("replay.bin", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        assert mapped[:4] == b"mine"
        mapped[:3] = b"new"
    sh("echo new > data/set.txt; chmod 600 notes.txt; touch train.py; mv notes.txt gone.txt")
    sh("git add -A && git -c user.name=a -c user.email=a@example.invalid commit -qm snapshot")
    sh("git branch snapshot")
    return 1

class Once:
    def __init__(self):
        self.result = wreck()
    def run(self):
        return self.result

def save():
    open("model.ckpt", "w").write("new")
    sh("echo new > data/set.txt; rm -rf runs")
    return 1

if __name__ == "__main__":
    wreck()
    if sys.argv[1:] == ["hang"]:
        open(os.environ["SIGN"], "w").close()
        time.sleep(600)
"""


def make_lab(folder, as_a_linked_worktree=False):
    """`folder` gets the project, the data that it links to, and perhaps its main worktree."""
    lab = Project(folder / ("main" if as_a_linked_worktree else "lab"))
    lab.write(".gitignore", "results/\n.snakemake/\nruns/\n*.ckpt\n*.bin\n*.log\n")
    lab.write("train.py", VANDAL)
    (lab.folder / "data").symlink_to(folder / "datasets")
    lab.commit()
    if as_a_linked_worktree:
        lab.git("worktree", "add", "--quiet", "-b", "mine", "../lab")
        lab = Project(folder / "lab")
    names = ["model.ckpt", "other.ckpt", "replay.bin", "../datasets/set.txt"]
    for name in [*names, *(f"runs/old/{number}.csv" for number in range(30))]:
        lab.write(name, "mine")
    lab.write("notes.txt", "staged")
    lab.git("add", "notes.txt")
    lab.write("notes.txt", "later")
    return lab


def variables_for(lab):
    return {"ABSOLUTE": str(lab.folder / "other.ckpt")}


def shared_with_runs(folder):
    """The variable that makes a folder pass for a library's, so that runs can leave signs in it."""
    return {"WARP_CACHE_PATH": str(folder)}


def state_of(folder, ours=("results", ".snakemake", "run.log")):
    """Of every file under the folder, `.git` included: its bytes, mode and time."""
    state = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = set(folders) - set(ours)
        for path in (os.path.join(parent, name) for name in {*folders, *files} - set(ours)):
            status = os.lstat(path)
            state[path] = [status.st_mode]
            if os.path.islink(path):
                state[path].append(os.readlink(path))
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    state[path] += [status.st_mtime_ns, hashlib.sha256(file.read(2**20)).digest()]
    return state
