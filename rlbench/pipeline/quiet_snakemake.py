"""Snakemake's command, without its opening lines about profiles and file systems.

They come before it reads the Snakefile, so job_log.py cannot hold them back.
"""

import contextlib
import io
import sys
from typing import Any

from snakemake import cli
from snakemake.logging import logger

_OPENINGS = ("Using workflow specific profile", "Using profile", "Assuming unrestricted shared")
_parse_args = cli.parse_args


def _parse_quietly(words: list[str] | None) -> Any:
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            return _parse_args(words)
    finally:
        lines = said.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith(_OPENINGS))


if __name__ == "__main__":
    logger.addFilter(lambda record: not str(record.msg).startswith(_OPENINGS))
    cli.parse_args = _parse_quietly
    cli.main()
