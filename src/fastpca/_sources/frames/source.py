"""Rows from a frame, of which no more than a block is ever copied. Nulls are read as NaN."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._runtime.native import Columns, is_single
from fastpca._sources.base import ALL, Source
from fastpca._sources.dense import ArraySource, check_table_shape
from fastpca._sources.frames.columns import Chunked, Column, Converted, Gapped, Joined, Part, Sparse, are_long
from fastpca._sources.frames.libraries import reader_for, reader_of, speaks_only_arrow
from fastpca._sources.names import REMEMBERED, Names, order_of
from fastpca._sources.sparse import read_sparse

_SPARSE_FILL = 0.25  # a frame with more of its entries stored is quicker to read as dense blocks
_LONG_VIEW = 1 << 20  # elements; shorter chunks of vectors are joined, because each block costs a merge


def read_frame(value: Any, names: Names | None, name: str) -> Source | None:
    """Of a frame, an array of records or a series of vectors, with its columns in the order of `names`, if given.

    None for anything else.
    """
    reader, is_frame = reader_for(value.__class__)
    if reader is None and speaks_only_arrow(value.__class__):
        return read_frame(reader_of("arrow").adopted(value), names, name)
    if reader is None:
        if not isinstance(value, np.ndarray) or value.ndim != 1 or value.dtype.kind not in "VO":
            return None
        is_frame = value.dtype.names is not None
        if is_bfloat16(value.dtype) or (value.dtype.kind == "V" and not value.dtype.names):
            return None
        reader = reader_of("records")
    if not is_frame:
        vectors = reader.vectors(value, name)
        return None if vectors is None else JoinedSource(None, None, len(value), [vectors], None, name)

    frame, present = reader.without_index(value, names)
    if names and present is None:
        present = reader.column_names(frame)
    table = reader.uniform(frame)
    if table is not None and not (names and order_of(names, present, name)):
        if type(table) is Joined:
            return JoinedSource(frame, reader, len(frame), [table], None, name, is_uniform=True)
        return FrameSource(frame, reader, table, names or present)
    columns = list(table.T) if type(table) is np.ndarray else reader.columns(frame, name)
    kinds = set(map(type, columns))
    if Joined in kinds:
        return JoinedSource(frame, reader, len(frame), columns, names, name)
    if not columns:
        check_table_shape((len(frame), 0), name)
    if names and (order := order_of(names, present, name)):
        columns = [columns[place] for place in order]
    if kinds == {np.ndarray}:
        return FrameSource(frame, reader, Columns(columns), names or present)
    if Sparse in kinds and kinds <= {Sparse, np.ndarray} and (source := _sparse_source(columns, len(frame), name)):
        source.names = names or reader.column_names(frame)
        return source
    return ColumnsSource(frame, reader, len(frame), columns, names)


def _are_narrow(columns: Sequence[Column]) -> bool:
    return all(column.dtype.char in "ef" or is_bfloat16(column.dtype) for column in columns)


def _fits(values: np.ndarray, dtype: Any) -> bool:
    """Whether this type of float holds them exactly."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        return -(2**53) <= int(values.min(initial=0)) and int(values.max(initial=0)) <= 2**53
    return np.can_cast(values.dtype, dtype)


def _sparse_source(columns: Sequence[Any], n: int, name: str) -> Source | None:
    """None if too much is stored, or if one type cannot hold all the values exactly."""
    values = [column.values.sp_values if type(column) is Sparse else column for column in columns]
    if sum(map(len, values)) > _SPARSE_FILL * n * len(columns):
        return None
    kinds = {part.dtype for part in values}
    dtype = kinds.pop() if len(kinds) == 1 else np.dtype(np.float32 if _are_narrow(values) else np.float64)
    if not all(part.dtype == dtype or _fits(part, dtype) for part in values):
        return None
    every = np.arange(n, dtype=np.int32)
    rows = [column.values.sp_index.to_int_index().indices if type(column) is Sparse else every for column in columns]
    offsets = np.cumsum([0, *map(len, values)])
    matrix = SimpleNamespace(
        format="csc",
        shape=(n, len(columns)),
        indptr=offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets,
        indices=np.concatenate(rows),
        data=np.concatenate(values, dtype=dtype),
    )
    table = read_sparse(matrix, name)
    return ArraySource(table) if isinstance(table, np.ndarray) else table


class FrameSource(Source):
    """A frame that the kernels can read as it is."""

    copies = False

    def __init__(self, frame: Any, reader: Any, table: np.ndarray | Columns, names: Names | None) -> None:
        self.frame, self.reader, self.listed = frame, reader, names
        self.table, self.shape, self.single = table, table.shape, is_single(table)  # type: ignore[assignment]
        if not self.shape[1]:
            check_table_shape(self.shape)

    @property
    def names(self) -> Names | None:  # type: ignore[override]
        """Listing them takes longer than a small covariance, which needs them only for an error."""
        if self.listed is None and self.frame is not None:
            self.listed = self.reader.column_names(self.frame)
        return self.listed

    def read(self, rows: slice, columns: slice) -> Block:
        assert self.table is not None
        return self.table if columns is ALL and rows.stop - rows.start == self.shape[0] else self.table[rows, columns]

    def memory(self) -> tuple[Any, ...]:
        return (self.table,)


class ColumnsSource(FrameSource):
    """A frame with columns that are in chunks, or must be converted."""

    def __init__(self, frame: Any, reader: Any, n: int, columns: Sequence[Any], names: Names | None) -> None:
        self.frame, self.reader, self.listed, self.columns = frame, reader, names, columns
        self.shape, self.single = (n, len(columns)), _are_narrow(columns)
        ends = set().union(*(column.ends for column in columns if isinstance(column, Chunked)))
        aligned = not ends or are_long(len(ends), n)
        self.breaks = tuple(sorted(ends)) if aligned else ()  # rows at which long chunks end
        self.copies = not aligned or any(isinstance(column, Converted) for column in columns)

    def read(self, rows: slice, columns: slice) -> Block:
        return Columns([self._filled(column[rows], rows) for column in self.columns[columns]])

    def _filled(self, part: Part, rows: slice) -> np.ndarray:
        """With NaN for the nulls in rows that count. If there are none, integers keep all their digits."""
        if not isinstance(part, Gapped):
            return part
        nulls = part.nulls if self.weights is None else (part.nulls.T & (self.weights[rows] != 0)).T
        return np.where(nulls, np.nan, part.values) if nulls.any() else part.values

    def memory(self) -> tuple[Any, ...]:
        stored = (getattr(column, "stored", column) for column in self.columns)
        return tuple(part for column in stored for part in getattr(column, "parts", [column]))

    def slices(self, axis: int, step: int) -> Iterator[slice]:
        """Blocks of rows end where long chunks do, because a block inside one chunk is a view."""
        breaks = () if axis else self.breaks
        for span in super().slices(axis, step):
            inside = breaks[bisect_right(breaks, span.start) : bisect_left(breaks, span.stop)]
            for start, stop in pairwise((span.start, *inside, span.stop)):
                yield slice(start, stop)


@lru_cache(REMEMBERED)
def _entry_names(labels: Names, widths: tuple[int | None, ...]) -> Names:
    groups = (
        [label] if width is None else [f"{label}[{i}]" for i in range(width)] for label, width in zip(labels, widths)
    )
    return tuple(label for group in groups for label in group)


class JoinedSource(ColumnsSource):
    """A frame in which some columns are read together. Entry i of a column of vectors `v` is named `v[i]`."""

    def __init__(
        self,
        frame: Any,
        reader: Any,
        n: int,
        columns: list[Any],
        names: Names | None,
        name: str,
        is_uniform: bool = False,
    ) -> None:
        super().__init__(frame, reader, n, columns, None)
        widths = tuple(column.width if type(column) is Joined else None for column in columns)
        self.starts = list(accumulate((1 if width is None else width for width in widths), initial=0))
        self.shape, self.copies, self.order = (n, self.starts[-1]), True, None
        check_table_shape(self.shape, name)
        if frame is not None and not is_uniform:
            present = _entry_names(reader.column_names(frame), widths)
            self.listed, self.order = names or present, order_of(names, present, name) if names else None
        stored = columns[0].stored if len(columns) == 1 and self.order is None else None
        if stored is not None and len(stored.parts) == 1:
            self.table, self.copies = stored.parts[0], False
        elif stored is not None and len(stored.parts) * _LONG_VIEW <= n * self.shape[1]:
            self.breaks, self.copies = tuple(stored.ends), False

    def read(self, rows: slice, columns: slice) -> Block:
        if len(self.columns) == 1 and self.order is None:
            return self._filled(self.columns[0].cut(rows, columns), rows)
        first, last, _ = (columns if self.order is None else ALL).indices(self.shape[1])
        parts = []
        for column, (start, stop) in zip(self.columns, pairwise(self.starts)):
            if type(column) is Joined and max(start, first) < min(stop, last):
                parts.append(self._filled(column.cut(rows, slice(max(first - start, 0), last - start)), rows))
            elif first <= start < stop <= last:
                parts.append(self._filled(column[rows], rows)[:, None])
        dtype = np.float32 if self.single else np.float64
        if self.order is None and all(_fits(part, dtype) for part in parts):
            return np.concatenate(parts, axis=1, dtype=dtype)
        arrays = [array for part in parts for array in part.T]
        return Columns(arrays if self.order is None else [arrays[place] for place in self.order[columns]])
