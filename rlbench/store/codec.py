"""The model's dataclasses as strict JSON, and back.

JSON has no infinity and no NaN. They are written as the texts ".inf", "-.inf" and ".nan", as in a
config. A real text of that spelling gets a backslash in front, so that every value comes back.
"""

import json
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from rlbench.model.fields import stored_form
from rlbench.model.metrics import metric_named

T = TypeVar("T")

_SPELLINGS = {"inf": ".inf", "-inf": "-.inf", "nan": ".nan"}  # by Python's
_NUMBERS = {ours: float(pythons) for pythons, ours in _SPELLINGS.items()}
_ESCAPE = "\\"
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_json(value: Any, **options: Any) -> str:
    """JSON that any parser accepts. The options are those of `json.dumps`."""
    text = json.dumps(value, default=stored_form, **options)
    if "Infinity" in text or "NaN" in text or _may_spell_a_number(text):
        return json.dumps(_mapped(json.loads(text), _spelled), allow_nan=False, **options)
    return text


def from_json(text: str) -> Any:
    """The plain values that `to_json` was given. It also reads format 1's bare `Infinity`."""
    plain = json.loads(text)
    if _may_spell_a_number(text):
        return _mapped(plain, _unspelled)
    return plain


def to_plain(value: Any) -> Any:
    """As mappings, lists and scalars: what `from_json` would give for its JSON."""
    return json.loads(json.dumps(value, default=stored_form))


def from_plain(plain: Any, kind: type[T]) -> T:
    """Build a `kind` from plain values, or raise a ValueError that names the place at fault."""
    try:
        # A Metric is the only class of the model that msgspec does not know.
        return msgspec.convert(plain, kind, str_keys=True, dec_hook=lambda _, n: metric_named(n))
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def with_valid_text(value: T) -> T:
    """A dataclass whose lone surrogates, which UTF-8 cannot hold, are written out as `\\udce9`."""
    text = json.dumps(value, default=stored_form, ensure_ascii=False)
    if text.isascii() or not _SURROGATE.search(text):
        return value
    text = _SURROGATE.sub(lambda found: rf"\\u{ord(found[0]):04x}", text)
    return from_plain(json.loads(text), type(value))


def _may_spell_a_number(text: str) -> bool:
    """A quick look, which spares nearly every text a walk through its values."""
    return '.inf"' in text or '.nan"' in text


def _mapped(plain: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(plain, dict):
        return {key: _mapped(item, change) for key, item in plain.items()}
    if isinstance(plain, list):
        return [_mapped(item, change) for item in plain]
    return change(plain)


def _spelled(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return _SPELLINGS[str(value)]
    if isinstance(value, str) and value.lstrip(_ESCAPE) in _NUMBERS:
        return _ESCAPE + value
    return value


def _unspelled(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(_ESCAPE) in _NUMBERS:
        return _NUMBERS.get(value, value.removeprefix(_ESCAPE))
    return value
