"""Outputs of libraries that we do not know. Their "GPU" is this process's memory."""

import ctypes
import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rlbench.model.codes import Outputs
from rlbench.model.specs import Tolerance
from rlbench.runners.callable import reference
from rlbench.worker.digest import DigestedOutputs, flatten
from rlbench.worker.gpu import arrays

GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    reads = SimpleNamespace(read=lambda address, size: bytearray(ctypes.string_at(address, size)))
    monkeypatch.setattr(arrays, "cuda_driver", lambda: reads)


class Interface:
    def __init__(self, values, **more):
        self._values, self.__cuda_array_interface__ = values, values.__array_interface__ | more


class Packed:
    def __init__(self, values, place):
        self._values, self._place = values, place

    def __dlpack_device__(self):
        return self._place, 0

    def __dlpack__(self, **options):
        return self._values.__dlpack__(**options)


@pytest.mark.parametrize(
    "values", [GRID, GRID.T, GRID[:, ::-2, 1:], GRID[1, 2, 3, ...], GRID[:0], GRID > 5, GRID * 1j]
)
@pytest.mark.parametrize("wrap", [Interface, lambda x: Packed(x, 1), lambda x: Packed(x, 2)])
def test_any_array_has_the_digest_of_its_values(values, wrap):
    assert DigestedOutputs(wrap(values)).digest == DigestedOutputs(values).digest is not None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int64, torch.uint8])
def test_dlpack_from_torch(dtype):
    values = torch.tensor(GRID).to(dtype)[:, 1:].transpose(0, 2)
    assert DigestedOutputs(Packed(values, 2)).digest == DigestedOutputs(values).digest


def test_what_an_export_would_leave_out_stays_unverified():
    import pyarrow

    class WithUnits(np.ndarray):
        pass

    unknown = Interface(GRID, mask=Interface(GRID > 5)), Packed(GRID, 8), GRID.view(WithUnits)
    for value in (*unknown, pyarrow.array([1, None])):
        assert DigestedOutputs(value).uncovered


def test_a_tolerance_is_suggested_only_where_it_would_do():
    def suggested(old, new):
        pair = [reference.keep(flatten(each)) for each in (old, new)]
        atol = reference.covering_atol(*pair, reference.compare(*pair, None))
        assert not atol or reference.compare(*pair, Tolerance(atol=atol)).outputs == Outputs.CLOSE
        return atol

    assert suggested([GRID, 3], [GRID + np.float32(3e-4), 3]) == 1e-3
    assert suggested([GRID, 3], [GRID + np.float32(3e-4), 4]) is None
    assert suggested(GRID, GRID * np.nan) is None


def test_jax_places_what_follows_its_import_on_the_gpu_that_was_asked_for(project):
    script = """
        from rlbench.worker.devices import Device
        import sys
        Device._in_jax = lambda self: sys.modules["jax"].devices()[self.index]
        Device("cuda:1").select()
        from rlbench.workloads.arrays import arrays_for
        print(arrays_for("jax").convert([1.0]).device.id)
    """
    env = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert project.call(sys.executable, project.write("place.py", script), env=env).out == "1\n"
