"""Which Python files of a project a run could load, going by the words in what it has loaded."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from rlbench.model.specs import CaseSpec

_IMPORTS_BY_NAME = re.compile(rb"\b(import_module|__import__|runpy|pkgutil|spec_from_file_\w+)\b")
_LARGEST_TEXT_BYTES = 2**22  # a larger file is data, and names no module


class Reach:
    """A case's own words, the files that its run has read, and all Python that those name.

    Files are named from `root`. They are read only until a question is answered.
    """

    def __init__(
        self,
        spec: CaseSpec,
        root: Path,
        files: Iterable[str],
        read: Iterable[str] = (),
        is_blind: bool = False,
    ) -> None:
        self._root, self._read, self._is_blind = root, set(read), is_blind
        self._words = _words_in(os.fsencode(repr((spec.workload, spec.args))))
        self._unnamed = {name for name in files if name.endswith(".py")}
        self._unread = set(self._read)

    def has_read(self, name: str) -> bool:
        """Whether the run opened this file."""
        return name in self._read

    def names(self, name: str) -> bool:
        """Whether the run might yet load this file."""
        while not (self._is_blind or self._is_named(name)):
            self._unread |= set(filter(self._is_named, self._unnamed))
            if not self._unread:
                return False
            self._unnamed -= self._unread
            while self._unread:
                text = _text_of(self._root / self._unread.pop())
                self._is_blind |= bool(_IMPORTS_BY_NAME.search(text))
                self._words |= _words_in(text)
        return True

    def _is_named(self, name: str) -> bool:
        path = self._root / name
        module = path.parent.name if path.stem in ("__init__", "__main__") else path.stem
        return self._words >= _words_in(os.fsencode(module))


def _words_in(text: bytes) -> set[bytes]:
    return set(re.findall(rb"\w+", text))


def _text_of(path: Path) -> bytes:
    is_text = path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES
    return path.read_bytes() if is_text else b""
