"""The places outside a config in which a user keeps secrets: the shell, env files and .netrc."""

import contextlib
import logging
import netrc
import os
from pathlib import Path

from dotenv import dotenv_values

from rlbench.workspace.project import git, names_from, project_around

_ENV_FILES = (".env", ".env.*", "*.env", ".envrc")
_LARGEST_BYTES = 2**20

# It warns of each line of a shell's own, which an .envrc has.
logging.getLogger("dotenv.main").setLevel(logging.ERROR)


def _env_files() -> list[Path]:
    """Find env files in the working directory, the project's root, and wherever git ignores one."""
    project = Path(project_around(os.getcwd()))
    query = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    found = [project / name for name in names_from(git(project, *query))]
    found += [*project.iterdir(), *Path.cwd().iterdir()]
    named = (path for path in dict.fromkeys(found) if any(map(path.match, _ENV_FILES)))
    return [path for path in named if path.is_file() and path.stat().st_size < _LARGEST_BYTES]


def own_variables() -> list[tuple[str, str]]:
    """Names and values. The shell's come last, as those are what a program would be given."""
    found = []
    for path in _env_files():
        with (
            contextlib.suppress(OSError),
            path.open(encoding="utf-8-sig", errors="replace") as file,
        ):
            values = dotenv_values(stream=file, interpolate=False)
            found += [(name, value) for name, value in values.items() if value]
    return [*found, *os.environ.items()]


def netrc_passwords() -> list[str]:
    """`wandb login` keeps its key there."""
    with contextlib.suppress(OSError, UnicodeError, netrc.NetrcParseError):
        return [password for _, _, password in netrc.netrc().hosts.values() if password]
    return []
