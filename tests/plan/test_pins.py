"""Arms that ask for different versions of a library."""

import json

import pytest
from harness import carry_out, plan_here
from scripts import PYTHON, benchmark

from rlbench.plan.pins import pins_of, untried_pins
from rlbench.report.overview import Overview
from rlbench.report.wording import Wording
from rlbench.workspace.sources.git import ProjectFiles

ARMS = {"main": {"revision": "main"}, "mine": {}}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("requirements.txt", "\ufeffAle_Py[x] >= 0.9, <1  # old: ale-py==2\r\n", ">=0.9,<1"),
        (
            "requirements/dev.txt",
            "ale-py @ git+https://a.example/b@1",
            "@git+https://a.example/b@1",
        ),
        ("pyproject.toml", 'version = "1"\ndependencies = ["ale-py==0.9"]', "==0.9"),
        ("environment.yml", "dependencies:\n  - ale-py=0.9=h12_0", "==0.9.*"),
        ("uv.lock", '[[package]]\nname = "ale-py"\nversion = "0.9"', "==0.9"),
    ],
)
def test_pins_are_read_from_the_usual_files(project, name, text, expected):
    project.write(name, text)
    assert pins_of(ProjectFiles(), ["."]) == {"ale-py": [expected]}


@pytest.mark.parametrize(
    ("old", "new", "used", "is_doubted"),
    [("==1", "==2", "2", True), (">=1", ">=2", "2", False), ("==1", "==2", "1", False)],
    ids=["one version served both", "it suits both", "each had its own"],
)
def test_only_a_pin_that_was_not_tried_counts(old, new, used, is_doubted):
    assert bool(untried_pins({"a": [old]}, {"a": [new]}, {"a": used}, {"a": "2"})) == is_doubted


def test_a_moved_pin_is_a_doubt_that_needs_no_new_timing(project):
    project.write("train.py", "import yaml")
    project.write("requirements.txt", "PyYAML==3.1\nunused==1")
    project.write(".gitignore", "results")
    project.commit()
    project.write("requirements.txt", "PyYAML==3.1\nunused==2")
    pair = benchmark(f"{PYTHON} train.py", compare=ARMS)
    assert carry_out(plan_here(pair)).comparisons[0]["doubts"] == "[]"
    project.write("requirements.txt", "PyYAML>=6")
    plan = plan_here(pair)
    assert plan.tasks == {}
    results = carry_out(plan)
    assert json.loads(results.comparisons[0]["doubts"]) == ["other-requirements"]
    (finding,) = Overview(results.typed).headlines
    assert "main asks for pyyaml ==3.1 and mine for >=6" in Wording().phrase(
        "findings", "sentence", finding
    )


def test_each_arm_gets_a_python_from_its_own_requirements(project):
    project.write("requirements.txt", "-r base.txt")
    project.write("base.txt", "iniconfig==2.0.0")
    project.commit()

    def files_to_install():
        plan = plan_here(benchmark("python -V", {"python": "requirements.txt"}, compare=ARMS))
        return [each.requirements for each in plan.artifacts.to_make.values() if each.requirements]

    assert len(files_to_install()) == 1
    project.write("base.txt", "iniconfig==2.1.0")
    of_main, of_mine = files_to_install()
    assert (of_main.endswith("product/project/requirements.txt"), of_mine) == (
        True,
        "requirements.txt",
    )
