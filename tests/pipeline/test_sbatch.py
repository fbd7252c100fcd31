"""Requests and profiles, held against the checks of Snakemake and of its Slurm executor."""

from types import SimpleNamespace

import pytest
from snakemake.iocontainers import Namedlist
from snakemake.resources import Resources as SnakemakeResources
from snakemake_executor_plugin_slurm.utils import set_gres_string
from snakemake_executor_plugin_slurm.validation import validate_slurm_extra

from rlbench.config.expand import load_suite
from rlbench.errors import UsageError
from rlbench.pipeline.resources import profile_defaults, require_submittable, snakemake_resources
from rlbench.plan.cluster import Cluster

CONFIG = """
    resources: {%(suite)s}
    targets:
      big: {%(target)s}
    benchmarks:
      - name: a
        workload: echo:Echo
        params: {target: big, device: cuda}
        resources: {%(benchmark)s}
"""


def placed(project, defaults=None, **resources):
    text = CONFIG % {"suite": "", "target": "", "benchmark": "", **resources}
    return Cluster("c", defaults or {}).placed(load_suite([project.write("c.yaml", text)]))


def defaults_of(*words):
    return profile_defaults(SnakemakeResources.parse(words, allow_expressions=True))


@pytest.mark.parametrize(
    ("resources", "options"),
    [
        ("qos: high", "--exclusive -q high --gpus=1"),
        ("extra: --qos high --nice=5 -N1", "--exclusive -q high --nice=5 --gpus=1"),
        ("extra: '--gres=scratch:10G --nodes 1'", "--exclusive --gres=scratch:10G --gpus=1"),
        ("extra: '--gres=gpu:a100:2'", "--exclusive --gres=gpu:a100:2"),
        (
            "extra: --gres-flags=enforce-binding",
            "--exclusive --gres-flags=enforce-binding --gpus=1",
        ),
        ("gpu_model: a100", "--exclusive --gpus=a100:1"),
        ("gpu_model: a100-80gb, gpus: 2", "--exclusive -G a100-80gb:2"),
    ],
)
def test_the_executor_accepts(project, resources, options):
    suite = placed(project, suite=resources)
    require_submittable(suite)
    named = snakemake_resources(Cluster("c").request(suite.combinations), for_slurm=True)
    job = SimpleNamespace(resources=Namedlist(fromdict={k: v for k, v in named.items() if v}))
    validate_slurm_extra(job)
    assert job.resources.slurm_extra + set_gres_string(job) == options


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"suite": "extra: --mem=5G"}, r"c.yaml:1: resources.extra: .*use the key `mem_mb`"),
        ({"target": "extra: -N 2"}, r"c.yaml:3: targets.big.extra: a case runs on one node"),
        ({"suite": "extra: -x", "benchmark": "extra: -J me"}, r"c.yaml:8: .*`-J`.*remove it"),
        ({"suite": "extra: '--gres=gpu:a-b:1'"}, "c.yaml:1: .* with no hyphen"),
        ({"suite": "extra: '--gres=gpu:1'", "target": "gpus: 2"}, "c.yaml:1: .*keep one"),
        ({"suite": "extra: --mail-user=o'neil"}, "c.yaml:1: .*not closed"),
        ({"defaults": {"extra": "--time=5"}}, "the profile's .*use the key `runtime`"),
    ],
)
def test_a_refusal_names_the_line(project, where, message):
    with pytest.raises(UsageError, match=message):
        require_submittable(placed(project, **where))


@pytest.mark.parametrize(
    ("word", "defaults"),
    [
        ("slurm_partition='a' if threads > 8 else 'b'", {"partition": "b"}),
        ("slurm_partition='a' if input.size_mb > 8 else 'b'", {"partition": "b"}),
        ("slurm_partition=gpu-new", {"partition": "gpu-new"}),
        ("slurm_partition=all", {"partition": "all"}),
        ("slurm_extra='--nice=5'", {"extra": "--nice=5"}),
        ("slurm_account=1234", {"account": "1234"}),
        ("mem_mb_per_cpu=attempt * 900", {"mem_mb_per_cpu": 900}),
        ("constraint=None", {}),
    ],
)
def test_a_profiles_expression_is_evaluated(word, defaults):
    assert defaults_of(word) == defaults


def test_an_expression_that_needs_a_job_is_refused():
    with pytest.raises(UsageError, match="has no value before there is a job"):
        defaults_of("slurm_partition=wildcards.sample.lower()")
