"""Runs the user's modules as they are on disk.

Python trusts a `.pyc` whose source has the same size and modification time.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import CodeType

from rlbench.worker.following.interpose import aside
from rlbench.worker.places import is_library, is_stdlib


def compile_from_source(digests: dict[str, str], mends_caches: bool = False) -> None:
    """Notes the digest of the very bytes that run.

    A warm-up also deletes a stale `.pyc`, because the children of timed processes would load it.
    """
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        path = os.path.abspath(loader.get_filename(fullname))
        if is_library(path) or is_stdlib(path) or fullname.startswith("rlbench.worker"):
            return cached_code(loader, fullname)
        source = loader.get_data(path)
        digests[path] = hashlib.sha256(source).hexdigest()
        code = loader.source_to_code(source, path)
        if mends_caches:
            with aside(), contextlib.suppress(OSError):
                if cached_code(loader, fullname) != code:
                    os.unlink(cache_from_source(path))
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
