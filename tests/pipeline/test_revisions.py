import json
import sys

import pytest
from harness import ONCE, by, measure

from rlbench.config.source import ConfigError

BENCH = """
from game import rules

class Play:
    def run(self):
        return rules.score()
    def metrics(self, outputs):
        return {"score": outputs}
"""
ARMS = {"main": {"revision": "main"}, "mine": {}}


def scores(results):
    assert {row["status"] for row in results.summary} == {"ok"}, results.summary
    return [json.loads(row["metrics"])["score"] for row in results.summary]


def lay_out(project, root=""):
    project.write(".gitignore", "results/\n.snakemake/\n")
    project.write(f"{root}game/__init__.py", "")
    project.write(f"{root}game/rules.py", "def score():\n    return 1\n")
    project.commit()
    project.write("bench.py", BENCH)  # which main does not have
    project.edit(f"{root}game/rules.py", "1", "2")


@pytest.mark.slow
def test_a_revision_runs_aside_and_is_cached_by_content(project):
    lay_out(project)
    project.configure({"name": "a", "workload": "bench:Play", "compare": ARMS}, timing=ONCE)
    project.git("add", "bench.py")
    state = project.git("status", "--porcelain"), (project.folder / ".git/index").read_bytes()
    project.run(status=1)
    assert scores(project.results()) == [1, 2]
    assert project.results().comparisons[0]["verdict"] == "mismatch"
    assert (project.folder / ".git/index").read_bytes() == state[1]
    assert project.git("status", "--porcelain") == state[0]

    project.git("branch", "renamed")
    project.edit("config/config.yaml", "revision: main", "revision: renamed")
    assert project.run("-n").timed == []
    project.commit()
    project.git("branch", "--force", "renamed", "main")
    assert project.run("-n").timed == ["play"]


FINDER = """
import importlib.util, os, sys

class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "game":
            path = os.path.abspath("src/game/__init__.py")
            return importlib.util.spec_from_file_location(name, path)

sys.meta_path.insert(0, Finder())
"""


@pytest.mark.parametrize("how", ["source", "editable path", "editable finder"])
@pytest.mark.usefixtures("kind")
@pytest.mark.slow
def test_the_revision_wins_in_a_src_layout_and_over_an_editable_install(project, how):
    lay_out(project, "src/")
    project.write("site-packages/sitecustomize.py", FINDER)
    params = {
        "source": {"source": [".", "src"]},
        "editable path": {"environ": {"PYTHONPATH": str(project.folder / "src")}},
        "editable finder": {"environ": {"PYTHONPATH": str(project.folder / "site-packages")}},
    }[how]
    benchmark = {"workload": "bench:Play", "params": params, "compare": ARMS}
    assert scores(measure(benchmark, timing=ONCE)) == [1, 2]


def test_an_installed_copy_cannot_pass_for_the_revision(project):
    lay_out(project, "src/")
    project.write("site-packages/game/__init__.py", "")
    project.write("site-packages/game/rules.py", "def score():\n    return 3\n")
    params = {"revision": "main", "environ": {"PYTHONPATH": str(project.folder / "site-packages")}}
    (row,) = measure({"workload": "bench:Play", "params": params}, timing=ONCE).summary
    assert row["status"] == "failed"
    assert "not from the revision" in row["reason"]


def test_a_module_that_the_revision_lacks_is_not_borrowed_from_the_work_tree(project):
    lay_out(project)
    project.write("newer.py", "")
    project.write("bench.py", "import newer" + BENCH)
    results = measure({"workload": "bench:Play", "compare": ARMS}, timing=ONCE)
    main = by(results.summary, "arm")["main"]
    assert main["status"] == "failed"
    assert "newer is in the work tree, but not in this revision" in main["reason"]


def test_a_revision_that_changes_nothing_that_runs_is_a_failure(project):
    project.write("alone.py", "class Alone:\n    def run(self):\n        return 1\n")
    project.commit()
    (row,) = measure({"workload": "alone:Alone", "params": {"revision": "HEAD"}}).summary
    assert "no module was loaded from the revision" in row["reason"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"revision": "nope"}, "git knows no revision 'nope'"),
        ({"python": "no/such/python"}, "is no interpreter"),
        ({"python": "/bin/true"}, "it is not Python"),
        ({"python": "missing.txt"}, "there is no file 'missing.txt'"),
        ({"workload": "missing:Play"}, "there is no module 'missing'"),
        ({"workload": "bench:Pley"}, "did you mean 'Play'"),
    ],
)
def test_what_is_missing_is_said_in_one_line(project, params, message):
    lay_out(project)
    with pytest.raises(ConfigError, match=message):
        measure({"workload": "bench:Play", "params": params})


SETUP = """
from Cython.Build import cythonize
from setuptools import setup

setup(name="game", packages=["game"], ext_modules=cythonize("game/rules.pyx"))
"""


@pytest.mark.slow
def test_editing_a_pyx_file_builds_and_measures_again(project):
    project.write("game/__init__.py", "")
    project.write("game/rules.pyx", "def score():\n    return 1\n")
    project.write("setup.py", SETUP)
    project.write("bench.py", BENCH)
    params = {"build": "python setup.py build_ext --inplace", "environ": {"CFLAGS": "-O0"}}
    project.configure({"name": "a", "workload": "bench:Play", "params": params}, timing=ONCE)
    assert project.run().jobs["prepare"] == 1
    assert scores(project.results()) == [1]
    assert not list((project.folder / "game").glob("*.so"))
    assert project.run("-n").timed == []
    project.edit("game/rules.pyx", "1", "2")
    assert project.run().jobs["prepare"] == 1
    assert scores(project.results()) == [2]


def test_a_failed_build_is_a_failed_row(project):
    lay_out(project)
    params = {"build": f"{sys.executable} -c 'exit(\"no compiler\")'"}
    results = measure({"workload": "bench:Play", "params": params})
    assert "exited with status 1" in results.summary[0]["reason"]
    assert "no compiler" in results.manifest["cases"][0]["log_tail"]
