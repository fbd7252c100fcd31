"""The steps of action.yml, in a shallow clone of a pull request's merge."""

import os
import sys

import pytest
import yaml
from harness import ROOT, Project, require_micromamba

STEPS = {
    s.get("name"): s for s in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
}
# It has one comment, once that has been posted.
GH = """#!/bin/sh
echo "$@" >> "$RUNNER_TEMP/calls"
case "$*" in *--paginate*) ! grep -q POST "$RUNNER_TEMP/calls" || echo 42 ;; esac
"""


def test_no_input_is_written_into_a_script():
    assert [name for name, step in STEPS.items() if "${{" in step.get("run", "")] == []


@pytest.mark.slow
def test_actionlint_accepts_the_manuals_workflow_with_it(project, tmp_path_factory):
    require_micromamba()
    home = tmp_path_factory.mktemp("lint") / "env"
    create = "micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "actionlint"
    assert project.call(*create).status == 0
    workflow = (ROOT / "docs/guide/gate.md").read_text().split("```yaml\n")[1].split("```")[0]
    project.write(".github/workflows/speed.yml", workflow.replace("OWNER/rlbench@COMMIT", "./ours"))
    project.write("ours/action.yml", (ROOT / "action.yml").read_text())
    project.commit()
    run = project.call(home / "bin/actionlint")
    assert run.status == 0, run.text


@pytest.mark.slow
def test_it_stops_a_pull_request_and_updates_one_comment(tmp_path):
    origin, clone, temp = (Project(tmp_path / name) for name in ("origin", "clone", "temp"))
    origin.write("score.sh", "echo 1 > score")
    origin.commit()
    origin.git("checkout", "--quiet", "-b", "change")
    origin.write("score.sh", "echo 2 > score")
    origin.commit()
    origin.git("checkout", "--quiet", "-b", "merge", "main")
    origin.git("merge", "--quiet", "--no-ff", "--no-edit", "change")
    origin.git("clone", "--quiet", "--depth=1", origin.folder.as_uri(), clone.folder)
    temp.write("bin/gh", GH).chmod(0o755)
    env = os.environ | {
        "PATH": f"{temp.folder}/bin:{os.environ['PATH']}",
        "RUNNER_TEMP": str(temp.folder),
        "PIP_COMPILE": "0",  # most of what is installed is never imported here
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_SHA": origin.git("rev-parse", "merge").strip(),
        "GITHUB_OUTPUT": str(temp.folder / "output"),
        "GITHUB_STEP_SUMMARY": str(temp.folder / "page"),
        "GITHUB_REPOSITORY": "lab/agent",
    }

    def step(name, **values):
        assert values.keys() == STEPS[name].get("env", {}).keys()
        return clone.call("bash", "-eo", "pipefail", "-c", STEPS[name]["run"], env=env | values)

    run = step("Install rlbench apart from the project", PYTHON=os.path.realpath(sys.executable))
    assert run.status == 0, run.text
    ours = temp.folder / "rlbench/bin"
    libraries = clone.call(ours / "patchelf", "--print-rpath", ours / "python").out.strip()
    assert os.path.samefile(libraries, f"{sys.base_prefix}/lib")
    for base in ("", "main"):
        assert step("Fetch the base", BASE=base, EVENTS_BASE="").status == 0
    (commit,) = {line.split("=")[1] for line in (temp.folder / "output").read_text().split()}
    assert origin.git("rev-parse", "main").startswith(commit)
    flags = "--result score --timing.max-processes 3 --environ.X '$(touch hacked); b'"
    run = step(
        "Compare", COMMAND="sh score.sh $(touch hacked)", COMMIT=commit, MARGIN="1.1", FLAGS=flags
    )
    assert (run.status != 0, "not-slower FAILED" in run.out) == (True, True), run.text
    assert step("Show the summary").status == 0
    assert "score" in (temp.folder / "page").read_text()
    for _ in range(2):
        assert step("Comment", GH_TOKEN="", NAME="a --> b", NUMBER="7").status == 0
    calls = (temp.folder / "calls").read_text()
    assert (calls.count("POST repos/lab/agent/issues/7/"), calls.count("PATCH")) == (1, 1)
    assert clone.git("status", "--porcelain") == ""
