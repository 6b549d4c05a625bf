"""The columns of each dataframe library as NumPy sees them: views where possible, else converted slice by slice.

Each library's own accessors are used. A common layer over them adds a large share to a fit, and hides the chunks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastpca._runtime.native import as_array
from fastpca._sources.names import column_names

_DOUBLE = np.dtype(np.float64)
_LONG_CHUNK = 2048  # rows; shorter chunks are cheaper for their library to join than to visit one by one


def are_long(chunks: int, rows: int) -> bool:
    return chunks * _LONG_CHUNK <= rows


class Chunked:
    """A column that is several NumPy arrays end to end. A slice within one of them is a view."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self.parts, self.ends, self.dtype = parts, list(accumulate(map(len, parts))), parts[0].dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        first, last = bisect_right(self.ends, rows.start), bisect_left(self.ends, rows.stop)
        if first > last:
            return self.parts[0][:0]
        if first == last and rows.stop - rows.start == len(self.parts[first]):
            return self.parts[first]
        pieces = []
        for part, end in zip(self.parts[first : last + 1], self.ends[first : last + 1]):
            start = end - len(part)
            pieces.append(part[max(rows.start - start, 0) : rows.stop - start])
        return pieces[0] if first == last else np.concatenate(pieces)


class Gapped(NamedTuple):
    """Values beside the places of their nulls, because floats that could hold NaN would round large integers."""

    values: np.ndarray
    nulls: np.ndarray


Part = np.ndarray | Gapped


class Converted:
    """A column that NumPy cannot view. `dtype` is a narrow float exactly if every slice is."""

    def __init__(self, values: Any, convert: Callable[[Any], Part], dtype: np.dtype) -> None:
        self.values, self.convert, self.dtype = values, convert, dtype

    def __getitem__(self, rows: slice) -> Part:
        return self.convert(self.values[rows])


Column = np.ndarray | Chunked | Converted


def _describe(frame: Any, library: str, place: int, name: str) -> str:
    return f"column {column_names(frame, library)[place]!r} of {name}"


def _not_numbers(column: str, dtype: Any) -> TypeError:
    return TypeError(f"{column} must hold real numbers, not {dtype}; drop it or encode it")


@cache
def plain_arrow_types() -> dict[int, np.dtype]:
    """Those that NumPy can view, by their ids."""
    import pyarrow as pa

    return {pa.from_numpy_dtype(dtype).id: dtype for dtype in map(np.dtype, "efdbhiqBHIQ")}


def _arrow_slice(part: Any) -> Part:
    import pyarrow as pa

    if pa.types.is_integer(part.type) and part.null_count:
        return Gapped(np.asarray(part.fill_null(0)), np.asarray(part.is_null()))
    if pa.types.is_decimal(part.type):
        part = part.cast(pa.string())  # the direct cast is not correctly rounded
    if not pa.types.is_floating(part.type) and (part.null_count or not pa.types.is_primitive(part.type)):
        part = part.cast(pa.float64(), safe=False)
    return np.asarray(part)


def _arrow_column(column: Any, describe: Callable[[], str]) -> Column:
    kind = column.type
    dtype = plain_arrow_types().get(kind.id)
    if dtype is not None and not column.null_count:
        count = getattr(column, "num_chunks", None)
        if count is None or count == 1:
            return (column.chunk(0) if count else column).to_numpy()
        if count and are_long(count, len(column)):
            return Chunked([chunk.to_numpy() for chunk in column.chunks])
    from pyarrow import types

    if dtype is None and not (types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind)):
        raise _not_numbers(describe(), kind)
    return Converted(column, _arrow_slice, _DOUBLE if dtype is None else dtype)


def _arrow_columns(frame: Any, name: str) -> list[Column]:
    return [
        _arrow_column(column, partial(_describe, frame, "pyarrow", place, name))
        for place, column in enumerate(frame.columns)
    ]


def _polars_slice(part: Any, native: bool) -> Part:
    if native and part.null_count() and not part.dtype.is_float():
        return Gapped(part.fill_null(0).to_numpy(), part.is_null().to_numpy())
    return (part if native else part.cast(float)).to_numpy()


@cache
def plain_polars_types() -> set[Any]:
    import polars as pl

    return {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}


def _polars_columns(frame: Any, name: str) -> list[Column]:
    import polars as pl

    plain = plain_polars_types()
    columns: list[Column] = []
    for place, (column, kind) in enumerate(zip(frame.get_columns(), frame.dtypes, strict=True)):
        viewable = type(kind) in plain and not column.null_count()
        if viewable and column.n_chunks() == 1:
            columns.append(column.to_numpy())
        elif viewable and are_long(column.n_chunks(), len(column)):
            columns.append(Chunked([chunk.to_numpy() for chunk in column.get_chunks()]))
        elif kind.is_numeric() or kind in (pl.Boolean, pl.Null):
            dtype = column[:0].to_numpy().dtype if kind.is_float() and kind != pl.Float64 else _DOUBLE
            convert = partial(_polars_slice, native=type(kind) in plain or kind.is_float())
            columns.append(Converted(column, convert, dtype))
        else:
            raise _not_numbers(_describe(frame, "polars", place, name), kind)
    return columns


def _pandas_slice(part: Any, dtype: np.dtype) -> Part:
    nulls = np.asarray(part.isna())
    if not nulls.any():
        return part.to_numpy(dtype)
    values = np.zeros(len(part), dtype)
    values[~nulls] = part[~nulls].to_numpy(dtype)
    return Gapped(values, nulls)


def _object_slice(part: np.ndarray, describe: Callable[[], str]) -> Part:
    try:
        values = as_array(part, "X")
    except (TypeError, ValueError) as error:
        raise type(error)(describe() + str(error).removeprefix("X")) from None
    nulls = np.isnan(values)
    return Gapped(as_array(np.where(nulls, 0, part), "X"), nulls) if nulls.any() else values


def _pandas_column(values: Any, frame: Any, place: int, name: str) -> Column:
    kind = values.dtype
    if isinstance(kind, np.dtype) and kind.kind in "biuf":
        return values
    describe = partial(_describe, frame, "pandas", place, name)
    if isinstance(kind, np.dtype):
        if kind.kind == "O":
            return Converted(values, partial(_object_slice, describe=describe), _DOUBLE)
    elif hasattr(kind, "pyarrow_dtype"):
        return _arrow_column(values.__arrow_array__(), describe)
    elif kind.kind in "biuf":  # nullable or sparse
        dtype = np.dtype(kind.type)
        if hasattr(kind, "numpy_dtype") and not values.isna().any():
            return values.to_numpy(dtype)
        return Converted(values, partial(_pandas_slice, dtype=dtype), dtype)
    raise _not_numbers(describe(), kind)


def _pandas_arrays(frame: Any) -> Iterator[Any]:
    """The public way makes a Series of each column, at 16 times the cost. The other is private, so it may go."""
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (column.values for _, column in frame.items())


def _pandas_columns(frame: Any, name: str) -> list[Column]:
    return [_pandas_column(values, frame, place, name) for place, values in enumerate(_pandas_arrays(frame))]


READERS = {"pandas": _pandas_columns, "polars": _polars_columns, "pyarrow": _arrow_columns}
