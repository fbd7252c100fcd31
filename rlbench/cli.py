"""The `rlbench` command line. Each command imports for itself, so that `--help` is quick."""

import atexit
import gc
import io
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rlbench import __version__
from rlbench.commands import options
from rlbench.commands.options import Given
from rlbench.errors import UsageError, in_words
from rlbench.report.notes import show_notes

_PATH = click.Path(path_type=Path)

_folder = click.argument("folder", type=_PATH, metavar="DIR")
_template = click.option(
    "--template",
    type=_PATH,
    help="NAME.tex.j2, NAME.html.j2, a file to use as report.md.j2, or a folder.",
)


def _words(metavar: str) -> Any:
    return click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar=metavar)


def _positive(text: str) -> float:
    number = float(text)
    if not 0 < number < math.inf:
        raise ValueError(f"expected a number above 0, not {text!r}")
    return number


def _percents(text: str) -> list[float]:
    return [_positive(part.rstrip("%")) for part in text.split(",") if part]


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 success, 1 a benchmark or check failed, 2 bad usage or config.",
)
@click.version_option(__version__, message="rlbench %(version)s")
def rlbench() -> None:
    """Reproducible benchmarks for reinforcement-learning code."""


@rlbench.command()
def init() -> int:
    """Write a starter config, its example code and a Snakefile."""
    from rlbench.commands.starter import write_starter

    return write_starter()


@rlbench.command(cls=options.RunsSnakemake)
@_words("[CONFIG] [Snakemake options]")
@click.option(
    "--fresh",
    multiple=True,
    metavar="[BENCHMARK ...]",
    help="Measure the named benchmarks again, or all of them.",
)
def run(words: Sequence[str], fresh: Sequence[str]) -> int:
    """Run the pipeline in the working directory.

    CONFIG is a .yaml or .json file, by default config/config.yaml. Other options go to Snakemake,
    such as -n for a dry run, or --verbose for its log in place of the progress.
    """
    from rlbench.pipeline.launching import run

    run(words, list(filter(None, fresh)) if fresh else None)


@rlbench.command(cls=options.TakesParameters)
@options.of_time
@options.as_json("the summary's rows")
def time(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Measure an env, a workload or a command once, with no config.

    ENV is an env's id, module:factory, module:function or module:Class. Any other --name VALUE is
    a parameter, as in a config: --steps 128, --env-kwargs.g 9.8, --timing.seconds 3. Commas sweep:
    --backend numpy,numba. Write a list as "[64, 64]". For an env, --tune searches for the smallest
    batch that is nearly as fast as any, and prints the code that makes it. For a command, it finds
    switches that make the training faster, and prints the lines to paste.

    \b
    rlbench time CartPole-v1 --num-envs 1,64,4096 --backend gymnasium --policy mlp
    rlbench time my_project.envs:make_env --num-envs 16
    rlbench time my_project.bench:Rollout --games 512 --reuse false,true
    rlbench time --command "python ppo.py" --max-steps 20000
    """
    from rlbench.commands.one_off import time_once

    return time_once(words, flags, as_json)


@rlbench.command(cls=options.TakesParameters)
@options.of_compare
@options.as_json("the comparisons' rows")
def compare(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Say whether a command is faster than another, and still does the same.

    With --base, one command, or every case of a suite, runs in that revision and in the work tree.

    \b
    rlbench compare --base main "python ppo.py" --quick
    rlbench compare "python ppo.py --seed {seed}" "python fast.py --seed {seed}" --outputs learning
    """
    from rlbench.commands.one_off import compare

    return compare(words, flags, as_json)


@rlbench.command(cls=options.TakesParameters)
@options.of_compare
@options.as_json("the comparisons' rows")
def check(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Say whether two commands train the same agent, and time nothing.

    It takes the arguments of `rlbench compare`. The status is 0 for identical or close outputs.

    \b
    rlbench check --base main "python ppo.py"
    """
    from rlbench.commands.one_off import check

    return check(words, flags, as_json)


@rlbench.command(cls=options.TakesParameters)
@options.of_profile
@options.as_json("the functions' rows")
def profile(words: Sequence[str], flags: Given, as_json: bool) -> int:
    """Show where the time of an env, a workload or a command goes.

    It takes the arguments of `rlbench time`, and writes a flame graph to results/profiles/.

    \b
    rlbench profile --command "python ppo.py" --max-steps 20000
    rlbench profile my_project.bench:Rollout --games 512
    """
    from rlbench.commands.one_off import profile

    return profile(words, flags, as_json)


@rlbench.command(cls=options.TakesParameters)
@options.of_commits
@click.option(
    "--find",
    "sought",
    metavar="CHANGE",
    default="slower",
    show_default=True,
    help="slower, faster, outputs, or a metric that grew, such as peak_memory.",
)
@options.as_json("the answer")
def bisect(words: Sequence[str], flags: Given, sought: str, as_json: bool) -> int:
    """Find the first commit that made a program slower, faster or different.

    Your work tree, index and HEAD are left alone. If it is interrupted, the same command goes on
    from there. The status is 0 only if one commit is named.

    \b
    rlbench bisect v1.0..main "python ppo.py" --max-steps 20000
    rlbench bisect v1.0..main bench.yaml --find outputs
    """
    from rlbench.commands.bisect import bisect

    return bisect(words, flags, sought.replace("-", "_"), as_json)


@rlbench.command(cls=options.TakesParameters)
@options.of_commits
@click.option(
    "--reference", metavar="REV", help="What each commit is timed against (default: as last time)."
)
@click.option(
    "--points",
    type=click.IntRange(2),
    default=24,
    show_default=True,
    help="About how many commits to measure, before refining round each change.",
)
@options.as_json("a row for each commit")
def history(
    words: Sequence[str], flags: Given, reference: str | None, points: int, as_json: bool
) -> int:
    """Draw speed along the commits, and mark where it or the outputs change.

    One revision in place of OLD..NEW stands for all that leads up to it. The figure goes to
    results/history/. Commits that were measured before are not measured again.

    \b
    rlbench history main~50..main "python ppo.py" --max-steps 20000
    """
    from rlbench.commands.history import history

    return history(words, flags, reference, points, as_json)


@rlbench.group()
def campaign() -> None:
    """Judge and record a series of edits that make one training faster.

    Your work tree, index and refs are left alone. All is kept in results/campaigns/.

    \b
    rlbench campaign start "python ppo.py --seed {seed}" --protect "envs/*" --quick
    rlbench campaign try "One forward pass for all values"
    rlbench campaign report
    """


_campaign_name = click.option("--name", metavar="NAME", help="Which campaign, if you have several.")


@campaign.command("start", cls=options.TakesParameters)
@options.of_a_campaign
@click.option(
    "--protect",
    multiple=True,
    metavar="GLOB",
    help="Files or a folder that no edit may change. It may be given again.",
)
@_campaign_name
def start_a_campaign(
    words: Sequence[str], flags: Given, protect: Sequence[str], name: str | None
) -> int:
    """Take a snapshot, fix the command and the rules, and print a brief for the editor."""
    from rlbench.commands.campaign import start

    return start(words, flags, protect, name)


@campaign.command("try")
@click.argument("description")
@_campaign_name
@options.as_json("the attempt and its comparison")
def try_an_edit(description: str, name: str | None, as_json: bool) -> int:
    """Compare the work tree with the best so far. The status is 0 if it is kept."""
    from rlbench.commands.campaign import try_

    return try_(description, name, as_json)


@campaign.command("report")
@_campaign_name
@options.as_json("the comparison's row")
def report_a_campaign(name: str | None, as_json: bool) -> int:
    """Confirm the best against the start in new runs, and write the report."""
    from rlbench.commands.campaign import report

    return report(name, as_json)


@rlbench.command("list")
def list_workloads() -> int:
    """Show the workloads, their parameters, and what is available here."""
    from rlbench.commands.listing import print_listing

    return print_listing()


@rlbench.command()
@click.option(
    "--sets",
    default="planted,false-gains,honest-gains,shared-cpu,edits",
    show_default=True,
    metavar="NAMES",
    help="The sets of trials to run.",
)
@click.option(
    "--trials",
    "count",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="Comparisons of identical arms.",
)
@click.option(
    "--gains",
    type=_percents,
    default="3,10",
    show_default=True,
    metavar="PERCENTS",
    help="Gains to plant, each in half as many comparisons.",
)
@click.option(
    "--max-seconds",
    type=_positive,
    metavar="SECONDS",
    help="timing.max_seconds of each comparison.",
)
@click.option(
    "--run-seconds",
    type=_positive,
    default=0.01,
    show_default=True,
    metavar="SECONDS",
    help="About how long a run of the planted workload takes.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(1, 10, min_open=True),
    metavar="RATIO",
    help="The threshold of each comparison.",
)
@click.option("--load", is_flag=True, help="With competing processes that switch on and off.")
@click.option(
    "--device", metavar="DEVICE", help="Instead, check the paths that only this device can run."
)
@options.as_json("every trial")
def selfcheck(device: str | None, **settings: Any) -> int:
    """Check the verdicts on changes whose answer is known."""
    if device:
        from rlbench.commands.selfcheck.device import selfcheck_device

        return selfcheck_device(device, settings["as_json"])
    from rlbench.commands.selfcheck.command import selfcheck

    return selfcheck(**settings)


@rlbench.command()
@click.argument("suite")
@click.argument("name")
@_template
@click.option(
    "--redact",
    multiple=True,
    metavar="NAME",
    help="Also take out the value of this parameter, variable or flag, or else this word.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="NAME",
    help="Publish the value of this parameter, variable or flag, or this user or host name.",
)
def publish(
    suite: str, name: str, template: Path | None, redact: Sequence[str], keep: Sequence[str]
) -> int:
    """Freeze results/SUITE as results/published/NAME. SUITE may be campaigns/CAMPAIGN."""
    from rlbench.publishing.publish import publish

    return publish(suite, name, template, redact, keep)


@rlbench.command()
@_folder
def verify(folder: Path) -> int:
    """Check a published report against its checksums and samples."""
    from rlbench.publishing.verify import verify

    return verify(folder)


@rlbench.command()
@_folder
@_template
@click.option("--output", type=_PATH, metavar="DIR", help="Write here instead.")
@click.option("--figures", type=click.Choice(["png", "pdf", "svg"]), default="png")
@click.option(
    "--figure-width", type=click.FloatRange(2.5, 20), metavar="INCHES", help="By default 8.6."
)
def regenerate(
    folder: Path,
    template: Path | None,
    output: Path | None,
    figures: str,
    figure_width: float | None,
) -> int:
    """Render a report again from its samples, with no timing."""
    from rlbench.publishing.regenerate import regenerate

    return regenerate(folder, template, output, figures, figure_width)


@rlbench.command(context_settings={"ignore_unknown_options": True}, options_metavar="")
@_folder
@_words("[CONFIG] [Snakemake options]")
@click.option("--work-tree", is_flag=True, help="Measure today's code, and not the commit's.")
def reproduce(folder: Path, words: Sequence[str], work_tree: bool) -> int:
    """Measure a report's commit and config again, and set the two side by side.

    This runs the workloads and build commands that the config names.
    """
    from rlbench.commands.reproduce import reproduce

    return reproduce(folder, words, work_tree)


@rlbench.command()
@click.argument("old", type=_PATH, metavar="OLD_DIR")
@click.argument("new", type=_PATH, metavar="NEW_DIR")
@click.option(
    "--require",
    type=click.Choice(["same-outputs"]),
    help="The status is 1 unless every repeatable case of OLD_DIR has the same outputs in NEW_DIR.",
)
def diff(old: Path, new: Path, require: str | None) -> int:
    """Set two result sets side by side, regressions first."""
    from rlbench.commands.diff import diff

    return diff(old, new, is_a_gate=bool(require))


@rlbench.command()
@_folder
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "json", "github-action-benchmark", "bencher"]),
    default="csv",
)
@click.option(
    "--table",
    type=click.Choice(["summary", "comparisons", "samples", "episodes", "functions", "metrics"]),
    help="Only this one; without --output, to standard output.",
)
@click.option("--output", type=_PATH, metavar="DIR", help="By default results/NAME-exported.")
def export(folder: Path, form: str, table: str | None, output: Path | None) -> int:
    """Write the tables as CSV or JSON, or the rates for a benchmark tracker.

    A tracker's format goes to standard output, unless there is an --output.
    """
    from rlbench.commands.export import export

    return export(folder, form, table, output)


@rlbench.command()
@click.option("-n", "--dry-run", is_flag=True, help="Only list them.")
def clean(dry_run: bool) -> int:
    """Drop the cache entries that no suite uses."""
    from rlbench.commands.clean import clean

    return clean(dry_run)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A known error prints as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some locales have no × or µ
    show_notes()
    atexit.register(gc.freeze)  # spares a last collection of everything that was imported
    try:
        return rlbench.main(arguments, "rlbench", standalone_mode=False)
    except click.Abort:
        return 130
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (UsageError, OSError) as error:
        print(f"rlbench: {in_words(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
