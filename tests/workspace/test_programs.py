"""Ordinary programs do not notice the workspace, and leave only their libraries' own files."""

import json
import os
import sys

import pytest
from harness import BIN, ONCE, Project, measure
from precious import state_of
from scripts import PYTHON, pip_install

pytestmark = pytest.mark.slow

LIBRARIES = """
import multiprocessing, os, sys

def put(queue):
    queue.put(1)

if __name__ == "__main__":
    for context in map(multiprocessing.get_context, ["fork", "spawn"]):
        queue, memory = context.Queue(), context.Array("d", 1000)
        context.Process(target=put, args=[queue]).start()
        assert queue.get() == 1
    import jax, matplotlib.figure
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.jit(jax.numpy.sin)(1.0)
    assert os.listdir(os.environ["JAX_COMPILATION_CACHE_DIR"])
    matplotlib.figure.Figure().savefig("curve.png")
"""
SERVICES = """
import ray, wandb
with wandb.init(mode="offline") as run:
    run.log({"return": 1})
ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
assert ray.get(ray.remote(lambda data: len(data)).remote(ray.put(bytes(10**6)))) == 10**6
"""
# The services find a network with loopback alone, so they can reach nobody.
OFFLINE = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execv(sys.argv[1], sys.argv[1:])
"""
SETUP = """
import setuptools
open("notes.txt", "w").write("new")
native = setuptools.Extension("agent.native", ["src/agent/native.c"])
setuptools.setup(name="agent", package_dir={"": "src"}, packages=["agent"], ext_modules=[native])
"""
NATIVE = """
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", "compiled"};
PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
"""


def check_that_it_leaves_only(shared, command, tmp_path, *prefix, **variables):
    """Time a command with a new home. `shared` are libraries' folders in there, or in `scratch`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {name: value.format(tmp_path / "scratch") for name, value in variables.items()}
    for name in ("home", "scratch", *shared):
        (tmp_path / name).mkdir(parents=True)
    words = "--command", command, "--timing.processes", "1", "--timing.samples", "1", "--json"
    env["HOME"], lab = str(tmp_path / "home"), Project(tmp_path / "lab")
    before = state_of(lab.folder)
    run = lab.call(*prefix, BIN / "rlbench", "time", *words, env=env)
    assert json.loads(run.out)[0]["status"] == "ok", run.text
    assert state_of(lab.folder) == before
    found = [*tmp_path.glob("home/*/*"), *tmp_path.glob("scratch/*")]
    assert sorted(found) == sorted(tmp_path / name for name in shared)
    assert not shared or os.listdir(tmp_path / shared[0])


def test_uv_jax_matplotlib_and_multiprocessing(tmp_path, kind):
    Project(tmp_path).write("lab/train.py", LIBRARIES)
    Project(tmp_path).write("lab/pyproject.toml", '[project]\nname = "lab"\nversion = "1"\n')
    command = f"{BIN}/uv run --offline --python {PYTHON} {PYTHON} train.py"
    moved = {"UV_CACHE_DIR": "{}/uv", "JAX_COMPILATION_CACHE_DIR": "{}/jax"}
    shared = ["scratch/uv", "home/.cache/matplotlib", "home/.config/matplotlib"]
    check_that_it_leaves_only(shared, command, tmp_path, **moved)


@pytest.mark.parametrize("kind", ["copy"], indirect=True)  # other tests compile under an overlay
def test_torch_compile(tmp_path, kind):
    Project(tmp_path).write("lab/train.py", "import torch; torch.compile(torch.sin)(torch.ones(8))")
    # Here alone torch also tries out the vector instructions, as it does for a user.
    variables = {"TORCHINDUCTOR_CACHE_DIR": "{}/cache", "TORCHINDUCTOR_VEC_ISA_OK": ""}
    check_that_it_leaves_only([], f"{PYTHON} train.py", tmp_path, **variables)


def test_wandb_and_ray(tmp_path, tmp_path_factory, kind):
    offline = "unshare", "--map-root-user", "--net", sys.executable, "-c", OFFLINE
    if Project(tmp_path).call(*offline, "/bin/true").status:
        pytest.skip("needs a network namespace")
    libraries = tmp_path_factory.getbasetemp() / "services/site-packages"
    if not libraries.exists():
        pip_install(sys.executable, "--target", libraries, "wandb==0.32.0", "ray==2.61.0")
    Project(tmp_path).write("lab/train.py", SERVICES)
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "WANDB_ERROR_REPORTING": "false"}
    variables = {**quiet, "WANDB_DIR": "{}", "PYTHONPATH": str(libraries)}
    shared = ["scratch/wandb", "home/.cache/wandb"]
    check_that_it_leaves_only(shared, f"{PYTHON} train.py", tmp_path, *offline, **variables)


def test_pip_builds_an_editable_requirement_in_a_copy(project, kind):
    project.write("setup.py", SETUP)
    project.write("requirements.txt", "-e .")
    project.write("notes.txt", "mine")
    project.write("src/agent/__init__.py", "SIZE = 1")
    project.write("src/agent/native.c", NATIVE)
    project.write(
        "train.py",
        """
        class Train:
            def run(self):
                return 1
            def metrics(self, outputs):
                import agent.native
                return [agent.SIZE, agent.native.__doc__]
        """,
    )
    project.commit()
    project.write("src/agent/__init__.py", "SIZE = 2")
    project.write("src/agent/native.c", NATIVE.replace("compiled", "newer"))
    project.git("commit", "--quiet", "--message=newer", "src/agent/native.c")
    project.write(".git/info/exclude", "results")
    before = state_of(project.folder)
    arms = {"mine": {}, "main": {"revision": "main"}, "older": {"revision": "main~1"}}
    params = {"python": "requirements.txt"}
    case = {"workload": "train:Train", "params": params, "compare": arms, "outputs": "ignore"}
    mine, main, older = measure(case, timing=ONCE).summary
    assert [row["reason"] for row in (mine, main)] == [None, None]
    assert [json.loads(row["metrics"]) for row in (mine, main)] == [[2, "newer"], [1, "newer"]]
    assert "pip compiled agent.native from other sources" in older["reason"]
    assert state_of(project.folder) == before
