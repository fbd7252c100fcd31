"""Folders that releases wrote. Never replace one: a later release must keep opening them."""

import json
import re
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from edited_results import FIXTURES, MANY_CASES
from harness import Stored

import rlbench
from rlbench.cli import main
from rlbench.model.built_in import target_of
from rlbench.publishing.derived import read_results
from rlbench.publishing.folder import CHECKSUMS, checksum_text
from rlbench.report.files import Report
from rlbench.store.migrations import migrated_config

RESULTS, PUBLISHED, FORMAT_2 = (
    FIXTURES / name for name in ("results-v1", "published-v1", "published-v2")
)
# These have what the others lack: a command's episodes, a profile and paired rankings.
WITH_A_COMMAND = {2: FIXTURES / "command-v2", 3: FIXTURES / "command-v3"}
WITH_FINDINGS = FIXTURES / "findings-v3"  # mismatches, doubts, warnings, gates and a failure


def reseal(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != CHECKSUMS)
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in files}
    (folder / CHECKSUMS).write_bytes(checksum_text(contents))


@pytest.mark.parametrize("folder", [RESULTS, PUBLISHED, FORMAT_2], ids=lambda folder: folder.name)
def test_it_opens_whole_and_regenerates(folder, project):
    stored = rlbench.load(folder)
    assert (len(stored.samples), len(stored.summary), len(stored.comparisons)) == (24, 5, 1)
    assert stored.manifest == json.loads((folder / "manifest.json").read_text())
    assert main(["regenerate", str(folder), "--output", "again"]) == 0
    again = rlbench.load("again")
    for name, column in (("summary", "per_second"), ("comparisons", "speedup")):
        assert list(again[name][column]) == pytest.approx(list(stored[name][column]), nan_ok=True)


@pytest.mark.parametrize("folder", [RESULTS, PUBLISHED, MANY_CASES], ids=lambda folder: folder.name)
def test_the_same_samples_give_every_value_that_the_first_release_stored(folder):
    stored, now = Stored.read(folder), Stored.of(read_results(folder))
    for table in ("samples", "summary", "comparisons"):
        for old, new in zip(getattr(stored, table), getattr(now, table), strict=True):
            near = {k: pytest.approx(v, rel=1e-12) for k, v in old.items() if type(v) is float}
            assert new == old | near


def test_format_1_verifies_and_says_what_was_not_checked(capsys):
    assert main(["verify", str(PUBLISHED)]) == 0
    text = capsys.readouterr().out
    assert ("wording was not checked" in text, "7a00b56" in text) == (True, True)


def test_a_number_edited_in_format_1_is_caught_behind_fresh_checksums(project, capsys):
    copy = shutil.copytree(PUBLISHED, project.folder / "copy")
    table = pq.read_table(copy / "comparisons.parquet")
    table = table.set_column(table.column_names.index("low"), "low", pa.array([9.0]))
    pq.write_table(table, copy / "comparisons.parquet")
    reseal(copy)
    assert main(["verify", "copy"]) == 1
    assert "wrong: comparisons.parquet row 0: low is 9.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (None, "# Results of the first release\n\n## Findings\n\n| benchmark | candidate |"),
        (
            "{{ manifest.name }} {{ summary[0].unit }} {{ comparisons[0].candidate }}\n"
            "{% for s in sections %}{{ s.benchmark.name }} {{ s.figures | list | length }} "
            "{{ s.findings | length }} {{ (s.speed | table)[:5] }}{% endfor %}"
            "{{ sections[1].verdicts | table }}{{ sections[1].cost | table }}",
            "first-release steps quick\ncartpole 1 1 \\| bacplanted 2 1 \\| arm| candidate |",
        ),
    ],
    ids=["shipped", "documented names"],
)
def test_format_1_regenerates_aside_with_its_publishers_own_template(project, template, expected):
    copy = shutil.copytree(PUBLISHED, project.folder / "copy")
    if template:
        (copy / "templates/report.md.j2").write_text(template)
        reseal(copy)
    own = ["--template", "copy/templates/report.md.j2"] * bool(template)
    assert main(["regenerate", "copy", *own]) == 0
    assert project.report("copy-regenerated").startswith(expected)
    assert (copy / "report.md").read_bytes() == (PUBLISHED / "report.md").read_bytes()


def test_format_2_gives_its_text_back_beside_the_figures_that_its_release_drew(project, capsys):
    copy = shutil.copytree(FORMAT_2, project.folder / "copy")
    (copy / "report.md").unlink()
    assert main(["regenerate", "copy"]) == main(["verify", "copy"]) == 0
    text = capsys.readouterr().out
    assert ("tables and report follow" in text, "byte for byte" in text) == (True, True)
    assert "NOT CHECKED against the samples, since other code drew them: figures/" in text
    next(copy.glob("figures/*")).write_bytes(b"")
    assert main(["verify", "copy"]) == 1


@pytest.mark.parametrize(("version", "folder"), WITH_A_COMMAND.items())
def test_a_folder_with_a_command_opens_whole(version, folder):
    stored = rlbench.load(folder)
    assert stored.manifest == json.loads((folder / "manifest.json").read_text())
    assert (stored.manifest["format_version"], len(stored.summary)) == (version, 4)
    tables = ["samples", "summary", "comparisons", "episodes", "functions"]
    for name in tables + ["metrics"] * (version > 2):
        table = pq.read_table(folder / f"{name}.parquet")
        assert len(stored[name]) == table.num_rows > 0
        assert set(table.column_names) <= set(stored[name].columns)


@pytest.mark.slow
@pytest.mark.parametrize("folder", [*WITH_A_COMMAND.values(), WITH_FINDINGS], ids=lambda f: f.name)
def test_a_folder_with_a_command_verifies_and_gives_its_own_bytes_back(project, folder):
    shutil.copytree(folder, project.folder / "copy")
    verified = project.rlbench("verify", "copy")
    assert verified.status == 0, verified.text
    assert re.search(r"tables(, report and figures| and report) follow", verified.out)
    assert "byte for byte" in project.rlbench("regenerate", "copy").out


@pytest.mark.slow
def test_figures_drawn_side_by_side_are_those_drawn_in_turn(project):
    assert project.rlbench("regenerate", MANY_CASES, "--output", "again").status == 0
    results = read_results(project.folder / "again")
    in_turn = Report(results).files(results)
    drawn = {name: image for name, image in in_turn.items() if name.endswith(".png")}
    assert (len(drawn), "figures/all--speedup.png" in drawn) == (19, True)
    assert [n for n in drawn if (project.folder / "again" / n).read_bytes() != drawn[n]] == []


def test_old_results_are_published_in_todays_format(project, capsys):
    shutil.copytree(RESULTS, project.folder / "results/old")
    assert main(["publish", "old", "new"]) == main(["verify", "results/published/new"]) == 0
    assert "tables, report and figures follow" in capsys.readouterr().out
    assert rlbench.load("results/published/new").manifest["format_version"] == 3


def test_a_parameter_that_is_named_like_a_column_gets_a_prefix(project, capsys):
    shutil.copytree(RESULTS, project.folder / "results/old")
    project.edit("results/old/manifest.json", '"size"', '"warning_codes"')
    assert main(["publish", "old", "new"]) == 0
    capsys.readouterr()
    main(["export", "results/published/new", "--table", "summary", "--format", "json"])
    exported = json.loads(capsys.readouterr().out)[-1]
    loaded = rlbench.load("results/published/new").summary.iloc[-1]
    assert exported["params.warning_codes"] == loaded["params.warning_codes"] == 500
    assert exported["warning_codes"] == json.loads(loaded["warning_codes"])


@pytest.mark.parametrize(
    ("folder", "cpus", "key"),
    [(PUBLISHED, 1, "args.cpus"), (FORMAT_2, 64, "args.cpus"), (FORMAT_2, 1, "cpus")],
)
def test_a_stored_config_is_migrated_to_measure_the_same(folder, cpus, key):
    manifest = read_results(folder).manifest
    case = replace(manifest.cases[0], benchmark="a", params={"cpus": cpus}, cpus=1)
    old = {"name": "a", "sweep": {"cpus": [cpus]}, "params": {"writable": True}}
    old["compare"] = {"b": {"workload": "rlbench.workloads.cfr.openspiel_baseline:Traversal"}}
    (new,) = migrated_config({"benchmarks": [old]}, replace(manifest, cases=[case]))["benchmarks"]
    assert (new["sweep"], new["params"]) == ({key: [cpus]}, {"args.writable": True})
    assert new["compare"]["b"]["workload"] == target_of("openspiel-traversal")


@pytest.mark.slow
def test_it_can_be_measured_again(project):
    run = project.rlbench("reproduce", PUBLISHED)
    assert (run.status, len(run.timed)) == (0, 4), run.text
    assert "Nothing is contradicted." in run.out
    assert "weaker evidence than a comparison" in run.out
