"""Everything in a folder that follows from its samples, manifest and templates."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from rlbench import __version__
from rlbench.analysis.summarise import summarise
from rlbench.model.manifest import Manifest
from rlbench.model.results import Results
from rlbench.publishing.privacy import for_others
from rlbench.report.config_text import config_text
from rlbench.report.drawing import drawing_code
from rlbench.report.escaping import as_line
from rlbench.report.files import Report
from rlbench.report.plotting import Canvas
from rlbench.report.wording import Wording
from rlbench.store.folder import expecting_damage, read_sources

_DRAWING = "drawing code"
_RENDERERS = ("jinja2", "matplotlib", "numpy", "pillow", "pyarrow", "pyyaml", "scipy")


def rendering_versions() -> dict[str, str]:
    """The versions here of the libraries that decide how a report looks."""
    libraries = {name: metadata.version(name) for name in _RENDERERS}
    return {"rlbench": __version__, **libraries, _DRAWING: drawing_code()}


def is_drawn_otherwise(manifest: Manifest) -> bool:
    """Whether the same samples may give other figures here than where they were published."""
    here, then = rendering_versions(), manifest.published and manifest.published.rendered_with
    return bool(then and any(then.get(n) != here[n] for n in ("matplotlib", "pillow", _DRAWING)))


def other_versions(manifest: Manifest) -> dict[str, str]:
    """Return the versions that rendered a published folder and differ from the ones here."""
    here = rendering_versions()
    then = manifest.published.rendered_with if manifest.published else {}
    return {name: then[name] for name in here if then.get(name, here[name]) != here[name]}


def read_results(folder: Path) -> Results:
    """A folder's samples, with the rates and verdicts that follow from them."""
    sources = read_sources(folder)
    with expecting_damage():
        return summarise(*sources)


def _pins(heading: list[str], versions: Mapping[str, str]) -> bytes:
    pins = (f"{n}=={v}" for n, v in sorted(versions.items()) if not n.startswith("rlbench"))
    return "".join(f"{line}\n" for line in [*(f"# {line}" for line in heading), *pins]).encode()


def _requirements(manifest: Manifest) -> dict[str, bytes]:
    """requirements.txt is that of the measured code, which may not be rlbench's own."""
    libraries = {name: v for name, v in manifest.libraries.items() if "," not in v}
    heading = [
        f"With Python {manifest.python} and rlbench {manifest.pipeline['rlbench']}.",
        "A case with a `python` of its own has its libraries in manifest.json.",
    ]
    ours = _pins(heading, manifest.packages or libraries | manifest.pipeline)
    files = {}
    for number, each in enumerate(manifest.environments or [], 1):
        heading = [f"With Python {each.python}: the libraries that were loaded."]
        heading += [f"For {as_line(name)}" for name in each.benchmarks]
        files[f"requirements{f'-{number}' * (number > 1)}.txt"] = _pins(heading, each.libraries)
    return files | {"requirements-rlbench.txt" if files else "requirements.txt": ours}


@expecting_damage()
def reproduction_files(manifest: Manifest) -> dict[str, bytes]:
    """What a published folder has for those who measure it again."""
    if manifest.published is None:
        return {}
    return {"config.yaml": config_text(manifest).encode(), **_requirements(manifest)}


@expecting_damage()
def derived_files(
    results: Results, templates: Mapping[str, str], cpus: int = 1, canvas: Canvas | None = None
) -> dict[str, bytes]:
    """The tables, pages, figures and config of a folder, by their paths in it."""
    files = Report(results, Wording(templates)).files(for_others(results), cpus, canvas)
    return reproduction_files(results.manifest) | files
