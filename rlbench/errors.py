"""The errors that end a command with one line."""

import errno

_CANNOT_WRITE = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space (`rlbench clean` may help)"),
    errno.EROFS: "Use a folder that can be written",
    errno.EACCES: "Check its permissions",
}


class UsageError(ValueError):
    """Exit status 2. The message names the cause and the likely fix."""


def in_words(error: Exception) -> str:
    """An error as one line. One about writing also says what to do."""
    if not (isinstance(error, OSError) and error.errno in _CANNOT_WRITE):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    advice = _CANNOT_WRITE[error.errno]
    return f"{place}{error.strerror}. {advice}, and run again; earlier results are intact."
