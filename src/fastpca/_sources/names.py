"""Matching columns by name."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from math import isnan
from typing import Any

Names = tuple[Any, ...]

MANY_NAMES = 32  # more are quicker to recognise than to list and compare again
REMEMBERED = 8  # sets of names
_LISTED = 10

_orders: deque[tuple[Names, Names, list[int] | None]] = deque(maxlen=REMEMBERED)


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


def order_of(wanted: Names, present: Names, name: str) -> list[int] | None:
    """As `positions_of`, but None if no column has to move. It is immediate for the same two tuples as lately."""
    if wanted is present:
        return None
    many = len(wanted) > MANY_NAMES
    if many:
        for earlier_wanted, earlier_present, order in tuple(_orders):
            if earlier_wanted is wanted and earlier_present is present:
                return order
    order = None if wanted == present else positions_of(wanted, present, name)
    if many:
        _orders.appendleft((wanted, present, order))
    return order
