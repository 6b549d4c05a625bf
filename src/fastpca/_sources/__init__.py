"""Where rows come from. Sources read blocks and do no arithmetic; an optional library is imported by its own."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from fastpca._runtime.native import as_array, is_single
from fastpca._sources.base import Source, row_weights
from fastpca._sources.dense import ArraySource, DiskSource, MaskedSource
from fastpca._sources.frames.source import FrameSource
from fastpca._sources.names import column_names, positions_of
from fastpca._sources.sparse import read_sparse
from fastpca._sources.targets import is_on_disk

__all__ = ["Source", "as_source", "as_table_or_source", "is_sparse", "names_of", "read_whole", "unframed"]

_SPARSE = "scipy.sparse"
_TABLE_TYPES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    (_SPARSE, "sparray"),
    (_SPARSE, "spmatrix"),
)


def _is_a(value: Any, module: str, name: str) -> bool:
    """An instance implies that its library is loaded, so nothing is imported to ask."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@lru_cache
def _library(kind: type) -> str | None:
    """Of a dataframe or sparse matrix."""
    for module, name in _TABLE_TYPES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return module
    return None


def is_sparse(value: Any) -> bool:
    return _library(value.__class__) == _SPARSE


def names_of(value: Any) -> tuple[Any, ...] | None:
    """The column names of a dataframe, or of a pandas Series that is one row and has labels."""
    if _is_a(value, "pandas", "Series"):
        return None if _is_a(value.index, "pandas", "RangeIndex") else tuple(value.index.tolist())
    library = _library(value.__class__)
    return column_names(value, library) if library and library != _SPARSE else None


def unframed(value: Any, name: str, names: tuple[Any, ...] | None = None) -> Any:
    """For arguments that are needed whole: a dataframe or named row as an array, in the order of `names` if given.

    Anything else is returned as it is. A library's own conversion would turn dates into numbers.
    """
    if names is not None and _is_a(value, "pandas", "Series"):
        return _named_row(value, names, name)
    return read_whole(value, name, names) if _library(value.__class__) not in (None, _SPARSE) else value


def read_whole(value: Any, name: str, names: tuple[Any, ...] | None = None) -> np.ndarray:
    """Any array or table as an array in memory."""
    source = as_table_or_source(value, None, names, name)
    if isinstance(source, np.ndarray):
        return source
    table = np.asarray(source.read(slice(0, source.shape[0]), slice(None)))
    return table.astype(np.float64) if is_single(table) and not source.single else table  # as int8 beside float32


def _named_row(row: Any, names: tuple[Any, ...], name: str) -> np.ndarray:
    """A pandas Series. Its default index stands for positions, unless the names are those very numbers."""
    values, labels = as_array(row, name), tuple(row.index.tolist())
    if _is_a(row.index, "pandas", "RangeIndex") and set(labels) != set(names):
        return values
    return values[positions_of(names, labels, name)]


def as_table_or_source(
    X: Any, sample_weight: Any = None, names: tuple[Any, ...] | None = None, name: str = "X"
) -> np.ndarray | Source:
    """A `Source` for what must be read in blocks, and otherwise an array of any shape, without the weights.

    A table with column names is read in the order of `names`, if that is given. A `Source` is returned as it is.
    """
    source: Source
    if type(X) is np.ndarray or type(X) is list:
        return as_array(X, name)
    if isinstance(X, Source):
        return X
    library = _library(X.__class__)
    if library == _SPARSE:
        table = read_sparse(X, name)
        if isinstance(table, np.ndarray):
            return table
        source = table
    elif library:
        source = FrameSource(X, library, names, name)
    elif names is not None and _is_a(X, "pandas", "Series"):
        return _named_row(X, names, name)
    elif _is_a(X, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame; collect it, or pass its batches to partial_fit")
    elif _is_a(X, "dask.dataframe", "DataFrame"):
        return as_table_or_source(X.compute(), sample_weight, names, name)
    elif _is_a(X, "dask.array", "Array"):
        from fastpca._sources.dask import DaskSource

        return DaskSource(X, sample_weight)
    elif is_on_disk(X) and len(X.shape) == 2:
        source = DiskSource(X)
    elif _is_a(X, "numpy.ma", "MaskedArray") and X.ndim == 2 and sample_weight is not None:
        source = MaskedSource(X)
    else:
        return as_array(X, name)
    if sample_weight is not None:
        source.weights = row_weights(sample_weight, source.shape[0])
    return source


def as_source(X: Any, sample_weight: Any = None, names: tuple[Any, ...] | None = None) -> Source:
    """Any 2-D table."""
    table = as_array(X, "X") if type(X) is np.ndarray else as_table_or_source(X, sample_weight, names)
    if type(table) is not np.ndarray:
        return table  # type: ignore[return-value]
    source = ArraySource(table)
    if sample_weight is not None:
        source.weights = row_weights(sample_weight, source.shape[0])
    return source
