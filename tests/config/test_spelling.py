"""A value that fills in a command reaches it as it was written."""

import json

import pytest

from rlbench.commands.flags import flag_values
from rlbench.config.expand import load_suite
from rlbench.config.loader import as_yaml
from rlbench.model.commands import filled
from rlbench.oneoff.configs import comparison_config, timing_config
from rlbench.oneoff.direct import suite_from
from rlbench.oneoff.flags import Flags
from rlbench.plan.provenance import planned_header

SPELLINGS = {
    **{"010": "010", "1.10": "1.10", "1.1": 1.1, "False": False, "yes": True},
    **{"1e-3": 0.001, "1_000": 1000, "0x1F": 31, '"64,64"': "64,64"},
}
TEXTS = [text.strip('"') for text in SPELLINGS]


def filled_in(suite):
    return [filled("{x}", each.experiment.arms[0].args) for each in suite.combinations]


def test_in_a_config_in_its_published_form_and_against_a_revision(project):
    path = project.write(
        "c.yaml",
        f"""
        benchmarks:
          - name: a
            workload: command
            params: {{command: "echo {{x}}", max_steps: 1e3, seed: 010}}
            sweep: {{x: [{", ".join(SPELLINGS)}, 2.5e-4]}}
            exclude: [{{x: 0.00025}}]
        """,
    )
    suite = load_suite([path])
    assert filled_in(suite) == TEXTS
    assert [each.cases[0].params["x"] for each in suite.combinations] == list(SPELLINGS.values())
    spec = suite.combinations[0].experiment.arms[0]
    assert (spec.args["max_steps"], spec.seed) == (1000, 10)
    stored = json.loads(json.dumps(planned_header(suite, "").config))
    assert filled_in(load_suite([project.write("again.yaml", as_yaml(stored))])) == TEXTS
    against = comparison_config(["c.yaml"], {"old": {}, "new": {}}, Flags({}, ()))
    assert filled_in(suite_from(against, "compare")) == TEXTS


def test_on_a_command_line(project):
    flags = Flags(
        flag_values({"command": "echo {x}", "x": ",".join(SPELLINGS)}, ["echo {x}"]), ["x"]
    )
    assert filled_in(suite_from(timing_config("command", flags, {}), "time")) == TEXTS


@pytest.mark.parametrize(("text", "value"), [("010", 10), ("1.10", 1.1), ("False", False)])
def test_a_function_still_gets_the_value(project, text, value):
    text = f"benchmarks: [{{name: a, workload: 'm:f', params: {{x: {text}}}}}]"
    (found,) = load_suite([project.write("c.yaml", text)]).combinations
    assert found.experiment.arms[0].args == {"x": value}
