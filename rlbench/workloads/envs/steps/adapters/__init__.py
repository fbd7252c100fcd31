"""One module per backend. Each has `make(request)`, and is imported only when it is used."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Request:
    env: str
    env_kwargs: dict[str, Any]
    backend: str
    vectorization: str | None
    compile: bool | None
    num_envs: int
    seed: int
    device: str
    threads: int
    corpus: dict[str, Any]
