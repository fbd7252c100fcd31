import pytest
from harness import ONCE, by_param, measure

from rlbench.config.expand import load_suite
from rlbench.config.source import ConfigError
from rlbench.model.specs import Resources
from rlbench.plan.cluster import Cluster, Partition
from rlbench.plan.slurm import read_partitions

ECHO = "class Echo:\n    def run(self): return [1]\n"
CASE = {"name": "a", "workload": "echo:Echo"}


def suite_of(project, *benchmarks, **suite):
    project.configure(*benchmarks, **suite)
    return load_suite([project.folder / "config/config.yaml"])


def test_a_partition_is_read_from_its_nodes():
    listing = """
        cpu*|64|250000|2-00:00:00|(null)
        cpu*|128|500000|2-00:00:00|(null)
        gpu|32|100000|infinite|gpu:a100:4(S:0-1),gpu:2080:2,shard:8
        debug|4|1000|30:00|gpu:2
    """
    cpu = Partition("cpu", 128, 0, 225000, 2880)
    assert read_partitions(listing) == {
        "": cpu,
        "cpu": cpu,
        "gpu": Partition("gpu", 32, 6, 90000, None),
        "debug": Partition("debug", 4, 2, 900, 30),
    }


def test_a_request_follows_the_arms_and_never_exceeds_the_partition(project):
    arms = {"x": {"threads": 4}, "y": {"threads": 16, "device": "cuda:1"}}
    (found,) = suite_of(project, {**CASE, "compare": arms}).combinations
    assert Cluster("c").request([found]) == Resources(cpus=16, gpus=2, mem_mb=16000, runtime=55)
    small = Cluster("c", partitions={"": Partition("p", 8, 0, 900, 30)})
    assert small.request([found]) == Resources(cpus=8, gpus=0, mem_mb=900, runtime=30)
    assert small.lacks_gpus(found)


def test_a_job_asks_for_a_whole_core_for_each_thread(project):
    cluster = Cluster("c", partitions=read_partitions("smt*|12|9000|30:00|(null)|2"))
    case = {**CASE, "sweep": {"threads": [4, 8]}}
    assert [cluster.request([each]).cpus for each in suite_of(project, case).combinations] == [
        8,
        12,
    ]
    (found,) = suite_of(project, {**CASE, "resources": {"cpus": 3}}).combinations
    assert cluster.request([found]).cpus == 3


def test_results_follow_where_a_job_may_run_but_not_how_much_it_asks_for(project):
    def key(cluster, **resources):
        return (
            cluster.placed(suite_of(project, {**CASE, "resources": resources}))
            .combinations[0]
            .experiment.key
        )

    here = Cluster("here")
    assert key(here) == key(here, mem_mb=1, runtime=1, account="x", qos="high")
    others = [
        key(here, partition="p"),
        key(Cluster("here", {"partition": "q"})),
        key(Cluster("there")),
    ]
    assert len({key(here), *others}) == 4


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        ({"params": {"target": "a10"}}, "did you mean 'a100'"),
        ({"compare": {"x": {}, "y": {"target": "a100"}}}, "take turns on one node"),
        ({"resources": {"slurm_partition": "p"}}, "did you mean 'partition'"),
    ],
)
def test_mistakes_are_named(project, benchmark, message):
    with pytest.raises(ConfigError, match=message):
        suite_of(project, {**CASE, **benchmark}, targets={"a100": {"partition": "gpu"}})


def test_a_local_run_does_not_pose_as_a_clusters_target(project):
    project.write("echo.py", ECHO)
    targets = {"here": {}, "a100": {"partition": "gpu"}}
    results = measure({**CASE, "sweep": {"target": list(targets)}}, targets=targets, timing=ONCE)
    rows = by_param(results.summary, "target")
    assert (rows["here"]["status"], rows["a100"]["status"]) == ("ok", "skipped")


def test_a_typo_under_an_anchor_is_an_error(project, capsys):
    text = """
        resources: &resources {%s: gpu}
        benchmarks: [{name: a, workload: "echo:Echo"}]
    """
    (found,) = load_suite([project.write("right.yaml", text % "partition")]).combinations
    assert (found.resources.given, capsys.readouterr().err) == ({"partition": "gpu"}, "")
    with pytest.raises(ConfigError, match="did you mean 'partition'"):
        load_suite([project.write("wrong.yaml", text % "partion")])


@pytest.mark.slow
def test_a_submit_command_that_would_ignore_the_placement_is_refused(project):
    project.write("echo.py", ECHO)
    project.configure({**CASE, "resources": {"gpu_model": "a100"}})
    run = project.run("--profile", "generic", "-n", status=2)
    assert "does not use {resources.gpu_model}" in run.err
