"""Runs pip or conda in a workspace, and then points their editable installs at the real project."""

import glob
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from rlbench.worker.files import file_digest
from rlbench.worker.places import NATIVE_SOURCES, is_a_shared_library, is_environment

_POINTERS = ("*.pth", "*.py", "*.egg-link", "*.dist-info/direct_url.json")
_FINDER = Path(__file__).with_name("kept_modules.py")


def main(arguments: list[str]) -> int:
    """Run the installer, given the environment, the view, the local folders and its command."""
    environment, view, folders, *command = arguments
    began = time.time()
    if status := subprocess.call(command):
        return status
    site = Path(glob.glob(f"{glob.escape(environment)}/lib/python*/site-packages")[0])
    files = (path for pattern in _POINTERS for path in site.glob(pattern))
    pointers = [path for path in files if os.fsencode(view) in path.read_bytes()]
    for path in pointers:
        path.write_bytes(path.read_bytes().replace(os.fsencode(view), b""))
    if any(path.suffix != ".json" for path in pointers):
        _keep_built_modules([Path(view + each) for each in json.loads(folders)], began, site)
    return 0


def _keep_built_modules(folders: list[Path], began: float, site: Path) -> None:
    """Modules that pip built in place would go with the workspace, so the environment gets them."""
    modules: dict[str, tuple[str, dict[str, str | None]]] = {}
    for folder in folders:
        is_new = {path: path.lstat().st_mtime >= began for path in _files_in(folder)}
        native = [
            path for path in is_new if path.name.endswith(NATIVE_SOURCES) and not is_new[path]
        ]
        for path in sorted(filter(is_new.get, is_new), key=lambda each: len(each.parts)):
            is_native = is_a_shared_library(path.name)
            if is_native or path.suffix == ".py":
                kept = site / "_kept_modules.files" / path.relative_to(folder)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, kept)
                sources = {
                    os.path.relpath(s, path.parent): file_digest(s) for s in native if is_native
                }
                modules.setdefault(_module_name(path), (str(kept), sources))
    if modules:
        shutil.copy(_FINDER, site / "_kept_modules.py")
        (site / "_kept_modules.json").write_text(json.dumps(modules))
        (site / "_kept_modules.pth").write_text("import _kept_modules; _kept_modules.install()\n")


def _files_in(project: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(project):
        folders[:] = [f for f in folders if not (f[0] == "." or is_environment(f"{parent}/{f}"))]
        yield from filter(Path.is_file, (Path(parent, name) for name in names))


def _module_name(file: Path) -> str:
    parts, folder = [file.name.partition(".")[0]], file.parent
    while (folder / "__init__.py").exists():
        parts, folder = [folder.name, *parts], folder.parent
    return ".".join(parts)
