"""The aggregate stage: a suite's records as its samples table and its manifest."""

import contextlib
from dataclasses import replace
from pathlib import Path

from rlbench.analysis.collect import collect
from rlbench.analysis.differences import has_the_same_samples, since_last_run
from rlbench.analysis.summarise import summarise
from rlbench.model.folders import Attempt, Rendering
from rlbench.model.manifest import Manifest, SinceLastRun, SuiteInstructions
from rlbench.model.records import Aggregated
from rlbench.model.results import Samples
from rlbench.plan.provenance import completed_header
from rlbench.store.files import write_together
from rlbench.store.folder import (
    ResultsError,
    expecting_damage,
    read_manifest,
    read_sources,
    source_files,
)
from rlbench.store.records import read_record, write_record


def _news(last: Path, manifest: Manifest, samples: Samples) -> SinceLastRun | None:
    """Compare with the report in `last`, if there is one that can be read."""
    with contextlib.suppress(ResultsError), expecting_damage():
        if has_the_same_samples(before := read_manifest(last), manifest):
            news, cases = before.since_last_run, {notes.case for notes in manifest.cases}
            return news if news and all(each.case in cases for each in news.moved) else None
        return since_last_run(summarise(*read_sources(last)), summarise(manifest, samples))
    return None


def run(output: Path) -> None:
    """Write the samples and the manifest into the folder that holds `output`."""
    rendering = Rendering(output.parent)
    suite = read_record(rendering.instructions, SuiteInstructions)
    attempts = {key: Attempt(Path(folder)) for key, folder in suite.attempts.items()}
    manifest, samples = collect(suite.combinations, attempts, completed_header(suite.header))
    manifest = replace(manifest, since_last_run=_news(rendering.destination, manifest, samples))
    files = source_files(manifest, samples)
    write_together({rendering.folder / name: content for name, content in files.items()})
    finished = {notes.case: notes.measure_span[1] for notes in manifest.cases}
    measured = {each.experiment.key: finished[each.cases[0].id] for each in suite.combinations}
    write_record(output, Aggregated(suite.identity, measured))
