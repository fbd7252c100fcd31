"""Each test starts from a copy of one finished run, changes one thing, and counts the jobs."""

import json
import os
import shutil

import pytest
import yaml
from harness import ONCE, ROOT

pytestmark = pytest.mark.slow

FILES = {
    "first.py": """
        import numpy as np
        import helper

        class First:
            @staticmethod
            def make_corpus(seed):
                return {"x": np.random.default_rng(seed).random(4)}
            def __init__(self, corpus, a, b):
                self.x = corpus["x"] * a + b
            def run(self):
                return self.x * helper.FACTOR
    """,
    "helper.py": "FACTOR = 1\n",
    "second.py": """
        import json
        import tiny

        class Second:
            def __init__(self):
                self.level = json.load(open("level.json"))
            def run(self):
                return self.level
    """,
    "level.json": "[1]",
    "assets/native.bin": "1",
    "site-packages/tiny/__init__.py": "",
    "site-packages/tiny-1.0.dist-info/METADATA": "Name: tiny\nVersion: 1.0\n",
}
FIRST = {"name": "first", "workload": "first:First", "params": {"a": 1}, "sweep": {"b": [2]}}
SECOND = {
    "name": "second",
    "workload": "second:Second",
    "params": {"source": [".", "site-packages"], "inputs": "assets"},
}
RENDERING = {"aggregate": 1, "report": 1, "summary": 1}


@pytest.fixture(scope="module")
def finished(shared_project):
    for name, text in FILES.items():
        shared_project.write(name, text)
    shared_project.configure(FIRST, SECOND, timing=ONCE)
    assert shared_project.run().timed == ["first-1-2", "second"]
    return shared_project


@pytest.fixture
def copy(finished, project):
    shutil.copytree(finished.folder, project.folder, dirs_exist_ok=True)
    shutil.rmtree(project.folder / ".snakemake")
    return project


def digests(project):
    return [row["digest"] for row in project.results().summary]


def test_touching_every_file_runs_nothing(copy):
    for path in sorted(copy.folder.rglob("*"), reverse=True):
        os.utime(path)
    assert copy.run().jobs == {"summary": 1}


def test_a_reordered_reformatted_and_retitled_config_times_nothing(copy):
    config = {"title": "Another", "benchmarks": [SECOND, FIRST], "timing": ONCE}
    copy.write("config/config.yaml", json.dumps(yaml.safe_load(yaml.safe_dump(config))))
    assert copy.run().jobs == RENDERING
    assert copy.report().startswith("# Another")


def test_one_more_sweep_value_times_the_new_case(copy):
    copy.configure({**FIRST, "sweep": {"b": [3, 2]}}, SECOND, timing=ONCE)
    run = copy.run()
    assert run.timed == ["first-1-3"]
    assert run.jobs == {"warmup": 1, "measure": 1, "integrity": 1, **RENDERING}


def test_swapped_values_are_another_case(copy):
    copy.configure({**FIRST, "params": {"a": 2}, "sweep": {"b": [1]}}, SECOND, timing=ONCE)
    assert copy.run().timed == ["first-2-1"]


def test_a_helper_edit_of_the_same_size_and_time_is_seen_and_reverting_it_is_free(copy):
    before, helper = digests(copy), copy.folder / "helper.py"
    copy.call("python3", "-m", "compileall", "helper.py")
    stamp = helper.stat().st_mtime_ns
    copy.edit("helper.py", "1", "2")
    os.utime(helper, ns=(stamp, stamp))
    assert copy.run().timed == ["first-1-2"]
    assert digests(copy)[0] != before[0]
    copy.edit("helper.py", "2", "1")
    assert copy.run().jobs == RENDERING
    assert digests(copy) == before


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("site-packages/tiny-1.0.dist-info/METADATA", "Name: tiny\nVersion: 1.1\n", ["second"]),
        ("level.json", "[2]", ["second"]),
        ("assets/new.bin", "1", ["second"]),
        ("helper/__init__.py", "FACTOR = 1\n", ["first-1-2"]),
        ("unrelated.py", "", []),
    ],
    ids=["library", "opened file", "inputs", "shadowing package", "unrelated"],
)
def test_only_cases_that_loaded_something_follow_it(copy, name, text, expected):
    copy.write(name, text)
    assert copy.run("--dry-run").timed == expected


def test_a_template_or_report_code_only_renders_again(copy, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    for part in ("rlbench", "workflow", "profiles", "envs"):
        shutil.copytree(ROOT / part, checkout / part)
    for name, mark in (
        ("workflow/templates/report.md.j2", "Mine"),
        ("rlbench/report/table.py", ""),
    ):
        with (checkout / name).open("a") as file:
            file.write(f"{mark}\n")
        assert copy.run(env={**os.environ, "PYTHONPATH": str(checkout)}).jobs == RENDERING
        assert copy.report().endswith("Mine\n")


def test_a_damaged_record_is_measured_again_on_a_rebuilt_corpus(copy):
    before, cache = digests(copy), copy.folder / "results/cache"
    (corpus,) = cache.glob("corpus/*/1/corpus.npz")
    corpus.write_bytes(corpus.read_bytes()[:-1] + b"x")
    assert copy.run("--dry-run").timed == []
    (record,) = cache.glob("first-*/1/measure.json")
    copy.edit(record, '"seconds": ', '"seconds": 1e-1+')
    run = copy.run()
    assert (run.timed, run.jobs["corpus"]) == (["first-1-2"], 1)
    assert digests(copy) == before


def test_a_deleted_report_is_rendered_again(copy):
    (copy.folder / "results/default/report.md").unlink()
    assert copy.run().jobs == RENDERING


def test_fresh_and_other_speed_settings_measure_again(copy):
    assert copy.run("--fresh", "second", "-n").timed == ["second"]
    assert len(copy.run("-n", env={**os.environ, "XLA_FLAGS": "--x"}).timed) == 2


def test_many_small_cases_share_a_job_and_keep_their_own_entries(project):
    project.write("small.py", "def add(n):\n    return n + 1")
    timing = {"processes": 1, "seconds": 0.02, "warmup": 1}
    for count, jobs in ((10, {"batch": 1}), (11, {"warmup": 1, "measure": 1, "integrity": 1})):
        sweep = {"n": list(range(count))}
        project.configure({"name": "a", "workload": "small:add", "sweep": sweep}, timing=timing)
        assert project.run().jobs == {**jobs, "aggregate": 1, "report": 1, "summary": 1}
        assert [row["deterministic"] for row in project.results().summary] == [True] * count
