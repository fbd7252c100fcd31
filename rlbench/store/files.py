"""Files that appear whole or not at all, and numbered folders."""

import contextlib
import fcntl
import hashlib
import os
import re
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)  # the signals that ask a process to end


def tree_digest(roots: Iterable[Path]) -> str:
    """One digest of the names and contents of files, and of all files in folders."""
    digest = hashlib.sha256()
    for root in roots:
        for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(f"{path.relative_to(root.parent)}\0".encode())
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def write_together(files: Mapping[Path, bytes]) -> None:
    """Nothing is replaced until all is written, so a full disk or Ctrl-C leaves the old set."""
    partials = {path: path.with_name(f".{path.name}.{os.getpid()}.partial") for path in files}
    is_main_thread = threading.current_thread() is threading.main_thread()  # only it gets signals
    try:
        for path, partial in partials.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(files[path])
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        with _uninterrupted() if len(files) > 1 and is_main_thread else contextlib.nullcontext():
            for path, partial in partials.items():
                partial.replace(path)
    finally:
        for partial in partials.values():
            with contextlib.suppress(OSError):
                partial.unlink()


def is_partial(path: Path) -> bool:
    """Whether a `write_together` that was killed left this behind."""
    return bool(re.fullmatch(r"\..+\.\d+\.partial", path.name))


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    # Not a signal mask: a library's threads would still receive the signal for us.
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in caught:
            signal.raise_signal(received)


def write_atomically(path: Path, content: bytes) -> None:
    """Write one file so that it appears whole or not at all."""
    write_together({path: content})


@contextlib.contextmanager
def taking_turns(lock: Path) -> Iterator[None]:
    """Wait for a file's lock: a cluster's job whose Snakemake was killed may still hold it."""
    with lock.open("a") as file:
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def numbered_folders(parent: Path) -> list[Path]:
    """List the folders in `parent` whose names are numbers, the newest first."""
    folders = [path for path in parent.iterdir() if path.name.isdigit()] if parent.is_dir() else []
    return sorted(folders, key=lambda path: -int(path.name))


def next_folder(parent: Path) -> Path:
    """The numbered folder that follows the newest one. It is not made yet."""
    return parent / str(max((int(path.name) for path in numbered_folders(parent)), default=0) + 1)
