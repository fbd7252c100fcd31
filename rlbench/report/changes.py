"""Says why cases are measured again."""

import jinja2

from rlbench.locations import TEMPLATES
from rlbench.plan.changes import Invalidation
from rlbench.plan.planner import Plan
from rlbench.report.escaping import as_line


def changes_in_words(plan: Plan) -> str:
    """Whole lines; none if nothing was measured before."""
    groups: dict[tuple[Invalidation, ...], list[str]] = {}
    changes = plan.changes()
    for key, found in changes.items():
        groups.setdefault(tuple(found), []).append(plan.labels[key, None])
    if not groups:
        return ""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "terminal"), trim_blocks=True
    )
    text = environment.get_template("changes.txt.j2").render(groups=list(groups.items()))
    return "".join(f"{as_line(line)}\n" for line in text.splitlines())
