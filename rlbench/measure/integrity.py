"""The integrity stage: each arm against its reference, and each candidate against the baseline."""

from rlbench.measure.corpus import provided_values
from rlbench.measure.process import Failure, Worker
from rlbench.records import DamagedRecordError, Record, key_of, read_record, write_record
from rlbench.specs import Attempt, Order
from rlbench.worker.facts import file_digest

_WORST_FIRST = ("differ", "unverified", "close", "identical")


def check_integrity(attempt: Attempt) -> None:
    order, measured = Order.read(attempt), read_record(attempt.measure)["arms"]
    warmups = [read_record(attempt.warmup(index)) for index in range(len(measured))]
    arms = [
        _against_itself(warmup, arm) if arm["status"] == "ok" else None
        for warmup, arm in zip(warmups, measured, strict=True)
    ]
    pairs: list[Record | None] = [None]  # by arm; the baseline has none
    for index in range(1, len(arms)):
        old, new = arms[0], arms[index]
        if old is None or new is None:
            pairs.append(None)
        elif order.job.rules.outputs == "ignore":
            pairs.append({"outputs": "ignored"})
        else:
            findings = [
                {**arm["difference"], "within": side}
                for side, arm in (("baseline", old), ("candidate", new))
                if arm["difference"]
            ]
            findings += _against_baseline(attempt, order, warmups, index)
            pairs.append(_worst(findings))
    parity = [arm and _parity(attempt, order, warmups[i], i) for i, arm in enumerate(arms)]
    write_record(attempt.integrity, {"arms": arms, "pairs": pairs, "parity": parity})


def _parity(attempt: Attempt, order: Order, warmup: Record, index: int) -> Record | None:
    """Have the workload check the trace that it recorded after its warm-up."""
    if warmup["trace"] is None:
        return None
    subject, log = order.job.arms[index], attempt.worker_log(index)
    try:
        with Worker(subject, log) as worker:
            reply = worker.call(
                "check_trace",
                order.job.timing.timeout,
                target=subject.target,
                args=subject.args,
                provided=provided_values(subject),
                trace={"path": str(attempt.trace(index).absolute()), "sha256": warmup["trace"]},
            )
    except Failure as failure:
        return failure.as_record(log)
    return {"status": "ok", **reply}


def _worst(findings: list[Record]) -> Record:
    worst = min(findings, key=lambda finding: _WORST_FIRST.index(finding["outputs"]))
    if worst["outputs"] == "close":
        return max(findings, key=lambda finding: finding.get("largest_error", -1.0))
    return worst


def _against_itself(warmup: Record, arm: Record) -> Record:
    expected = {int(seed): entry["digest"] for seed, entry in warmup["references"].items()}
    firsts, later = [], []
    for process in arm["processes"]:
        reference = expected[process["seed"]]
        firsts.append(process["first_digest"] == reference)
        later += [
            sample["digest"] == reference for sample in process["samples"] if sample["digest"]
        ]
    digests = [expected[seed] for seed in sorted(expected)]
    if None in digests:
        return {"digest": None, "deterministic": None, "runs_checked": 0, "difference": None}
    return {
        "digest": digests[0] if len(digests) == 1 else key_of(digests, 64),
        "deterministic": all(firsts + later) and arm["difference"] is None,
        "first_runs_agree": all(firsts),
        "runs_checked": len(firsts + later),
        "difference": arm["difference"],
    }


def _against_baseline(
    attempt: Attempt, order: Order, warmups: list[Record], index: int
) -> list[Record]:
    findings: list[Record] = []
    for seeds in zip(order.job.seeds(0), order.job.seeds(index), strict=True):
        sides = [
            (attempt.reference(arm, seed), warmups[arm]["references"][str(seed)])
            for arm, seed in zip((0, index), seeds, strict=True)
        ]
        digests = [entry["digest"] for _, entry in sides]
        if None in digests:
            findings.append({"outputs": "unverified", "note": "run() returned None"})
        elif digests[0] == digests[1]:
            findings.append({"outputs": "identical"})
        else:
            from rlbench.worker import reference  # NumPy only when there is something to explain

            for path, entry in sides:
                if file_digest(path) != entry["sha256"]:
                    raise DamagedRecordError(f"{path} is damaged; run again to rebuild it")
            old, new = (reference.load(path) for path, _ in sides)
            found = reference.compare(old, new, order.job.rules.tolerance)
            findings.append({**found, "seed": seeds[1]})
    return findings
