"""NumPy arrays of records, and of objects that are vectors. See `libraries` for what each function does."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from fastpca._runtime.convert import is_masked
from fastpca._runtime.native import as_array
from fastpca._sources.frames.columns import Column, Converted, Gapped, Joined, column_title, not_numbers
from fastpca._sources.frames.objects import object_column, object_vectors
from fastpca._sources.names import Names


def without_index(records: np.ndarray, wanted: Names | None) -> tuple[np.ndarray, Names | None]:
    return records, None


def column_names(records: Any) -> Names:
    return records.dtype.names


def uniform(records: Any) -> np.ndarray | None:
    kinds, offsets = zip(*(records.dtype.fields[field][:2] for field in records.dtype.names))
    kind, steps = kinds[0], set(np.diff(offsets).tolist())
    if is_masked(records) or kind.kind not in "biuf" or len(set(kinds)) > 1 or len(steps) > 1:
        return None
    first = np.asarray(records)[records.dtype.names[0]]
    strides = first.strides[0], steps.pop() if steps else kind.itemsize
    return as_array(np.lib.stride_tricks.as_strided(first, (len(first), len(kinds)), strides, writeable=False), "X")


def _masked_slice(part: Any) -> Gapped:
    return Gapped(np.asarray(part), np.broadcast_to(part.mask, part.shape))


def _column(values: Any, title: Any) -> Column:
    if values.dtype.kind == "O" and values.ndim == 1 and not is_masked(values):
        return object_column(np.asarray(values), title)
    if values.dtype.kind not in "biuf" or values.ndim > 2:
        raise not_numbers(title(), np.dtype((values.dtype, values.shape[1:])))
    if not is_masked(values):
        return np.asarray(values) if values.ndim == 1 else Joined.of_views([np.asarray(values)])
    if values.ndim == 1:
        return Converted(values, _masked_slice, values.dtype)
    return Joined(lambda rows, columns: _masked_slice(values[rows, columns]), values.dtype, values.shape[1])


def columns(records: Any, name: str) -> list[Column]:
    return [
        _column(records[field], partial(column_title, records, column_names, place, name))
        for place, field in enumerate(records.dtype.names)
    ]


def vectors(cells: np.ndarray, name: str) -> Joined | None:
    return object_vectors(np.asarray(cells), lambda: name)
