"""Halves the start of a torch script that compiles nothing, which a check starts many times.

torch loads its compiler for any optimiser, and kernels for the tensors that the compiler traces.
Both are left out here, so a script that does need them fails. Nothing that it computes changes.
"""

import atexit
import gc
import sys
from importlib.machinery import ModuleSpec

STAND_INS = {
    "torch._dynamo": {
        "disable": lambda function, *_, **__: function,
        "graph_break": lambda: None,
    },
    "torch._meta_registrations": {},
}


class WithoutTheCompiler:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":  # collecting garbage would take a third of a short script
            gc.disable()
            atexit.register(gc.freeze)
        return ModuleSpec(name, self) if name in STAND_INS else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        vars(module).update(STAND_INS[module.__name__])


sys.meta_path.insert(0, WithoutTheCompiler())
