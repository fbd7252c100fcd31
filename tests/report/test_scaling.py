"""A sweep over `cpus` or `threads`."""

from dataclasses import replace

import pytest
from edited_results import edited

from rlbench.analysis.benchmarks import Benchmark
from rlbench.analysis.sweeps import scalings
from rlbench.model.estimates import Estimate
from rlbench.report.wording import Wording


def swept(*rows):
    case = edited().cases[0]
    cases = [
        replace(
            case,
            notes=replace(case.notes, case=str(at), params=params, threads=count, cpus=count),
            rate=Estimate(rate, 0.99 * rate, 1.01 * rate),
        )
        for at, (params, count, rate) in enumerate(rows)
    ]
    return scalings(Benchmark("b", cases, [], False))


def test_speed_up_efficiency_and_where_more_stops_paying():
    rows = [(8, 8, 310), (2, 2, 100), ("all", 16, 320), (4, 4, 180)]
    (found,) = swept(*(({"cpus": given}, count, rate) for given, count, rate in rows))
    assert [p.efficiency for p in found.points] == pytest.approx([1, 0.9, 0.775, 0.4])
    assert Wording().phrase("findings", "scaling", found) == (
        "Scaling: cpus=16 gives 3.20× the rate of cpus=2 (3.13–3.27×, unpaired), "
        "an efficiency of 40%. More than 8 stops paying."
    )


def test_each_setting_scales_by_itself_and_other_sweeps_do_not():
    rows = [({"threads": n, "env": env}, n, n) for env in "ab" for n in (1, 2)]
    assert [(each.where, each.enough.count) for each in swept(*rows)] == [("a", 2), ("b", 2)]
    assert swept(({"n": 1}, 1, 5), ({"n": 2}, 1, 9)) == []
