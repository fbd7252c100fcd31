"""Finds an MJCF model, and the files that an engine will read for it in native code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

_SHIPPED = Path(__file__).parent / "models"
_ASSET_FOLDERS = ("meshdir", "texturedir", "assetdir")


@dataclass(frozen=True)
class Model:
    path: Path
    files: list[str]
    position_limits: list[float]  # from <numeric name="position_limits">, if there is one


def locate(env: str) -> Path:
    """The user's file, or else the shipped model of that name."""
    for path in (Path(env), _SHIPPED / env):
        if path.is_file():
            return path.absolute()
    shipped = ", ".join(sorted(path.name for path in _SHIPPED.glob("*.xml")))
    raise ValueError(f"env {env!r} is no file, nor one of the shipped models ({shipped})")


def _documents(
    path: Path, home: Path, seen: set[Path]
) -> Iterator[tuple[Path, ElementTree.Element]]:
    """A file and all that it includes or attaches."""
    seen.add(path)
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not well-formed XML: {error}") from None
    yield path, root
    for element in (*root.iter("include"), *root.iter("model")):
        for folder in (home, path.parent):
            inner = (folder / element.get("file", "")).resolve()
            if inner.is_file() and inner not in seen and inner.suffix == ".xml":
                yield from _documents(inner, home, seen)


def read_model(env: str) -> Model:
    path = locate(env)
    documents = list(_documents(path, path.parent, set()))
    elements = [element for _, root in documents for element in root.iter()]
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
