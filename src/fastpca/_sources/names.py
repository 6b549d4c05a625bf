"""Matching columns by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import isnan
from typing import Any

_LISTED = 10


def _pandas_names(frame: Any) -> list[Any]:
    labels = frame.columns
    values = labels.values
    if type(values).__name__ == "ArrowStringArray":  # the default for text, which pandas is slow to list
        names: list[Any] = values.__arrow_array__().to_pylist()
        if None not in names:
            return names
    return labels.tolist()


def column_names(frame: Any, library: str) -> tuple[Any, ...]:
    """Those of pandas may be anything hashable, such as a MultiIndex's tuples."""
    if library == "pandas":
        return tuple(_pandas_names(frame))
    return tuple(frame.columns if library == "polars" else frame.schema.names)


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(repr, names[:_LISTED])) + more


def _keys(names: Sequence[Any]) -> list[Any]:
    """pandas allows NaN as a name, and it does not equal itself."""
    return [None if isinstance(name, float) and isnan(name) else name for name in names]


def positions_of(wanted: Sequence[Any], present: Sequence[Any], name: str = "X") -> list[int]:
    """Where each wanted name stands among those present, which must be the same names."""
    wanted, present = _keys(wanted), _keys(present)
    if wanted == present:
        return list(range(len(wanted)))
    places, known = {label: place for place, label in enumerate(present)}, set(wanted)
    missing = [label for label in wanted if label not in places]
    extra = [label for label in present if label not in known]
    if missing or extra:
        faults = [f"{what}: {_listed(labels)}" for what, labels in (("missing", missing), ("extra", extra)) if labels]
        raise ValueError(f"the columns of {name} differ from those seen before; {'; '.join(faults)}")
    if max(len(wanted), len(present)) > len(known):
        repeated = [label for label, count in (Counter(wanted) | Counter(present)).items() if count > 1]
        raise ValueError(
            f"the columns of {name} are not in the order seen before, and cannot be matched by name, because these "
            f"names are repeated: {_listed(repeated)}"
        )
    return [places[label] for label in wanted]
