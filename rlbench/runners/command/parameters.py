"""Checks the parameters of `workload: command`, and says what a command is left to decide."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from rlbench.config.parameters import ParameterRules, Problem
from rlbench.config.schema import HARNESS_KEYS, CommandKeys, first_problem
from rlbench.config.source import suggestion
from rlbench.model.commands import (
    AUTO,
    COMMAND,
    HARNESS,
    SETTINGS,
    names_in,
    settings_in,
    split,
    users_names,
)
from rlbench.model.specs import CaseSpec
from rlbench.probe.switches import SWITCHES

_OFFERED = {"seed", "device", "threads", "cpus"}
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|\d?>>?.*|<.*|&>.*")
_SHELL = "bash -o pipefail -c"  # otherwise `| tee` ends with status 0 after a script is killed
_WHOLE_VALUE = re.compile(r"(?:[^=\s]+=)?\{([A-Za-z_]\w*)\}")


def as_from_a_shell(spec: CaseSpec, given: Collection[str]) -> CaseSpec:
    """Lift all limits on threads, CPUs and devices but those that the config has `given`."""
    left = [key for key in ("cpus", "device", "threads") if key not in given]
    threads = spec.threads if "threads" in given else spec.cpus or "all"
    assignments = split(_keys(spec).command)[0] or None
    return replace(spec, threads=threads, as_in_shell=left, assignments=assignments)


def _names_used(keys: CommandKeys) -> set[str]:
    return names_in(" ".join([keys.command, *keys.result]))


def problems_of(spec: CaseSpec, needs_seed: bool) -> Iterator[Problem]:
    """What is wrong with a command's parameters, each with the key at fault."""
    try:
        keys = _keys(spec)
        words = split(keys.command)[1]
    except ValidationError as error:
        (key, *inner), message = first_problem(error, CommandKeys)
        yield (
            str(key),
            ": ".join([*map(str, inner), message] if key in spec.args else [f"`{key}`", message]),
        )
        return
    except ValueError as error:
        yield "command", f"cannot be split into words: {str(error).lower()}"
        return
    if not words:
        yield "command", "names no program"
    unquoted = shlex.shlex(keys.command)
    unquoted.whitespace_split, unquoted.commenters = True, ""
    for word in filter(_SHELL_OPERATOR.fullmatch, unquoted):
        if word in words:
            yield "command", f"there is no shell to read {word!r}; write it as {_SHELL} '…'"
    ours = spec.args.get(HARNESS)
    for name in (each for each in ours if each not in SETTINGS) if isinstance(ours, dict) else ():
        yield HARNESS, f"it has no {name!r} here; {suggestion(name, SETTINGS)}"
    known = _OFFERED | {name for name, value in spec.args.items() if value is not None}
    if COMMAND in names_in(keys.command):
        yield COMMAND, "cannot fill in {command}, which is itself; use another name, or {{command}}"
    for match in filter(None, map(_WHOLE_VALUE.fullmatch, words)):
        if match[1] not in known:
            yield (
                "command",
                f"{{{match[1]}}} is no parameter; {suggestion(match[1], sorted(known))}",
            )
    if needs_seed and "seed" not in names_in(keys.command):
        yield "command", "`outputs: learning` runs many seeds, so put {seed} in the command"
    for name in (each for each in keys.switches if each not in SWITCHES):
        yield "switches", f"there is no switch {name!r}; {suggestion(name, SWITCHES)}"
    if needs_seed and keys.max_steps == AUTO:
        yield "max_steps", "`outputs: learning` needs whole trainings, or a number of steps here"
    if keys.max_steps and (keys.result or keys.read.steps):
        yield "max_steps", "ends a run before it writes its `result` or prints its steps; use one"


def _keys(spec: CaseSpec) -> CommandKeys:
    settings = settings_in(spec.args)
    own = {key: value for key, value in settings.items() if key in CommandKeys.model_fields}
    return CommandKeys.model_validate(own)


def unused_parameter(specs: Sequence[CaseSpec]) -> Problem | None:
    """Find a parameter that no command uses: it would label figures that it had no part in."""
    used = {name for spec in specs for name in _names_used(_keys(spec))}
    for name in (name for spec in specs for name in settings_in(spec.args)):
        if name not in used and name not in CommandKeys.model_fields:
            hint = suggestion(name, [*CommandKeys.model_fields, *HARNESS_KEYS])
            return name, f"the command has no {{{name}}}; add it, or else {hint}"
    return None


class CommandRules(ParameterRules):
    """Every run of a command is a fresh process, whose words are filled in from its parameters."""

    are_text = has_episodes = True
    has_own_metrics = takes_warm_up_runs = False
    problems_of = staticmethod(problems_of)
    unused_parameter = staticmethod(unused_parameter)
    with_defaults = staticmethod(as_from_a_shell)

    subject_key, benchmark_flags = COMMAND, ("measure", "allow")
    text_flags = COMMAND, "read.steps", "read.final_return"
    list_flags = "result", "probe.env", "switches"

    def users_flags(self, given: Mapping[str, Any]) -> Collection[str]:
        """They are the {names} of the command, or of any in a sweep."""
        commands = given[COMMAND] if isinstance(given.get(COMMAND), list) else [given.get(COMMAND)]
        return users_names(" ".join(map(str, commands)), given)

    def arm_names(self, subjects: Sequence[str]) -> list[str]:
        """A command has no short name."""
        return []


RULES = CommandRules()
