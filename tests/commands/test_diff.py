import shutil
from dataclasses import replace

import pytest
from edited_results import FIXTURES, edited

from rlbench.analysis.differences import Differences
from rlbench.cli import main
from rlbench.model.codes import Status
from rlbench.model.manifest import RatioSide, RatioSpec
from rlbench.report.files import Report
from rlbench.report.terminal import Terminal
from rlbench.store.folder import source_files

BACKENDS = {n: {"params": {"backend": name}} for n, name in enumerate(["one", "two", "absent"])}


def diff(project, capsys, old, new):
    for name, results in (("old", old), ("new", new)):
        (project.folder / name).mkdir()
        for file, content in source_files(results.manifest, results.samples).items():
            (project.folder / name / file).write_bytes(content)
    assert main(["diff", "old", "new"]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_regressions_come_first():
    differences = Differences(edited(), edited({0: 2, 1: 0.5, 3: 1.05, 4: 0.25}))
    found = [(pair.change, pair.speed and round(pair.speed.value, 2)) for pair in differences.cases]
    assert found == [
        *[("slower", 0.25), ("slower", 0.5), ("faster", 2.0), ("tie", 1.05)],
        ("not measured", None),
    ]


def test_it_names_the_verdicts_and_rankings_that_turned(project, capsys):
    old, new = edited({0: 2, 4: 2}, BACKENDS), edited({1: 2, 3: 2}, BACKENDS)
    lines = diff(project, capsys, old, new)
    assert lines[5].startswith("cartpole (one) slower same 1.999 steps/s 1.000 steps/s 0.500×")
    assert "cartpole contradicted one 0 of 1 pairs keep their order; two now beats one" in lines
    assert any(line.startswith("planted (quick) contradicted faster, 2.0") for line in lines)
    assert {"Verdicts: 1 contradicted.", "Rankings: 1 contradicted."} <= set(lines)


def test_a_case_that_now_fails_leads(project, capsys):
    lines = diff(project, capsys, edited(), edited({0: 0.1}, {4: {"status": Status.FAILED}}))
    assert lines[5].startswith("planted (quick) now fails")


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ({}, "differ"),
        ({"digest_version": 2}, "not comparable"),
        ({"workload_version": 2}, "not comparable"),
    ],
)
def test_digests_of_other_versions_are_not_called_different(versions, expected):
    old = edited()
    changed = {"integrity": replace(old.cases[0].integrity, digest="0"), **versions}
    found = Differences(old, edited(notes={0: changed, 1: versions})).cases
    assert {pair.old.id: pair.digests for pair in found if pair.old in old.cases[:2]} == {
        old.cases[0].id: expected,
        old.cases[1].id: "same",
    }


def test_it_takes_both_formats_and_refuses_what_is_neither(project, capsys):
    shutil.copytree(FIXTURES / "published-v2", "new")
    assert main(["diff", str(FIXTURES / "results-v1"), "new"]) == 0
    assert "Digests: 4 same." in capsys.readouterr().out
    assert main(["diff", "new", "."]) == 2
    assert "has no manifest.json" in capsys.readouterr().err


def test_no_ratio_is_taken_across_machines():
    alone = edited({1: 7}, BACKENDS)
    over, time_of = (RatioSide(case.id, None) for case in alone.cases[:2])
    (machine,) = alone.manifest.machines.values()
    manifest = {
        "ratios": [RatioSpec("r", {}, [time_of], over)],
        "machines": {machine.id: machine, "other": replace(machine, id="other")},
    }
    alone = edited({1: 7}, BACKENDS, **manifest)
    mixed = edited({1: 7}, {**BACKENDS, 1: {**BACKENDS[1], "machine": "other"}}, **manifest)
    one, two = (Report(results).files(results)["report.md"].decode() for results in (alone, mixed))
    assert all(
        text in one.split("## cartpole")[0]
        for text in ("7.00× one", "fastest", "0.1447×, unpaired")
    )
    assert ("fastest" in two, "0.14" in two.split("## Ratios")[1].split("##")[0]) == (False, False)
    assert "Its tables mix 2 machines" in two
    assert "timed on another machine" in two
    differences = Differences(edited(notes=BACKENDS), mixed)
    assert [pair.speed for pair in differences.cases if pair.change == "other machine"] == [None]
    assert "No ratio is taken across machines." in Terminal().side_by_side(differences, "a", "b")


def test_rates_of_two_definitions_get_no_ratio(project, capsys):
    lines = diff(project, capsys, edited(), edited({0: 2}, {0: {"rate_version": 2}}))
    assert any("other definition" in line and "×" not in line for line in lines)
    assert any(line.startswith("The two folders define a command's rate") for line in lines)
