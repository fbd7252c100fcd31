"""One run at a time in a results folder: a second would be timed on top of the first."""

import contextlib
import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import CACHE, CACHE_IGNORE_FILE, DIGESTS, LOCK, RESULTS
from rlbench.store.cache_entries import our_part_of_the_cache, require_our_cache

_held: dict[Path, int] = {}  # with their descriptors


def lock_results() -> None:
    """Lock the results folder until this process ends, however it ends."""
    if LOCK.resolve() in _held:
        return
    require_our_cache()
    DIGESTS.mkdir(parents=True, exist_ok=True)
    _held[LOCK.resolve()] = take_lock(LOCK, "another run")


def take_lock(lock: Path, rival: str) -> int:
    """Lock a file until the returned descriptor is closed. `rival` names whoever may hold it."""
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        holder = os.read(descriptor, 32).decode()
        os.close(descriptor)
        raise UsageError(
            f"{rival} (process {holder}) is using {RESULTS}/; wait for it to end"
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        print(f"rlbench: {RESULTS}/ cannot be locked here; start no second run", file=sys.stderr)
    with contextlib.suppress(OSError):  # a full disk must not stop `rlbench clean`
        os.ftruncate(descriptor, 0)
        os.write(descriptor, str(os.getpid()).encode())
    return descriptor


def keep_the_cache_from_git() -> None:
    """Have git ignore the cache, since a project with no suite may not ignore the results."""
    if our_part_of_the_cache() == [CACHE]:
        CACHE_IGNORE_FILE.write_text("*\n")


@contextlib.contextmanager
def locked_results() -> Iterator[None]:
    """Hold the lock only for this context, as a caller of the library may go on to other runs."""
    lock_results()
    keep_the_cache_from_git()
    try:
        yield
    finally:
        os.close(_held.pop(LOCK.resolve()))
