"""Folders that releases wrote. Never replace one: a later release must keep opening them."""

import copy
import shutil

import pytest
from harness import ROOT

import rlbench
from rlbench.cli import main
from rlbench.commands.diff import side_by_side
from rlbench.report.differences import Differences
from rlbench.report.markdown import render
from rlbench.tables.results import read_results
from rlbench.tables.summarise import summarise

RESULTS, PUBLISHED = ROOT / "tests/fixtures/results-v1", ROOT / "tests/fixtures/published-v1"


@pytest.mark.parametrize("folder", [RESULTS, PUBLISHED], ids=lambda folder: folder.name)
def test_it_opens_whole_and_its_tables_follow_from_its_samples(folder, project):
    stored = rlbench.load(folder)
    assert (len(stored.samples), len(stored.summary), len(stored.comparisons)) == (24, 5, 1)
    assert main(["regenerate", str(folder), "--output", "again"]) == 0
    again = rlbench.load("again")
    for name, column in (("summary", "per_second"), ("comparisons", "speedup")):
        assert list(again[name][column]) == pytest.approx(list(stored[name][column]), nan_ok=True)


def test_the_published_one_verifies():
    assert main(["verify", str(PUBLISHED)]) == 0


def test_figures_drawn_side_by_side_are_those_drawn_in_turn(project):
    reference = ROOT / "results/published/reference"
    assert project.rlbench("regenerate", reference, "--output", "again").status == 0
    in_turn = render(read_results(project.folder / "again"))
    drawn = {name: image for name, image in in_turn.items() if name.endswith(".png")}
    assert len(drawn) == 18
    assert [n for n in drawn if (project.folder / "again" / n).read_bytes() != drawn[n]] == []


def test_old_results_can_be_published(project):
    shutil.copytree(RESULTS, project.folder / "results/old")
    assert main(["publish", "old", "new"]) == main(["verify", "results/published/new"]) == 0


def test_it_can_be_measured_again(project):
    run = project.rlbench("reproduce", PUBLISHED)
    assert (run.status, len(run.timed)) == (0, 4), run.text
    assert "Nothing is contradicted." in run.out
    assert "weaker evidence than a comparison" in run.out


def altered(factors, elsewhere=()):
    """The fixture with steady rates, times a factor by case; and some cases on another machine."""
    results = read_results(RESULTS)
    manifest = copy.deepcopy(results.manifest)
    ids = [case["case"] for case in manifest["cases"]]
    (machine,) = manifest["machines"].values()
    for index in elsewhere:
        manifest["machines"]["other"] = {**machine, "id": "other"}
        manifest["cases"][index]["machine"] = "other"
    over, time_of = ({"case": case, "per": None} for case in ids[:2])
    manifest["ratios"] = [{"name": "r", "by": {}, "time_of": [time_of], "over": over}]
    samples = [
        {
            **s,
            "seconds": s["count"] / factors.get(ids.index(s["case"]), 1) * (1 + s["process"] / 1e3),
        }
        for s in results.samples
    ]
    return summarise(manifest, samples)


def test_diff_puts_regressions_first():
    differences = Differences(altered({}), altered({0: 2, 1: 0.5, 3: 1.05, 4: 0.25}))
    found = [(pair.change, pair.speed and round(pair.speed[0], 2)) for pair in differences.cases]
    assert found == [
        *[("slower", 0.25), ("slower", 0.5), ("faster", 2.0), ("tie", 1.05)],
        ("not measured", None),
    ]


def test_no_ratio_is_taken_across_machines():
    alone, mixed = altered({1: 7}), altered({1: 7}, elsewhere=[1])
    one, two = (render(results)["report.md"].decode() for results in (alone, mixed))
    assert ("7.0" in one.split("## cartpole")[0], "is fastest" in one, "0.14" in one) == (True,) * 3
    assert ("is fastest" in two, "0.14" in two.split("## Integrity")[0].split("## Ratios")[1]) == (
        False,
    ) * 2
    assert "Its tables mix 2 machines" in two
    assert "timed on another machine" in two
    differences = Differences(altered({}), mixed)
    assert [pair.speed for pair in differences.cases if pair.change == "other machine"] == [None]
    assert "No ratio is taken across machines." in side_by_side(differences)
