"""The command line of every rule: `STAGE OUTPUT --log LOG`. Each stage imports for itself."""

import argparse
import hashlib
import sys
import traceback
from pathlib import Path

from rlbench.errors import UsageError, in_words
from rlbench.pipeline.signals import end_with_snakemake, supervise
from rlbench.records import DamagedRecordError, read_record, write_atomically, write_record
from rlbench.specs import Attempt, Entry, Order


def prepare(output: Path) -> None:
    from rlbench.pipeline import prepare

    prepare.prepare(output)


def corpus(output: Path) -> None:
    from rlbench.measure.corpus import Corpus, build_corpus

    build_corpus(Corpus(output.parent))


def warmup(output: Path) -> None:
    from rlbench.measure.warmup import warm_up

    warm_up(Attempt(output.parent), int(output.stem.rpartition("-")[2]))


def measure(output: Path) -> None:
    from rlbench.measure import node, sampling

    attempt = Attempt(output.parent)
    (node.measure_on_node if Order.read(attempt).job.on_cluster else sampling.measure)(attempt)


def integrity(output: Path) -> None:
    from rlbench.measure.integrity import check_integrity

    check_integrity(Attempt(output.parent))


def aggregate(output: Path) -> None:
    from rlbench.pipeline.provenance import completed_header
    from rlbench.pipeline.rendering import Rendering
    from rlbench.tables.collect import collect
    from rlbench.tables.results import write_results

    order = read_record(Rendering(output.parent).order)
    attempts = {key: Attempt(Path(folder)) for key, folder in order["attempts"].items()}
    entries = [Entry.from_record(entry) for entry in order["entries"]]
    write_results(collect(entries, attempts, completed_header(order["header"])), output.parent)
    measured = {key: read_record(attempt.measure)["finished"] for key, attempt in attempts.items()}
    write_record(output, {"identity": order["identity"], "measured": measured})


def report(output: Path) -> None:
    from rlbench.pipeline.rendering import Rendering
    from rlbench.report.markdown import render
    from rlbench.report.overview import Overview
    from rlbench.tables.export import as_csv
    from rlbench.tables.results import read_results
    from rlbench.tables.schemas import DERIVED_TABLES
    from rlbench.tables.summarise import exit_status

    rendering, results = Rendering(output.parent), read_results(output.parent)
    tables = [*output.parent.glob("*.parquet"), output.parent / "manifest.json"]
    files = {path.name: path.read_bytes() for path in tables} | render(results)
    for name in DERIVED_TABLES:  # for `snakemake --report`, which cannot show Parquet
        write_atomically(output.parent / f"{name}.csv", as_csv(name, getattr(results, name)))
    rendering.install(files)
    record = {
        **read_record(rendering.tables),
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "text": f"{Overview(results).terminal_text()}\nReport: {rendering.destination}/report.md",
        "exit_status": exit_status(results),
    }
    write_record(output, record)


def summary(report_record: Path) -> int:
    record = read_record(report_record)
    print(f"\n{record['text']}\n", flush=True)
    return record["exit_status"]


def regenerate(folder: Path, template: str) -> int:
    """`folder` is one report, or holds several."""
    from rlbench.publishing import regenerate

    inside = sorted(path.parent for path in folder.glob("[!.]*/manifest.json"))
    folders = inside if inside and not (folder / "manifest.json").exists() else [folder]
    return max(
        regenerate.regenerate(each, Path(template) if template else None) for each in folders
    )


_STAGES = {
    s.__name__: s for s in (prepare, corpus, warmup, measure, integrity, aggregate, report, summary)
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("stage", choices=[*_STAGES, "regenerate"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--template", default="")
    options = parser.parse_args(arguments)
    supervise()
    end_with_snakemake()
    try:
        if options.stage == "regenerate":
            return regenerate(options.path, options.template)
        return _STAGES[options.stage](options.path) or 0
    except (OSError, DamagedRecordError, UsageError) as error:
        if isinstance(error, OSError) and error.errno and not error.filename:
            error.filename = str(options.path.parent)  # a failed write() names no file
        print(f"rlbench: {options.stage} stopped: {in_words(error)}", file=sys.stderr)
        return 1
    except Exception:
        options.log.write_text(traceback.format_exc())
        raise
