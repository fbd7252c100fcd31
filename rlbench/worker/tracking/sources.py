"""Runs the user's modules as they are on disk.

Python trusts a `.pyc` whose source has the same size and modification time.
"""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source
from types import CodeType

from rlbench.worker.places import HARNESS_PACKAGES, is_library, is_stdlib
from rlbench.worker.tracking.interpose import unwatched
from rlbench.worker.tracking.journal import Journal, Use

_OURS = (*HARNESS_PACKAGES, "_rlbench.")


def _compiled(loader: SourceFileLoader, source: bytes, path: str, folder: str | None) -> CodeType:
    if folder is None:
        return loader.source_to_code(source, path)
    identity = b"\0".join([MAGIC_NUMBER, bytes([sys.flags.optimize]), os.fsencode(path), source])
    kept = os.path.join(folder, hashlib.sha256(identity).hexdigest())
    with unwatched():
        with contextlib.suppress(OSError, EOFError), open(kept, "rb") as file:
            return marshal.loads(file.read())  # EOFError: another process is still writing it
        code = loader.source_to_code(source, path)
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with open(kept, "xb") as new:
                new.write(marshal.dumps(code))
    return code


def compile_from_source(
    digests: dict[str, str], bytecode: str | None, journal: Journal | None = None
) -> None:
    """Notes the digest of the very bytes that run. The folder `bytecode` keeps code by those bytes.

    It also keeps the code of libraries that were installed without any, since the guard lets nobody
    write beside them. A child says in its `journal` where it would have gone wrong by itself.
    """
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = os.path.abspath(loader.get_filename(fullname))
        is_installed = is_library(path) or is_stdlib(path) or fullname.startswith(_OURS)
        has_a_cache = os.path.exists(cache_from_source(path))
        if is_installed and (has_a_cache or not bytecode):
            return cached_code(loader, fullname)
        source = loader.get_data(path)
        if not is_installed:
            digests[path] = hashlib.sha256(source).hexdigest()
        code = _compiled(loader, source, path, bytecode)
        if journal:
            with unwatched():
                is_stale = has_a_cache and cached_code(loader, fullname) != code
                if is_stale or is_library(path):
                    journal.note(Use.HOOKED, "")
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
