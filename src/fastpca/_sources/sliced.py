"""Rows from anything that is read by slicing. Each block is checked before a kernel sees it."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.convert import check_block_shape, is_masked
from fastpca._runtime.native import as_array, is_single
from fastpca._sources.base import ALL, Source
from fastpca._sources.dense import ArraySource, check_table_shape
from fastpca._sources.leading import LeadingAxes, box_shape, boxes
from fastpca._sources.sparse import is_sparse, read_sparse

_LONG_RUN = 1 << 18  # elements; evenly spaced rows that hold this many are read in place, as a block of their own


def gives_single(dtype: Any) -> bool:
    """Whether an array that declares this type has float32 results."""
    if np.dtype(dtype).shape:
        raise ValueError(f"X has an array in each cell (dtype {dtype}); store it with one more axis, or pass X[...]")
    return is_single(as_array(np.empty(0, dtype), "X"))


def block_source(block: Any, shape: tuple[Any, ...], single: bool, weights: Any, gaps: bool) -> Source:
    """A block that another library made, which must have the shape that it declared.

    A masked cell is an error unless `gaps` is set or its row has weight zero.
    """
    check_block_shape(np.shape(block), shape, "X")
    if is_sparse(block):
        table = read_sparse(block if single or block.dtype != np.float32 else block.astype(np.float64), "X")
    else:
        if weights is not None and is_masked(block):
            counted = np.broadcast_to(weights, len(block))[:, None] != 0
            block = np.ma.array(np.asarray(block), mask=np.broadcast_to(block.mask, block.shape) & counted)
        table = as_array(block, "X", gaps)
        if is_single(table) and not single:  # as from a file of integers that its reader scales
            table = widen_bfloat16(table).astype(np.float64)
    source = ArraySource(table) if isinstance(table, np.ndarray) else table
    if weights is not None:
        source.set_weights(weights)
    return source


class SlicedSource(Source):
    """An array `(..., d)` of the declared `dtype`. Its columns are read in this `order`, if one is given."""

    def __init__(self, array: Any, dtype: Any, order: list[int] | None = None) -> None:
        shape = tuple(map(int, array.shape))
        self.array, self.leading, self.shape = array, LeadingAxes.of(shape), (prod(shape[:-1]), shape[-1])
        check_table_shape(self.shape)
        self.single, self.order = gives_single(dtype), None if order is None else np.array(order)

    def read(self, rows: slice, columns: slice) -> Block:
        if self.order is not None:
            return np.take(np.asarray(self.read_stored(rows, slice(0, self.shape[1]))), self.order[columns], axis=1)
        return self.read_stored(rows, slice(*columns.indices(self.shape[1])[:2]))

    def read_stored(self, rows: slice, columns: slice) -> Block:
        return self.block(rows, columns).read(slice(0, rows.stop - rows.start), ALL)

    def block(self, rows: slice, columns: slice) -> Source:
        block = self.array[rows, columns] if self.leading is None else self._joined(self.leading, rows, columns)
        weights = None if self.weights is None else self.weights[rows]
        return block_source(block, box_shape((rows, columns)), self.single, weights, self.gaps)

    def _joined(self, leading: LeadingAxes, rows: slice, columns: slice) -> np.ndarray:
        parts, width = [], columns.stop - columns.start
        for box in boxes(leading.shape, rows.start, rows.stop):
            part = self.array[*box, columns]
            check_block_shape(np.shape(part), (*box_shape(box), width), "X")
            part = np.ma.array(np.asarray(part), mask=part.mask) if is_masked(part) else as_array(part, "X")
            parts.append(part.reshape(-1, width))
        if len(parts) > 1:
            return (np.ma.concatenate if any(map(is_masked, parts)) else np.concatenate)(parts)
        return parts[0] if parts else np.empty((0, width), np.float32 if self.single else np.float64)

    def slices(self, axis: int, step: int) -> Iterator[slice]:
        """Rows are cut so that a block is one box of the array, which spares it a copy."""
        if axis or self.leading is None or not self.shape[0]:
            yield from super().slices(axis, step)
            return
        shape = self.leading.shape
        if shape[-1] * self.shape[1] >= _LONG_RUN:
            step = min(step, shape[-1])
        sizes = [prod(shape[depth:]) for depth in range(len(shape) + 1)]
        inner = next(size for size in sizes[1:] if size <= step)
        outer = min((size for size in sizes if size > inner), default=inner)
        step -= step % inner
        for first in range(0, self.shape[0], outer):
            for start in range(first, first + outer, step):
                yield slice(start, min(start + step, first + outer))

    def memory(self) -> tuple[Any, ...]:
        return (self.array,)
