"""Keeps a cut run's compiled training for the arm's later runs.

JAX's own cache refuses a program that calls the host, and every cut point does.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.probe import state
from rlbench.probe.log import EventKind
from rlbench.worker.tracking.interpose import unwatched


def keep_in(folder: str, has_begun: Callable[[], bool]) -> None:
    """What is compiled once the training `has_begun` may be on the clock, so it is never kept."""
    compiler, client = (
        sys.modules["jax._src.compiler"],
        sys.modules["jax._src.lib"].xla_client.Client,
    )
    if "host_callbacks" not in (client.deserialize_executable.__doc__ or ""):
        return  # an older JAX cannot give a stored program its callbacks
    if not (compile_ := getattr(compiler, "backend_compile_and_load", None)):
        return

    def load_or_compile(backend: Any, module: Any, devices: Any, options: Any, calls: Any) -> Any:
        if not calls or has_begun() or backend.platform != "cpu":
            return compile_(backend, module, devices, options, calls)
        key_of = sys.modules["jax._src.cache_key"].get
        path = os.path.join(folder, key_of(module, np.array(list(devices)), options, backend))
        with contextlib.suppress(Exception):  # whatever keeps it from loading, it is compiled
            with unwatched(), open(path, "rb") as file:
                program = backend.deserialize_executable(file.read(), devices, options, calls)
            state.log.write(EventKind.KEPT_PROGRAM, 0, state.clock())
            return program
        program = compile_(backend, module, devices, options, calls)
        with contextlib.suppress(Exception), unwatched():
            os.makedirs(folder, exist_ok=True)
            with open(part := f"{path}.{os.getpid()}", "wb") as file:
                file.write(program.serialize())
            os.replace(part, path)
        return program

    compiler.backend_compile_and_load = load_or_compile  # type: ignore[attr-defined]
