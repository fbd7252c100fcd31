"""Which of the shell's variables a program may have read without asking Python for them by name.

Native code and shell scripts do that, and so does code that takes a copy of all of them. So a
variable that has changed counts if some code that the run used has its name in it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import mmap
import re
import struct
from collections.abc import Collection, Mapping

# A job has its own, which the planner cannot see.
_OF_A_JOB = re.compile(
    r"(SLURMD?|SRUN|PBS|LS[BF]|SGE|CONDA|MAMBA|SNAKEMAKE|RLBENCH|PMIX?|OMPI|PRTE|HYDRA|I_MPI)_"
    r"|(ENVIRONMENT|ROCR_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK)$"
)
# These differ between terminals, logins and runs of CI.
_OF_A_TERMINAL = re.compile(
    r"(TERM|I?TERM|SSH|XDG|TMUX|VSCODE|DBUS|WAYLAND|GPG|KITTY|WT|JPY|GITHUB|RUNNER|CI|LC|LS|LESS"
    r"|PYTEST|PYCHARM|VIRTUAL_ENV|_CE|GNOME|KONSOLE|BASH|ZSH)(_|$)"
    r"|(PYTHONPATH|PATH|MANPATH)$"  # what they lead to is a fact of its own
    r"|(DISPLAY|WINDOWI?D?|STY|COLUMNS|LINES|COLORTERM|COLORFGBG|(NO|FORCE)_COLOR|TTY"
    r"|CLICOLOR|LANG|LANGUAGE|SHELL|PS\d|PROMPT\w*|HIST\w+|EDITOR|VISUAL|PAGER|BROWSER|MAIL|HOME"
    r"|USER|LOGNAME|HOST|HOSTNAME|XAUTHORITY|SESSION_MANAGER|MAKE(FLAGS|LEVEL)|MFLAGS)$"
)
_LONG_NAME = 10
_WORD = re.compile(rb"\w")


def is_a_jobs(name: str) -> bool:
    """Whether a scheduler, conda or Snakemake sets it."""
    return bool(_OF_A_JOB.match(name))


def is_a_terminals(name: str) -> bool:
    """Whether it only says where a person is sitting."""
    return bool(_OF_A_TERMINAL.match(name))


def _digests(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: hashlib.sha256(ascii([name, value]).encode()).hexdigest()[:16]
        for name, value in variables.items()
        if not (is_a_jobs(name) or is_a_terminals(name))
    }


def describe_shell(variables: Mapping[str, str], fixed: Collection[str]) -> str:
    """Describe the variables with no value in clear. The shell's `fixed` ones reach no program."""
    return json.dumps({**_digests(variables), **dict.fromkeys(fixed)}, sort_keys=True)


def changed_since(description: str, variables: Mapping[str, str]) -> list[str]:
    """List the variables that have been set, unset or given another value."""
    then, now = json.loads(description), _digests(variables)
    return [name for name in {*then, *now} if then.get(name, "") not in (None, now.get(name, ""))]


def is_named_in(path: str, name: str) -> bool:
    """Whether a file has the variable's name, or a start of it such as "PPO_" to build it from."""
    word = name.encode(errors="replace")
    starts = [word[: found.end()] for found in re.finditer(rb"(?<=[^_]{2})_(?=.)", word)]
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            if content.find(b"\0", 0, 8000) >= 0:
                texts = _constants_of(content)
                # Rust and Go end their strings with no zero, so a long name counts anywhere.
                is_in_there = len(word) >= _LONG_NAME and b"_" in word and word in texts
                return is_in_there or any(_has_c_string(texts, each) for each in (word, *starts))
            built = (rb"[\"'`]" + re.escape(start) + rb"[\"'`{%$]" for start in starts)
            pattern = b"|".join([rb"(?<!\w)" + re.escape(word) + rb"(?!\w)", *built])
            # Python programs often turn the names to lower case.
            return bool(re.search(pattern, content, re.IGNORECASE * path.endswith(".py")))
    except (OSError, ValueError):  # it is empty, or has gone
        return False


def _constants_of(program: mmap.mmap) -> bytes:
    """The `.rodata` of a 64-bit ELF file, which is a small part of it. All of any other."""
    with contextlib.suppress(struct.error, IndexError):
        if program[:6] == b"\x7fELF\x02\x01":
            table, size, count, of_names = struct.unpack_from("<Q10xHHH", program, 0x28)
            sections = [
                struct.unpack_from("<I20xQQ", program, table + n * size) for n in range(count)
            ]
            for name, start, length in sections:
                at = sections[of_names][1] + name
                if program[at : at + 8] == b".rodata\0":
                    return program[start : start + length]
    return program[:]


def _has_c_string(content: bytes, text: bytes) -> bool:
    """Search with `find`, since a regular expression takes seconds on torch's libraries."""
    found = -1
    while (found := content.find(text + b"\0", found + 1)) >= 0:
        if not _WORD.match(content[found - 1 : found]):
            return True
    return False
