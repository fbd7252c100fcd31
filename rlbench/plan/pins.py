"""The versions of libraries that a revision's own files ask for."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tomllib
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rlbench.workspace.sources.git import ProjectFiles

Pins = dict[str, list[str]]  # by library

_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_LISTS = re.compile(
    r"(requirements/)?[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]+\.txt"
    r"|(environment|conda)[^/]*\.ya?ml|pyproject\.toml|setup\.(py|cfg)"
)
_VERSION = r"[=<>!~]=?=? *\d[\w.*+!]*"
_REQUIREMENT = re.compile(
    rf"""(?:^[ \ufeff-]*|["'])([A-Za-z][\w.-]*)(?:\[[^\]\n]*\])? *"""
    rf"""\(?((?!= ){_VERSION}(?: *, *{_VERSION})*|@ *\w[\w+]*://[^\s"']+)""",
    re.MULTILINE,
)


def _pins_in(name: str, text: str) -> Iterator[tuple[str, str]]:
    if name in _LOCKS:
        with contextlib.suppress(tomllib.TOMLDecodeError):
            lock = tomllib.loads(text)
            packages = lock.get("package", lock.get("packages", []))
            yield from ((p["name"], f"=={p['version']}") for p in packages if "version" in p)
    elif _LISTS.fullmatch(name):
        for library, versions in _REQUIREMENT.findall(text):
            # Conda writes `=1.2` where pip writes `==1.2.*`.
            yield library, re.sub(r"^=(\d[\d.]*)\b.*", r"==\1.*", versions.replace(" ", ""))


def pins_of(files: ProjectFiles, folders: Iterable[str]) -> Pins:
    """Read the pins of the requirements and locks in these folders."""
    found: dict[str, set[str]] = {}
    for folder in folders:
        inner = (f"requirements/{name}" for name in files.names_in(f"{folder}/requirements"))
        for name in (*files.names_in(folder), *inner):
            if name in _LOCKS or _LISTS.fullmatch(name):
                text = files.text(os.path.join(folder, name)) or ""
                for library, versions in _pins_in(name, text):
                    found.setdefault(canonicalize_name(library), set()).add(versions)
    return {library: sorted(versions) for library, versions in found.items()}


def disputed(by_arm: Sequence[Pins]) -> list[Pins]:
    """Leave out the libraries on which all arms agree."""
    names = {name for pins in by_arm for name in pins}
    names = {name for name in names if any(p.get(name) != by_arm[0].get(name) for p in by_arm)}
    return [{name: pins.get(name, []) for name in sorted(names)} for pins in by_arm]


def _allows(versions: str, installed: str) -> bool:
    with contextlib.suppress(ValueError):  # such as a URL
        return SpecifierSet(versions).contains(installed, prereleases=True)
    return False


def untried_pins(
    old: Pins | None, new: Pins | None, old_used: Mapping[str, str], new_used: Mapping[str, str]
) -> Pins:
    """What each of two arms asks for, where both ran one version that does not suit both."""
    found = {}
    for name, installed in new_used.items():
        theirs, ours = (set((p or {}).get(canonicalize_name(name), [])) for p in (old, new))
        if old_used.get(name) == installed and not all(
            _allows(v, installed) for v in theirs ^ ours
        ):
            found[name] = [",".join(sorted(each)) for each in (theirs - ours, ours - theirs)]
    return found
