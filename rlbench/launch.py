"""Start part of rlbench under any interpreter: `python launch.py MODULE [ARGUMENTS]`.

The package is mounted by path. A job therefore runs the very copy that planned it, and a
worker's interpreter needs no rlbench and sees none of our other libraries.
"""

import gc
import importlib
import importlib.util
import io
import os
import sys


def mount() -> None:
    """Make `import rlbench` find this folder, without exposing the packages beside it."""
    package = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != package]
    spec = importlib.util.spec_from_file_location("rlbench", os.path.join(package, "__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    if getattr(sys.modules.get("rlbench"), "__file__", None) != spec.origin:
        sys.modules["rlbench"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["rlbench"])


mount()  # also in a child that multiprocessing spawns, which runs this file again
if __name__ == "__main__":
    # No text may fail to print.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = importlib.import_module(sys.argv[1]).main(sys.argv[2:])
    gc.freeze()  # spares each job a last collection of everything that it imported
    sys.exit(status)
elif __name__ == "__followed__":  # by worker/following/site/sitecustomize.py
    importlib.import_module("rlbench.worker.following.hooks").install_in_child()
