"""Stored results with other numbers in them, for tests of what is concluded and said."""

from dataclasses import replace

from harness import ROOT

from rlbench.analysis.summarise import summarise
from rlbench.model.observations import Process
from rlbench.store.folder import read_sources

FIXTURES = ROOT / "tests/fixtures"
MANY_CASES = FIXTURES / "many-cases-v1"


def edited(rates=None, notes=None, sample=lambda found, index: found, **manifest_fields):
    """The first release's five cases with steady rates. `rates` and `notes` are by case number."""
    manifest, samples = read_sources(FIXTURES / "results-v1")
    cases = [replace(case, **(notes or {}).get(n, {})) for n, case in enumerate(manifest.cases)]
    for number, case in enumerate(cases):
        rate = (rates or {}).get(number, 1)
        samples[case.case] = [
            Process(
                process.seed,
                [
                    sample(replace(each, seconds=each.count / rate * (1 + p / 1e3)), index)
                    for index, each in enumerate(process.samples * 2)
                ],
            )
            for p, process in enumerate(samples.get(case.case, []))
        ]
    return summarise(replace(manifest, cases=cases, **manifest_fields), samples)
