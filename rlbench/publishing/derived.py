"""Everything in a folder that follows from its samples, manifest and templates."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import yaml

from rlbench import __version__
from rlbench.records import Record
from rlbench.report.markdown import render
from rlbench.tables.results import Results, ResultsError, read_manifest, read_table, table_bytes
from rlbench.tables.schemas import DERIVED_TABLES
from rlbench.tables.summarise import summarise

_RENDERERS = ("jinja2", "matplotlib", "numpy", "pillow", "pyarrow", "pyyaml", "scipy")


def rendering_versions() -> dict[str, str]:
    return {"rlbench": __version__, **{name: metadata.version(name) for name in _RENDERERS}}


def other_versions(manifest: Record) -> dict[str, str]:
    """Those that rendered a published folder, and are not the ones here."""
    here, then = rendering_versions(), manifest.get("published", {}).get("rendered_with", {})
    return {name: then[name] for name in here if then.get(name, here[name]) != here[name]}


@contextmanager
def _expecting_damage() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ResultsError(f"manifest.json and samples.parquet do not fit ({cause})") from None


def recomputed(folder: Path) -> Results:
    manifest, samples = read_manifest(folder), read_table(folder, "samples").to_pylist()
    with _expecting_damage():
        results = summarise(manifest, samples)
        if sum(row["samples"] for row in results.summary) != len(samples):
            raise ValueError("some samples belong to no case")
    return results


def config_of(manifest: Record) -> Record:
    """The resolved config, in a form that runs."""
    config = copy.deepcopy(manifest["config"])
    for timing in [config["timing"], *(benchmark["timing"] for benchmark in config["benchmarks"])]:
        # The default may lie below `processes`; written out, that is an error.
        timing["max_processes"] = max(timing["max_processes"], timing["processes"])
    return config


def _requirements(manifest: Record) -> bytes:
    libraries = {name: v for name, v in manifest["libraries"].items() if "," not in v}
    versions = manifest.get("packages") or libraries | manifest["pipeline"]
    lines = [
        f"# With Python {manifest['python']} and rlbench {manifest['pipeline']['rlbench']}.",
        "# A case with a `python` of its own has its libraries in manifest.json.",
        *(f"{name}=={v}" for name, v in sorted(versions.items()) if not name.startswith("rlbench")),
    ]
    return "".join(f"{line}\n" for line in lines).encode()


@_expecting_damage()
def derived_files(
    results: Results, templates: Mapping[str, str], cpus: int = 1
) -> dict[str, bytes]:
    files = {
        f"{name}.parquet": table_bytes(name, getattr(results, name)) for name in DERIVED_TABLES
    }
    if "published" in results.manifest:
        config = yaml.safe_dump(config_of(results.manifest), sort_keys=False, allow_unicode=True)
        files |= {
            "config.yaml": config.encode(),
            "requirements.txt": _requirements(results.manifest),
        }
    return files | render(results, templates, cpus)
