"""The flags of the commands that measure without a config, and how their words are read."""

import itertools
from collections.abc import Callable
from typing import Any

import click

from rlbench.errors import UsageError
from rlbench.model.commands import HARNESS, users_names

Given = dict[str, str | bool]  # by flag, its text, or True if it has none
Decorator = Callable[[Any], Any]


class Keyword(click.Option):
    """A flag that goes on to the Python API under the name that it was given by.

    Only the API can tell whether it is ours, since a function may have a parameter of that name.
    """

    def __init__(self, *declared: Any, section: str, **attributes: Any) -> None:
        super().__init__(*declared, expose_value=False, **attributes)
        self.section = section  # of the help


class TakesParameters(click.Command):
    """A command whose function gets `flags`: its keywords, and any other `--name VALUE`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Collect the flags, and leave the arguments and the other options to click."""
        options = {_name(flag): each for each in self.get_params(ctx) for flag in each.opts}
        users = users_names(" ".join(args), [_name(word.partition("=")[0]) for word in args])
        words, for_click = list(args), []
        flags: Given = {}
        while words:
            word = words.pop(0)
            flag, equals, text = word.partition("=")
            name = _name(flag)
            option = None if name in users else options.get(name.removeprefix(f"{HARNESS}."))
            if word == "--" or not word.startswith("--"):
                for_click.append(word)
            elif isinstance(option, click.Option) and not isinstance(option, Keyword):
                for_click.append(max(option.opts, key=len) + equals + text)
            elif not name or flag.startswith("---"):
                raise UsageError(f"cannot read {word!r}; write a parameter as --name VALUE")
            elif equals:
                flags[name] = text
            else:
                flags[name] = words.pop(0) if words and _is_its_value(words[0], option) else True
        ctx.params["flags"] = flags
        return super().parse_args(ctx, for_click)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options by section."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        sections = {"Options": [each for each in options if not isinstance(each, Keyword)]}
        for each in options:
            if isinstance(each, Keyword):
                sections.setdefault(each.section, []).append(each)
        for title, listed in sections.items():
            with formatter.section(title):
                formatter.write_dl([row for each in listed if (row := each.get_help_record(ctx))])
        formatter.write_paragraph()
        formatter.write_text(
            "Any other --name VALUE is a parameter, and commas sweep it. A flag that the command "
            "fills in as {name} is the command's; write ours as --harness.NAME then."
        )


def _name(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")


def _is_its_value(word: str, option: click.Parameter | None) -> bool:
    if isinstance(option, click.Option) and option.is_flag:  # a command may follow it
        return word.lower() in ("true", "false")
    return not word.startswith("--")


def _section(title: str, helps: dict[str, str]) -> list[Decorator]:
    """Declare keywords. Each key is a flag, with the name of its value if it takes one."""
    return [
        click.option(
            flag,
            _name(flag).replace(".", "_"),
            cls=Keyword,
            section=title,
            help=text,
            metavar=value or None,
            is_flag=not value,
        )
        for usage, text in helps.items()
        for flag, _, value in [usage.partition(" ")]
    ]


def _together(*groups: list[Decorator]) -> Decorator:
    def declare(command: Any) -> Any:
        for option in reversed(list(itertools.chain(*groups))):
            command = option(command)
        return command

    return declare


_ENV = _section(
    "An env",
    {
        "--num-envs VALUES": "Envs in the batch (default: 1).",
        "--backend VALUES": "See `rlbench list` (default: the first with ENV).",
        "--policy VALUES": "random (default), zero, constant, mlp, controller or module:factory.",
    },
)
_SCRIPT = _section(
    "A command",
    {
        "--max-steps N": "End a run after so many transitions; auto chooses the number.",
        "--result FILES": "Files that it writes, which are compared between runs.",
        "--clock PART": "loop (from the first step) or whole.",
        "--steps N": "The count of one run, where the probe sees no env.",
        "--read.steps REGEX": "Finds the count of steps in what it prints.",
        "--read.final-return REGEX": "Finds the final return in what it prints.",
        "--probe.env NAMES": "The training envs, by id or as module:Class.",
        "--probe.update FUNCTION": "The module:function whose calls are the updates.",
        "--switches NAMES": "Switches to turn on, as --tune names them.",
    },
)
_CASE = _section(
    "Where and how it runs",
    {
        "--seed VALUES": "The seed (default: 0).",
        "--device VALUES": "cpu, cuda, cuda:N or mps.",
        "--threads VALUES": "A number or all.",
        "--cpus VALUES": "A number or all: the CPUs that it may use.",
        "--environ.NAME VALUE": "Sets an environment variable.",
        "--repeatable BOOL": "false for a run that carries state forward.",
        "--source FOLDERS": "Folders to put first on the import path (default: .).",
        "--inputs PATHS": "Files, folders or globs to depend on, and to lend to a revision.",
        "--writable PATHS": "Files or folders that it may really change.",
        "--revision REVS": "A git revision, in place of the work tree.",
        "--build CMD": "A shell command that builds it, in a copy.",
        "--python PATH": "An interpreter, or a requirements or conda file.",
        "--workload NAMES": "Another workload, in place of the one that is named.",
        "--args.NAME VALUE": "The workload's own parameter, where it has one of these names.",
    },
)
_TIMING = _section(
    "Timing",
    {
        "--timing.processes N": "The fresh processes to start with.",
        "--timing.max-processes N": "The most processes that a verdict may take.",
        "--timing.seconds S": "How long each process is timed.",
        "--timing.samples N": "The samples in each process, or auto.",
        "--timing.warmup N": "The untimed runs in each process, or auto.",
        "--timing.max-seconds S": "The budget of one case or comparison.",
        "--timing.timeout S": "How long one set-up or one sample may take.",
        "--timing.seeds N": "Consecutive seeds, spread over the processes.",
        "--timing.resident ARMS": "all (default), or one to keep one arm in memory at a time.",
        "--timing.turns UNIT": "slices or runs: how the arms take turns.",
        "--timing.fresh-inputs BOOL": "true gives every run a new seed.",
    },
)
_QUICK = "Cut a long training once it has shown a few steady cycles."
_MEASURE = "Metrics that cost extra runs, such as step_p99."
# A function's own `quick` or `tune` may follow as a value, so for `time` neither stands alone.
_ONE_SUBJECT = _section(
    "Options",
    {
        "--command CMD": "A command, in place of ENV.",
        "--quick [BOOL]": _QUICK,
        "--measure METRICS": _MEASURE,
        "--allow DOUBT": "background-work gives a rate to a case that leaves work queued.",
    },
)
_TUNE = _section("Options", {"--tune [BOOL]": "Search for a faster setting, and print its code."})
_ARMS = _section(
    "Options",
    {
        "--quick": _QUICK,
        "--outputs RULE": 'identical (default), exact, learning, ignore or "{atol: 1e-6}".',
        "--threshold RATIO": "The smallest speed-up that matters (default: 1.01).",
        "--same-within RATIO": "A difference below this is `same` (under --quick: 1.05).",
        "--allow DOUBTS": "Doubts to waive.",
        "--measure METRICS": _MEASURE,
        "--learning-margin SHARE": "The share of the baseline's gain that may be lost.",
        "--max-seeds N": "The most seeds under --outputs learning.",
        "--target-return RETURN": "Also time how long each arm takes to reach this return.",
        "--cluster PROFILE": "Measure on a cluster: slurm, generic or a profile's folder.",
    },
)
_VERDICT = _section(
    "Options",
    {
        "--base REV": "Compare the work tree with this git revision.",
        "--report DIR": "Also write the full report there.",
        "--profile": "Name the functions whose time changed.",
    },
)
_GATES = _section(
    "Gates",
    {
        "--require GATE": "faster or not-slower; otherwise the status is 1.",
        "--margin RATIO": "The slow-down that not-slower must rule out (default: 1.03).",
        "--at-most.NAME RATIO": "A limit on the growth of a metric, such as peak_memory.",
        "--undecided WAY": "fail (default) or pass: what a gate does when the time runs out.",
    },
)


def _words(metavar: str) -> list[Decorator]:
    return [click.argument("words", nargs=-1, metavar=f"{metavar} [--name VALUE ...]")]


of_time = _together(_words("[ENV]"), _ONE_SUBJECT, _TUNE, _ENV, _SCRIPT, _CASE, _TIMING)
of_profile = _together(_words("[ENV]"), _ONE_SUBJECT, _ENV, _SCRIPT, _CASE, _TIMING)
of_compare = _together(
    _words('("CMD A" "CMD B" | "CMD" | CONFIG)'), _VERDICT, _GATES, _ARMS, _SCRIPT, _CASE, _TIMING
)
of_a_campaign = _together(_words('("CMD" | module:name)'), _ARMS, _GATES, _SCRIPT, _CASE, _TIMING)
of_commits = _together(_words('OLD..NEW ("CMD" | CONFIG)'), _ARMS, _SCRIPT, _CASE, _TIMING)


def as_json(what: str) -> Decorator:
    """Declare `--json`, which prints `what`."""
    return click.option("--json", "as_json", is_flag=True, help=f"Print {what} as JSON.")


class RunsSnakemake(click.Command):
    """A command that passes unknown options on, and whose `--fresh` takes any number of names."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Give each name after `--fresh` a flag of its own, which is how click takes several."""
        from rlbench.pipeline.launching import is_a_config

        words, is_after_fresh = [], False
        for word in args:
            is_after_fresh = word == "--fresh" or (is_after_fresh and not word.startswith("-"))
            if is_after_fresh and not is_a_config(word):
                word = f"--fresh={word.removeprefix('--fresh')}"
            words.append(word)
        return super().parse_args(ctx, words)
