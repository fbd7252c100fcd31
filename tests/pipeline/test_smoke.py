"""Plain `snakemake --cores 8` on the checkout's Snakefile."""

import io
import json
import zipfile
from itertools import pairwise

import pandas as pd
import pytest
from harness import BIN, ROOT


def snakemake(project, *arguments):
    return project.call(BIN / "snakemake", "--cores", "8", "-s", ROOT / "Snakefile", *arguments)


@pytest.fixture(scope="module")
def smoke(shared_project):
    shared_project.write("smoke.yaml", (ROOT / "config/smoke.yaml").read_text())
    shared_project.commit()
    run = snakemake(shared_project, "--configfile", "smoke.yaml")
    assert run.status == 0, run.text
    return run


def test_every_stage_runs_and_cases_share_a_corpus(smoke):
    per_case = dict.fromkeys(("warmup", "measure", "integrity"), 4)
    assert smoke.jobs == {"corpus": 1, **per_case, "aggregate": 1, "report": 1, "summary": 1}
    assert "steps/s" in smoke.out
    assert "Report: results/smoke/report.md" in smoke.out


def test_the_terminal_shows_progress_and_findings_in_place_of_the_job_log(smoke):
    steps = [line for line in smoke.err.splitlines() if line.startswith("[")]
    assert [line.split()[0] for line in steps] == [f"[{n}" for n in range(1, 9)]
    assert all(" left] " in line for line in steps[1:])
    assert sum("Measuring cartpole (numpy, num_envs=16)" in line for line in steps) == 1
    assert ("jobid" in smoke.text, len(smoke.text.splitlines()) <= 20) == (False, True)
    assert smoke.out.endswith("Report: results/smoke/report.md\n")


def test_verbose_brings_the_job_log_back(smoke, shared_project):
    run = snakemake(shared_project, "--configfile", "smoke.yaml", "--verbose")
    assert "(Rule: summary)" in run.err


def test_rates_follow_from_the_raw_samples(smoke, shared_project):
    folder = shared_project.folder / "results/smoke"
    summary = pd.read_parquet(folder / "summary.parquet").set_index("case")
    totals = pd.read_parquet(folder / "samples.parquet").groupby(["case", "process"])
    rates = totals["count"].sum() / totals["seconds"].sum()
    for case, row in summary.iterrows():
        assert row.per_second == pytest.approx(rates[case].prod() ** (1 / 3))
        assert row.per_second_low < row.per_second < row.per_second_high
        assert (row.status, row.unit, row.parity, row.deterministic) == ("ok", "steps", "ok", True)
        assert min(row.setup_seconds, row.first_run_seconds, row.peak_rss_bytes) > 0


def test_timed_jobs_never_overlap_any_other_job(smoke, shared_project):
    cases = shared_project.results("smoke").manifest["cases"]
    spans = sorted(case[key] for case in cases for key in ("warmup_span", "measure_span"))
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert "Finished jobid" in smoke.log
    running = {}
    for words in map(str.split, smoke.log.splitlines()):
        if words[:1] == ["Job"] and words[1].rstrip(":").isdigit():
            running[words[1].rstrip(":")] = words[2]
            assert len(running) == 1 or not {"warmup", "measure"} & set(running.values())
        elif words[:2] == ["Finished", "jobid:"]:
            del running[words[2]]


def test_the_manifest_says_what_produced_the_figures(smoke, shared_project):
    manifest = shared_project.results("smoke").manifest
    commit = shared_project.git("rev-parse", "HEAD").strip()
    assert manifest["git"] == {"commit": commit, "dirty": False}
    assert {"numpy", "gymnasium"} <= set(manifest["libraries"])
    assert {"cpu", "gpus", "os"} <= set(*manifest["machines"].values())
    assert manifest["cases"][0]["settings"]["OMP_NUM_THREADS"] == "1"
    assert manifest["config"]["benchmarks"][0]["timing"]["processes"] == 3
    assert str(shared_project.folder) not in json.dumps(manifest, ensure_ascii=False)


def test_the_report_opens_with_findings_and_ends_with_its_command(smoke, shared_project):
    report = shared_project.report("smoke")
    headings = [line[3:] for line in report.splitlines() if line.startswith("## ")]
    warned = any(row["warnings"] != "[]" for row in shared_project.results("smoke").summary)
    assert headings == [
        *("Findings", "cartpole", *["Warnings"] * warned, "Integrity", "Terms"),
        *("Machine", "Reproduce"),
    ]
    assert "snakemake --cores 8 --configfile smoke.yaml" in report
    assert "(figures/cartpole-throughput.png)" in report
    figure = shared_project.folder / "results/smoke/figures/cartpole-throughput.png"
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_a_second_run_only_prints_the_summary(smoke, shared_project):
    again = snakemake(shared_project, "--configfile", "smoke.yaml")
    assert (again.status, again.jobs, again.out) == (0, {"summary": 1}, smoke.out)


def test_snakemakes_own_report_holds_the_figures_and_tables(smoke, shared_project, tmp_path):
    run = snakemake(shared_project, "--configfile", "smoke.yaml", "--report", tmp_path / "r.zip")
    assert run.status == 0, run.text
    with zipfile.ZipFile(tmp_path / "r.zip") as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    figure = shared_project.folder / "results/smoke/figures/cartpole-throughput.png"
    assert files[figure.name] == figure.read_bytes()
    assert len(pd.read_csv(io.BytesIO(files["summary.csv"]))) == 4


def test_a_bad_config_stops_with_one_message_and_no_traceback(project):
    project.configure({"name": "a", "workload": "steps", "params": {"env": "X", "num_env": 4}})
    run = snakemake(project)
    assert run.status == 2
    assert "config/config.yaml:11: benchmarks[a].params.num_env" in run.err
    assert "did you mean 'num_envs'?" in run.err
    assert "Traceback" not in run.text
