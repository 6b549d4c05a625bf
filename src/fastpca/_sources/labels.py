"""The labels of pandas and xarray objects along their rows and columns, and of a single record."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._runtime.native import as_array
from fastpca._sources.frames.libraries import is_a, reader_of
from fastpca._sources.names import Names, order_of


def _index(value: Any, axis: int) -> Any:
    """The pandas index along an axis, or None. A frame's columns are left to its reader."""
    if is_a(value, "pandas", "Series") or (axis == 0 and is_a(value, "pandas", "DataFrame")):
        return value.index
    return value.indexes.get(value.dims[axis]) if is_a(value, "xarray", "DataArray") and value.ndim else None


def _is_record(value: Any) -> bool:
    return isinstance(value, np.void) and value.dtype.names is not None


def _has_default_index(value: Any) -> bool:
    return is_a(value, "pandas", "Series") and is_a(value.index, "pandas", "RangeIndex")


def column_labels(value: Any) -> Names | None:
    """Of a DataArray, or of one row that is a pandas Series or a record. A default index stands for positions."""
    if _is_record(value):
        return value.dtype.names
    index = None if _has_default_index(value) else _index(value, -1)
    return None if index is None else reader_of("pandas").index_labels(index)


def named_row(row: Any, names: Names | None, name: str) -> np.ndarray | None:
    """A labelled row as an array, in the order of `names` if given. None for anything else."""
    if _is_record(row):
        values, labels = as_array([row[field] for field in row.dtype.names], name), row.dtype.names
    elif names is not None and getattr(row, "ndim", 0) == 1 and (index := _index(row, 0)) is not None:
        values, labels = as_array(row.values, name), reader_of("pandas").index_labels(index)
        if _has_default_index(row) and (isinstance(names[0], str) or set(labels) != set(names)):
            return values
    else:
        return None
    order = None if names is None else order_of(names, labels, name)
    return values if order is None else values[order]


def check_aligned(X: Any, values: Any, name: str) -> None:
    """`values` has one entry for each row of `X`, by position. Refuse one with those rows' labels in another order."""
    theirs: Any = None if type(values) is np.ndarray else _index(values, 0)
    ours = None if theirs is None else _index(X, 0)
    if ours is None or len(ours) != len(theirs) or ours.equals(theirs) or ours.nlevels != theirs.nlevels:
        return
    if ours.isin(theirs).all() and ours.tolist() != theirs.tolist():
        labels = f"X.indexes[{X.dims[0]!r}]" if is_a(X, "xarray", "DataArray") else "X.index"
        raise ValueError(
            f"{name} has the row labels of X in another order; pass {name}.loc[{labels}] to align it, or "
            f"{name}.to_numpy() to use it by position"
        )
