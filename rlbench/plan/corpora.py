"""Picks the corpus for each arm and seed, so that all that need the same inputs share them."""

from dataclasses import replace
from pathlib import Path

from rlbench.measure.environment import measuring_code
from rlbench.measure.process import arguments_of
from rlbench.model.folders import Corpus
from rlbench.model.keys import key_of, slug
from rlbench.model.records import CorpusInstructions, MadeCorpus
from rlbench.model.specs import CaseSpec, Experiment
from rlbench.plan.artifacts import Artifacts
from rlbench.plan.describe import Signatures
from rlbench.plan.validity import FactChecker
from rlbench.store.files import next_folder, numbered_folders
from rlbench.store.records import try_record
from rlbench.worker.files import file_digest

_OWN = ("args", "device", "threads", "cpus", "inputs")


class Corpora:
    """The corpora that a suite needs, and those of them that are missing."""

    def __init__(
        self, folder: Path, artifacts: Artifacts, signatures: Signatures, checker: FactChecker
    ) -> None:
        self._folder, self._artifacts = folder, artifacts
        self._signatures, self._checker = signatures, checker
        self._chosen: dict[str, Corpus] = {}
        self.to_build: dict[Corpus, CorpusInstructions] = {}

    def for_experiment(self, experiment: Experiment) -> list[dict[int, str]]:
        """Return the corpus folder of each arm and seed."""
        return [
            {
                seed: str(corpus.folder)
                for seed in experiment.seeds(index)
                if (corpus := self._for_arm(experiment, index, seed))
            }
            for index in range(len(experiment.arms))
        ]

    def _for_arm(self, experiment: Experiment, index: int, seed: int) -> Corpus | None:
        is_candidate = index in experiment.candidates
        spec, baseline = (
            self._artifacts.in_work_tree(experiment.arms[i])
            for i in (index, 0 if is_candidate else index)
        )
        if spec.workload == baseline.workload:
            # Arms that differ only in where and how they run get the very same arrays.
            own = {key: getattr(spec, key) for key in _OWN}
            spec = replace(baseline, **own)
        spec = replace(spec, seed=seed)
        instructions = CorpusInstructions(spec, experiment.timing.timeout)
        signature = self._signatures.of(spec)
        if signature is None:  # its own corpus job will find out whether it has one
            return self._choose(instructions, identity=spec)
        if signature.corpus is None:
            borrows = is_candidate and "corpus" in signature.parameters
            return self._for_arm(experiment, 0, seed) if borrows else None
        names, given = signature.corpus.parameters, arguments_of(spec).offered | spec.args
        values = signature.defaults | {name: repr(value) for name, value in given.items()}
        used = {name: value for name, value in values.items() if names is None or name in names}
        # The seed counts even if it is not passed: it also seeds the global generators.
        where = [spec.inputs, spec.import_context(), spec.environ]
        return self._choose(instructions, identity=[signature.corpus.name, used, seed, where])

    def _choose(self, instructions: CorpusInstructions, identity: object) -> Corpus:
        spec = instructions.spec
        key = f"{slug(spec.workload.rpartition(':')[2])}-{key_of([identity, measuring_code()])}"
        if key not in self._chosen:
            candidates = map(Corpus, numbered_folders(self._folder / key))
            corpus = next((found for found in candidates if self._holds(found, spec)), None)
            if corpus is None:
                corpus = Corpus(next_folder(self._folder / key))
                self.to_build[corpus] = instructions
            self._chosen[key] = corpus
        return self._chosen[key]

    def _holds(self, corpus: Corpus, spec: CaseSpec) -> bool:
        made = try_record(corpus.record, MadeCorpus)
        return (
            made is not None
            and made.fault is None
            and self._checker.hold(spec, made.facts)
            and file_digest(corpus.arrays) == made.sha256
        )
