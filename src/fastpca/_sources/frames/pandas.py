"""pandas frames. See `libraries` for what each function does."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._sources.frames.columns import Column, Converted, Gapped, Joined, Part, Sparse, column_title, not_numbers
from fastpca._sources.frames.libraries import reader_of
from fastpca._sources.frames.objects import Title, object_column, object_vectors
from fastpca._sources.names import MANY_NAMES, REMEMBERED, Names

_listed: deque[tuple[Any, Any, Names]] = deque(maxlen=REMEMBERED)  # an index's type, its contents and its labels


def without_index(frame: Any, wanted: Names | None) -> tuple[Any, Names | None]:
    return frame, None


def _contents(index: Any) -> Any:
    """Something that is quick to compare, and equal only for the same labels; or None.

    It is not the index itself, whose labels can be changed through its `values`. The bytes of an array of objects are
    their addresses, which no other object can take while the listed labels keep them alive.
    """
    if index.nlevels > 1:
        return tuple(
            part
            for level, codes in zip(index.levels, index.codes)
            for part in (level.dtype, level.tolist(), codes.tobytes())
        )
    values = index.values
    if type(values) is np.ndarray:
        return values.tobytes()
    return values.__arrow_array__() if type(values).__name__ == "ArrowStringArray" else None


def _list(index: Any) -> Names:
    if index.nlevels == 1 and type(values := index.values).__name__ == "ArrowStringArray":  # pandas lists these slowly
        labels = values.__arrow_array__().to_pylist()
        if None not in labels:
            return tuple(labels)
    return tuple(index.tolist())


def index_labels(index: Any) -> Names:
    """They may be anything hashable. Many labels that were listed lately come back as the same tuple."""
    if len(index) <= MANY_NAMES or (contents := _contents(index)) is None:
        return _list(index)
    kind = type(contents), index.dtype
    for earlier_kind, earlier, labels in tuple(_listed):
        if earlier_kind == kind and (earlier is contents or earlier == contents):
            return labels
    labels = _list(index)
    _listed.appendleft((kind, contents, labels))
    return labels


def column_names(frame: Any) -> Names:
    return index_labels(frame.columns)


def uniform(frame: Any) -> np.ndarray | None:
    """Only private names tell a frame that is one 2-D array without converting it, so they may go."""
    blocks: Any = getattr(getattr(frame, "_mgr", None), "blocks", ())
    values = blocks[0].values if len(blocks) == 1 else None
    return values.T if type(values) is np.ndarray and values.dtype.kind in "biuf" else None


def _slice(part: Any, dtype: np.dtype) -> Part:
    nulls = np.asarray(part.isna())
    if not nulls.any():
        return part.to_numpy(dtype)
    values = np.zeros(len(part), dtype)
    values[~nulls] = part[~nulls].to_numpy(dtype)
    return Gapped(values, nulls)


def _column(values: Any, title: Title) -> Column:
    kind = values.dtype
    if isinstance(kind, np.dtype):
        if is_bfloat16(kind):
            return values
        if kind.kind == "O":
            return object_column(values, title)
    elif hasattr(kind, "pyarrow_dtype"):
        return reader_of("arrow").column(values.__arrow_array__(), title)
    elif kind.kind in "biuf":  # nullable or sparse
        dtype = np.dtype(kind.type)
        if hasattr(kind, "numpy_dtype") and not values.isna().any():
            return values.to_numpy(dtype)
        zeros = isinstance(fill := getattr(kind, "fill_value", None), int | float | np.generic) and fill == 0
        return (Sparse if zeros else Converted)(values, partial(_slice, dtype=dtype), dtype)
    raise not_numbers(title(), kind)


def _arrays(frame: Any) -> Iterator[Any]:
    """The public way makes a Series of each column, at 16 times the cost. The other is private, so it may go."""
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (column.values for _, column in frame.items())


def columns(frame: Any, name: str) -> list[Column]:
    return [
        values
        if type(values) is np.ndarray and values.dtype.kind in "biuf"
        else _column(values, partial(column_title, frame, column_names, place, name))
        for place, values in enumerate(_arrays(frame))
    ]


def vectors(series: Any, name: str) -> Joined | None:
    kind = series.dtype
    if hasattr(kind, "pyarrow_dtype"):
        return reader_of("arrow").vectors(series.array.__arrow_array__(), name)
    return object_vectors(series.values, lambda: name) if isinstance(kind, np.dtype) and kind.kind == "O" else None
