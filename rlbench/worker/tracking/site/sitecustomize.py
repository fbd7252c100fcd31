"""Python runs this when a workload starts it, because this folder is first on PYTHONPATH."""

import importlib
import os
import sys


def _join() -> None:
    here, ours = os.path.dirname(os.path.abspath(__file__)), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    try:
        importlib.import_module(__name__)  # the one that this file hides
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
    if sys.version_info >= (3, 8):  # noqa: UP036  (a workload may start any Python)
        launcher = os.path.normpath(os.path.join(here, "..", "..", "..", "launch.py"))
        with open(launcher, "rb") as file:
            exec(file.read(), {"__name__": "__followed__", "__file__": launcher})


_join()
