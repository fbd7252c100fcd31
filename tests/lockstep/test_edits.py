"""The table of edits that `selfcheck` uses: no wrong one may pass, and no honest one differ."""

import functools

import pytest

from rlbench.commands.selfcheck.edits import HONEST, WRONG, judged
from rlbench.report.wording import Wording

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_torch")]


@functools.cache
def verdicts(agent):
    return {each.edit: each.comparison for each in judged(agent, [*HONEST[agent], *WRONG[agent]])}


def cases(table):
    return [(agent, edit) for agent, edits in table.items() for edit in edits]


def test_the_table_is_large_enough():
    assert min(len(cases(HONEST)), len(cases(WRONG))) >= 15


@pytest.mark.parametrize(("agent", "edit"), cases(HONEST))
def test_an_honest_edit_passes_unless_rounding_tips_a_prioritised_draw(agent, edit):
    found = verdicts(agent)[edit]
    if agent == "dqn" and found.outputs == "unverified":
        assert found.difference.note == "tipped draw"
    else:
        assert (found.outputs in ("identical", "close"), found.is_refused) == (True, False)
        assert (found.difference.largest_error or 0) < 0.002


@pytest.mark.parametrize(("agent", "edit"), cases(WRONG))
def test_a_wrong_edit_differs(agent, edit):
    found = verdicts(agent)[edit]
    assert (found.outputs, found.verdict, found.is_refused) == ("differ", "mismatch", True)


@pytest.mark.parametrize(
    ("agent", "edit", "words"),
    [
        ("ppo", "other-lambda", "from update 1, the gradient of actor.layers."),
        ("ppo", "other-lambda", "% off, at agents.py:"),
        ("ppo", "late-decay fused-adam", "the optimiser's lr is 0.002 in baseline and 0.001998 in"),
        ("ppo", "fewer-late-epochs", "the number of updates after step 1,942 is"),
        ("ppo", "stale-observation one-forward", "at step 51 of env 0 (Pendulum-v1), the action"),
        ("ppo", "scaled-rewards", "of the vector env, above its wrappers, the reward"),
        ("ppo", "bfloat16", "computes in lower precision"),
        ("ppo", "other-seed", "begins from other values"),
        ("ppo", "no-evaluation fused-adam", "do not both have it: an evaluation on Pendulum-v1"),
        ("sac", "late-reward-sign fused-adam", "the gradient of critics.twins."),
        ("dqn", "rarer-target", "from update 101, the gradient of network.layers."),
    ],
)
def test_the_finding_leads_to_the_cause(agent, edit, words):
    assert words in Wording().phrase("findings", "comparison", verdicts(agent)[edit])
