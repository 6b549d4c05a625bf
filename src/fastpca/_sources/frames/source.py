"""Rows from a pandas, Polars or PyArrow table, of which no more than a block is ever copied."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.native import Columns, is_single
from fastpca._sources.base import ALL, Source
from fastpca._sources.dense import check_table_shape
from fastpca._sources.frames.columns import READERS, Chunked, Column, Converted, Gapped, Part, are_long
from fastpca._sources.frames.uniform import UNIFORM_READERS, Joined
from fastpca._sources.names import column_names, positions_of


class FrameSource(Source):
    """Nulls are read as NaN, so they are errors wherever NaN is. Columns come in the order of `names`, if given."""

    copies = False
    joined: Joined | None = None
    columns: Sequence[Column] = ()
    breaks: tuple[int, ...] = ()  # rows at which long chunks end

    def __init__(self, frame: Any, library: str, names: tuple[Any, ...] | None = None, name: str = "X") -> None:
        self.frame, self.library, self.wanted = frame, library, names
        table = UNIFORM_READERS[library](frame)
        self.shape = n, d = (table if type(table) is np.ndarray else frame).shape
        if not d:
            check_table_shape(self.shape, name)
        order = None
        if names and names != (present := column_names(frame, library)):
            order = positions_of(names, present, name)
        elif type(table) is np.ndarray:
            self.table, self.single = table, is_single(table)
            return
        elif type(table) is Joined:
            self.joined, self.single, self.copies = table, table.dtype.char in "ef", True
            return
        columns: list[Column] = list(table.T) if isinstance(table, np.ndarray) else READERS[library](frame, name)
        self.columns = columns if order is None else [columns[place] for place in order]
        kinds = set(map(type, columns))
        if not (Chunked in kinds or Converted in kinds):
            self.table = Columns(self.columns)
            self.single = is_single(self.table)
            return
        self.single = all(column.dtype.char in "ef" for column in columns)
        ends = set().union(*(column.ends for column in columns if isinstance(column, Chunked)))
        aligned = not ends or are_long(len(ends), n)
        self.breaks = tuple(sorted(ends)) if aligned else ()
        self.copies = Converted in kinds or not aligned

    @property
    def names(self) -> tuple[Any, ...]:  # type: ignore[override]
        """Listing them takes longer than a small covariance, which needs them only for an error."""
        self.wanted = self.wanted or column_names(self.frame, self.library)
        return self.wanted

    def read(self, rows: slice, columns: slice) -> Block:
        if self.joined is not None:
            return self.joined[rows, columns]
        if self.table is None:
            return Columns([self._filled(column[rows], rows) for column in self.columns[columns]])
        return self.table if columns is ALL and rows.stop - rows.start == self.shape[0] else self.table[rows, columns]

    def _filled(self, part: Part, rows: slice) -> np.ndarray:
        """With NaN for the nulls in rows that count. If there are none, integers keep all their digits."""
        if not isinstance(part, Gapped):
            return part
        nulls = part.nulls if self.weights is None else part.nulls & (self.weights[rows] != 0)
        return np.where(nulls, np.nan, part.values) if nulls.any() else part.values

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
