"""Matching columns by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

_LISTED = 10


def _listed(names: list[Any]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(repr, names[:_LISTED])) + more


def positions_of(wanted: Sequence[Any], present: Sequence[Any]) -> list[int]:
    """Where each wanted name stands among those present, which must be the same names."""
    places, known = {name: place for place, name in enumerate(present)}, set(wanted)
    missing = [name for name in wanted if name not in places]
    extra = [name for name in present if name not in known]
    if missing or extra:
        faults = [f"{what}: {_listed(names)}" for what, names in (("missing", missing), ("extra", extra)) if names]
        raise ValueError(f"the columns of X differ from those seen before; {'; '.join(faults)}")
    return [places[name] for name in wanted]
