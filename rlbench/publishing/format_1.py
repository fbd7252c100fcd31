"""Format 1's sentences were partly in Python, so its stored templates cannot give its text back."""

import hashlib
from collections.abc import Mapping

RELEASE = "7a00b56"  # the commit of the last release that can

# The start of the SHA-256 of each template that it shipped.
_SHIPPED = {
    "benchmark.md.j2": "c5c99d1719ae6076",
    "cases.md.j2": "e7bdfb56890c1de7",
    "checks.md.j2": "22ff2073d9c6f6bb",
    "provenance.md.j2": "64e21882628d27fd",
    "ratios.md.j2": "273fb8de3d62cf07",
    "report.md.j2": "10230068a482b62c",
}


def users_own(stored: Mapping[str, str]) -> dict[str, str]:
    """Those of a folder's templates that its publisher wrote or changed."""
    return {
        name: text
        for name, text in stored.items()
        if hashlib.sha256(text.encode()).hexdigest()[:16] != _SHIPPED.get(name)
    }
