"""Configs at and past each limit, and ones with characters that cannot be seen."""

import json
from pathlib import Path

import pytest
from harness import BIN

from rlbench.config.expand import load_suite
from rlbench.config.limits import MOST_BYTES, MOST_CASES, MOST_LEVELS, MOST_VALUES
from rlbench.config.loader import as_yaml
from rlbench.config.source import ConfigError, LimitError, parse_value, read_source
from rlbench.config.spelling import as_values

NBSP = "\u00a0"
CLEAN = """\
benchmarks:
  - name: a
    workload: m:W
    params: {size: 64, sizes: [1, 2]}
    sweep:
      depth:
        - 1
      width: 3 # a note
"""
LEVELS_ABOVE_A_PARAMETER = 4


def one_case(value, key="p"):
    return f"benchmarks:\n- {{name: a, workload: 'm:W', params: {{{key}: {value}}}}}\n"


def nested(levels):
    return "[" * levels + "1" + "]" * levels


def anchors(first, each, count):
    """`*a{count}` stands for `each` applied that many times to `first`."""
    later = (f"x-{n + 1}: &a{n + 1} {each.replace('*', f'*a{n}')}\n" for n in range(count))
    return f"x-0: &a0 {first}\n{''.join(later)}"


def swept(*lengths, params="{}"):
    sweep = {f"k{axis}": list(range(length)) for axis, length in enumerate(lengths)}
    return f"benchmarks:\n- name: a\n  workload: m:W\n  params: {params}\n  sweep: {sweep}\n"


def saved(text):
    Path("c.yaml").write_text(text)
    return [Path("c.yaml")]


def arguments_in(text):
    return load_suite(saved(text)).combinations[0].experiment.arms[0].args


LISTS_OF_ALIASES = anchors("[1,1,1,1,1,1,1,1,1]", "[*,*,*,*,*,*,*,*,*]", 9) + one_case("*a9")
PAST_A_LIMIT = {
    "size": (one_case(1) + "#" * MOST_BYTES, "c.yaml:3: .*limit of 4 MiB"),
    "aliases": (LISTS_OF_ALIASES, f"c.yaml:6: .*limit of {MOST_VALUES:,} keys and values"),
    "merges": (anchors("{a: 1}", "{<<: [*,*,*,*,*,*]}", 12), "c.yaml:8: .*keys and values"),
    "long text": (anchors("x" * 2**20, "[*,*,*,*,*]", 1), "c.yaml:2: .*4 MiB of text"),
    "nesting": (one_case(nested(100_000)), "c.yaml:2: .*limit of 64 levels"),
    "nested JSON": (nested(100_000), "c.yaml:1: .*limit of 64 levels"),
    "nested aliases": (anchors("1", "[*]", 100), "c.yaml:65: .*limit of 64 levels"),
    "dotted key": (one_case(1, key="a." * 400 + "a"), "c.yaml:2: .*limit of 64 levels"),
    "number": (one_case("0x" + "f" * 5000), "c.yaml:2: .*limit of 4,096 bits"),
    "cases": (swept(177, 113), "c.yaml:5: .*20,001 cases .*limit is 20,000"),
    "countless cases": (swept(*[10] * 50), "c.yaml:5: .*over a trillion cases"),
    "copies": (swept(100, 100, params={"p": "x" * 5000}), "c.yaml:2: .*all cases .*40 MiB"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_the_message_names_it_and_the_line(project, name):
    text, message = PAST_A_LIMIT[name]
    with pytest.raises(LimitError, match=message):
        load_suite(saved(text))


def test_a_config_at_the_limits_is_read(project):
    deepest = nested(MOST_LEVELS - LEVELS_ABOVE_A_PARAMETER)
    assert arguments_in(one_case(deepest).ljust(MOST_BYTES, "#")) == {"p": json.loads(deepest)}
    with pytest.raises(LimitError):
        arguments_in(one_case(f"[{deepest}]"))


@pytest.mark.slow
def test_the_stated_number_of_cases_is_made(project):
    suite = load_suite(saved(swept(200, 100)))
    assert len({each.experiment.key for each in suite.combinations}) == MOST_CASES


@pytest.mark.parametrize("name", ["aliases", "cases"])
def test_run_refuses_under_a_memory_cap_before_snakemake_starts(project, name):
    saved(PAST_A_LIMIT[name][0])
    run = project.call("sh", "-c", 'ulimit -v 3000000; "$0" run c.yaml', BIN / "rlbench")
    assert (run.status, run.text.count("\n"), "limit" in run.err) == (2, 1, True), run.text
    assert not Path(".snakemake").exists()


def test_values_from_a_command_line_have_the_same_limits(project):
    shared = [1] * 9
    for _ in range(9):
        shared = [shared] * 9
    with pytest.raises(LimitError, match=r"--config: .*keys and values"):
        read_source([], {"title": shared})
    with pytest.raises(LimitError, match="64 levels"):
        parse_value(nested(5000))


@pytest.mark.parametrize("position", [at for at, each in enumerate(CLEAN) if each == " "])
def test_a_non_breaking_space_in_place_of_any_space_is_named(project, position):
    pasted = CLEAN[:position] + NBSP + CLEAN[position + 1 :]
    if position > CLEAN.index("#"):
        assert arguments_in(pasted) == arguments_in(CLEAN)
        return
    line = CLEAN.count("\n", 0, position) + 1
    with pytest.raises(ConfigError, match=f"c.yaml:{line}: .*non-breaking space"):
        arguments_in(pasted)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(" ", NBSP), "c.yaml:3: .*non-breaking space"),
        (one_case(f"python{NBSP}x.py", key="command"), "c.yaml:2: .*non-breaking space"),
        (one_case("64\u200b"), r"c.yaml:2: .*zero width space \(U\+200B\)"),
        (one_case("\x00"), r"c.yaml:2: .*character U\+0000"),
        (one_case('"\\ud800"'), "c.yaml:2: .*invalid Unicode character"),
        (one_case('"\\Uffffffff"'), "c.yaml:2: .*invalid Unicode character"),
        (one_case("0x_"), "c.yaml:2: cannot read '0x_' as int"),
        (one_case("&a [*a]"), "c.yaml:2: .*refers to itself"),
        (one_case(1) + "int: 1", "c.yaml:3: int: unknown key"),
        (one_case(1) + "---\n", "c.yaml:3: .*found another document"),
        (one_case(1) + "timing: {seeds: 1e9}", "c.yaml:3: timing.seeds: .*10000"),
    ],
    ids=range(11),
)
def test_unreadable_text_is_named_with_its_line(project, text, message):
    with pytest.raises(ConfigError, match=message):
        arguments_in(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (one_case(f"10{NBSP}km") + f"title: A{NBSP} B{NBSP}", f"10{NBSP}km"),
        (one_case(f"'{NBSP}'"), NBSP),
        (one_case("{a:[1]}"), {"a": [1]}),
        (json.dumps(parse_value(one_case("😀"))), "😀"),
        (
            as_yaml(as_values(parse_value(one_case("['1e6', 1e6, 1.0e+300]")))),
            ["1e6", 10**6, 1e300],
        ),
    ],
    ids=range(5),
)
def test_unusual_text_that_is_meant_keeps_its_value(project, text, value):
    assert arguments_in(text) == {"p": value}
