"""`rlbench regenerate`: the tables, report and figures again, from the samples."""

import hashlib
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.locations import TEMPLATES
from rlbench.measure.machine import usable_cpus
from rlbench.publishing import folder as folders
from rlbench.publishing.derived import derived_files, other_versions, read_results
from rlbench.report.templates import read_templates, with_own
from rlbench.store.folder import source_names
from rlbench.store.ownership import NAME_ANOTHER_FOLDER, install_report


def regenerate(folder: Path, own_template: Path | None = None, output: Path | None = None) -> int:
    """Render a folder's report again, without changing any published file."""
    if irregular := folders.irregular_files(folder):
        raise UsageError(f"{folder / irregular[0]} is not a plain file, so nothing was read")
    results, listed = read_results(folder), folders.read_checksums(folder)
    names = source_names(results.manifest)
    published = results.manifest.published is not None and folders.is_published(folder)
    for name, problem in folders.checksum_problems(folder).items() if published else []:
        if name in names or (name.startswith(folders.TEMPLATE_FOLDER) and not own_template):
            print(f"{folder / name} is {problem}, so this is not the report that was published.")
            return 1
    holds_its_wording = published and results.manifest.format_version > 1
    templates = read_templates(folder / folders.TEMPLATE_FOLDER if holds_its_wording else TEMPLATES)
    files = derived_files(results, with_own(templates, own_template), len(usable_cpus()))
    differing = [n for n in files if hashlib.sha256(files[n]).hexdigest() != listed.get(n)]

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
    elif published and differing:
        print(
            f"These differ from the published files, which are unchanged: {', '.join(differing)}."
        )
        if versions := other_versions(results.manifest):
            print(f"It was rendered with {', '.join(f'{n} {v}' for n, v in versions.items())}.")
    elif published:
        print(f"All {len(files)} files are byte for byte the published ones.")
    return 0
