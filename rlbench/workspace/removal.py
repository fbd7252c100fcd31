"""Deletes what rlbench made, whatever a workload did to its permissions."""

from __future__ import annotations

import contextlib
import os
import shutil


def remove(path: str | os.PathLike[str]) -> None:
    """Delete a file, a link or a folder, if it is there. No link is followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        os.chmod(path, 0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
        shutil.rmtree(path)
