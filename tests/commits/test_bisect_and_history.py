"""`rlbench bisect` and `rlbench history` in a real repository."""

import json
import signal

import pytest
from harness import wait_until
from scripts import PYTHON

pytestmark = pytest.mark.slow

# It sleeps, so that its speed is the same on a busy machine.
MODULE = """
import time

def work():
    time.sleep({seconds})
    return {answer}

if __name__ == "__main__":
    open("answer.txt", "w").write(str(work()))
"""
OUTPUTS_CHANGE, BROKEN, SLOWER, LAST = 2, 4, 6, 8
SUBJECT = "<b>*slow*</b> | $x$ \x1b[31m"
BRIEFLY = "--timing.samples", "3", "--timing.warmup", "0", "--timing.seconds", "0.2"


def commit(project, number):
    seconds, answer = 0.06 if number >= SLOWER else 0.02, int(number >= OUTPUTS_CHANGE)
    text = MODULE.format(seconds=seconds, answer=answer) + f"# {number}\n"
    project.write("work.py", text + "syntax error\n" * (number == BROKEN))
    project.git("add", "work.py", "suite.yaml")
    project.git("commit", "--quiet", f"--message={SUBJECT if number == SLOWER else number}")
    project.git("tag", f"c{number}")


@pytest.fixture(scope="module")
def repository(shared_project):
    shared_project.git("init", "--quiet", "--initial-branch=main")
    shared_project.write("suite.yaml", "benchmarks: [{name: work, workload: 'work:work'}]")
    for number in range(LAST + 1):
        commit(shared_project, number)
    shared_project.edit("work.py", "# 8", "# staged")
    shared_project.git("add", "work.py")
    shared_project.edit("work.py", "# staged", "# not staged")
    return shared_project


def hash_of(project, number):
    return project.git("rev-parse", f"c{number}").strip()


def state_of(project):
    queries = (
        ["status", "--porcelain", "--", ":!run.log"],  # the tests' own log
        ["diff"],
        ["diff", "--cached"],
        ["reflog"],
        ["worktree", "list"],
    )
    return [project.git(*query) for query in queries]


def measurements(project):
    """Of the experiments that worked: a failure is tried again."""
    records = project.folder.glob("results/cache/*/*/measure.json")
    return {path: path.read_bytes() for path in records if b"SyntaxError" not in path.read_bytes()}


def test_an_interrupted_bisect_goes_on_and_leaves_the_repository_alone(repository):
    before, words = state_of(repository), ("c0..main", "suite.yaml", *BRIEFLY)
    with repository.started(*words, command="bisect") as process:
        wait_until(lambda: len(measurements(repository)) >= 2)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not repository.processes(), 20)
    kept = measurements(repository)

    run = repository.rlbench("bisect", *words, "--json")
    answer = json.loads(run.out)
    assert (run.status, answer["commit"]) == (0, hash_of(repository, SLOWER)), run.text
    assert answer["broken"] == [hash_of(repository, BROKEN)]
    assert (answer["ends"]["outputs"], answer["confirmation"]["outputs"]) == ("differ", "identical")
    assert "The outputs also differ between the ends" in run.err
    assert "\x1b" not in run.err
    after = measurements(repository)
    assert kept.items() <= after.items()
    assert len(after) == len({path.parent.parent for path in after})
    assert state_of(repository) == before


def test_it_says_when_the_ends_do_not_show_what_is_sought(repository):
    run = repository.rlbench(
        "bisect", "c0..main", "suite.yaml", *BRIEFLY, "--find", "faster", "--json"
    )
    assert (run.status, json.loads(run.out)["commit"]) == (1, None)
    assert "show no speed-up" in run.err
    run = repository.rlbench("bisect", f"c{BROKEN}..main", "suite.yaml", *BRIEFLY)
    assert (run.status, "could not both be measured" in run.out) == (1, True)
    assert "SyntaxError" in run.err


def test_it_finds_where_a_commands_outputs_changed(repository):
    words = "bisect", "c0..c3", f"{PYTHON} work.py", "--find", "outputs"
    run = repository.rlbench(*words, "--result", "answer.txt")
    assert run.status == 0, run.text
    assert f"came with {hash_of(repository, OUTPUTS_CHANGE)[:9]}" in run.out
    assert "answer.txt:1 is '0' in" in run.out
    run = repository.rlbench(*words)
    assert (run.status, "could not be compared" in run.out) == (1, True)


def test_history_refines_round_changes_and_measures_a_new_commit_alone(repository):
    words = "history", "main", "suite.yaml", "--points", "3", "--timing.processes", "4", *BRIEFLY
    run = repository.rlbench(*words, "--json")
    assert run.status == 0, run.text
    rows = json.loads(run.out)
    assert [row["commit"] for row in rows if row["step"] and row["step"] < 0.6] == [
        hash_of(repository, SLOWER)
    ]
    assert [row["commit"] for row in rows if row["outputs_changed"]] == [
        hash_of(repository, OUTPUTS_CHANGE)
    ]
    assert [row["commit"] for row in rows if row["status"] == "failed"] == [
        hash_of(repository, BROKEN)
    ]
    assert len(rows) < LAST + 1
    folder = repository.folder / "results/history/suite-yaml"
    assert r"\<b\>\*slow\*\</b\> \| \$x\$" in (folder / "history.md").read_text()
    assert (folder / "history.png").read_bytes().startswith(b"\x89PNG")

    before = measurements(repository)
    commit(repository, LAST + 1)
    run = repository.rlbench(*words)
    assert len(measurements(repository).keys() - before.keys()) == 1
    assert (hash_of(repository, LAST + 1)[:9] in run.out, "\x1b" in run.out) == (True, False)
