"""Column names as JSON, in the form that docs/file-format.md defines. A name comes back equal, or is refused."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from fastpca._io.state import Names

# For names that JSON has no type for: the type, and the ways to JSON and back. A datetime is also a date.
_TAGGED: dict[str, tuple[type, Any, Any]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "timedelta": (
        timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: timedelta(*parts),
    ),
}


def _plain_name(name: Any) -> Any:
    if isinstance(name, np.generic) and not isinstance(name.item(), np.generic):
        return name.item()
    for tag, (kind, encode, _) in _TAGGED.items():
        if isinstance(name, kind):
            return {tag: encode(name)}
    raise TypeError(type(name).__name__)


def _restored_name(plain: Any) -> Any:
    if isinstance(plain, list):
        return tuple(map(_restored_name, plain))
    if isinstance(plain, dict):
        ((tag, value),) = plain.items()
        return _TAGGED[tag][2](value)
    return plain


def _name_text(name: Any) -> str:
    with suppress(TypeError, ValueError):
        text = json.dumps(name, default=_plain_name, allow_nan=False)
        if names_from_json(text) in {name}:
            return text
    raise TypeError(
        f"the column name {name!r}, of type {type(name).__name__}, cannot be saved exactly; "
        "name the columns with strings, numbers, dates or tuples of them, or use pickle"
    )


def names_to_json(names: Names) -> str:
    return "null" if names is None else f"[{', '.join(map(_name_text, names))}]"


def names_from_json(text: str) -> Any:
    return _restored_name(json.loads(text))
