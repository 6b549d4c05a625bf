"""Frames whose columns are all of one plain type, which their library turns into an array in one call.

That is far quicker than taking short columns one by one. With any other frame the same call would round large
integers beside floats or nulls, and turn dates into numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca._sources.base import ALL, COPIED_ELEMENTS
from fastpca._sources.columns import pandas_arrays, plain_polars_types

_SHORT = 8192  # rows; copying fewer costs less than making a view of them
_TINY = 4096  # elements; converting them costs less than slicing the frame


class Joined:
    """A table of many short chunks, converted a block at a time."""

    def __init__(self, cut: Callable[[slice, slice], np.ndarray]) -> None:
        self.cut, self.dtype = cut, cut(slice(0, 1), slice(0, 1)).dtype

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        return self.cut(*index)


def _is_worth_copying(n: int, d: int, chunks: int) -> bool:
    return 0 < n < _SHORT * chunks and (chunks > 1 or n * d <= COPIED_ELEMENTS)


def _pandas_table(frame: Any, n: int, d: int) -> np.ndarray | None:
    """Only a frame that is one 2-D array shares its memory with its conversion."""
    first = next(pandas_arrays(frame))
    if type(first) is not np.ndarray or first.dtype.kind not in "biuf":
        return None
    head = frame if n * d <= _TINY else frame.iloc[:1]
    return frame.to_numpy() if np.may_share_memory(first, head.to_numpy()) else None


def _polars_table(frame: Any, n: int, d: int) -> np.ndarray | Joined | None:
    if not _is_worth_copying(n, d, frame.n_chunks()):
        return None
    kinds: set[Any] = set(map(type, frame.dtypes))
    kind, *others = kinds
    if others or kind not in plain_polars_types() or (kind.is_integer() and any(frame.null_count().row(0))):
        return None
    if n * d <= COPIED_ELEMENTS:
        return frame.to_numpy()
    return Joined(lambda rows, columns: (frame if columns == ALL else frame[:, columns])[rows].to_numpy())


def _arrow_array(table: Any, floats: bool) -> np.ndarray:
    batches = table.to_batches() if hasattr(table, "to_batches") else [table]
    batch = batches[0] if len(batches) == 1 else table.combine_chunks().to_batches()[0]
    return batch.to_tensor(null_to_nan=floats, row_major=False).to_numpy()


def _arrow_table(frame: Any, n: int, d: int) -> np.ndarray | Joined | None:
    import pyarrow as pa

    if not _is_worth_copying(n, d, getattr(frame.column(0), "num_chunks", 1)):
        return None
    kinds = frame.schema.types
    floats = pa.types.is_float64(kinds[0]) or pa.types.is_float32(kinds[0])
    if kinds.count(kinds[0]) < d:
        return None
    if not floats and (not pa.types.is_integer(kinds[0]) or any(column.null_count for column in frame.columns)):
        return None
    if n * d <= COPIED_ELEMENTS:
        return _arrow_array(frame, floats)
    return Joined(lambda rows, columns: _arrow_array(frame.select(range(d)[columns])[rows], floats))


# For each library, the most columns that are quicker to take one by one, and the reader for more.
_READERS = {"pandas": (4, _pandas_table), "polars": (16, _polars_table), "pyarrow": (6, _arrow_table)}


def uniform_table(frame: Any, library: str, n: int, d: int) -> np.ndarray | Joined | None:
    """None if the frame must be read column by column, or is quicker that way."""
    narrow, read = _READERS[library]
    return read(frame, n, d) if d > narrow else None
