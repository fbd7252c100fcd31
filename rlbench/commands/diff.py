"""`rlbench diff`, and the text that `rlbench reproduce` prints too."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from rlbench.report.differences import CasePair, Claim, Differences
from rlbench.report.grids import grid
from rlbench.report.rankings import rate_of
from rlbench.tables.results import Row, read_results

_CAUTION = """\
These figures are unpaired: they were not timed in turns, so the machine's own drift is in them.
That is weaker evidence than a comparison. To decide a change, make it an arm of `compare`."""


def _rate(row: Row | None) -> str | None:
    if row is None or row["status"] != "ok":
        return row["status"] if row else None
    return f"{rate_of(row)[0]} {row['unit']}/s"


def _tally(words: Sequence[str | None]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in Counter(filter(None, words)).items())


def _cases(pairs: Sequence[CasePair]) -> str:
    table = grid(
        pairs,
        {"case": lambda p: p.label, "change": lambda p: p.change, "digests": lambda p: p.outputs},
        {
            "old": lambda p: _rate(p.old),
            "new": lambda p: _rate(p.new),
            "new over old": lambda p: p.speed[1] if p.speed else None,
        },
    )
    return table.as_text()


def _claims(kind: str, claims: Sequence[Claim]) -> str:
    claims = sorted(claims, key=lambda c: (c.outcome != "contradicted", c.outcome == "holds"))
    columns = {kind: "label", "outcome": "outcome", "old": "old", "new": "new"}
    rows = [vars(claim) for claim in claims]
    return grid(rows, {title: itemgetter(key) for title, key in columns.items()}, {}).as_text()


def side_by_side(differences: Differences) -> str:
    cases, setup = differences.cases, differences.setup
    claims = {"verdict": list(differences.verdicts), "ranking": list(differences.rankings)}
    parts = [_cases(cases), *(_claims(kind, found) for kind, found in claims.items() if found)]
    columns = {title: itemgetter(index) for index, title in enumerate(["set-up", "old", "new"])}
    parts.append(
        grid(setup, columns, {}).as_text()
        if setup
        else "The machine and the versions are the same."
    )
    tallies = {
        "Cases": _tally([pair.change for pair in cases]),
        "Digests": _tally([pair.outputs for pair in cases]),
        **{f"{k.title()}s": _tally([c.outcome for c in found]) for k, found in claims.items()},
    }
    lines = [f"{name}: {tally}." for name, tally in tallies.items() if tally]
    if any(pair.change == "other machine" for pair in cases):
        lines.append("No ratio is taken across machines.")
    if any(p.outputs == "differ" and not differences.is_like_setup(p) for p in cases):
        lines.append("Floating-point outputs may differ between CPUs and library versions.")
    return "\n\n".join([*parts, "\n".join([*lines, _CAUTION])])


def diff(old: Path, new: Path) -> int:
    differences = Differences(read_results(old), read_results(new))
    print(f"old: {old}\nnew: {new}\n\n{side_by_side(differences)}")
    return 0
