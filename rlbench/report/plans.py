"""What a run says before it starts: why it measures cases again, and what it asks of a cluster."""

from dataclasses import dataclass

import jinja2

from rlbench.locations import TEMPLATES
from rlbench.model.codes import Stage
from rlbench.model.specs import Resources
from rlbench.plan.changes import Invalidation
from rlbench.plan.cluster import NO_SITE, Cluster
from rlbench.plan.planner import Plan
from rlbench.report.escaping import as_line
from rlbench.report.numbers import plural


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


@dataclass(frozen=True)
class _Jobs:
    label: str
    count: int  # at most
    each: Resources

    def cells(self) -> list[str]:
        asked = self.each
        memory = f"{asked.mem_mb:,} MB" if asked.mem_mb else f"{asked.mem_mb_per_cpu} MB a CPU"
        figures = self.count, asked.cpus or "all", asked.gpus or 0, memory, f"{asked.runtime} min"
        return [as_line(self.label), *map(str, figures)]

    @property
    def hours(self) -> float:
        return self.count * (self.each.runtime or 0) / 60


def _jobs_of(plan: Plan) -> list[_Jobs]:
    jobs = []
    for task in plan.tasks.values():
        if task.experiment and task.stage in (Stage.SEED, Stage.WAVE, Stage.MEASURE):
            instructions, count = plan.unfinished[task.experiment], 1
            label = plan.labels[task.experiment, None] + ", warm-up" * (task.stage is Stage.SEED)
            if task.stage is Stage.WAVE and (rule := instructions.experiment.criteria.learning):
                count = len(set(range(rule.max_seeds)) - plan.seeds[task.experiment].done)
                label += ", seeds"
            jobs.append(_Jobs(label, count, instructions.resources or Resources()))
    return [each for each in jobs if each.count]


def bill_of(plan: Plan, cluster: Cluster) -> str:
    """A line for each job, or for a comparison's seeds, and the total."""
    jobs = _jobs_of(plan)
    if not jobs:
        return "No job would be submitted."
    rows = [
        ["benchmark", "jobs", "CPUs", "GPUs", "memory", "time limit"],
        *(j.cells() for j in jobs),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    totals = [f"{sum(each.hours for each in jobs):,.1f} node-hours"]
    if all(each.each.cpus for each in jobs):
        totals.append(f"{sum(e.hours * (e.each.cpus or 0) for e in jobs):,.1f} CPU-hours")
    totals.append(f"{sum(e.hours * (e.each.gpus or 0) for e in jobs):,.1f} GPU-hours")
    count = plural(sum(each.count for each in jobs), "job")
    lines.append(f"Total: at most {count}, whose time limits come to {', '.join(totals)}.")
    lines.append("Each job asks for a node to itself, and most end well before their limit.")
    if cluster.site == NO_SITE:
        lines.append(
            "There is no Slurm here, so this leaves out the cluster's cached results, and the "
            "limits of its partitions."
        )
    return "\n".join(lines)
