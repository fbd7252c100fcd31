"""What a revision is given of the work tree's files."""

import json

import pytest
from harness import measure
from scripts import PYTHON, benchmark

from rlbench.report.overview import Overview
from rlbench.report.wording import Wording

pytestmark = pytest.mark.usefixtures("kind")

ARMS = {"main": {"revision": "main"}, "mine": {}}
SHOW = """
import glob
open("out", "w").write(" ".join(sorted(glob.glob("*.json") + glob.glob("*.so") + glob.glob("*/*"))))
"""


@pytest.fixture
def lab(project):
    project.write(".gitignore", "*.so\nweights/\n")
    project.write("show.py", SHOW)
    project.write("gone.json", "")
    project.commit()
    (project.folder / "gone.json").unlink()
    for name in ("params.json", "fast.so", "weights/one"):
        project.write(name, "1")
    return project


def compared(command, **params):
    return measure(benchmark(command, params, compare=ARMS))


def test_a_file_that_the_change_adds_or_removes_is_part_of_the_change(lab):
    (row,) = compared(f"{PYTHON} show.py", result="out").comparisons
    found = json.loads(row["difference"])
    assert (row["verdict"], found["expected"], found["actual"]) == (
        "mismatch",
        "'gone.json weights/one'",
        "'fast.so params.json weights/one'",
    )


@pytest.mark.slow
def test_a_baseline_that_lacks_a_file_is_told_of_inputs_which_lends_it(lab):
    lab.write("show.py", "open('params.json')")
    lab.git("commit", "--quiet", "--message=read it", "show.py")
    main, mine = compared(f"{PYTHON} show.py").summary
    assert (mine["reason"], "name it in `inputs`" in main["reason"]) == (None, True)
    results = compared(f"{PYTHON} show.py", inputs="params.json")
    assert [row["reason"] for row in results.summary] == [None, None]
    (finding,) = Overview(results.typed).headlines
    assert "lent main params.json" in Wording().phrase("findings", "sentence", finding)


def test_a_script_that_only_the_work_tree_has_times_both_arms(lab):
    lab.write("bench/new.py", "open('out', 'w').write(open('show.py').read()[-3:])")
    lab.write("show.py", "new")
    (row,) = compared(f"{PYTHON} bench/new.py", result="out").comparisons
    assert json.loads(row["difference"])["actual"] == "'new'"
    assert row["verdict"] == "mismatch"
