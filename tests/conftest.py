import gc
import logging
import os
import tempfile

import pytest
import shortcuts
from harness import ROOT, Project
from hypothesis import settings

from rlbench.workspace.kinds import why_not_covered

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# For workloads that run inside pytest: no stale kernels, and no fight over two cores.
_compiled = tempfile.TemporaryDirectory(prefix="rlbench-tests-")
os.environ["NUMBA_CACHE_DIR"] = _compiled.name
os.environ["NUMBA_NUM_THREADS"] = "2"
os.environ["OMP_NUM_THREADS"] = os.environ["PJRT_NPROC"] = "1"

# Or each process that calls torch.compile first tries out every set of vector instructions.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"

os.environ["RLBENCH_TESTS_SHORTCUTS"] = shortcuts.__file__
os.environ["RLBENCH_TESTS_TEMPLATES"] = _compiled.name
shortcuts.compile_each_template_once()

# With torch, JAX and Numba loaded, collecting garbage took a tenth of the workloads' tests.
gc.set_threshold(50_000)

# Tests run side by side, and each would take the other for a reason to measure again.
os.environ["RLBENCH_KEEP_LOADED"] = "1"

# Snakemake's Slurm plugin calls scontrol whenever it loads. No test may reach a real cluster.
os.environ["SLURM_CONF"] = os.devnull

# The files whose slow tests take longest. They start first, so that neither worker ends alone.
LONGEST = (
    *("test_slurm", "test_commands", "test_lockstep", "test_edits", "test_lockstep_libraries"),
    *("test_manual", "test_stacks", "test_installed", "test_kills", "test_training"),
    *("test_dependencies", "test_bisect_and_history", "test_programs", "test_compare"),
    *("test_language_models", "test_compiled", "test_ranks", "test_units", "test_campaign"),
    *("test_parkour", "test_quick"),
    *("test_driver", "test_faults", "test_switches", "test_backends", "test_published"),
    *("test_learning", "test_interpreters", "test_copies", "test_caching", "test_guide"),
    *("test_profiles", "test_tune", "test_failures", "test_action", "test_outside", "test_worlds"),
)


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(LONGEST)))


@pytest.fixture(autouse=True)
def silent_library():
    """A test that calls the command's `main` leaves its notes switched on."""
    yield
    log = logging.getLogger("rlbench")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(params=["overlay", "copy"])
def kind(request, monkeypatch, tmp_path):
    """Each kind of workspace in turn."""
    if request.param == "overlay" and (problem := why_not_covered([str(tmp_path)])):
        pytest.skip(f"this machine gives no overlay: {problem}")
    monkeypatch.setenv("RLBENCH_WORKSPACE", request.param)
    return request.param


@pytest.fixture
def quick_torch(monkeypatch):
    """For scripts that use torch and compile nothing. They start in half the time."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/quick_torch"))


@pytest.fixture
def quick_jax(monkeypatch):
    """For scripts whose speed is not read. Optimising takes most of the time that JAX compiles."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture
def host_for_a_gpu(monkeypatch):
    import without_a_gpu

    without_a_gpu.install(monkeypatch)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose tests share pipeline runs. Its path is an awkward one on purpose."""
    return Project(tmp_path_factory.mktemp("my projét"))
