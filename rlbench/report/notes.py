"""Shows what the library logs about its work. The library itself prints nothing."""

import logging
import sys

from rlbench.report.escaping import as_line


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        clear_the_bar = "\r\x1b[K" * sys.stderr.isatty()
        print(clear_the_bar + as_line(record.getMessage()), file=sys.stderr, flush=True)


def show_notes() -> None:
    """From now on, in this process."""
    log = logging.getLogger("rlbench")
    log.handlers, log.propagate = [_ToStandardError()], False
    log.setLevel(logging.INFO)
