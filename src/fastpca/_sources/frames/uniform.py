"""Frames whose columns are all of one plain type, which their library turns into an array in one call.

That is far quicker than taking short columns one by one. With any other frame the same call would round large
integers beside floats or nulls, and turn dates into numbers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fastpca._sources.base import ALL, COPIED_ELEMENTS
from fastpca._sources.frames.columns import plain_arrow_types, plain_polars_types

_SHORT = 8192  # rows; copying fewer costs less than making a view of them
_FEW_POLARS_COLUMNS = 12  # these are quicker to view one by one than to copy on its threads


class Joined:
    """A table of many short chunks, converted a block at a time."""

    def __init__(self, cut: Callable[[slice, slice], np.ndarray]) -> None:
        self.cut, self.dtype = cut, cut(slice(0, 1), slice(0, 1)).dtype

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        return self.cut(*index)


def _is_worth_copying(n: int, d: int, chunks: int) -> bool:
    return 0 < n < _SHORT * chunks and (chunks > 1 or n * d <= COPIED_ELEMENTS)


def _pandas_table(frame: Any) -> np.ndarray | None:
    """Only private names tell a frame that is one 2-D array without converting it, so they may go."""
    blocks: Any = getattr(getattr(frame, "_mgr", None), "blocks", ())
    values = blocks[0].values if len(blocks) == 1 else None
    return values.T if type(values) is np.ndarray and values.dtype.kind in "biuf" else None


def _polars_table(frame: Any) -> np.ndarray | Joined | None:
    try:
        view: np.ndarray = frame.to_numpy(allow_copy=False)  # if the columns are of one type, and adjacent
        if view.size and view.dtype.kind in "iuf":
            return view
    except RuntimeError:
        pass
    n, d = frame.shape
    if d <= _FEW_POLARS_COLUMNS or not _is_worth_copying(n, d, frame.n_chunks()):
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


def _arrow_table(frame: Any) -> np.ndarray | Joined | None:
    n, d = frame.shape
    if d < 2 or not _is_worth_copying(n, d, getattr(frame.column(0), "num_chunks", 1)):
        return None
    kind, *others = frame.schema.types
    dtype = plain_arrow_types().get(kind.id)
    if dtype is None or dtype.char == "e" or others.count(kind) < d - 1:
        return None
    floats = dtype.kind == "f"
    if not floats and any(column.null_count for column in frame.columns):
        return None
    if n * d <= COPIED_ELEMENTS:
        return _arrow_array(frame, floats)
    return Joined(lambda rows, columns: _arrow_array(frame.select(range(d)[columns])[rows], floats))


# Each gives None if the frame must be read column by column, or is quicker that way.
UNIFORM_READERS: dict[str, Callable[[Any], np.ndarray | Joined | None]] = {
    "pandas": _pandas_table,
    "polars": _polars_table,
    "pyarrow": _arrow_table,
}
