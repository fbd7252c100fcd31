"""What import-linter's contracts cannot say about the package."""

import graphlib

import grimp

# Both are made inside a function, long after the two modules have loaded.
ON_DEMAND = [
    ("rlbench", "rlbench.api"),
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
