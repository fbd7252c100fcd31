"""`rlbench regenerate`: the tables, report and figures again, from the samples."""

import hashlib
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import TEMPLATES
from rlbench.measure.machine import usable_cpus
from rlbench.publishing import folder as folders
from rlbench.publishing.derived import (
    derived_files,
    is_drawn_otherwise,
    other_versions,
    read_results,
)
from rlbench.report.plotting import Canvas
from rlbench.report.wording import read_templates, with_own
from rlbench.store.folder import source_names
from rlbench.store.ownership import NAME_ANOTHER_FOLDER, install_report


def regenerate(
    folder: Path,
    own_template: Path | None = None,
    output: Path | None = None,
    figures: str = "png",
    width: float | None = None,
) -> int:
    """Render a folder's report again, without changing any published file."""
    if irregular := folders.irregular_files(folder):
        raise UsageError(
            f"{folder / irregular[0]} is not a plain file, so nothing was read; remove it"
        )
    results, listed = read_results(folder), folders.read_checksums(folder)
    names = source_names(results.manifest)
    published = results.manifest.published is not None and folders.is_published(folder)
    problems = folders.checksum_problems(folder) if published else {}
    for name, problem in problems.items():
        if name in names or (name.startswith(folders.TEMPLATE_FOLDER) and not own_template):
            print(f"{folder / name} is {problem}, so this is not the report that was published.")
            return 1
    holds_its_wording = published and results.manifest.format_version > 1
    templates = read_templates(folder / folders.TEMPLATE_FOLDER if holds_its_wording else TEMPLATES)
    # A Markdown page cannot show a PDF.
    canvas = Canvas(("png", "pdf") if figures == "pdf" else (figures,), width or Canvas.width)
    files = derived_files(results, with_own(templates, own_template), len(usable_cpus()), canvas)
    differing = [n for n in files if hashlib.sha256(files[n]).hexdigest() != listed.get(n)]
    kept = []
    if published and not (output or width) and is_drawn_otherwise(results.manifest):
        kept = [n for n in differing if n.endswith(".png") and n in listed and n not in problems]
    if kept == differing:  # its text comes back in place, beside the figures that it has
        files, differing = files | {name: (folder / name).read_bytes() for name in kept}, []

    if output is not None and output.resolve() != folder.resolve():
        destination = folders.require_unpublished(output)
    elif published and differing:  # a published folder gets only the bytes that it had
        destination = folders.beside_results(folder, "regenerated")
    else:
        destination = folder
    sources = {name: (folder / name).read_bytes() for name in names}
    install_report(files | sources, destination, f"{NAME_ANOTHER_FOLDER} with --output")

    print(f"Regenerated {destination / 'report.md'}.")
    if published and not holds_its_wording:
        print(
            "The published files are unchanged. They are in format 1, whose own wording only the "
            f"release at commit {folders.FORMAT_1_RELEASE} gives. If its publisher wrote a "
            "template, give that to --template."
        )
    elif published and differing and (own_template or canvas != Canvas()):
        print("The published files are unchanged.")
    elif published and differing:
        print(
            f"These differ from the published files, which are unchanged: {', '.join(differing)}."
        )
        if versions := other_versions(results.manifest):
            print(f"It was rendered with {', '.join(f'{n} {v}' for n, v in versions.items())}.")
    elif published and kept:
        print(
            "Its text and tables are byte for byte the published ones. Other code drew "
            f"{len(kept)} of its figures, so they were left as they are; --output draws them anew."
        )
    elif published:
        print(f"All {len(files)} files are byte for byte the published ones.")
    return 0
