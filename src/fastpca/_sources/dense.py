"""Rows from an array in memory, a memory map, or a sliceable array on disk."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.native import as_array, is_single
from fastpca._sources.base import Source


def check_table_shape(shape: tuple[int, ...], name: str = "X") -> None:
    if len(shape) != 2:
        hint = "; use X[:, None] for one column or X[None] for one row" if len(shape) == 1 else ""
        raise ValueError(f"{name} must be a 2-D table of rows and columns, but has shape {shape}{hint}")
    if shape[1] == 0:
        raise ValueError(f"{name} has no columns: its shape is {shape}")


class ArraySource(Source):
    copies = False

    def __init__(self, array: np.ndarray) -> None:
        self.array = self.table = array
        self.shape = array.shape  # type: ignore[assignment]
        if array.ndim != 2 or not array.shape[1]:
            check_table_shape(array.shape)
        self.single = is_single(array)

    def read(self, rows: slice, columns: slice) -> Block:
        return self.array[rows, columns]

    def memory(self) -> tuple[Any, ...]:
        return (self.array,)


class MaskedSource(ArraySource):
    """Masked cells are read as NaN, so they are errors except in rows of weight zero."""

    copies = True

    def __init__(self, masked: np.ma.MaskedArray) -> None:
        super().__init__(as_array(masked.data, "X"))
        self.mask, self.table = np.ma.getmaskarray(masked), None

    def read(self, rows: slice, columns: slice) -> Block:
        block, mask = self.array[rows, columns], self.mask[rows, columns]
        if self.weights is not None:
            mask = mask & (self.weights[rows] != 0)[:, None]
        return as_array(np.ma.array(block, mask=mask), "X")


class DiskSource(Source):
    def __init__(self, array: Any) -> None:
        check_table_shape(tuple(array.shape))
        self.array = array
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.single = is_single(as_array(np.empty(0, array.dtype), "X"))

    def read(self, rows: slice, columns: slice) -> Block:
        return as_array(self.array[rows, columns], "X")

    def memory(self) -> tuple[Any, ...]:
        return (self.array,)

    def block_rows(self, width: int, held: int) -> int:
        """Whole chunks where they are not far larger, so that none is read and unpacked twice."""
        rows, chunk = super().block_rows(width, held), (self.array.chunks or (1,))[0]
        regular = isinstance(chunk, int)  # xarray lists the size of each chunk
        return max(rows // chunk, 1) * chunk if regular and chunk <= 4 * rows else rows
