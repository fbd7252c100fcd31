"""What a run says of the run before it."""

import pytest
from edited_results import edited

from rlbench.analysis.differences import Differences, since_last_run
from rlbench.model.observations import Load, Repeatability

BEFORE, EDITED = {"depended_on": "a"}, {"depended_on": "b"}


def outputs(digest, is_repeatable=True):
    return {"integrity": Repeatability(digest, is_repeatable, 3, None)}


def moved(rate=1, before=BEFORE, **now):
    found = since_last_run(edited(notes={0: before}), edited({0: rate}, {0: BEFORE | now}))
    return (
        [(m.has_other_outputs, m.speed and round(m.speed.value, 2)) for m in found.moved]
        if found
        else []
    )


def test_other_outputs_and_a_clear_move_of_edited_code_are_named():
    assert moved(**outputs("other"), **EDITED) == [(True, None)]
    assert moved(0.5, **EDITED) == [(False, 0.5)]
    assert moved(3, **outputs("other"), **EDITED) == [(True, 3)]


@pytest.mark.parametrize(
    "now",
    [
        {"rate": 0.3},
        {"rate": 1.25, **EDITED},
        {"rate": 0.4, **EDITED, "load": Load(10, 5, 5)},
        {"rate": 3, **EDITED, "before": {}},
        {"rate": 3, **EDITED, **outputs("other"), "machine": "other"},
        {"rate": 3, **EDITED, **outputs("other"), "params": {"num_envs": 7}},
        outputs("other", is_repeatable=False),
        {**outputs("other"), "digest_version": 99},
    ],
    ids=["drift", "small", "load", "unknown code", "machine", "params", "noise", "digest"],
)
def test_drift_and_unlike_cases_are_no_change(now):
    assert moved(**now) == []


@pytest.mark.parametrize(
    ("old", "new", "passes"),
    [
        ({}, {}, True),
        ({}, outputs("other"), False),
        ({}, outputs("other", is_repeatable=False), False),
        ({}, outputs(None, is_repeatable=None), False),
        ({}, {"digest_version": 99, **outputs("other")}, False),
        (outputs("a", is_repeatable=False), outputs("b", is_repeatable=False), True),
    ],
)
def test_the_gate_on_outputs_passes_only_what_it_could_check(old, new, passes):
    assert (
        Differences(edited(notes={0: old}), edited(notes={0: new})).has_the_same_outputs == passes
    )
