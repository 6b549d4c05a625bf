"""Telling what kind of table an argument is, and opening it as an array or a source."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._runtime.convert import is_foreign_number, is_masked
from fastpca._runtime.native import as_array, is_plain, is_single
from fastpca._runtime.tensors import is_byte_float_tensor
from fastpca._sources.base import ALL, Source
from fastpca._sources.dense import ArraySource, array_source
from fastpca._sources.disk import read_disk
from fastpca._sources.frames.libraries import is_a
from fastpca._sources.frames.source import read_frame
from fastpca._sources.labels import check_aligned, column_labels, named_row
from fastpca._sources.names import Names, order_of
from fastpca._sources.sliced import SlicedSource
from fastpca._sources.sparse import is_sparse, read_sparse
from fastpca._sources.targets import is_on_disk


def names_of(value: Any, name: str = "X") -> Names | None:
    """The column names of a table, or the labels of one row."""
    frame = read_frame(value, None, name)
    return column_labels(value) if frame is None else frame.names


def unframed(value: Any, name: str, names: Names | None = None) -> Any:
    """For arguments that are needed whole: a labelled table or row as an array, in the order of `names` if given.

    Anything else is returned as it is. A library's own conversion would turn dates into numbers.
    """
    frame = read_frame(value, names, name)
    if frame is not None:
        return read_whole(frame, name)
    if names is not None and is_a(value, "xarray", "DataArray"):
        return read_whole(value, name, names)
    row = named_row(value, names, name)
    return value if row is None else row


def read_whole(value: Any, name: str, names: Names | None = None) -> np.ndarray:
    """Any array or table as an array in memory."""
    source = as_table_or_source(value, None, names, name)
    if isinstance(source, np.ndarray):
        return source
    table = np.asarray(source.read(slice(0, source.shape[0]), ALL))
    if is_single(table) and not source.single:  # as for int8 beside float32
        table = table.astype(np.float64)
    return table if source.leading is None else source.leading.restore(table)


def as_table_or_source(
    X: Any, sample_weight: Any = None, names: Names | None = None, name: str = "X", gaps: bool = False
) -> np.ndarray | Source:
    """A `Source` for what must be read in blocks, and otherwise an array of any shape, without the weights.

    A table with column names is read in the order of `names`, if that is given. With `gaps`, masked cells are read as
    NaN. A `Source` is returned as it is.
    """
    if is_plain(X):
        return X
    if type(X) is list:
        return as_array(X, name, gaps)
    if isinstance(X, Source):
        return X
    table: Any = read_frame(X, names, name)
    if table is None:
        if is_a(X, "dask.dataframe", "DataFrame"):
            weights = sample_weight.compute() if is_a(sample_weight, "dask.dataframe", "Series") else sample_weight
            return as_table_or_source(X.compute(), weights, names, name, gaps)
        table = _open(X, names, name, gaps or sample_weight is not None, gaps)
        if isinstance(table, np.ndarray):
            return table
    table.gaps = gaps
    if sample_weight is not None:
        check_aligned(X, sample_weight, "sample_weight")
        table.set_weights(sample_weight)
    return table


def as_source(X: Any, sample_weight: Any = None, names: Names | None = None, gaps: bool = False) -> Source:
    """Any table of rows. The leading axes of an array `(..., d)` count as rows."""
    table = as_table_or_source(X, sample_weight, names, "X", gaps)
    return source_of(X, table, sample_weight) if isinstance(table, np.ndarray) else table


def source_of(X: Any, array: np.ndarray, sample_weight: Any = None) -> Source:
    """For when `as_table_or_source` has given `array` for `X`."""
    if array.ndim == 2:
        source: Source = ArraySource(array)
    elif array.ndim > 2 and is_a(X, "xarray", "DataArray"):
        raise _not_two_dimensional(X, "X")
    else:
        source = array_source(array) or SlicedSource(array, array.dtype)
    if sample_weight is not None:
        source.set_weights(sample_weight)
    return source


def _open(X: Any, names: Names | None, name: str, keep_mask: bool, gaps: bool) -> np.ndarray | Source:
    """All but dataframes."""
    if is_sparse(X):
        return read_sparse(X, name)
    if (row := named_row(X, names, name)) is not None:
        return row
    if is_a(X, "xarray", "DataArray"):
        return _open_data_array(X, names, name, gaps)
    if is_a(X, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame; collect it, or pass an iterator of its batches")
    if is_a(X, "dask.array", "Array"):
        from fastpca._sources.dask import DaskSource

        return DaskSource(X)
    if len(getattr(X, "shape", ())) >= 2:
        if is_on_disk(X):
            return read_disk(X)
        if keep_mask and is_masked(X):
            return SlicedSource(X, X.dtype)
        foreign = isinstance(X, np.ndarray) and is_foreign_number(X.dtype) and not is_bfloat16(X.dtype)
        if foreign or is_byte_float_tensor(X):  # the kernels cannot read these, so each block is widened
            return SlicedSource(X, np.dtype(np.float32))
    return as_array(X, name, gaps)


def _not_two_dimensional(array: Any, name: str) -> ValueError:
    return ValueError(
        f"{name} must be a 2-D DataArray of rows and columns, but has the dimensions {array.dims}; join some with "
        f"{name}.stack(column={array.dims[1:]})"
    )


def _open_data_array(array: Any, names: Names | None, name: str, gaps: bool) -> np.ndarray | Source:
    """Its second coordinate names the columns. Data in Dask or in a file stays there."""
    if array.ndim != 2:
        if array.ndim > 2 and (names is not None or array.chunks):
            raise _not_two_dimensional(array, name)
        return as_array(array.data, name, gaps)
    present = column_labels(array)
    order = order_of(names, present, name) if names and present else None
    source: np.ndarray | Source
    if array.chunks:
        source = _open(array.data if order is None else array.data[:, order], None, name, False, gaps)
    elif not getattr(array.variable, "_in_memory", True):  # xarray has no public way to ask without loading it
        source = read_disk(array.variable, order)
    elif order is not None:
        source = SlicedSource(array.data, array.dtype, order)
    else:
        source = _open(array.data, None, name, False, gaps)
    if isinstance(source, np.ndarray):
        source = ArraySource(source)
    source.names = present and (names or present)
    return source
