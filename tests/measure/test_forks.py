"""Workers are forked after their libraries' imports, unless that would change what they do."""

import os
from collections import Counter

import pytest
from harness import ONCE, measure

LIBRARY = """
import os, threading, time
with open("imports", "a") as log:
    log.write("library ")
MODE = os.environ.get("MODE")
if os.path.exists("threaded"):
    thread = threading.Thread(target=time.sleep, args=(600,), daemon=True)
    thread.start()
import settings
SETTING = settings.value
"""
THREAD = """
import threading, time
threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
"""
WORKLOAD = """
import os, settings
with open("imports", "a") as log:
    log.write("own ")
{before}
import library

def run(name=None):
    assert not hasattr(library, "thread") or library.thread.is_alive()
    return [str(library.MODE), library.SETTING]
"""


@pytest.fixture
def imports(project, monkeypatch):
    """Measures four processes, and counts the imports of a library and of the user's module."""
    project.write("site-packages/library.py", LIBRARY)
    project.write("site-packages/settings.py", "value = 0")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site-packages"), prepend=os.pathsep)

    def counted(before="", **benchmark):
        project.write("work.py", WORKLOAD.format(before=before))
        timing = {**ONCE, "processes": 4, "max_processes": 4}
        results = measure({"workload": "work:run", **benchmark}, timing=timing).typed
        assert all(case.status == "ok" and not case.integrity.difference for case in results.cases)
        counts = Counter((project.folder / "imports").read_text().split())
        return counts["library"], counts["own"]

    return counted


def test_a_library_is_imported_once_for_all_processes_and_the_users_code_in_each(imports):
    # The description and the warm-up come first.
    assert imports() == (2 + 1, 2 + 4)


@pytest.mark.slow
def test_no_two_workers_of_a_comparison_share_a_parent(imports):
    library, own = imports(compare={"a": {"name": "a"}, "b": {"name": "b"}})
    assert (library, own) == (3 + 2 * 4, 3 + 2 * 4)


@pytest.mark.slow
def test_a_variable_that_is_set_before_an_import_reaches_the_library(imports):
    assert imports('os.environ["MODE"] = "fast"') == (2 + 4, 2 + 4)


@pytest.mark.slow
def test_a_library_that_starts_a_thread_is_imported_afresh(imports, project):
    project.write("threaded", "")
    assert imports() == (2 + 4, 2 + 4)


def test_a_library_that_comes_after_anothers_thread_is_still_imported_once(imports, project):
    project.write("site-packages/logger.py", THREAD)
    assert imports("import logger") == (2 + 1, 2 + 4)


@pytest.mark.slow
def test_unless_it_imports_that_one_too(imports, project):
    project.write("site-packages/logger.py", THREAD)
    project.edit("site-packages/library.py", "import settings", "import logger, settings")
    assert imports("import logger") == (2 + 1 + 4, 2 + 4)


@pytest.mark.slow
def test_a_fork_that_computes_something_else_gives_way_to_fresh_interpreters(imports):
    assert imports("settings.value = 1") == (2 + 1 + 4, 2 + 1 + 4)
