"""The `rlbench` command line. Each command imports for itself, so that `--help` is quick."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from rlbench import __version__

_TIME_EPILOG = """\
Any other --name VALUE is a parameter, as in a config: --steps 128, --env-kwargs.g 9.8,
--timing.seconds 3. Commas sweep: --backend numpy,numba. Write a list as "[64, 64]".

examples:
  rlbench time CartPole-v1 --num-envs 1,64,4096 --backend gymnasium --policy mlp
  rlbench time my_project.envs:make_env --num-envs 16
  rlbench time my_project.bench:Rollout --games 512 --reuse false,true
"""


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, not {text!r}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rlbench",
        description="Reproducible benchmarks for reinforcement-learning code.",
        epilog="Exit status: 0 success, 1 a benchmark or check failed, 2 bad usage or config.",
    )
    parser.add_argument("--version", action="version", version=f"rlbench {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, epilog: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=job,
            description=job,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    command("init", "Write a starter config and an example workload.")

    run = command(
        "run",
        "Run the pipeline in the working directory.",
        "CONFIG is a .yaml or .json file, by default config/config.yaml.\n"
        "Other options go to Snakemake, such as -n for a dry run.",
    )
    run.usage = "rlbench run [CONFIG] [--fresh [BENCHMARK ...]] [Snakemake options]"
    run.add_argument("--fresh", nargs="*", metavar="BENCHMARK", help="measure these, or all, again")

    time = command("time", "Measure an env or a workload once, with no config.", _TIME_EPILOG)
    time.usage = "rlbench time ENV [--num-envs N[,N...]] [--name VALUE ...] [--json]"
    time.add_argument("env", metavar="ENV", help="an env's id, module:factory or module:Class")
    for flag, meaning in (
        ("--num-envs", "envs in the batch (default: 1)"),
        ("--backend", "see `rlbench list` (default: the first that has the env)"),
        ("--policy", "random (default), zero, constant, mlp, controller or module:factory"),
        ("--device", "cpu (default), cuda, cuda:N or mps"),
        ("--threads", "a number (default: 1) or all"),
    ):
        time.add_argument(flag, metavar="VALUES", help=meaning, default=argparse.SUPPRESS)
    time.add_argument("--json", action="store_true", help="print the summary's rows as JSON")

    command("list", "Show the workloads, their parameters, and what is available here.")

    check = command("selfcheck", "Find this machine's false-alarm rate and smallest visible gain.")
    check.add_argument(
        "--trials", type=_count, default=10, help="comparisons of identical arms (default: 10)"
    )
    check.add_argument(
        "--gains",
        type=lambda text: [_positive(part.rstrip("%")) for part in text.split(",") if part],
        default=[3.0, 10.0],
        metavar="PERCENTS",
        help="gains to plant, each in half as many comparisons (default: 3,10)",
    )
    check.add_argument(
        "--max-seconds",
        type=_positive,
        metavar="SECONDS",
        help="timing.max_seconds for each comparison",
    )
    check.add_argument(
        "--load", action="store_true", help="with competing processes that switch on and off"
    )
    check.add_argument("--json", action="store_true", help="print every trial as JSON")

    own_template = "a Jinja2 file to use as report.md.j2, or a folder of .j2 files"
    publish = command("publish", "Freeze results/SUITE as results/published/NAME.")
    publish.add_argument("suite", metavar="SUITE")
    publish.add_argument("name", metavar="NAME")
    publish.add_argument("--template", type=Path, metavar="PATH", help=own_template)

    def on_folder(name: str, job: str, epilog: str = "") -> argparse.ArgumentParser:
        found = command(name, job, epilog)
        found.add_argument("folder", type=Path, metavar="DIR")
        return found

    on_folder("verify", "Check a published report's files, and that it follows from its samples.")
    regenerate = on_folder("regenerate", "Render a report again from its samples, with no timing.")
    regenerate.add_argument("--template", type=Path, metavar="PATH", help=own_template)
    regenerate.add_argument("--output", type=Path, metavar="DIR", help="write here instead")
    reproduce = on_folder(
        "reproduce",
        "Measure a report's config again here, and set the two side by side.",
        "This runs the workloads and build commands that the config names.",
    )
    reproduce.usage = "rlbench reproduce DIR [CONFIG] [Snakemake options]"

    diff = command("diff", "Set two result sets side by side, regressions first.")
    diff.add_argument("old", type=Path, metavar="OLD_DIR")
    diff.add_argument("new", type=Path, metavar="NEW_DIR")

    export = on_folder("export", "Write the tables as CSV or JSON, with parameters as columns.")
    export.add_argument("--format", choices=("csv", "json"), default="csv")
    export.add_argument(
        "--table",
        choices=("summary", "comparisons", "samples"),
        help="only this one; without --output, to standard output",
    )
    export.add_argument("--output", type=Path, metavar="DIR", help="default: results/NAME-exported")

    clean = command("clean", "Drop the cache entries that no suite uses.")
    clean.add_argument("-n", "--dry-run", action="store_true", help="only list them")
    return parser


def _dispatch(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    options, rest = parser.parse_known_args(arguments)
    if options.command == "run":
        from rlbench.commands.run import run

        return run(rest, options.fresh)
    if options.command == "time":
        from rlbench.commands.one_off import time_once

        given = {k: v for k, v in vars(options).items() if k not in ("command", "env", "json")}
        return time_once(options.env, given, rest, options.json)
    if options.command == "reproduce":
        from rlbench.commands.reproduce import reproduce

        return reproduce(options.folder, rest)
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if options.command == "selfcheck":
        from rlbench.commands.selfcheck import selfcheck

        return selfcheck(
            options.trials, options.gains, options.max_seconds, options.load, options.json
        )
    if options.command == "publish":
        from rlbench.publishing.publish import publish

        return publish(options.suite, options.name, options.template)
    if options.command == "verify":
        from rlbench.publishing.verify import verify

        return verify(options.folder)
    if options.command == "regenerate":
        from rlbench.publishing.regenerate import regenerate

        return regenerate(options.folder, options.template, options.output)
    if options.command == "diff":
        from rlbench.commands.diff import diff

        return diff(options.old, options.new)
    if options.command == "export":
        from rlbench.commands.export import export

        return export(options.folder, options.format, options.table, options.output)
    if options.command == "clean":
        from rlbench.commands.clean import clean

        return clean(options.dry_run)
    if options.command == "init":
        from rlbench.commands.starter import write_starter

        return write_starter()
    from rlbench.commands.listing import print_listing

    return print_listing()


def main(arguments: Sequence[str] | None = None) -> int:
    from rlbench.errors import UsageError, in_words

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # some locales have no × or µ
    try:
        return _dispatch(_parser(), sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        return 130
    except (UsageError, OSError) as error:
        print(f"rlbench: {in_words(error)}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
