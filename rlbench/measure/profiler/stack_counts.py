"""Adds up the stacks that py-spy saw of one arm, and its threads' CPU time, pass by pass."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import psutil

from rlbench.measure.profiler import stacks
from rlbench.measure.profiler.py_spy import SampledThread
from rlbench.measure.profiler.stacks import Calls, Namer
from rlbench.model.profiles import Activity, Function, Line, Profile, ProfilePass, Stack, ThreadKind
from rlbench.processes import tree

# py-spy stops a thread to read it, and CPU time comes in steps of 10 ms.
_CPU_SLACK, _CPU_STEP_SECONDS = 1.25, 0.01
_LEAST_NATIVE_SECONDS = 0.03
_MOST_LINES = 20


class CpuTimes:
    """Threads and processes may end at any time, so `read` has to be called often."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._latest: dict[tuple[int, int], float] = {}  # by process and thread
        self.programs: dict[int, str] = {}  # by process, the outermost first
        self.read()
        self._first = dict(self._latest)

    def read(self) -> None:
        """Look at every thread that is alive."""
        for pid in [self._root, *tree.descendants_of(self._root)]:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                self.programs[pid] = process.name()
                for thread in process.threads():
                    self._latest[pid, thread.id] = thread.user_time + thread.system_time

    def of_thread(self, process: int, thread: int) -> float | None:
        """Return a thread's CPU seconds, or None if it came and went between two looks."""
        latest = self._latest.get((process, thread))
        return None if latest is None else latest - self._first.get((process, thread), 0.0)

    def by_process(self) -> dict[int, float]:
        """Return the CPU seconds of each process."""
        totals: Counter[int] = Counter()
        for process, thread in self._latest:
            totals.update({process: self.of_thread(process, thread)})
        return dict(totals)


class StackCounter:
    """Adds up sampled stacks. Threads other than the main one count only while they work."""

    def __init__(self, namer: Namer, worker: int, samples_per_second: int) -> None:
        self._namer, self._worker, self._rate = namer, worker, samples_per_second
        self._functions: dict[Function, int] = {}
        self._lines: dict[Function, float] = {}
        self._passes: list[ProfilePass] = []
        self._seen: dict[str, float] = {}  # in the pass that is being added

    def profile(self) -> Profile:
        """Return the profile of the passes so far."""
        if not any(each.stacks for each in self._passes):
            return Profile(reason="no sample fell inside a run")
        longest = sorted(self._lines.items(), key=lambda line: -line[1])[:_MOST_LINES]
        lines = [Line(function, round(ticks, 2)) for function, ticks in longest if function.at]
        return Profile(list(self._functions), self._passes, lines=lines or None)

    def add_runs(self, threads: Sequence[SampledThread], cpu: CpuTimes) -> None:
        """A pass in which the worker's own main thread ran the workload."""
        ticks = 0
        for thread in (each for each in threads if each.thread == self._worker):
            for calls, count in self._stacks_of(thread).items():
                if timed := stacks.within_the_clock(calls):
                    ticks += count
                    self._add(ThreadKind.MAIN, timed, count)
        self._end_pass(threads, self._worker, cpu, ticks)

    def add_command(
        self, threads: Sequence[SampledThread], cpu: CpuTimes, seen_share: float | None
    ) -> None:
        """`seen_share` is the part of a whole run that was sampled; None for a script's loop."""
        own = [thread for thread in threads if thread.process == self._worker]
        threads = [thread for thread in threads if thread.process != self._worker]
        by_id = {thread.thread: thread for thread in threads}
        outermost = next((by_id[pid] for pid in cpu.programs if pid in by_id), None)
        if outermost is None:
            return
        main = self._stacks_of(outermost)
        for calls, count in main.items():
            self._add(ThreadKind.MAIN, calls, count)
        ticks: float = main.total()
        if seen_share:  # it also covers Python's exit, and programs that follow each other
            waits = (item for thread in own for item in self._stacks_of(thread).items())
            ticks = sum(n for calls, n in waits if stacks.is_running_a_command(calls)) / seen_share
        self._end_pass(threads, outermost.process, cpu, ticks)

    def _stacks_of(self, thread: SampledThread) -> Counter[Calls]:
        found: Counter[Calls] = Counter()
        for frames, count in thread.stacks.items():
            calls = self._namer.calls(frames)
            if calls and not stacks.is_at_the_gate(calls):
                found[calls] += count
        return found

    def _add(self, lane: ThreadKind, calls: Calls, count: float) -> None:
        shown = stacks.users_part(calls)
        if shown and not stacks.is_importing(calls):
            for innermost in [each for each in shown if each.is_users][-1:]:
                self._lines[innermost] = self._lines.get(innermost, 0) + count
            functions = (replace(each, at=None) if each.at else each for each in shown)
            places = (self._functions.setdefault(each, len(self._functions)) for each in functions)
            text = Stack(lane, stacks.activity_of(calls), tuple(places)).as_text()
            self._seen[text] = round(self._seen.get(text, 0) + count, 2)

    def _end_pass(
        self, threads: Sequence[SampledThread], main: int, cpu: CpuTimes, ticks: float
    ) -> None:
        for thread in threads:
            if thread.thread != main:
                lane = ThreadKind.THREAD if thread.process == main else ThreadKind.CHILD
                self._add_helper(lane, thread, cpu.of_thread(thread.process, thread.thread))
        seen: Counter[int] = Counter()
        for thread in threads:
            seen[thread.process] += thread.stacks.total()
        for process, seconds in cpu.by_process().items():
            # py-spy finds a new child about 0.1 s late, and never sees into other programs.
            unseen = seconds - seen[process] / self._rate * _CPU_SLACK
            if process not in (self._worker, main) and unseen >= _LEAST_NATIVE_SECONDS:
                program = Function(
                    f"(unsampled work of the program {cpu.programs[process]})", "", 0
                )
                self._add(ThreadKind.CHILD, (program,), seconds * self._rate - seen[process])
        if ticks:
            self._passes.append(ProfilePass(round(ticks, 2), self._seen))
        self._seen = {}

    def _add_helper(
        self, lane: ThreadKind, thread: SampledThread, cpu_seconds: float | None
    ) -> None:
        working = [
            (stacks.without_launch(calls), count)
            for calls, count in self._stacks_of(thread).items()
            if stacks.activity_of(calls) != Activity.WAITING
        ]
        # A thread that blocks in native code, or waits for the GIL, looks busy by its stack.
        seen, scale = sum(count for _, count in working), 1.0
        if (
            cpu_seconds is not None
            and seen > (cpu_seconds + _CPU_STEP_SECONDS) * self._rate * _CPU_SLACK
        ):
            scale = cpu_seconds * self._rate / seen
        for calls, count in working if scale else ():
            self._add(lane, calls, count * scale)
