"""Getting a report's code back."""

import hashlib
from pathlib import Path

from rlbench.model.manifest import MeasuredFile
from rlbench.publishing.recovery import import_roots, recover, unlike
from rlbench.workspace.sources.git import find_revision


def measured(**texts):
    return [MeasuredFile(n, hashlib.sha256(t.encode()).hexdigest()) for n, t in texts.items()]


def test_files_come_from_the_commit_a_later_one_or_the_work_tree(project):
    for name in ("kept", "committed", "lost", "lib/agent/__init__.py", "data/rows", "built.so"):
        project.write(name, "old")
    project.write(".gitignore", "data/\n*.so\nresults/")
    project.commit()
    revision = find_revision(".", "HEAD")
    for text in ("dirty", "today"):
        project.write("committed", text)
        project.write("kept", text)
        project.commit()
    project.write("untracked", "new")
    files = measured(kept="old", committed="dirty", lost="dirty", untracked="new")
    files += measured(**{"lib/agent/__init__.py": "old", "data/rows": "old"})
    before = project.git("status", "--porcelain"), project.git("count-objects")

    clone = recover(revision, files, Path("results/clone").resolve())
    assert [file.path for file in unlike(files, clone)] == ["lost"]
    assert (import_roots(files, clone), (clone / "built.so").exists()) == (["lib"], False)
    assert (project.git("status", "--porcelain"), project.git("count-objects")) == before


def test_no_path_in_a_manifest_leads_a_write_out_of_the_clone(project):
    project.write(".gitignore", "results/")
    project.write("data/rows", "first")
    project.commit()
    project.git("rm", "--quiet", "--cached", "data/rows")
    project.write(".gitignore", "results/\ndata/")
    project.commit()
    revision = find_revision(".", "HEAD")
    project.write("data/rows", "second")
    project.git("add", "--force", "data/rows")
    project.commit()
    project.git("rm", "--quiet", "--cached", "data/rows")
    project.write("data/rows", "mine")
    files = measured(**{"data/rows": "second", "../../data/rows": "second"})
    clone = recover(revision, files, Path("results/clone").resolve())
    recover(revision, files, clone)  # which removes the first, with its link
    assert (unlike(files, clone), Path("data/rows").read_text()) == (files, "mine")
