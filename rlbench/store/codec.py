"""The model's dataclasses as JSON, and back."""

import json
from typing import Any, TypeVar

import msgspec

from rlbench.model.fields import stored_form

T = TypeVar("T")


def to_json(value: Any, **options: Any) -> str:
    return json.dumps(value, default=stored_form, **options)


def to_plain(value: Any) -> Any:
    """As mappings, lists and scalars: what a reader of its JSON would get."""
    return json.loads(to_json(value))


def from_plain(plain: Any, kind: type[T]) -> T:
    """Raises a ValueError that names the place where `plain` is no `kind`."""
    try:
        return msgspec.convert(plain, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
