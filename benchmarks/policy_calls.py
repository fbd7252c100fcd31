"""For policy-calls.yaml: arms that are timed in turns must count the same unit."""

from typing import Any

from rlbench.workloads.studies.cfr.workload import Traversal


class PerState(Traversal):
    def counts(self, outputs: dict[str, Any]) -> dict[str, int]:
        return {"states": super().counts(outputs)["policy_calls"]}
