"""The columns of a frame as NumPy sees them: views where possible, else converted slice by slice."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastpca._sources.base import COPIED_ELEMENTS
from fastpca._sources.names import Names

DOUBLE = np.dtype(np.float64)
_LONG_CHUNK = 2048  # rows; shorter chunks are cheaper for their library to join than to visit one by one
_SHORT = 8192  # rows; copying fewer costs less than making a view of each column


def are_long(chunks: int, rows: int) -> bool:
    return chunks * _LONG_CHUNK <= rows


def is_worth_copying(n: int, d: int, chunks: int) -> bool:
    """Whether a frame of one type is quicker to convert than to view."""
    return 0 < n < _SHORT * chunks and (chunks > 1 or n * d <= COPIED_ELEMENTS)


def is_stored_index(label: str) -> bool:
    """pandas writes an unnamed index to Parquet and Arrow under such a name."""
    return label.startswith("__index_level_") and label.endswith("__") and label[14:-2].isdigit()


def column_title(frame: Any, names_of: Callable[[Any], Names], place: int, name: str) -> str:
    """For errors only, because listing the names is slow."""
    return f"column {names_of(frame)[place]!r} of {name}"


def not_numbers(title: str, dtype: Any) -> TypeError:
    return TypeError(f"{title} must hold real numbers, not {dtype}; drop it or encode it")


class Chunked:
    """A column that is several NumPy arrays end to end. A slice within one of them is a view."""

    def __init__(self, parts: list[np.ndarray]) -> None:
        self.parts, self.ends, self.dtype = parts, list(accumulate(map(len, parts))), parts[0].dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.cut(rows, ...)

    def cut(self, rows: slice, columns: Any) -> np.ndarray:
        first, last = bisect_right(self.ends, rows.start), bisect_left(self.ends, rows.stop)
        if first > last:
            return self.parts[0][:0, columns]
        if first == last and rows.stop - rows.start == len(self.parts[first]) and columns is ...:
            return self.parts[first]
        pieces = []
        for part, end in zip(self.parts[first : last + 1], self.ends[first : last + 1]):
            start = end - len(part)
            pieces.append(part[max(rows.start - start, 0) : rows.stop - start, columns])
        return pieces[0] if first == last else np.concatenate(pieces)


class Gapped(NamedTuple):
    """Values beside the places of their nulls, because floats that could hold NaN would round large integers."""

    values: np.ndarray
    nulls: np.ndarray

    @classmethod
    def of_vectors(cls, entries: Part, null_rows: np.ndarray, width: int, columns: slice) -> Part:
        """Some columns of a block of vectors, from the entries of those that are not null, end to end."""
        if not isinstance(entries, Gapped):
            if not null_rows.any():
                return entries.reshape(len(null_rows), width)[:, columns]
            entries = cls(entries, np.zeros(len(entries), bool))
        shape, present = (len(null_rows), width), ~null_rows
        values, nulls = np.zeros(shape, entries.values.dtype), np.ones(shape, bool)
        values[present], nulls[present] = (part.reshape(-1, width) for part in entries)
        return cls(values[:, columns], nulls[:, columns])


Part = np.ndarray | Gapped


class Converted:
    """A column that NumPy cannot view. `dtype` is a narrow float exactly if every slice is."""

    def __init__(self, values: Any, convert: Callable[[Any], Part], dtype: np.dtype) -> None:
        self.values, self.convert, self.dtype = values, convert, dtype

    def __getitem__(self, rows: slice) -> Part:
        return self.convert(self.values[rows])


class Sparse(Converted):
    """A pandas sparse array whose other entries are zero."""


class Joined:
    """Several columns of one type that are read together, by `cut(rows, columns)`.

    They are a frame of many short chunks, or the entries of a column of vectors. `stored` is their memory, if NumPy can
    view it.
    """

    def __init__(
        self, cut: Callable[[slice, slice], Part], dtype: np.dtype, width: int, stored: Chunked | None = None
    ) -> None:
        self.cut, self.dtype, self.width, self.stored = cut, dtype, width, stored

    @classmethod
    def of_views(cls, parts: list[np.ndarray]) -> Joined:
        """From 2-D arrays that lie end to end."""
        stored = Chunked(parts)
        return cls(stored.cut, stored.dtype, parts[0].shape[1], stored)


Column = np.ndarray | Chunked | Converted | Joined
