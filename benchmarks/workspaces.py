"""What each kind of workspace costs: at the start in a large project, and in a script's rate."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rlbench.measure.machine import usable_cpus
from rlbench.measure.process import Worker, arguments_of
from rlbench.model.specs import CaseSpec
from rlbench.stats.intervals import geometric_estimate
from rlbench.worker import messages

KINDS = ("overlay", "copy")
EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "ppo.py"
FILES, BYTES = 100_000, 3 * 2**30
STARTS, ROUNDS = 5, 21
# Without the probe, whose cost probe_overhead.py measures.
TRAINING = f"env -u PYTHONPATH {sys.executable} ppo.py --steps 4096"


def make_project(folder: Path, files: int) -> Path:
    folder.mkdir()
    shutil.copy(EXAMPLE, folder)
    (folder / ".gitignore").write_text("data/\n")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    content = os.urandom(BYTES // FILES)
    for number in range(files):
        path = folder / "data" / str(number // 1000) / f"{number}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    os.sync()
    return folder


def seconds_of(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def print_starts(small: Path, large: Path) -> None:
    """Of a whole `rlbench time` with a warm-up and one timed run, of a script that does nothing."""
    command = [sys.executable, "-m", "rlbench", "time", "--command", f"{sys.executable} -c pass"]
    command += ["--timing.processes", "1", "--timing.samples", "1"]
    for kind in KINDS:
        os.environ["RLBENCH_WORKSPACE"] = kind
        more = [seconds_of(command, large) - seconds_of(command, small) for _ in range(STARTS)]
        print(f"{kind}: the large project takes {statistics.median(more):.2f} s more")


def seconds_in(kind: str, folder: Path) -> float:
    if kind == "shell":
        return seconds_of(TRAINING.split(), folder)
    os.environ["RLBENCH_WORKSPACE"] = kind
    spec = CaseSpec("command", {"command": TRAINING})
    with Worker(spec, is_watched=False) as worker:
        worker.ask(messages.SetUp(spec, arguments_of(spec), usable_cpus()), 60)
        return worker.ask(messages.FirstRun(), 600).sample.seconds


def print_rates(folder: Path) -> None:
    os.chdir(folder)
    ways = ["shell", *KINDS]
    rounds = [
        {way: seconds_in(way, folder) for way in ways[number % 3 :] + ways[: number % 3]}
        for number in range(ROUNDS)
    ]
    for kind in KINDS:
        ratio = geometric_estimate([each["shell"] / each[kind] for each in rounds])
        print(f"{kind}: {ratio.value:.3f} ({ratio.low:.3f} to {ratio.high:.3f}) of a shell's rate")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small_project = make_project(Path(scratch, "small"), 0)
        print_starts(small_project, make_project(Path(scratch, "large"), FILES))
        print_rates(small_project)
