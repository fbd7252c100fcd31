"""`rlbench.time`, `compare`, `check` and `run`, on which the command line is built."""

import contextlib
import json
import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike, fspath, listdir
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlbench.config.spelling import as_values
from rlbench.errors import UsageError, in_words
from rlbench.model.commands import COMMAND
from rlbench.model.results import Results
from rlbench.oneoff import checking, configs
from rlbench.oneoff.configs import Config
from rlbench.oneoff.direct import measure, write_report
from rlbench.oneoff.switching import SwitchSearch, tune_a_command
from rlbench.oneoff.tuning import EnvSearch, tune_an_env
from rlbench.pipeline.launching import snakemake_call
from rlbench.publishing.folder import require_unpublished
from rlbench.report.overview import Overview
from rlbench.report.terminal import Terminal
from rlbench.store.ownership import NAME_ANOTHER_FOLDER, require_room, require_writable

if TYPE_CHECKING:
    from pandas import DataFrame

    from rlbench.store.frames import Frames

Subject = str | PathLike[str] | Callable[..., Any]

_log = logging.getLogger(__name__)


@dataclass(repr=False)
class Outcome:
    """What `rlbench.load` gives, and whether the command would have exited with status 0."""

    passed: bool
    # These are for the command line, and may change in any release.
    results: Results
    _text: Callable[[], str]
    search: EnvSearch | SwitchSearch | None = None  # what `--tune` found

    @cached_property
    def _frames(self) -> "Frames":
        from rlbench.report.files import Report
        from rlbench.store.folder import source_files
        from rlbench.store.frames import load

        results = self.results
        files = source_files(results.manifest, results.samples) | Report(results).tables()
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            return load(Path(folder))

    if TYPE_CHECKING:
        samples: DataFrame = field(init=False)
        summary: DataFrame = field(init=False)
        comparisons: DataFrame = field(init=False)
        episodes: DataFrame = field(init=False)
        functions: DataFrame = field(init=False)
        metrics: DataFrame = field(init=False)
        manifest: dict[str, Any] = field(init=False)
    else:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):  # a notebook asks for many such
                raise AttributeError(name)
            return getattr(self._frames, name)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __repr__(self) -> str:
        return self._text()

    def _repr_markdown_(self) -> str:
        code = self.search and self.search.code
        return Terminal().page("notebook.md.j2", overview=Overview(self.results), code=code)


@contextlib.contextmanager
def named(
    subjects: Sequence[Subject], flags: Mapping[str, Any], elsewhere: str | None = None
) -> Iterator[tuple[list[str], Config]]:
    """Each subject as text, and what a worker needs to find those that are the caller's objects."""
    if not any(map(callable, subjects)):
        yield [fspath(each) for each in subjects if not callable(each)], {}
        return
    from rlbench.oneoff.shipping import names_for_workers

    writable = configs.as_texts(flags.get("writable", []))
    with tempfile.TemporaryDirectory(prefix="rlbench_given_") as folder:
        names = names_for_workers(subjects, Path(folder), writable, elsewhere)
        yield names, {"python": sys.executable, "source": [folder] if listdir(folder) else []}


def succeeded(results: Results) -> bool:
    """Someone who asked for a figure and got none has not succeeded."""
    has_an_answer = Overview(results).measured or any(
        each.is_unchanged or each.is_only_checked for each in results.comparisons
    )
    return not results.exit_status and bool(has_an_answer)


def time(subject: Subject | None = None, /, **flags: Any) -> Outcome:
    """Measure an env, a function, a class or a `command` once. A list of values is a sweep.

    The keywords are the flags of `rlbench time`. Bad usage raises a ValueError.
    """
    if subject is None and COMMAND not in flags:
        raise UsageError('name an env or a workload first, or give --command "CMD"')
    with named([COMMAND if subject is None else subject], flags) as ((name,), context):
        given = configs.flags_for_time(name, flags)
        tunes = given.take("tune")
        config = configs.timing_config(name, given, context)
        (benchmark,) = config["benchmarks"]
        if benchmark["workload"] == "steps":  # to any other workload, `tune` is a parameter
            tunes = benchmark["params"].pop("tune", False)
        if as_values(tunes):
            return _tuned(benchmark, context)
        results = measure(config, "time", context, "rlbench.time()")
    return Outcome(succeeded(results), results, lambda: Terminal().one_off(Overview(results)))


def _tuned(benchmark: Config, context: Config) -> Outcome:
    for key in benchmark.get("sweep", {}):
        raise UsageError(f"--tune does the sweeping, so give one value for {key}")
    if benchmark["workload"] == "steps":
        envs = tune_an_env(benchmark, context)
        return Outcome(True, envs.results, envs.text, envs)
    found = tune_a_command(benchmark)
    passed = bool(found.trials) or succeeded(found.results)
    return Outcome(passed, found.results, found.text, found)


def compare(*subjects: Subject, base: str | None = None, **flags: Any) -> Outcome:
    """Time commands, functions or classes in turns, or one of those or a config against `base`.

    The keywords are the flags of `rlbench compare`. Bad usage raises a ValueError.
    """
    given = flags if base is None else {"base": base, **flags}
    return compare_with(subjects, given, "rlbench.compare()")


def check(*subjects: Subject, base: str | None = None, **flags: Any) -> Outcome:
    """Say whether the subjects give the same outputs, and time nothing.

    It takes the arguments of `compare`. `passed` is true if they are `identical` or `close`.
    """
    given = flags if base is None else {"base": base, **flags}
    return compare_with(subjects, given, "rlbench.check()", only_checks=True)


def compare_with(
    subjects: Sequence[Subject], given: Mapping[str, Any], command: str, only_checks: bool = False
) -> Outcome:
    """`compare` or `check`. `command` tells a report how it was asked for."""
    flags = configs.flags_for_compare([str(each) for each in subjects if not callable(each)], given)
    base = flags.take_text("base", "a revision, as in --base main")
    report = flags.take_text("report", "a folder, as in --report results/compare")
    folder = None if report is None else require_unpublished(Path(report))
    if folder:
        require_room(folder, NAME_ANOTHER_FOLDER)
        require_writable(folder)
    cluster = configs.take_cluster(flags)
    with named(subjects, given, base or (cluster and "the cluster")) as (names, context):
        _require_arms(names, base)
        arms = {base: {"revision": base}, configs.WORK_TREE: {}} if base else None
        config = configs.comparison_config(names, arms, flags, may_be_rough=True)
        if only_checks:
            results = checking.check(config, context, command, cluster)
        else:
            results = measure(config, "compare", context, command, cluster)
    is_written = not folder or _try_to_write(results, folder)

    def text() -> str:
        shown = folder if is_written else None
        return Terminal().after_comparing(Overview(results), configs.is_a_config(names[0]), shown)

    return Outcome(is_written and succeeded(results), results, text)


def _try_to_write(results: Results, folder: Path) -> bool:
    """Write the report. A failure is only logged, since an exception would lose the verdict."""
    from rlbench.publishing.privacy import for_others

    try:
        write_report(for_others(results), folder)
    except (OSError, UsageError) as error:
        _log.error("The report could not be written: %s", in_words(error))
        return False
    return True


def _require_arms(names: Sequence[str], base: str | None) -> None:
    if base and len(names) != 1:
        raise UsageError(f"--base takes one command or config, in quotes; found {len(names)}")
    is_a_config = any(map(configs.is_a_config, names[:1]))
    if not (base or is_a_config or 2 <= len(names) <= configs.MOST_ARMS):
        raise UsageError(f"give two commands, or --base REV, each in quotes; found {len(names)}")


def run(
    config: str | PathLike[str] | None = None,
    /,
    fresh: bool | str | Sequence[str] = False,
    **options: Any,
) -> Outcome:
    """Run a suite through the pipeline. `fresh` is True, or the benchmarks to measure again.

    Other keywords go to Snakemake, as `profile="slurm"`. Bad usage raises a ValueError.
    """
    from rlbench.publishing.derived import read_results

    names = [fresh] if isinstance(fresh, str) else fresh
    again = [] if names is True else list(names or ()) or None
    words = [word for option in options.items() for word in _snakemake_words(*option)]
    command, variables = snakemake_call([fspath(config)] if config else [], words, again)
    done = subprocess.run(command, env=variables, capture_output=True, text=True, errors="replace")
    if not (found := re.search(r"^Report: (.*)/report\.md\Z", done.stdout.rstrip(), re.MULTILINE)):
        cause = re.findall(r"^rlbench: (.*)", done.stderr, re.MULTILINE) or [done.stderr[-2000:]]
        raise (RuntimeError if done.returncode == 1 else UsageError)(cause[-1])
    return Outcome(done.returncode == 0, read_results(Path(found[1])), done.stdout.strip)


def _snakemake_words(name: str, value: Any) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, bool) or value is None:
        return [flag] * bool(value)
    if isinstance(value, Mapping):
        pairs = ((k, v if isinstance(v, str) else json.dumps(v)) for k, v in value.items())
        return [flag, *map("=".join, pairs)]
    return [flag, *map(str, value if isinstance(value, list) else [value])]
