"""Which installed distributions provide a module, and in what state.

`importlib.metadata.packages_distributions` takes about a second; every worker asks this.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from functools import cache

_NEVER_LOADED = (".h", ".hpp", ".cuh", ".pyi", ".pyc")  # most of the files of torch
_RECORD_LINE = re.compile(r"^([^,\n]+),sha256=([^,\n]+),(\d+)\r?$", re.MULTILINE)


def describe_libraries(root: str, module: str, installed: bool) -> str:
    """`name==version#content` for each distribution in `root` that provides `module`."""
    folders = _metadata_folders(root)
    providers = [f for f in folders if re.split(r"[-.]", f)[0].lower() == module.lower()]
    providers = providers or [f for f in folders if module in _top_level(os.path.join(root, f))]
    return ",".join(_describe(root, folder, installed) for folder in providers)


def _read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


@cache
def _metadata_folders(root: str) -> list[str]:
    names = os.listdir(root) if os.path.isdir(root) else []
    return sorted(name for name in names if name.endswith((".dist-info", ".egg-info")))


@cache
def _top_level(folder: str) -> set[str]:
    declared = _read(folder, "top_level.txt").split()
    return set(declared or re.findall(r"^\w+(?=[/.])", _read(folder, "RECORD"), re.MULTILINE))


@cache
def _describe(root: str, folder: str, installed: bool) -> str:
    metadata = _read(root, folder, "METADATA") or _read(root, folder, "PKG-INFO")
    name, _, version = folder.rpartition(".")[0].partition("-")
    stated = re.search(r"^Version: *(\S+)", metadata, re.MULTILINE)
    release = f"{name.lower().replace('_', '-')}=={stated[1] if stated else version}"
    return f"{release}#{_content(root, folder)}" if installed else release


def _content(root: str, folder: str) -> str:
    """Tells apart two builds of one version, and an install whose files were edited."""
    digest = hashlib.sha256()
    listing = _read(root, folder, "RECORD")
    installed_at = os.stat(os.path.join(root, folder, "RECORD")).st_mtime_ns if listing else 0
    for path, checksum, size in sorted(_RECORD_LINE.findall(listing)):
        if path.startswith(("..", folder)):
            continue
        if not path.endswith(_NEVER_LOADED):
            checksum = _checksum_now(os.path.join(root, path), checksum, int(size), installed_at)
        digest.update(f"{path} {checksum}\n".encode())
    return digest.hexdigest()[:12]


def _checksum_now(path: str, recorded: str, size: int, installed_at: int) -> str:
    try:
        status = os.stat(path)
        # Reading every file of torch and JAX would cost seconds; only touched ones can differ.
        if status.st_size == size and status.st_mtime_ns <= installed_at:
            return recorded
        with open(path, "rb") as file:
            content = hashlib.sha256(file.read()).digest()
    except OSError:
        return "missing"
    return base64.urlsafe_b64encode(content).decode().rstrip("=")
