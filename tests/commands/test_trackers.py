"""`rlbench export` in the formats that github-action-benchmark and Bencher document."""

import json
from dataclasses import replace

import pytest
from edited_results import MANY_CASES
from harness import Stored

from rlbench.cli import main
from rlbench.publishing.derived import read_results
from rlbench.report.trackers import for_bencher


@pytest.fixture(scope="module")
def rates():
    rows = (row for row in Stored.read(MANY_CASES).summary if row["status"] == "ok")
    return sorted(
        (row["per_second"], row["per_second_low"], row["per_second_high"]) for row in rows
    )


def exported(capsys, form):
    assert main(["export", str(MANY_CASES), "--format", form]) == 0
    return json.loads(capsys.readouterr().out)


def test_github_action_benchmark_gets_every_rate_under_a_name_of_its_own(capsys, rates):
    entries = exported(capsys, "github-action-benchmark")
    assert sorted(entry["value"] for entry in entries) == pytest.approx([row[0] for row in rates])
    assert len({entry["name"] for entry in entries}) == len(entries)
    for entry in entries:
        assert list(entry) == ["name", "unit", "value", "range", "extra"]
        assert entry["unit"].endswith("/s")
        assert float(entry["range"].removeprefix("± ")) > 0


def test_bencher_gets_every_rate_with_its_interval(capsys, rates):
    metrics = [each["throughput"] for each in exported(capsys, "bencher").values()]
    found = sorted((each["value"], each["lower_value"], each["upper_value"]) for each in metrics)
    assert found == [pytest.approx(row) for row in rates]


def test_a_name_fits_benchers_limit_and_does_not_depend_on_the_other_cases():
    results = read_results(MANY_CASES)
    first = results.cases[0]
    alone = for_bencher(replace(results, cases=[first], comparisons=[]))
    assert alone.items() < for_bencher(results).items()
    long = replace(first, notes=replace(first.notes, params={"text": "é" * 2000}))
    (name,) = for_bencher(replace(results, cases=[long], comparisons=[]))
    assert len(name.encode()) <= 1024


def test_a_table_is_refused(capsys):
    assert main(["export", str(MANY_CASES), "--format", "bencher", "--table", "samples"]) == 2
    assert "--table is for csv and json" in capsys.readouterr().err
