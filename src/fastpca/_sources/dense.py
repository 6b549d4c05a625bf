"""Rows from an array in memory or a memory map, read in place."""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._runtime.native import is_single
from fastpca._sources.base import Source
from fastpca._sources.leading import LeadingAxes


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
        if len(array.shape) != 2 or not array.shape[1]:
            check_table_shape(array.shape)
        self.single = is_single(array)

    def read(self, rows: slice, columns: slice) -> Block:
        return self.array[rows, columns]

    def memory(self) -> tuple[Any, ...]:
        return (self.array,)


def array_source(array: np.ndarray) -> ArraySource | None:
    """Of an array `(..., d)`, if its rows are evenly spaced in some order of its leading axes."""
    if array.ndim < 3:
        return ArraySource(array)
    order = sorted(range(array.ndim - 1), key=lambda axis: -abs(array.strides[axis]))
    spaced = [axis for axis in order if array.shape[axis] > 1]
    if any(array.strides[outer] != array.strides[inner] * array.shape[inner] for outer, inner in pairwise(spaced)):
        return None
    source = ArraySource(array.transpose(*order, -1).reshape(prod(array.shape[:-1]), array.shape[-1]))
    source.leading = LeadingAxes(array.shape[:-1], tuple(order))
    return source
