"""Shows what the library logs about its work. The library itself prints nothing."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from rlbench.model.codes import INTERIM
from rlbench.report.escaping import as_line


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clear_the_bar = "\r\x1b[K" * sys.stderr.isatty()
        print(clear_the_bar + as_line(record.getMessage()), file=sys.stderr, flush=True)


def show_notes() -> None:
    """Print notes from now on, in this process."""
    log = logging.getLogger("rlbench")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)


@contextlib.contextmanager
def interim_estimates() -> Iterator[list[str]]:
    """Give the list of the estimates that have been shown so far."""
    lines: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        lines.extend(map(as_line, getattr(record, "estimates", ())))
        return True

    log = logging.getLogger(INTERIM)
    log.addFilter(keep)
    try:
        yield lines
    finally:
        log.removeFilter(keep)
