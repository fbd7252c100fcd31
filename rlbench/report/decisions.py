"""One plain sentence for each comparison, and for each difference in outputs."""

import json
from collections.abc import Mapping

from rlbench.records import Record
from rlbench.report import numbers
from rlbench.tables.results import Row

_OUTPUTS = {
    "identical": "the outputs are identical",
    "close": "the outputs agree within the tolerance",
    "ignored": "the outputs were not compared",
    "unverified": "the outputs could not be compared",
}


def speedup_of(row: Row) -> tuple[str, str]:
    if row["speedup"] is None:
        return numbers.NOTHING, numbers.NOTHING
    return numbers.ratio(row["speedup"], row["low"], row["high"])


def difference_in_words(found: Record, old: str, new: str) -> str:
    if "expected" not in found:
        return f"{found['path']} differs, and is {found['note']}"
    index = found.get("index")
    where = found["path"] + (f" at index {index}" if index else "")
    text = f"{where} is {found['expected']} in {old} and {found['actual']} in {new}"
    if index:
        text += f" ({found['elements']:,} of {found['of']:,} elements differ)"
    if "largest_error" in found:
        text += f"; the largest error is {found['largest_error']:.3g}"
    return text


def _mismatch(row: Row) -> str:
    found = json.loads(row["difference"])
    if side := found.get("within"):
        where = difference_in_words(found, "its reference run", "a later run")
        return f"Rejected: {row[side]} differs from itself from run to run; {where}."
    where = difference_in_words(found, row["baseline"], row["candidate"])
    return f"Rejected: the outputs of {row['candidate']} and {row['baseline']} differ; {where}."


def _inconclusive(row: Row, speed: str) -> str:
    if row["low"] is None:
        return f"Inconclusive: {speed}, from one process. Raise timing.processes or max_seconds."
    gain, loss = row["high"] - 1, 1 - row["low"]
    excluded = [
        f"a gain above {gain:.1%}" if gain > 0 else "any gain",
        f"a loss above {loss:.1%}" if loss > 0 else "any loss",
    ]
    needed = row["processes_to_decide"]
    advice = "It lies too close to the threshold for more timing to decide it."
    if needed:
        limit = " and raise timing.max_seconds" if row["stopped"] == "max_seconds" else ""
        advice = (
            f"About {needed:,} processes instead of {row['processes']} would probably decide it: "
            f"set timing.max_processes{limit}, or raise timing.seconds."
        )
    return f"Inconclusive: {speed}, which rules out {' and '.join(excluded)}. {advice}"


def _verdict(row: Row, cases: Mapping[str, Row]) -> str:
    verdict = row["verdict"]
    if verdict == "unmeasured":
        arms = cases[row["baseline_case"]], cases[row["candidate_case"]]
        arm = next(arm for arm in arms if arm["status"] != "ok")
        return f"Not measured: {arm['arm']} is {arm['status']}: {arm['reason'].rstrip('.')}."
    if verdict == "mismatch":
        return _mismatch(row)
    value, interval = speedup_of(row)
    speed = f"{row['candidate']} runs at {value} the speed of {row['baseline']}"
    speed += "" if row["low"] is None else f" ({interval})"
    outputs = _OUTPUTS[row["outputs"]]
    if row["outputs"] == "identical":
        outputs += f" (digest {cases[row['candidate_case']]['digest'][:12]})"
    if verdict == "inconclusive":
        return f"{_inconclusive(row, speed)} {outputs.capitalize()}."
    opening = {
        "faster": "Accepted" if row["accepted"] else "Faster, but not accepted",
        "slower": "Rejected as slower",
        "same": f"No difference beyond {row['threshold']:g}×",
    }[verdict]
    return f"{opening}: {speed}, and {outputs}."


def decision(row: Row, cases: Mapping[str, Row]) -> str:
    parts = [_verdict(row, cases)]
    if row["same_work"] is False:
        old, new = (cases[row[key]] for key in ("baseline_case", "candidate_case"))
        amounts = [f"{json.loads(arm['counts'])[arm['unit']]:,.10g}" for arm in (new, old)]
        parts.append(
            f"The arms did different amounts of work: {' against '.join(amounts)} "
            f"{old['unit']} a run."
        )
    if row["require"]:
        parts.append(f"The gate {row['require']} {'passed' if row['passed'] else 'FAILED'}.")
    return " ".join(parts)
