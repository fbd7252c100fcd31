"""The error that ends a command with one line and exit status 2."""


class UsageError(Exception):
    """The message names the cause and the likely fix."""
