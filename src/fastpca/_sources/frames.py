"""Rows from a pandas, Polars or PyArrow table, which is never copied whole."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fastpca._core.blocks import Block
from fastpca._core.tables import Columns, is_single
from fastpca._sources.base import Source
from fastpca._sources.columns import READERS, Chunked, Column, Converted, are_long, pandas_arrays
from fastpca._sources.dense import check_table_shape
from fastpca._sources.names import column_names, positions_of

_NARROW = 16  # columns; so few are quicker to take one by one than to test for being one array


def _one_block(frame: Any) -> np.ndarray | None:
    """The view of a pandas frame that is one 2-D array of numbers. Only then does converting it share its memory."""
    first = next(pandas_arrays(frame))
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "biuf":
        return None
    return frame.to_numpy() if np.may_share_memory(first, frame.iloc[:1].to_numpy()) else None


class FrameSource(Source):
    """Nulls are read as NaN, so they are errors wherever NaN is. Columns come in the order of `names`, if given."""

    copies = False
    table: np.ndarray | Columns | None = None  # a view of it all, if there is one
    breaks: tuple[int, ...] = ()  # rows at which long chunks end

    def __init__(self, frame: Any, library: str, names: tuple[Any, ...] | None = None, name: str = "X") -> None:
        self.shape = frame.shape
        check_table_shape(self.shape, name)
        present = column_names(frame)
        self.names = names or present
        order = None if self.names == present else positions_of(self.names, present, name)

        array = _one_block(frame) if library == "pandas" and self.shape[1] > _NARROW else None
        if array is not None and order is None:
            self.table, self.single = array, is_single(array)
            return
        columns: list[Column] = list(array.T) if array is not None else READERS[library](frame, present, name)
        self.columns = columns if order is None else [columns[place] for place in order]
        kinds = set(map(type, columns))
        if not kinds & {Chunked, Converted}:
            self.table = Columns(self.columns)
            self.single = is_single(self.table)
            return
        self.single = all(column.dtype.char in "ef" for column in columns)
        ends = set().union(*(column.ends for column in columns if isinstance(column, Chunked)))
        aligned = not ends or are_long(len(ends), self.shape[0])
        self.breaks = tuple(sorted(ends)) if aligned else ()
        self.copies = Converted in kinds or not aligned

    def read(self, rows: slice, columns: slice) -> Block:
        if self.table is None:
            return Columns([column[rows] for column in self.columns[columns]])
        if rows == slice(0, self.shape[0]) and columns == slice(None):
            return self.table
        return self.table[rows, columns]

    def memory(self) -> tuple[Any, ...]:
        if self.table is not None:
            return (self.table,)
        return tuple(part for column in self.columns for part in getattr(column, "parts", [column]))

    def row_ranges(self, step: int) -> Iterator[slice]:
        """Blocks end where long chunks do, because a block inside one chunk is a view."""
        for rows in super().row_ranges(step):
            inside = self.breaks[bisect_right(self.breaks, rows.start) : bisect_left(self.breaks, rows.stop)]
            for start, stop in pairwise((rows.start, *inside, rows.stop)):
                yield slice(start, stop)

    def column_blocks(self, copy: bool) -> Iterator[tuple[slice, Block]]:
        return super().column_blocks(copy or self.table is None)
