import json
import os

import pytest
from harness import ONCE, measure

PROBE = """
import os
import numba, torch

class Probe:
    def run(self):
        return 0
    def metrics(self, outputs):
        return {
            "torch": torch.get_num_threads(),
            "numba": numba.get_num_threads(),
            "xla": int(os.environ["PJRT_NPROC"]),
            "cpus": max(len(os.sched_getaffinity(int(t))) for t in os.listdir("/proc/self/task")),
        }
"""


@pytest.mark.slow
def test_limits_come_from_the_case_and_not_from_the_shell(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    project.write("probe.py", PROBE)
    sweep = {"threads": [1, len(os.sched_getaffinity(0)) + 1]}
    one, too_many = measure({"workload": "probe:Probe", "sweep": sweep}, timing=ONCE).summary
    assert json.loads(one["metrics"]) == {"torch": 1, "numba": 1, "xla": 1, "cpus": 1}
    assert too_many["status"] == "skipped"
    assert "CPUs" in too_many["reason"]
