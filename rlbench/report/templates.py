"""Finds the templates of a report."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import TEMPLATES

MAIN = "report.md.j2"
_FOR_A_PAPER = TEMPLATES / "paper"


class TemplateFailure(UsageError):
    pass


def _text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise TemplateFailure(f"cannot read the template {path}: {error}") from None


def read_templates(folder: Path = TEMPLATES) -> dict[str, str]:
    """The text of each template in a folder, by its file name."""
    return {path.name: _text(path) for path in sorted(folder.glob("*.j2"))}


def own_pages(names: Iterable[str]) -> list[str]:
    """The LaTeX and HTML files that these templates write. `_NAME` is only for others to use."""
    found = (name for name in names if name.endswith((".tex.j2", ".html.j2")))
    return [name.removesuffix(".j2") for name in found if not name.startswith("_")]


def with_own(templates: Mapping[str, str], own: Path | None) -> dict[str, str]:
    """A folder replaces those of the same names. A file adds its page, or replaces the main one."""
    if own is None:
        return dict(templates)
    if not own.exists() and (_FOR_A_PAPER / own).is_file():
        own = _FOR_A_PAPER / own
    name = own.name if own_pages([own.name]) else MAIN
    found = read_templates(own) if own.is_dir() else {name: _text(own)}
    if not found:
        raise TemplateFailure(f"{own} holds no .j2 file")
    return {**templates, **found}
