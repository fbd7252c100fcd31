"""Runs py-spy on a process and all that it starts."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from rlbench.measure.failure import Failure
from rlbench.processes.reaper import Reaper

_THREAD_TITLE = re.compile(r"Process (\d+) Thread (0x[0-9a-fA-F]+|\d+)")  # macOS has hex
_START_SECONDS = _STOP_SECONDS = 60.0
_LOOK_SECONDS = 0.002
_WHAT_TO_ALLOW = (
    "It needs ptrace: start a container with `--cap-add SYS_PTRACE`, or set "
    "kernel.yama.ptrace_scope to 1 or less"
    if sys.platform == "linux"
    else "On macOS it needs root, so run rlbench with sudo"
)


class FellBehind(Failure):
    """py-spy stops the program for each sample, so one that cannot keep up all but halts it."""


class Frame(NamedTuple):
    """A function as py-spy names it, and the line that it is running."""

    name: str
    path: str
    line: int


@dataclass(frozen=True)
class SampledThread:
    """A Python thread, and how often each stack was seen on it, asleep or not."""

    process: int
    thread: int
    stacks: Counter[tuple[Frame, ...]]


def ids_in(title: str) -> tuple[int, int] | None:
    """The ids of a process and a thread. A main thread gets its process's, as it has on Linux."""
    if found := _THREAD_TITLE.match(title):
        is_main = found[2].startswith("0x") and title.endswith('"MainThread"')
        return int(found[1]), int(found[1] if is_main else found[2], 0)
    return None


def _program() -> str:
    beside_python = sysconfig.get_path("scripts")
    found = shutil.which("py-spy", path=beside_python) or shutil.which("py-spy")
    if found is None:
        raise Failure("profiling needs py-spy; run `pip install py-spy`")
    return found


def _refusal(output: str) -> Failure:
    lines = (line for line in output.splitlines() if line.strip() and "py-spy>" not in line)
    return Failure(f"py-spy could not sample it ({next(lines, 'no samples')}). {_WHAT_TO_ALLOW}")


class PySpy(contextlib.ExitStack):
    """Samples from when it is made until `stop`."""

    def __init__(self, pid: int, samples_per_second: int) -> None:
        super().__init__()
        program, reaper = _program(), Reaper()
        self.callback(reaper.close)
        self._file, self._log = reaper.scratch / "samples.json", reaper.scratch / "log"
        self._rate = samples_per_second
        options = ["--subprocesses", "--idle", "--full-filenames"]
        options += ["--format", "speedscope", "--pid", str(pid), "--rate", str(samples_per_second)]
        with self._log.open("wb") as log:
            command = [program, "record", *options, "--output", str(self._file)]
            self._process = reaper.start(command, os.environ, stdout=log)
        deadline = time.monotonic() + _START_SECONDS
        while "Sampling process" not in self._output():
            if self._process.poll() is not None or time.monotonic() > deadline:
                with self:
                    raise _refusal(self._output())
            time.sleep(_LOOK_SECONDS)

    def _output(self) -> str:
        return self._log.read_text(errors="replace")

    def check_pace(self) -> None:
        """Raises FellBehind once py-spy says that it is a second late."""
        if "behind in sampling" in self._output():
            raise FellBehind(f"py-spy could not keep up with {self._rate} samples a second")

    def stop(self) -> list[SampledThread]:
        """Stop sampling, and return the stacks of each thread."""
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure("py-spy did not stop") from None
        if not self._file.exists() or not self._file.stat().st_size:
            raise _refusal(self._output())
        recorded = json.loads(self._file.read_bytes())
        frames = [Frame(f["name"], f["file"], f["line"]) for f in recorded["shared"]["frames"]]
        threads = []
        for profile in recorded["profiles"]:
            if ids := ids_in(profile["name"]):
                # A frame with no file is py-spy's label for a process or a thread.
                stacks = Counter(
                    tuple(frames[index] for index in sample if frames[index].path)
                    for sample in profile["samples"]
                )
                threads.append(SampledThread(*ids, stacks))
        if not threads and "Errors: 0" not in self._output():  # a run may end between two samples
            raise _refusal(self._output())
        return threads
