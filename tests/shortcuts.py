"""Spares the command, Snakemake and its jobs the part of their start that no test is about.

The tests start them about a thousand times. shortcuts.pth runs this file in each, since a
`sitecustomize` would need a PYTHONPATH, which the workloads would inherit. test_installed.py has
environments of its own, and so runs all of them without shortcuts.
"""

import contextlib
import gc
import os
import sys
import types


def compile_each_template_once():
    """Compiling them takes a second in each process, and in each `Wording` that a test makes."""
    from jinja2 import FileSystemBytecodeCache
    from jinja2.sandbox import ImmutableSandboxedEnvironment as Sandbox

    class ByText(FileSystemBytecodeCache):
        def get_bucket(self, environment, name, filename, source):
            # Published folders hold other texts under the same names.
            return super().get_bucket(environment, name + source, filename, source)

        def dump_bytecode(self, bucket):
            with contextlib.suppress(OSError):  # a test may have limited the size of files
                super().dump_bytecode(bucket)

    cache = ByText(os.environ["RLBENCH_TESTS_TEMPLATES"])
    Sandbox.bytecode_cache = property(lambda _: cache, lambda *_: None)


def leave_out_what_snakemake_never_uses():
    """The command imports Snakemake too, to read a profile."""
    sys.modules["google.cloud.storage"] = None
    report = types.ModuleType("snakemake_executor_plugin_slurm.efficiency_report")
    report.create_efficiency_report = None
    sys.modules[report.__name__] = report


class WithoutPandas:
    """pyarrow loads it wherever it is installed, and trips over a None in `sys.modules`."""

    def find_spec(self, name, path=None, target=None):
        if name == "pandas":
            raise ModuleNotFoundError("No module named 'pandas'", name=name)


if __name__ == "__shortcuts__":
    gc.set_threshold(50_000)
    leave_out_what_snakemake_never_uses()
    if any(word.endswith("snakemake") for word in sys.orig_argv[1:4]):
        sys.modules["pandas"] = None  # it asks `find_spec`, which must not raise
    else:
        sys.meta_path.insert(0, WithoutPandas())
        if "rlbench.pipeline.jobs" not in sys.orig_argv or "report" in sys.orig_argv:
            compile_each_template_once()
