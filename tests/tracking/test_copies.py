"""Under `revision` or `build` the program runs in the copy, however it finds its files."""

import json

import pytest
from harness import BRIEF, Project, by_param, carry_out, measure, plan_here

from rlbench.config.source import read_source
from rlbench.model.codes import Stage

IGNORED = "results/\n.snakemake/\n*.so\nweights/\n"
BENCH = """
    import ctypes, glob, multiprocessing, os, pathlib, runpy, subprocess, sys

    HERE, WORK_TREE = pathlib.Path(__file__).resolve().parent, "{folder}"

    def printed_by(*words):
        return int(subprocess.check_output(words))

    def in_child():
        import train
        return train.size

    READERS = {{
        "relative": lambda path: open("size.txt").read(),
        "beside": lambda path: (HERE / "size.txt").read_text(),
        "absolute": lambda path: open(WORK_TREE + "/size.txt").read(),
        "parameter": lambda path: printed_by("sh", "-c", f"cat < {{path}}"),
        "library": lambda path: ctypes.CDLL(WORK_TREE + "/native.so").size(),
        "run_path": lambda path: runpy.run_path("train.py")["size"],
        "run_module": lambda path: runpy.run_module("train")["size"],
        "subprocess": lambda path: printed_by(sys.executable, "-m", "train"),
        "script": lambda path: printed_by(sys.executable, WORK_TREE + "/train.py"),
        "spawn": lambda path: multiprocessing.get_context("spawn").Pool(1).apply(in_child),
        "glob": lambda path: len(glob.glob("levels/*.txt")),
        "above": lambda path: int(open("../above.txt").read()) * in_child(),
        "new data": lambda path: int(open("new.txt").read()) * in_child(),
        "ignored data": lambda path: printed_by("cat", "weights/one") * in_child(),
    }}

    class Sized:
        def __init__(self, how, path=None):
            self.size = int(READERS[how](path))

        def run(self):
            return self.size

        def metrics(self, outputs):
            return {{"size": outputs}}
"""


@pytest.fixture
def inner(project, monkeypatch):
    """A project with room beside it."""
    inner = Project(project.folder / "inner")
    inner.write(".gitignore", IGNORED)
    monkeypatch.chdir(inner.folder)
    return inner


def set_size(project, size):
    project.write("size.txt", str(size))
    project.write(f"levels/{size}.txt", "")
    project.write("native.c", f"int size(void) {{ return {size}; }}")
    project.write("train.py", f"size = {size}\nif __name__ == '__main__':\n    print(size)")


def sizes(results):
    assert [row["reason"] for row in results.summary if row["reason"]] == []
    return [json.loads(row["metrics"])["size"] for row in results.summary]


def builds(plan):
    return sum(task.stage == Stage.PREPARE for task in plan.tasks.values())


@pytest.mark.slow
@pytest.mark.usefixtures("kind")
def test_a_revision_reads_its_own_files_and_borrows_only_data(project, inner):
    set_size(inner, 1)
    inner.commit()
    set_size(inner, 2)
    for name in ("../above.txt", "new.txt", "weights/one"):
        inner.write(name, "1")
    inner.write("bench.py", BENCH.format(folder=inner.folder))
    build = "cc -shared -fPIC native.c -o native.so"
    inner.call("sh", "-c", build)
    ways = [
        "relative",
        "beside",
        "absolute",
        "run_path",
        "run_module",
        "subprocess",
        "script",
        "spawn",
        "glob",
        "above",
    ]
    cases = [{"how": how} for how in [*ways, "new data", "ignored data"]]
    cases += [{"how": "parameter", "path": str(inner.folder / "size.txt")}]
    cases += [{"how": "library", "build": build}]
    benchmark = {"workload": "bench:Sized", "params": {"revision": "main"}, "cases": cases}
    results = carry_out(plan_here(benchmark))
    assert sizes(results) == [1] * len(cases)
    assert all(row["deterministic"] for row in results.summary)  # so the timed processes agree
    assert {row["commit"] for row in results.summary} == {inner.git("rev-parse", "main").strip()}
    notes = {case["params"]["how"]: case.get("borrowed") for case in results.manifest["cases"]}
    borrowed = {how: names for how, names in notes.items() if names}
    assert borrowed == {"new data": ["new.txt"], "ignored data": ["weights/one"]}

    inner.write("weights/one", "3")
    plan = plan_here(benchmark)
    assert len(plan.unfinished) == 1
    assert json.loads(by_param(carry_out(plan).summary, "how")["ignored data"]["metrics"]) == {
        "size": 3
    }


def test_a_library_that_the_revision_lacks_never_comes_from_the_work_tree(inner):
    set_size(inner, 1)
    inner.commit()
    inner.call("sh", "-c", "cc -shared -fPIC native.c -o native.so")
    inner.write("bench.py", BENCH.format(folder=inner.folder))
    params = {"how": "library", "revision": "main"}
    (row,) = measure({"workload": "bench:Sized", "params": params}, timing=BRIEF).summary
    assert "native.so: cannot open shared object file" in row["reason"]


@pytest.mark.parametrize("definition", ["def size():\n    return {}", "size = lambda: {}"])
def test_a_timed_function_comes_from_the_revision(inner, definition):
    inner.write("mine.py", definition.format(1))
    inner.commit()
    inner.write("mine.py", definition.format(2))
    benchmark = {"workload": "mine:size", "compare": {"main": {"revision": "main"}, "mine": {}}}
    (row,) = measure(benchmark, timing=BRIEF).comparisons
    assert row["verdict"] == "mismatch"
    assert json.loads(row["difference"])["expected"] == "1"


@pytest.mark.slow
def test_the_report_names_the_commit_and_what_was_borrowed(inner):
    set_size(inner, 1)
    inner.commit()
    inner.write("new.txt", "1")
    inner.write("bench.py", BENCH.format(folder=inner.folder))
    params = {"how": "new data", "revision": "main"}
    inner.configure({"name": "a", "workload": "bench:Sized", "params": params}, timing=BRIEF)
    inner.run()
    assert "since the revision or build lacks them: new.txt." in inner.report()
    inner.git("commit", "--quiet", "--allow-empty", "--message=the same content")
    assert inner.run().timed == []
    assert f"ran commit {inner.git('rev-parse', 'main').strip()}." in inner.report()


@pytest.mark.parametrize("typed", ["0123456", "12345e6", "1234567", "0e12345", "1.10"])
def test_a_revision_stays_the_text_that_was_typed(project, typed):
    path = project.write(
        "c.yaml",
        f"""
        benchmarks:
          - params: {{revision: {typed}, env_kwargs: {{revision: 2}}}}
            sweep: {{revision: [{typed}]}}
            compare: {{old: {{revision: {typed}}}}}
        """,
    )
    assert read_source([path]).values["benchmarks"][0] == {
        "params": {"revision": typed, "env_kwargs": {"revision": 2}},
        "sweep": {"revision": [typed]},
        "compare": {"old": {"revision": typed}},
    }


BUILT = """
    import ctypes, scale

    class Sized:
        def run(self):
            return ctypes.CDLL("./native.so").size() * scale.SCALE

        def metrics(self, outputs):
            return {"size": outputs}
"""


@pytest.mark.slow
def test_a_build_runs_again_only_when_what_it_read_has_changed(inner):
    count = inner.folder.parent / "count"
    inner.write("bench.py", BUILT)
    inner.write("scale.py", "SCALE = 1")
    inner.write("native.c", "int size(void) { return SIZE; }")
    inner.write("parts/a.part", "")
    inner.commit()
    build = (
        f"echo >> {count}; cat parts/*.part; "
        "cc -g -shared -fPIC -DSIZE=$(cat size.flag || echo 1) native.c -o native.so"
    )
    count.touch()
    benchmark = {"workload": "bench:Sized", "params": {"build": build, "writable": str(count)}}

    def size_and_builds(**params):
        plan = plan_here(benchmark | {"params": benchmark["params"] | params})
        inner.write("run.log", f"{count.exists() and count.read_text()} written while we run")
        return sizes(carry_out(plan))[0], len(count.read_text())

    inner.write("run.log", "")
    assert size_and_builds() == (1, 1)
    inner.write("notes.txt", "")
    assert plan_here(benchmark).tasks == {}
    inner.write("scale.py", "SCALE = 10")
    assert size_and_builds() == (10, 1)
    assert size_and_builds(revision="main") == (1, 1)  # its C is the same
    inner.write("size.flag", "2")
    assert size_and_builds() == (20, 2)
    inner.write("parts/b.part", "")
    assert builds(plan_here(benchmark)) == 1


def test_outputs_that_lead_back_to_their_copy_are_not_given_to_another(inner):
    inner.write("mine.py", "def size():\n    return open(open('where').read().strip()).read()")
    inner.write("size.txt", "1")
    inner.commit()
    inner.write("size.txt", "2")
    params = {"build": "echo $(pwd -P)/size.txt > where"}
    arms = {"main": {"revision": "main"}, "mine": {}}
    (row,) = carry_out(
        plan_here({"workload": "mine:size", "params": params, "compare": arms})
    ).comparisons
    assert row["verdict"] == "mismatch"


SETUP = """
    from Cython.Build import cythonize
    from setuptools import Extension, setup

    rules = Extension("rules", ["rules.pyx"], include_dirs=["engine", "linked"])
    setup(name="game", py_modules=[], ext_modules=cythonize([rules]))
"""
RULES = """
    cdef extern from "engine.h":
        int ENGINE
    cdef extern from "linked.h":
        int LINKED

    def score():
        return ENGINE + LINKED
"""
PLAY = """
    import rules

    class Play:
        def run(self):
            return rules.score()

        def metrics(self, outputs):
            return {"size": outputs}
"""


@pytest.mark.slow
def test_a_cython_extension_with_a_submodule_and_a_linked_folder(project, inner):
    engine = Project(project.folder / "engine")
    engine.write("engine.h", "#define ENGINE 1")
    engine.commit()
    project.write("outside/linked.h", "#define LINKED 10")
    (inner.folder / "linked").symlink_to("../outside")
    for name, text in {"setup.py": SETUP, "rules.pyx": RULES, "bench.py": PLAY}.items():
        inner.write(name, text)
    inner.commit()
    inner.git("-c", "protocol.file.allow=always", "submodule", "add", "../engine", "engine")
    inner.commit()
    inner.write("engine/engine.h", "#define ENGINE 2")
    params = {"build": "python setup.py build_ext --inplace", "environ": {"CFLAGS": "-O0"}}
    arms = {"main": {"revision": "main"}, "mine": {}}
    benchmark = {"name": "a", "workload": "bench:Play", "params": params, "compare": arms}
    inner.configure(benchmark | {"outputs": "ignore"}, timing=BRIEF)
    with inner.started() as process:  # which writes run.log in the project
        assert process.wait(300) == 0
    assert sizes(inner.results()) == [11, 12]
    assert inner.run().jobs == {"summary": 1}

    project.write("outside/linked.h", "#define LINKED 20")
    assert "Measuring a again: what its build reads changed." in inner.run().err
    assert sizes(inner.results()) == [21, 22]
    assert not list(inner.folder.glob("*.so"))
