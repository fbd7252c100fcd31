"""The whole pipeline on a stub of the driver and NVML, with a library that we do not know."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import BRIEF, QUICK, by
from precious import shared_with_runs

from rlbench.worker.gpu.driver import SIGNATURES

pytestmark = pytest.mark.slow

WORKLOADS = """
import ctypes, os, time
import numpy as np

class Queue:
    "It works from a thread that leaves no context current, and waits only if told to."
    def __init__(self, waits=False, seconds=0.01, pause=0, noise=0):
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.context, address = ctypes.c_void_p(), ctypes.c_ulonglong()
        assert not self.cuda.cuInit(0), "no CUDA-capable device is detected"
        self.cuda.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 7)
        self.cuda.cuCtxPushCurrent_v2(self.context)
        self.cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(3 << 20))
        self.cuda.cuCtxPopCurrent_v2(ctypes.byref(self.context))
        self.memory = np.ctypeslib.as_array((ctypes.c_float * 8).from_address(address.value))
        self.__cuda_array_interface__ = self.memory.__array_interface__
        self.waits, self.seconds, self.pause, self.noise = waits, seconds, pause, noise

    def run(self):
        self.memory[:] = np.arange(8) + self.noise * np.random.default_rng().random(8)
        self.cuda.cuCtxPushCurrent_v2(self.context)
        self.cuda.stubLaunch(ctypes.c_double(self.seconds))
        if self.waits:
            self.cuda.cuCtxSynchronize()
        self.cuda.cuCtxPopCurrent_v2(ctypes.byref(self.context))
        time.sleep(self.pause)
        return self

class Forking:
    "It forks an actor in its first run, and only then uses the GPU itself."
    learner = None
    def run(self):
        if not self.learner:
            if not os.fork():
                os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
            assert os.wait()[1] == 0, "the actor cannot use CUDA"
            self.learner = Queue()
        return self.learner.run()

def plain():
    return np.arange(8, dtype=np.float32)

def usual():
    import torch
    return torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu")

def content():
    import torch
    weight = torch.ones(2, requires_grad=True)
    weight.sum().backward()
    torch.optim.Adam([weight]).step()
    return weight

def bare():
    import torch
    return torch.ones(2).cuda()
"""


def case(name, workload="loads:Queue", device="cuda", compare=None, **params):
    params |= {"device": device} if device else {}
    return {"name": name, "workload": workload, "params": params} | (
        {"compare": compare} if compare else {}
    )


LOAD_IS_READ = [
    case("waiting", compare={"waits": {"waits": True}, "does not": {}}),
    case("idle", seconds=0, pause=0.01),
]
BENCHMARKS = [
    case("forking", "loads:Forking"),
    case("noisy", noise=3e-4),
    case("noisy-arm", compare={"steady": {}, "noisy": {"noise": 3e-4}}),
    case("faulty", environ={"STUB_FAULT": "1"}),
    case("second", device="cuda:1"),
    case("unused", "loads:plain"),
    case("plain", "loads:plain", None),
    case("usual", "loads:usual", None),
    case("meant", "loads:usual", "cpu"),
    case("content", "loads:content", None),
    case("bare", "loads:bare", None),
    case("hidden", device=None),
    case("torch", "steps", env="CartPole-v1", backend="torch"),
    case("jax", "steps", env="CartPole-v1", backend="jax"),
    case("policy", "steps", env="CartPole-v1", backend="gymnasium", policy="mlp"),
    case("pesten", "pesten-rollout", games=4),
]


def includes(nvidia):
    return [f"-I{nvidia / name / 'include'}" for name in ("cuda_runtime", "nvml_dev")]


@pytest.fixture(scope="module")
def stub(nvidia, tmp_path_factory):
    """The environments of a machine with both libraries, and of one with the driver alone."""
    both, alone = tmp_path_factory.mktemp("both"), tmp_path_factory.mktemp("alone")
    build = [
        "gcc",
        "-Werror",
        "-shared",
        "-fPIC",
        *includes(nvidia),
        Path(__file__).with_name("stub.c"),
    ]
    for library in both / "libcuda.so.1", both / "libnvidia-ml.so.1", alone / "libcuda.so.1":
        subprocess.run([*build, "-o", library], check=True)
    inherited = {name: value for name, value in os.environ.items() if "CUDA" not in name}
    card = tmp_path_factory.mktemp("card")
    gpu = {"STUB_CARD": str(card / "state"), **shared_with_runs(card)}
    return [inherited | gpu | {"LD_LIBRARY_PATH": str(folder)} for folder in (both, alone)]


@pytest.fixture(scope="module")
def results(stub, shared_project):
    shared_project.write("loads.py", WORKLOADS)
    # Only the GPU's load and energy need a longer look.
    timed = [each | {"timing": {**QUICK, "samples": 4, "seconds": 1}} for each in LOAD_IS_READ]
    shared_project.configure(*timed, *BENCHMARKS, timing=BRIEF)
    shared_project.run(status=1, env=stub[0])
    return shared_project.results()


@pytest.fixture(scope="module")
def rows(results):
    return by(results.summary, "benchmark")


def gpu_warnings(row):
    return [code for code in json.loads(row["warning_codes"]) if "gpu" in code]


def test_our_calls_have_the_headers_signatures(nvidia, tmp_path):
    shapes = "".join(f'show("{name}", {name});' for name in SIGNATURES)
    program = """
        #include <cuda.h>
        #include <cstdio>
        template <class T> void one(T*) { printf(" %zu", sizeof(T)); }
        template <class T> void one(T**) { printf(" to-%zu", sizeof(T)); }
        void one(CUcontext*) { printf(" address"); }
        void one(void**) { printf(" address"); }
        template <class... T> void show(const char* name, CUresult (*)(T...)) {
            printf("%s", name), (one((T*)0), ...), puts("");
        }
    """
    build = ["g++", "-std=c++17", *includes(nvidia), "-xc++", "-", "-o", tmp_path / "shapes"]
    build += ["-no-pie", "-Wl,--unresolved-symbols=ignore-all"]
    subprocess.run(build, input=f"{program} int main() {{ {shapes} }}", text=True, check=True)

    def shape(kind):
        if issubclass(kind, ctypes._Pointer):
            return f"to-{ctypes.sizeof(kind._type_)}"
        return {ctypes.c_void_p: "address", ctypes.c_char_p: "to-1"}.get(
            kind, str(ctypes.sizeof(kind))
        )

    declared = subprocess.check_output(tmp_path / "shapes", text=True).splitlines()
    assert declared == [" ".join([name, *map(shape, kinds)]) for name, kinds in SIGNATURES.items()]


def test_an_unknown_library_is_awaited_hashed_and_its_memory_read(results, rows):
    row, comparison = rows["waiting"], by(results.comparisons, "benchmark")["waiting"]
    assert (row["arm"], row["device_name"], row["peak_device_bytes"]) == (
        "does not",
        "Stub 9000",
        3 << 20,
    )
    assert row["seconds_median"] >= 0.01
    assert (row["digest"], comparison["outputs"]) == (rows["plain"]["digest"], "identical")


def test_a_workload_may_fork_its_actors_and_its_own_work_is_still_awaited(rows):
    assert rows["forking"]["status"] == "ok", rows["forking"]["reason"]
    assert rows["forking"]["seconds_median"] >= 0.01


def test_the_gpu_is_recorded_and_an_idle_one_is_warned_of(results, rows, shared_project):
    busy, idle = rows["waiting"], rows["idle"]
    assert (busy["device_busy"] > 0.5, gpu_warnings(busy)) == (True, [])
    assert (idle["device_busy"], gpu_warnings(idle)) == (0, ["gpu-idle"])
    assert idle["joules_per_unit"] * idle["per_second"] == pytest.approx(100, rel=0.1)
    assert 200 < busy["joules_per_unit"] * busy["per_second"] < 330
    assert by(results.manifest["cases"], "benchmark")["waiting"]["card_state"] == {
        **{"driver": "999.1", "clock_mhz": 1500, "max_clock_mhz": 1980, "memory_clock_mhz": None},
        **{"throttled": [], "other_processes": 0},
    }
    assert "| 1500 of 1980 MHz |" in shared_project.report()
    assert rows["plain"]["device_busy"] is None


def test_an_arm_that_differs_from_itself_is_given_a_tolerance(rows, shared_project):
    assert gpu_warnings(rows["noisy"]) == ["unrepeatable-on-gpu"]
    finding = shared_project.report().split("\n## noisy-arm\n")[1].split("\nWorkload:")[0]
    for text in rows["noisy"]["warnings"], finding:
        assert all(words in text for words in ("atomics", "cuDNN", "atol: 0.001"))


def test_a_hidden_gpu_is_named_to_those_who_wanted_it(results, rows):
    found = {name: gpu_warnings(rows[name]) for name in ("usual", "meant", "content", "plain")}
    assert found == {"usual": ["gpu-hidden"], "meant": [], "content": [], "plain": []}
    assert "device: cuda" in rows["usual"]["warnings"]
    for name in "bare", "hidden":
        assert (
            "the GPU was hidden, as this is a cpu case; set `device: cuda`" in rows[name]["reason"]
        )
    assert by(results.manifest["cases"], "benchmark")["usual"]["numerics"]["cudnn_tf32"] is True


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("faulty", "failed", "cuCtxSynchronize failed with CUDA_ERROR_STUB"),
        ("unused", "failed", "nothing was placed there"),
        ("second", "skipped", "found 1 CUDA devices"),
        ("jax", "skipped", "install jax[cuda12]"),
        *(
            (name, "skipped", "install a CUDA build of torch")
            for name in ("torch", "policy", "pesten")
        ),
    ],
)
def test_what_cannot_run_says_why(rows, name, status, reason):
    assert (rows[name]["status"], reason in rows[name]["reason"]) == (status, True), rows[name]


@pytest.mark.parametrize(
    ("machine", "settings", "expected"),
    [
        (0, {"STUB_HOT": "1", "STUB_STRANGER": "1"}, ["gpu-throttled", "gpu-shared"]),
        (0, {"STUB_PID_SHIFT": "5000000"}, []),
        (0, {"STUB_PID_SHIFT": "5000000", "STUB_STRANGER": "1"}, ["gpu-shared"]),
        (1, {"STUB_HOT": "1"}, []),
    ],
)
def test_throttling_company_containers_and_no_nvml(stub, project, machine, settings, expected):
    project.write("loads.py", WORKLOADS)
    words = "loads:Queue", "--device", "cuda", "--timing.processes", "1", "--timing.warmup", "1"
    run = project.rlbench("time", *words, "--json", env=stub[machine] | settings)
    (row,) = json.loads(run.out)
    assert [code for code in row["warning_codes"] if "gpu" in code] == expected
    assert (row["status"], row["device_busy"] is None) == ("ok", machine == 1)


def test_the_self_check_runs_what_it_can_and_fails_where_that_is_nothing(project):
    run = project.rlbench("selfcheck", "--device", "cpu", "--json")
    passed = {check["name"]: check["passed"] for check in json.loads(run.out)}
    assert passed["torch keeps parity"] is passed["a network steers envs on the CPU"] is True
    assert (
        passed["cupy keeps parity"]
        is passed["the clock waits for CuPy, through the driver"]
        is None
    )
    assert passed["the clock waits for JAX"] is passed["a planted 10% is accepted"] is True, (
        run.text
    )
    assert (passed["a command's clock waits at its end"], run.status) == (True, 0), run.text
    run = project.rlbench("selfcheck", "--device", "cuda:99")
    assert (run.status, run.out.count("no cuda:99 device here")) == (1, 9)
