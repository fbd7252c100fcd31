"""Whose a flag is: a command's {name} is the user's, and `harness.NAME` is always ours."""

import shlex

import pytest

from rlbench import cli
from rlbench.commands import commit_pairs, one_off
from rlbench.commands.options import TakesParameters
from rlbench.config.schema import HARNESS_KEYS, BenchmarkConfig, CommandKeys, TimingConfig
from rlbench.measure.process import arguments_of
from rlbench.oneoff import direct
from rlbench.runners.command.workload import Command

MEASURING = {n: c for n, c in cli.rlbench.commands.items() if isinstance(c, TakesParameters)}


@pytest.fixture(autouse=True)
def _keep_pytests_signal_handlers(monkeypatch):
    monkeypatch.setattr(one_off, "supervise", lambda: None)


class PlannedError(Exception):
    """Stops a command once it has its suite."""


@pytest.fixture
def suite_of(project, monkeypatch):
    def stop(suite, *_, **__):
        raise PlannedError(suite)

    def planned(*words):
        with pytest.raises(PlannedError) as stopped:
            cli.main(words)
        return stopped.value.args[0]

    monkeypatch.setattr(direct, "make_plan", stop)
    # `bisect` and `history` would ask git for their range first.
    monkeypatch.setattr(commit_pairs, "suite_from", lambda *given: stop(direct.suite_from(*given)))
    return planned


def declared(command):
    flags = [flag for option in command.params for flag in option.opts if flag[:2] == "--"]
    return ["help", *(flag[2:].replace("-", "_") for flag in flags)]


def command_of(suite):
    spec = suite.combinations[0].experiment.arms[0]
    arguments = arguments_of(spec)
    return spec, Command(**arguments.offered | {"cpus": spec.cpus} | arguments.own)


@pytest.mark.parametrize("name", MEASURING)
def test_a_command_may_fill_in_the_name_of_each_of_our_flags(name, suite_of):
    names = sorted({each.partition(".")[0] for each in declared(MEASURING[name])} - {"command"})
    values = {each: "cpu" if each == "device" else str(n) for n, each in enumerate(names, 1)}
    command = "echo " + " ".join(f"{{{each}}}" for each in names)
    words = [word for each in names for word in (f"--{each.replace('_', '-')}", values[each])]
    subjects = {"time": ["--command"], "profile": ["--command"], "bisect": ["a..b"]}
    subjects |= {"history": ["a..b"]}
    spec, filled = command_of(suite_of(name, *words, *subjects.get(name, [command]), command))
    assert filled.words(spec.seed) == ["echo", *values.values()]
    assert (filled.switches, filled.clock, filled.results(0), spec.python) == ([], None, [], None)


def test_ours_are_still_reached_as_harness(suite_of):
    command = "echo {switches} {probe} {python} {threshold} {base} {quick} {timing}"
    theirs = "--switches 1 --probe 2 --python 3 --threshold 4 --base 5 --quick 6 --timing 7"
    ours = "switches=threads probe.env=Maze python=py threshold=1.2 base=main timing.seconds=9"
    words = [*theirs.split(), *(f"--harness.{each}" for each in ours.split()), "--harness.quick"]
    suite = suite_of("compare", *words, command)
    spec, filled = command_of(suite)
    experiment = suite.combinations[0].experiment
    assert filled.words(0) == ["echo", *"1234567"]
    assert (filled.switches, filled.envs, filled.finds_its_cut) == (["threads"], ["Maze"], True)
    assert (spec.python, spec.revision) == ("py", "main")
    assert (experiment.criteria.threshold, experiment.timing.seconds) == (1.2, 9)


def test_a_switch_leaves_the_command_after_it_alone_and_a_value_may_be_negative(suite_of):
    suite = suite_of(*shlex.split("compare --quick 'a 1' --profile 'b 2' --target-return -200"))
    (found,) = suite.combinations
    assert [arm.args["command"] for arm in found.experiment.arms] == ["a 1", "b 2"]
    assert (found.profile, found.target_return) == (True, -200)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("compare true --base", "--base needs a revision"),
        ("time --command 'echo {command}'", "cannot fill in {command}"),
        ("time --command true --seed 1 --harness.seed 2", "give only one"),
        ("time --command 'echo {x}' --x 1 --harness.x 2", "it has no 'x'"),
    ],
)
def test_bad_flags_are_named(project, words, message, capsys):
    assert cli.main(shlex.split(words)) == 2
    assert message in capsys.readouterr().err


def test_every_key_that_a_flag_can_set_is_declared():
    arrangement = {"name", "params", "cases", "sweep", "exclude", "resources", "compare", "paired"}
    keys = {*HARNESS_KEYS, *CommandKeys.model_fields, *BenchmarkConfig.model_fields}
    keys |= {f"timing.{key}" for key in TimingConfig.model_fields}
    names = declared(MEASURING["compare"])
    assert keys - arrangement - {*names, *(each.partition(".")[0] for each in names)} == {"command"}
