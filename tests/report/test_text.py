import pytest

from rlbench.report import numbers
from rlbench.report.markdown import escape
from rlbench.report.rankings import is_tie


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        ((9_312_345, 8_912_345, 9_798_765), ("9.3 M", "8.9–9.8 M")),
        ((9_312_345, 9_301_000, 9_323_000), ("9.312 M", "9.301–9.323 M")),
        ((321_987, 161_234, 612_345), ("320 k", "160–620 k")),
        ((0.0512345, None, None), ("0.051", "–")),
    ],
)
def test_only_supported_digits_are_shown_and_bounds_round_outwards(rate, expected):
    assert numbers.rate(*rate) == expected


@pytest.mark.parametrize(
    ("faster", "tie"), [((105, 104, 106), True), ((150, 100, 200), True), ((120, 115, 125), False)]
)
def test_unpaired_cases_tie_on_overlap_or_a_gap_under_10_percent(faster, tie):
    columns = ("per_second", "per_second_low", "per_second_high")
    rows = (dict(zip(columns, values, strict=True)) for values in (faster, (100, 99, 101)))
    assert is_tie(*rows) is tie


def test_a_time_that_rounds_up_takes_the_next_unit():
    assert numbers.duration(0.9991) == "1.0 s"


def test_users_text_stays_text():
    assert escape("a|b\n<script> $x$ num_envs") == r"a\|b \<script\> \$x\$ num_envs"
