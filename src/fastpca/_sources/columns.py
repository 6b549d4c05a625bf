"""The columns of each dataframe library as NumPy sees them: views where possible, else converted slice by slice.

Each library's own accessors are used. A common layer over them adds a large share to a fit, and hides the chunks.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

from fastpca._core.tables import as_array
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


class Converted:
    """A column that NumPy cannot view. `dtype` is a narrow float exactly if every slice is."""

    def __init__(self, values: Any, convert: Callable[[Any], np.ndarray], dtype: np.dtype) -> None:
        self.values, self.convert, self.dtype = values, convert, dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.convert(self.values[rows])


Column = np.ndarray | Chunked | Converted


def _describe(frame: Any, place: int, name: str) -> str:
    return f"column {column_names(frame)[place]!r} of {name}"


def _not_numbers(column: str, dtype: Any) -> TypeError:
    return TypeError(f"{column} must hold real numbers, not {dtype}; drop it or encode it")


def _arrow_slice(part: Any) -> np.ndarray:
    import pyarrow as pa

    if pa.types.is_decimal(part.type):
        part = part.cast(pa.string())  # the direct cast is not correctly rounded
    if not pa.types.is_floating(part.type) and (part.null_count or not pa.types.is_primitive(part.type)):
        part = part.cast(pa.float64(), safe=False)
    return np.asarray(part)


def _arrow_column(column: Any, frame: Any, place: int, name: str) -> Column:
    import pyarrow as pa

    kind, types = column.type, pa.types
    plain = types.is_floating(kind) or types.is_integer(kind)
    if not (plain or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind)):
        raise _not_numbers(_describe(frame, place, name), kind)
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    if plain and not column.null_count:
        if len(chunks) == 1:
            return chunks[0].to_numpy()
        if chunks and are_long(len(chunks), len(column)):
            return Chunked([chunk.to_numpy() for chunk in chunks])
    dtype = np.dtype(f"f{kind.bit_width // 8}") if types.is_floating(kind) else _DOUBLE
    return Converted(column, _arrow_slice, dtype)


def _arrow_columns(frame: Any, name: str) -> list[Column]:
    return [_arrow_column(column, frame, place, name) for place, column in enumerate(frame.columns)]


def _polars_slice(part: Any, native: bool) -> np.ndarray:
    return (part if native and (part.dtype.is_float() or not part.null_count()) else part.cast(float)).to_numpy()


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
            raise _not_numbers(_describe(frame, place, name), kind)
    return columns


def _pandas_slice(part: Any, dtype: np.dtype) -> np.ndarray:
    if part.isna().any():
        return part.to_numpy(dtype if dtype.kind == "f" else _DOUBLE, na_value=np.nan)
    return part.to_numpy(dtype)


def _object_slice(part: Any, describe: Callable[[], str]) -> np.ndarray:
    try:
        return as_array(part, "X")
    except (TypeError, ValueError) as error:
        raise type(error)(describe() + str(error).removeprefix("X")) from None


def _pandas_column(values: Any, frame: Any, place: int, name: str) -> Column:
    kind = values.dtype
    if isinstance(kind, np.dtype):
        if kind.kind in "biuf":
            return values
        if kind.kind == "O":
            return Converted(values, partial(_object_slice, describe=partial(_describe, frame, place, name)), _DOUBLE)
    elif hasattr(kind, "pyarrow_dtype"):
        return _arrow_column(values.__arrow_array__(), frame, place, name)
    elif kind.kind in "biuf":  # nullable or sparse
        dtype = np.dtype(kind.type)
        if hasattr(kind, "numpy_dtype") and not values.isna().any():
            return values.to_numpy(dtype)
        return Converted(values, partial(_pandas_slice, dtype=dtype), dtype)
    raise _not_numbers(_describe(frame, place, name), kind)


def pandas_arrays(frame: Any) -> Iterator[Any]:
    """The public way makes a Series of each column, at 16 times the cost. The other is private, so it may go."""
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (column.values for _, column in frame.items())


def _pandas_columns(frame: Any, name: str) -> list[Column]:
    return [_pandas_column(values, frame, place, name) for place, values in enumerate(pandas_arrays(frame))]


READERS = {"pandas": _pandas_columns, "polars": _polars_columns, "pyarrow": _arrow_columns}
