"""Starting an arm's workload: the steps that a warm-up and a timed process have in common."""

import contextlib
import uuid
from dataclasses import replace
from pathlib import Path

from rlbench.measure.arm_workspace import ArmWorkspace
from rlbench.measure.changed_lines import statements_to_trace
from rlbench.measure.failure import Failure
from rlbench.measure.machine import cpu_count
from rlbench.measure.process import Worker, arguments_of
from rlbench.measure.runner import runner_of
from rlbench.model.codes import Fact, Status
from rlbench.model.cut import Cut
from rlbench.model.folders import Attempt, Corpus
from rlbench.model.metrics import COMPILE
from rlbench.model.observations import Facts
from rlbench.model.records import Fault, Instructions, MadeCorpus, Warmup, WarmupResult
from rlbench.store.records import read_record, try_record
from rlbench.worker import messages as m
from rlbench.worker.profiling import Profiling
from rlbench.worker.tracking.facts import CHANGED_IN_USE, parts_of

_CONTENTS = (Fact.FILE, Fact.INPUTS, Fact.LARGE_FILE, Fact.PROGRAM)
# These the program's own outputs may change.
_NAMES = (Fact.EXISTS, Fact.LISTING, Fact.GLOB, Fact.PROJECT)


class Arm(contextlib.ExitStack):
    """Starts workers for one case, and makes the requests that every timed stage needs.

    Leaving its context removes its workspace.
    """

    def __init__(
        self,
        attempt: Attempt,
        instructions: Instructions,
        index: int,
        cpus: list[int],
        warm: WarmupResult | None = None,
    ) -> None:
        """Every stage after the warm-up passes what that has found, as `warm`."""
        super().__init__()
        self._needs = warm.workspace if warm else None
        self._workspace: ArmWorkspace | None = None
        self.index = index
        self.job = 0  # among those that time its seeds side by side
        self.spec = instructions.experiment.arms[index]
        self.log = attempt.worker_log(index)
        self.timeout = instructions.experiment.timing.timeout
        self.has_fresh_inputs = instructions.experiment.timing.fresh_inputs
        self.emptied_caches = tuple(warm.emptied_caches or ()) if warm else ()  # before each run
        self.plan = warm.script.plan() if warm and warm.script else None
        self.facts: Facts = {}
        self.corpora: dict[int, MadeCorpus] = {}  # by seed, those that it was given
        self.seeds_used = warm.seeds_used if warm else []
        self.next_fresh_seed: int | None = None  # None: the first that it has not used
        self._seeds_per_run = 1
        self._attempt, self._instructions, self._cpus = attempt, instructions, cpus

    @property
    def cpus(self) -> list[int]:
        """The CPUs that this arm's workers are pinned to."""
        return self._cpus[: cpu_count(self.spec)]

    @property
    def workspace(self) -> ArmWorkspace:
        """Return the arm's workspace, which is made when it is first needed."""
        if self._workspace is None:
            workspace = ArmWorkspace(
                self.spec, self._attempt.folder, self.index, self._needs, job=self.job
            )
            self._workspace = self.enter_context(workspace)
        return self._workspace

    @property
    def starts_cold(self) -> bool:
        """A gate on compiling needs an interval, so each process then has empty caches."""
        return COMPILE in (self._instructions.experiment.criteria.at_most or ())

    def twin(self) -> "Arm":
        """Return the same arm with a workspace of its own, so that the two can run together."""
        twin = Arm(self._attempt, self._instructions, self.index, self._cpus)
        twin._needs, twin.plan, twin.job = self._needs, self.plan, -1 - self.job
        return twin

    def require_room(self) -> None:
        """Raises a Failure if this is not a machine that the case can run on."""
        wanted, experiment = cpu_count(self.spec), self._instructions.experiment
        if experiment.placing and not experiment.site:
            reason = (
                f"the target {experiment.target!r} is on a cluster; run with a cluster's --profile"
            )
            raise Failure(reason, Status.SKIPPED, {})
        if wanted > len(self._cpus):
            reason = f"needs {wanted} CPUs, and this machine offers {len(self._cpus)}"
            raise Failure(reason, Status.SKIPPED, {})

    def start(self, is_watched: bool, needs_hooks: bool = False) -> Worker:
        """Start a worker, in which nothing is built yet."""
        self.require_room()
        cache = self._attempt.compile_cache(self.index)
        if self.starts_cold and not is_watched:
            cache /= uuid.uuid4().hex
        return Worker(
            self.spec,
            self.log,
            cache,
            is_watched=is_watched,
            needs_hooks=needs_hooks,
            workspace=self.workspace,
        )

    def _corpus(self, seed: int) -> m.StoredArrays | None:
        folder = self._instructions.corpora[self.index].get(seed)
        if folder is None:
            return None
        corpus = Corpus(Path(folder))
        self.corpora[seed] = made = read_record(corpus.record, MadeCorpus)
        if made.fault:
            raise Failure(made.fault.reason, made.fault.status, {}, made.fault.log)
        if not made.sha256:
            return None
        return m.StoredArrays(self.workspace.path_for_workers(corpus.arrays), made.sha256)

    def set_up(
        self,
        worker: Worker,
        seed: int,
        hides_a_gpu: bool = False,
        profiling: Profiling | None = None,
    ) -> m.Built:
        """Have the worker build the workload with this seed."""
        arguments, corpus = replace(arguments_of(self.spec), seed=seed), self._corpus(seed)
        kept = self._attempt.reference(self.index, seed)
        reference = self.workspace.path_for_workers(kept) if self.plan and kept.exists() else None
        request = m.SetUp(
            self.spec,
            arguments,
            self.cpus,
            corpus,
            hides_a_gpu,
            profiling,
            self.plan,
            reference,
            self._instructions.experiment.measures,
        )
        built = worker.ask(request, self.timeout)
        self._use_seeds(built.lowest_seed, built.highest_seed)
        self._seeds_per_run = built.highest_seed - seed + 1
        return built

    def reference_run(self, worker: Worker, path: Path) -> m.KeptOutputs:
        """Have the worker make a first run, and keep its outputs."""
        experiment = self._instructions.experiment
        keep_in = m.OutputsFile(
            self.workspace.path_for_workers(path), experiment.criteria.kept_bytes
        )
        is_compared = bool(experiment.candidates) and experiment.criteria.compares_values
        only_looks = bool(experiment.looks_first or experiment.criteria.only_checks)
        may_be_cut = experiment.candidates and runner_of(self.spec).may_be_cut(self.spec)
        is_traced = may_be_cut and not (only_looks or self.plan)
        traced = statements_to_trace(experiment.arms, self.index) if is_traced else []
        request = m.ReferenceRun(keep_in, is_compared, only_looks, self._auto_cut(), tuple(traced))
        return worker.ask(request, self.timeout)

    def _auto_cut(self) -> Cut | None:
        """Under `max_steps: auto`, a warm-up takes the baseline's cut, or else searches for one."""
        experiment = self._instructions.experiment
        finds_its_cut = runner_of(self.spec).finds_its_cut
        if self.plan or not finds_its_cut(self.spec):
            return None
        if self.index and finds_its_cut(experiment.arms[0]):
            baseline = try_record(self._attempt.warmup(0), Warmup)
            if baseline and baseline.found and baseline.found.script:
                return Cut(baseline.found.script.max_steps)
        # A rough answer needs few processes, and then one more narrows it most.
        rules = experiment.criteria
        starts = 0.5 if rules.same_within and not (rules.require or rules.at_most) else 1.0
        seconds = min(experiment.timing.max_seconds, self.timeout) / 2
        return Cut(search_seconds=seconds, starts=0.0 if experiment.looks_first else starts)

    def _use_seeds(self, low: int, high: int) -> None:
        limit = self._instructions.seed_limit
        if low < 0 or high >= limit:
            raise Failure(
                f"refused: it would use seeds {low:,} to {high:,}, and only 0 to "
                f"{limit - 1:,} lie below seed_limit; lower `seed`"
            )
        self.seeds_used = [min([low, *self.seeds_used]), max([high, *self.seeds_used])]

    def has_seeds_for(self, runs: int) -> bool:
        """Whether enough unused seeds for so many runs lie below `seed_limit`."""
        return self.seeds_used[-1] + runs * self._seeds_per_run < self._instructions.seed_limit

    def with_fresh_seeds(self, request: m.TakeSample) -> m.TakeSample:
        """Give the runs of a request the next seeds that this arm has not used."""
        first, runs = self.next_fresh_seed or self.seeds_used[-1] + 1, request.runs
        self.next_fresh_seed = first + runs.count + runs.lead_in
        self._use_seeds(first, self.next_fresh_seed + self._seeds_per_run - 2)
        return replace(request, runs=replace(runs, share_clock=False, fresh_seed=first))

    def without_replays(self, request: m.TakeSample) -> m.TakeSample:
        """Ask for fresh inputs or empty caches, if the arm would otherwise remember answers."""
        if self.emptied_caches:
            runs = replace(request.runs, share_clock=False, forgets=self.emptied_caches)
            request = replace(request, runs=runs)
        return self.with_fresh_seeds(request) if self.has_fresh_inputs else request

    def take_sample(self, worker: Worker, request: m.TakeSample) -> m.Sampled:
        """Have the worker time one sample."""
        return worker.ask(self.without_replays(request), self.timeout)

    def finish(self, worker: Worker) -> m.Finished:
        """Ask the worker for its last figures, and note what it depended on."""
        finished = worker.ask(m.Finish(), self.timeout)
        self._note(finished.facts)
        return finished

    def confirm_files(self, worker: Worker) -> None:
        """A timed process does not watch what it opens, so look at the warm-up's files again."""
        keys = [
            key
            for key, value in self.facts.items()
            if parts_of(key)[0] in _CONTENTS + _NAMES and value != CHANGED_IN_USE
        ]
        self._note(worker.ask(m.Observe(keys), self.timeout))

    def _note(self, facts: Facts) -> None:
        for key, value in facts.items():
            if self.facts.setdefault(key, value) != value:
                kind, name = parts_of(key)
                if kind not in _NAMES:
                    raise Failure(
                        f"{name or 'Python'} changed while the case was being measured; run again"
                    )
                self.facts[key] = CHANGED_IN_USE

    def facts_and_fault(self, failure: Failure) -> tuple[Facts | None, Fault]:
        """What a failure depended on, if that is known, and its record."""
        if self._workspace:
            self._workspace.advise(failure, self.log)
        facts = None if failure.facts is None else failure.facts | self.facts
        return facts, failure.as_fault(self.log)
