"""`rlbench regenerate`: the tables, report and figures again, from the samples."""

import hashlib
from pathlib import Path

from rlbench.errors import UsageError
from rlbench.measure.machine import usable_cpus
from rlbench.publishing import folder as folders
from rlbench.publishing.derived import derived_files, other_versions, recomputed
from rlbench.records import write_together
from rlbench.report.templates import read_templates, with_own
from rlbench.tables.results import read_manifest

_SOURCES = ("samples.parquet", "manifest.json")


def regenerate(folder: Path, own_template: Path | None = None, output: Path | None = None) -> int:
    if irregular := folders.irregular_files(folder):
        raise UsageError(f"{folder / irregular[0]} is not a plain file, so nothing was read")
    published = "published" in read_manifest(folder) and folders.is_published(folder)
    templates = read_templates(folder / folders.TEMPLATE_FOLDER) if published else read_templates()
    results, listed = recomputed(folder), folders.read_checksums(folder)
    for name, problem in folders.checksum_problems(folder).items() if published else []:
        if name in _SOURCES or (name.startswith(folders.TEMPLATE_FOLDER) and not own_template):
            print(f"{folder / name} is {problem}, so this is not the report that was published.")
            return 1
    files = derived_files(results, with_own(templates, own_template), len(usable_cpus()))
    differing = [n for n in files if hashlib.sha256(files[n]).hexdigest() != listed.get(n)]

    if output is not None and output.resolve() != folder.resolve():
        destination = folders.require_unpublished(output)
    elif published and differing:  # a published folder gets only the bytes that it had
        destination = folders.beside_results(folder, "regenerated")
    else:
        destination = folder
    if destination != folder:
        files |= {name: (folder / name).read_bytes() for name in _SOURCES}
    changed = {
        destination / name: content
        for name, content in files.items()
        if not (destination / name).is_file() or (destination / name).read_bytes() != content
    }
    write_together(changed)

    print(f"Regenerated {destination / 'report.md'}.")
    if published and not differing:
        print(f"All {len(set(files) - set(_SOURCES))} files are byte for byte the published ones.")
    elif published:
        print(
            f"These differ from the published files, which are unchanged: {', '.join(differing)}."
        )
        if versions := other_versions(results.manifest):
            print(f"It was rendered with {', '.join(f'{n} {v}' for n, v in versions.items())}.")
    return 0
