"""A suite's plan: for each experiment its attempt, and the tasks that are still to do."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rlbench.config.expand import Suite
from rlbench.errors import UsageError
from rlbench.locations import CACHE, CORPORA, PREPARED, RESULTS, RESULTS_VARIABLE, renderings_for
from rlbench.measure.runner import runner_of
from rlbench.model.codes import Stage
from rlbench.model.folders import Attempt, Corpus
from rlbench.model.labels import grouped, labels_of
from rlbench.model.records import Batch, CorpusInstructions, Instructions
from rlbench.plan.artifacts import Artifacts
from rlbench.plan.attempts import AttemptState, KeptSeeds, choose_attempt, choose_seeds
from rlbench.plan.changes import Invalidation, changes_between, last_experiments
from rlbench.plan.cluster import Cluster
from rlbench.plan.corpora import Corpora
from rlbench.plan.describe import Signatures
from rlbench.plan.tasks import Task, jobs_of
from rlbench.plan.validity import FactChecker
from rlbench.store.records import write_record
from rlbench.workspace.kinds import needs_a_workspace, require_a_guard


@dataclass(frozen=True)
class Plan:
    """Which results a suite already has, and the tasks that give the rest."""

    suite: Suite
    progress: dict[str, AttemptState]  # by experiment
    unfinished: dict[str, Instructions]  # by experiment
    corpora: dict[Corpus, CorpusInstructions]  # to build
    artifacts: Artifacts
    descriptions: Collection[Path]
    seeds: dict[str, KeptSeeds]  # by unfinished experiment, if it is judged by them
    results: Path = RESULTS  # the report goes to the suite's folder in this one

    @property
    def renderings(self) -> Path:
        """Holds a numbered folder for each report of the suite that is built."""
        return renderings_for(self.results) / self.suite.config.name

    @cached_property
    def labels(self) -> dict[tuple[str | None, int | None], str]:
        """Return a label for each experiment and arm. The arm None stands for all of them."""
        return labels_of(self.suite.combinations)

    @cached_property
    def tasks(self) -> dict[Path, Task]:
        """Map outputs to tasks, each after those that it needs. Aggregation is not among them."""
        missing = self.artifacts.missing
        tasks = [
            Task(Stage.PREPARE, attempt.record, missing(recipe.needs))
            for attempt, recipe in self.artifacts.to_make.items()
        ]
        tasks += [
            Task(Stage.CORPUS, corpus.record, missing(instructions.spec.needs))
            for corpus, instructions in self.corpora.items()
        ]
        tasks += [task for key in self.unfinished for task in self._tasks_of(key)]
        return {task.output: task for task in tasks}

    @cached_property
    def jobs(self) -> dict[Path, Task]:
        """The tasks by output, with those of small experiments joined."""
        return {job.output: job for job in jobs_of(self.tasks, self.unfinished)}

    def _tasks_of(self, key: str) -> Iterator[Task]:
        instructions, progress = self.unfinished[key], self.progress[key]
        tasks = [] if progress.checked else list(self._measuring_tasks(key))
        yield from tasks
        # On a cluster, the measure job takes the profile too.
        if instructions.profiles and not instructions.experiment.site:
            arms = range(len(instructions.experiment.arms))
            inputs = [*(task.output for task in tasks[-1:]), *self._materials(key, arms)]
            yield Task(Stage.PROFILE, progress.attempt.profile, inputs, key, arms)

    def _measuring_tasks(self, key: str) -> Iterator[Task]:
        experiment, progress = self.unfinished[key].experiment, self.progress[key]
        attempt, arms = progress.attempt, range(len(experiment.arms))
        if progress.measured:
            yield Task(Stage.INTEGRITY, attempt.integrity, self._materials(key, arms), key)
        elif experiment.site and key in self.seeds:
            yield from self._tasks_in_waves(key)
        elif experiment.site:  # one job, which also warms up and checks integrity on its node
            yield Task(Stage.MEASURE, attempt.measure, self._materials(key, arms), key, arms)
        else:
            warm = self.seeds.get(key, progress)
            cold = {arm: warm.attempt.warmup(arm) for arm in arms if arm not in warm.warmed}
            cold = {} if experiment.looks_first else cold  # that one run may be all that it needs
            for arm, output in cold.items():
                # All arms are cut where the baseline's warm-up has found enough cycles.
                follows = runner_of(spec := experiment.arms[arm]).finds_its_cut(spec)
                lead = [cold[0]] if arm and 0 in cold and follows else []
                yield Task(Stage.WARMUP, output, [*lead, *self._materials(key, [arm])], key, [arm])
            inputs = [*cold.values(), *self._materials(key, arms)]
            yield Task(Stage.MEASURE, attempt.measure, inputs, key, arms)
            yield Task(Stage.INTEGRITY, attempt.integrity, [attempt.measure], key)

    def _tasks_in_waves(self, key: str) -> Iterator[Task]:
        """The first wave names its seeds, and the later waves follow from those."""
        instructions, attempt = self.unfinished[key], self.progress[key].attempt
        kept = self.seeds[key]
        arms = range(len(instructions.experiment.arms))
        inputs = self._materials(key, arms)
        if len(kept.warmed) < len(arms):
            yield Task(Stage.SEED, kept.attempt.seed(None), inputs, key, arms)
            inputs = [kept.attempt.seed(None)]
        yield Task(Stage.WAVE, attempt.wave(0), inputs, key)
        if instructions.profiles:
            yield Task(Stage.MEASURE, attempt.measure, [], key, arms, follows_waves=True)
        else:
            yield Task(Stage.INTEGRITY, attempt.integrity, [], key, follows_waves=True)

    def _materials(self, key: str, arms: Iterable[int]) -> list[Path]:
        """The records of the corpora and artifacts that these arms still lack."""
        instructions, paths = self.unfinished[key], []
        for arm in arms:
            folders = instructions.corpora[arm].values() if instructions.corpora else []
            corpora = (Corpus(Path(folder)) for folder in folders)
            paths += [corpus.record for corpus in corpora if corpus in self.corpora]
            paths += self.artifacts.missing(instructions.experiment.arms[arm].needs)
        return list(dict.fromkeys(paths))

    @property
    def last_outputs(self) -> list[Path]:
        """List the output of each unfinished experiment's last job."""
        last = {task.experiment: task.output for task in self.jobs.values() if task.experiment}
        return list(last.values())

    def changes(self) -> dict[str, list[Invalidation]]:
        """List what has changed for each experiment that was measured and will be again."""
        last = last_experiments(self.renderings) if self.unfinished else {}
        found = {}
        for combination in self.suite.combinations:
            experiment, before = combination.experiment, last.get(combination.id)
            if not self.progress[experiment.key].checked:
                of_config = changes_between(before, experiment) if before else []
                found[experiment.key] = sorted({*self.progress[experiment.key].changes, *of_config})
        return {key: changes for key, changes in found.items() if changes}

    def write_instructions(self) -> None:
        """Write down for each job what it is to do."""
        cases = {each.experiment.key: each.cases for each in self.suite.combinations}
        for key, instructions in self.unfinished.items():
            attempt = self.progress[key].attempt
            names = [case.arm or "" for case in sorted(cases[key], key=lambda case: case.index)]
            named = replace(instructions, label=self.labels[key, None], arm_names=names)
            write_record(attempt.instructions, named)
            if kept := self.seeds.get(key):
                write_record(kept.attempt.instructions, instructions)
                for number in [None, *kept.spoilt]:
                    kept.attempt.seed(number).unlink(missing_ok=True)
            if instructions.profiles:  # one that failed would pass for done
                attempt.profile.unlink(missing_ok=True)
        for job in (each for each in self.jobs.values() if each.parts):
            steps = [(part.stage, str(part.output)) for part in job.parts]
            write_record(Attempt(job.output.parent).parts_of_its_batch, Batch(steps))
            job.output.unlink(missing_ok=True)
        for corpus, of_corpus in self.corpora.items():
            write_record(corpus.instructions, of_corpus)
        for artifact, recipe in self.artifacts.to_make.items():
            write_record(artifact.instructions, recipe)


def make_plan(
    suite: Suite,
    fresh: Collection[str] = (),
    may_write: bool = True,
    cache: Path = CACHE,
    cluster: Cluster | None = None,
    python: str | None = None,
    checks_parity: bool = True,
) -> Plan:
    """Plan a suite. The benchmarks named in `fresh` are measured again, whatever is cached."""
    if Path.cwd().is_relative_to(RESULTS.resolve()):  # no result depends on what is in there
        raise UsageError(f"{RESULTS_VARIABLE} must name a folder that does not hold the project")
    suite = cluster.placed(suite) if cluster else suite
    artifacts = Artifacts(suite, cache / PREPARED.name, python)
    suite = artifacts.resolved_suite()
    sharing = grouped(suite.combinations, lambda combination: combination.experiment.key)
    limit, progress, unfinished = suite.config.seed_limit, {}, {}
    seeds: dict[str, KeptSeeds] = {}
    folders_of_seeds: dict[str, KeptSeeds] = {}  # which experiments may share
    with FactChecker() as checker:
        signatures = Signatures(suite, artifacts, checker, may_write)
        corpora = Corpora(cache / CORPORA.name, artifacts, signatures, checker)
        for key, combinations in sharing.items():
            experiment = combinations[0].experiment
            is_fresh = any(combination.benchmark in fresh for combination in combinations)
            found = choose_attempt(experiment, cache, limit, checker, is_fresh)
            needs_profile = any(each.profile for each in combinations) and not found.profiled
            if needs_profile and found.measured and experiment.site:  # it must be the same node
                found = choose_attempt(experiment, cache, limit, checker, fresh=True)
            progress[key] = found
            if needs_profile or not found.checked:
                runs_again = needs_profile or not found.measured
                if experiment.is_judged_by_seeds and not found.measured:
                    seeds[key] = folders_of_seeds.setdefault(
                        experiment.key_of_its_seeds,
                        choose_seeds(experiment, cache, limit, checker, is_fresh),
                    )
                unfinished[key] = Instructions(
                    experiment,
                    limit,
                    corpora.for_experiment(experiment) if runs_again else [],
                    cluster.request(combinations) if cluster else None,
                    checks_parity,
                    needs_profile,
                    str(seeds[key].attempt.folder) if key in seeds else None,
                )
    here = [each.experiment for each in unfinished.values() if not each.experiment.site]
    if any(needs_a_workspace(arm) for experiment in here for arm in experiment.arms):
        require_a_guard()
    specs = [arm for each in unfinished.values() for arm in each.experiment.arms]
    specs += [each.spec for each in corpora.to_build.values()]
    artifacts.require(folder for spec in specs for folder in spec.needs)
    return Plan(suite, progress, unfinished, corpora.to_build, artifacts, signatures.files, seeds)
