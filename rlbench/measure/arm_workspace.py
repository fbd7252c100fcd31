"""Keeps one arm's workspace for as long as a stage lasts, and widens it when a run needs more."""

import atexit
import contextlib
import errno
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rlbench.locations import DIGESTS
from rlbench.measure.failure import Failure
from rlbench.measure.runner import runner_of
from rlbench.model.keys import key_of
from rlbench.model.observations import WorkspaceNeeds
from rlbench.model.specs import CaseSpec
from rlbench.processes.reaper import Reaper
from rlbench.store.cache_entries import is_our_cache
from rlbench.worker.places import is_code
from rlbench.workspace.calls import CAN_BE_REPORTED
from rlbench.workspace.guard import landlock_version
from rlbench.workspace.kinds import guards_by_mounts, kind_asked_for, needs_a_workspace
from rlbench.workspace.layout import Kind
from rlbench.workspace.planning import Planner, without_a_workspace
from rlbench.workspace.removal import remove
from rlbench.workspace.sources.reuse import last_made
from rlbench.workspace.view import NOTES
from rlbench.workspace.writes import TooNarrow, WriteJudge

T = TypeVar("T")

_MOST_STARTS = 20
_PARTS_OF_A_COPY = ("view", NOTES)
# Copies that no arm is using. Bringing one up to date is quicker than making another.
_spare_copies: list[Reaper] = []


def require_made(folders: Iterable[str]) -> None:
    """Raise a Failure if one of these artifacts is missing, or could not be made."""
    for folder in folders:
        made = last_made(Path(folder))
        if made is None:
            raise Failure(f"{folder} is missing")
        if made.fault:
            raise Failure(made.fault.reason, made.fault.status, log=made.fault.log)


class ArmWorkspace(contextlib.ExitStack):
    """The workspace that an arm's workers use one after another. Leaving the context removes it."""

    def __init__(
        self,
        spec: CaseSpec,
        records: Path | None = None,
        arm: int | None = None,
        needs: WorkspaceNeeds | None = None,
        loads_the_workload: bool = True,
        job: int = 0,
        has_a_view: bool = True,
    ) -> None:
        """`records` is the folder that its workers may write to. An `arm` of it keeps one path.

        Jobs that run side by side each have their own, as nodes may share a temporary folder.
        """
        super().__init__()
        require_made(spec.needs)
        self.spec, self._needs = spec, needs or WorkspaceNeeds()
        self._may_widen = needs is None
        self.judge: WriteJudge | None = None
        self.digests = os.path.realpath(DIGESTS) if is_our_cache() and DIGESTS.is_dir() else None
        # Reports, like the guard, disable setuid programs, which is what `plain` is for.
        is_plain = kind_asked_for() is Kind.PLAIN
        self.reports_calls = self.reports_reads = (
            CAN_BE_REPORTED and loads_the_workload and not is_plain
        )
        if not (loads_the_workload and needs_a_workspace(spec)):
            self.layout = without_a_workspace(spec)
            return
        with contextlib.ExitStack() as stack:
            # Compile caches go by the path of a source, so every stage must show the same one.
            name = None if arm is None else key_of([os.path.realpath(records or ""), arm, job], 10)
            self._folder = stack.enter_context(contextlib.closing(Reaper(name))).scratch
            ours = [os.path.realpath(path) for path in (records, self.digests) if path]
            named = runner_of(spec).named_files(spec) if spec.copy else set()
            lent = [*named, *self._needs.lent]
            self._planner = Planner(spec, str(self._folder), ours, lent, has_a_view)
            self._lay_out()
            stack.callback(self._spare_the_copy)
            self.enter_context(stack.pop_all())

    @property
    def needs(self) -> WorkspaceNeeds:
        """All that the arm's runs have been seen to need of their workspace."""
        return self.judge.needs if self.judge else self._needs

    @property
    def judges_every_run(self) -> bool:
        """Whether runs may make files outside, so that even a timed one's writes are judged."""
        return bool(self.layout.granted if self._may_widen else self.needs.granted)

    def _lay_out(self) -> None:
        self.layout = self._planner.layout(self.needs)
        if self.reports_calls:
            self.judge = WriteJudge(self._planner, self.layout, self.needs, self._may_widen)
        if self._is_a_copy and _spare_copies and not (self._folder / NOTES).exists():
            with contextlib.closing(_spare_copies.pop()) as spare:
                atexit.unregister(spare.close)
                _move_copy(spare.scratch, self._folder)

    @property
    def _is_a_copy(self) -> bool:
        return self.layout.kind is not Kind.OVERLAY and bool(self.layout.paths.view)

    def _spare_the_copy(self) -> None:
        if self._is_a_copy and (self._folder / NOTES).exists():
            spare = Reaper()
            atexit.register(spare.close)
            _move_copy(self._folder, spare.scratch)
            _spare_copies.append(spare)

    def widen_and_retry(self, work: Callable[[], T], log: Path | None = None) -> T:
        """Do work with watched workers, and start it again whenever it needs a wider workspace."""
        for _ in range(_MOST_STARTS):
            try:
                return work()
            except TooNarrow:
                self._lay_out()
            except Failure as failure:
                # A signal can make a call fail while it waits for us, as it otherwise never would.
                text = f"{failure.reason} {failure.as_fault(log).log_tail}"
                if not (self.reports_reads and os.strerror(errno.EINTR) in text):
                    raise
                self.reports_reads = False
        last = [*self.needs.written, *self.needs.outside, *self.needs.granted][-1:]
        raise Failure(
            f"it writes to more than {_MOST_STARTS} places that its workspace had to take in, such "
            f"as {''.join(last)}; have it write to one folder, or name them in `writable`"
        )

    def path_for_workers(self, path: Path) -> str:
        """Where its workers find one of our own files."""
        return self.layout.paths.real(os.path.realpath(path))

    def note_lent(self, paths: list[str]) -> None:
        """Data that a watched worker asked for by name, which later workers must find in place."""
        lent = sorted({*self.needs.lent, *paths})
        self._needs = replace(self.needs, lent=lent)
        if self.judge:
            self.judge.needs = self._needs

    def advise(self, failure: Failure, log: Path | None) -> None:
        """Add to its reason if the workspace may be why the workload failed."""
        if not (failure.is_the_workloads and self.layout.kind):
            return
        text = f"{failure.reason} {failure.as_fault(log).log_tail}"
        if lacking := self._withheld_among(set(re.findall(r"[\w.-]*\w", text))):
            failure.reason += (
                f" (the work tree has {lacking}, which this revision or build lacks; to lend it, "
                "name it in `inputs`)"
            )
        elif self.layout.kind is not Kind.PLAIN:
            failure.reason += self.advice_on(text)

    def advice_on(self, errors: str) -> str:
        """Say in brackets how to get past the guard, if a program's errors look like its doing."""
        if (
            os.strerror(errno.EXDEV) in errors
            and landlock_version() == 1
            and not guards_by_mounts()
        ):
            return (
                " (this kernel's Landlock lets no file move to another folder. That takes Linux "
                "5.19, or user namespaces, or RLBENCH_WORKSPACE=plain)"
            )
        if any(
            os.strerror(number) in errors for number in (errno.EACCES, errno.EROFS, errno.EXDEV)
        ):
            return " (to let it write outside its workspace, name the path in `writable`)"
        return ""

    def _withheld_among(self, words: set[str]) -> str | None:
        for path in sorted(self.layout.withheld):
            name = os.path.basename(path)
            may_be_lent = not self.layout.paths.lends_by_name or not is_code(path)
            if may_be_lent and name != "__pycache__" and {name, name.removesuffix(".py")} & words:
                return os.path.relpath(path)
        return None


def _move_copy(old: Path, new: Path) -> None:
    for name in _PARTS_OF_A_COPY:
        remove(new / name)
        with contextlib.suppress(FileNotFoundError):
            os.rename(old / name, new / name)
