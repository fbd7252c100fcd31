import gc
import subprocess
import sys

import pytest

WHEELS = (
    "nvidia-cuda-runtime-cu12==12.9.79",
    "nvidia-nvml-dev-cu12==12.9.79",
    "nvidia-cuda-nvrtc-cu12==12.9.86",
)


@pytest.fixture(scope="session")
def nvidia(tmp_path_factory):
    """NVIDIA's headers and its run-time compiler, none of which needs a GPU."""
    folder = tmp_path_factory.mktemp("nvidia")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*install, *WHEELS], check=True)
    return folder / "nvidia"


@pytest.fixture(autouse=True)
def few_objects_to_collect():
    """Each capture of a graph collects garbage, which would go through every library loaded."""
    gc.freeze()
    yield
    gc.unfreeze()
