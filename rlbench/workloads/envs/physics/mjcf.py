"""Finds an MJCF model, and the files that an engine will read for it in native code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import Element

_SHIPPED = Path(__file__).parent / "models"
_ASSET_FOLDERS = ("meshdir", "texturedir", "assetdir")


@dataclass(frozen=True)
class Model:
    path: Path
    files: list[str]
    position_limits: list[float]  # from <numeric name="position_limits">, if there is one

    def limits_for(self, positions: int) -> list[float]:
        """The limits on positions, checked against how many the model has."""
        if len(self.position_limits) > positions:
            raise ValueError(
                f"position_limits has more values than the model's {positions} positions"
            )
        return self.position_limits


def shipped_models() -> list[str]:
    """The names of the MJCF files that come with rlbench."""
    return sorted(path.name for path in _SHIPPED.glob("*.xml"))


def locate(env: str) -> Path:
    """The user's file, or else the shipped model of that name."""
    for path in (Path(env), _SHIPPED / env):
        if path.is_file():
            return path.absolute()
    shipped = ", ".join(shipped_models())
    raise ValueError(f"env {env!r} is no file, nor one of the shipped models ({shipped})")


class _Tags(HTMLParser):
    """MuJoCo loads files that no XML parser would, with dashes in comments or a bare ampersand."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.found: list[Element] = []
        self.feed(path.read_text(encoding="utf-8", errors="surrogateescape"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found.append(Element(tag, {name: value or "" for name, value in attrs}))


def _documents(path: Path, home: Path, seen: set[Path]) -> Iterator[tuple[Path, list[Element]]]:
    """A file and all that it includes or attaches."""
    seen.add(path)
    elements = _Tags(path).found
    yield path, elements
    for element in (each for each in elements if each.tag in ("include", "model")):
        for folder in (home, path.parent):
            inner = (folder / element.get("file", "")).resolve()
            is_mjcf = element.tag == "include" or inner.suffix == ".xml"
            if inner.is_file() and inner not in seen and is_mjcf:
                yield from _documents(inner, home, seen)


def read_model(env: str) -> Model:
    """Find an MJCF model, and read what the engines need from it and its includes."""
    path = locate(env)
    documents = list(_documents(path, path.parent, set()))
    elements = [element for _, found in documents for element in found]
    compilers = [element for element in elements if element.tag == "compiler"]
    subfolders = {"", *(c.get(name, "") for c in compilers for name in _ASSET_FOLDERS)}
    names = {v for e in elements for key, v in e.attrib.items() if key.startswith("file")}
    names |= {Path(name).name for name in names}  # with strippath
    # Every place where an engine might look: one file too many only costs a measurement.
    places = {
        file.parent / sub / name for file, _ in documents for sub in subfolders for name in names
    }
    files = {file for file, _ in documents} | {
        place.resolve() for place in places if place.is_file()
    }
    limits = [e for e in elements if e.tag == "numeric" and e.get("name") == "position_limits"]
    numbers = [float(word) for word in limits[0].get("data", "").split()] if limits else []
    return Model(path, sorted(map(str, files)), numbers)
