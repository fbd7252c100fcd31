"""The cache's records: JSON files that are written atomically and carry their own checksum."""

import hashlib
from pathlib import Path
from typing import TypeVar

from rlbench.store.codec import from_json, from_plain, to_json
from rlbench.store.files import write_atomically

T = TypeVar("T")

_RECORD_VERSION = 3  # a record of any other is made again


class DamagedRecordError(Exception):
    """A record is missing, cut short, edited, or in another format."""


def _header(body: bytes) -> bytes:
    checksum = hashlib.sha256(body).hexdigest()
    return f'{{"format_version": {_RECORD_VERSION}, "sha256": "{checksum}", "record":'.encode()


def write_record(path: Path, record: object) -> None:
    """Store a dataclass so that a reader gets all of it or nothing."""
    body = to_json(record).encode()
    write_atomically(path, _header(body) + b"\n" + body + b"\n}\n")


def read_record(path: Path, kind: type[T]) -> T:
    """The record at `path`. Raises DamagedRecordError unless it is whole."""
    record = try_record(path, kind)
    if record is None:
        raise DamagedRecordError(f"{path} is missing or damaged; run again to rebuild it")
    return record


def try_record(path: Path, kind: type[T]) -> T | None:
    """The record at `path`, or None unless it is whole."""
    try:
        header, body, *rest = path.read_bytes().split(b"\n")
        if header != _header(body) or rest != [b"}", b""]:
            return None
        return from_plain(from_json(body.decode()), kind)
    except (OSError, ValueError):
        return None
