"""The corpus stage: seeded inputs, built once and shared."""

from pathlib import Path

from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.failure import Failure
from rlbench.measure.process import arguments_of, ask_once
from rlbench.model.folders import Corpus
from rlbench.model.records import CorpusInstructions, MadeCorpus
from rlbench.store.records import read_record, write_record
from rlbench.worker.messages import MakeCorpus


def run(output: Path) -> None:
    """Have a worker build the corpus, and record its digest or why it failed."""
    corpus = Corpus(output.parent)
    instructions = read_record(corpus.instructions, CorpusInstructions)
    spec, log = instructions.spec, corpus.folder / "worker.log"

    def request(workspace: ArmWorkspace) -> MakeCorpus:
        return MakeCorpus(
            spec.target, arguments_of(spec), spec.inputs, workspace.path_for_workers(corpus.arrays)
        )

    context = spec.import_context()
    try:
        saved = ask_once(spec, request, instructions.timeout, log)
        made = MadeCorpus(saved.facts, context=context, sha256=saved.sha256, digest=saved.digest)
    except Failure as failure:
        made = MadeCorpus(failure.facts, failure.as_fault(log), context=context)
    write_record(output, made)
