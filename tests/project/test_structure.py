"""What import-linter's contracts cannot say about the package."""

import ast
import graphlib
from collections import defaultdict

import grimp
from harness import ROOT

# All are made inside a function, long after the two modules have loaded.
ON_DEMAND = [
    ("rlbench", "rlbench.api"),
    ("rlbench", "rlbench.campaign"),
    (
        "rlbench.workloads.envs.steps.adapters.physics_envs",
        "rlbench.workloads.envs.steps.adapters.mjx_envs",
    ),
]


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("rlbench", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    for importer, imported in ON_DEMAND:
        imports[importer].remove(imported)
    in_order = list(graphlib.TopologicalSorter(imports).static_order())  # its error names a circle
    assert in_order.index("rlbench.model.codes") < in_order.index("rlbench.cli")


def test_no_two_classes_of_the_harness_have_one_name():
    places = defaultdict(list)
    for path in (ROOT / "rlbench").rglob("*.py"):
        if path.relative_to(ROOT).parts[1] not in ("workloads", "starter"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ClassDef):
                    places[node.name].append(str(path.relative_to(ROOT)))
    assert "Supervisor" in places
    assert {name: paths for name, paths in places.items() if paths[1:]} == {}
