"""Limiting each column of a block to an interval. Sparse rows stay sparse."""

from __future__ import annotations

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.products.native import centered_copy, clip_lines
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._runtime.native import is_single

_SINGLE_REACH = 32  # in half-widths of its interval: a bound this far from zero loses only a few bits in float32


class Bounds:
    """The least and greatest value of each column, as the rows of one float64 array."""

    def __init__(self, limits: np.ndarray, single: bool | None = None) -> None:
        self.limits = np.array(limits, np.float64, order="C")
        if single is None:
            reach = np.abs(limits).max(axis=0)
            single = bool((reach <= np.minimum(limits[1] / 2 - limits[0] / 2, 1e30) * _SINGLE_REACH).all())
        self.single = single  # they may be rounded to float32
        self._singles = self.limits.astype(np.float32) if single else self.limits

    def of_columns(self, columns: slice) -> Bounds:
        return Bounds(self.limits[:, columns], self.single)

    def _in_precision(self, single: bool) -> np.ndarray:
        return self._singles if single else self.limits

    def clip(self, block: Block) -> Block:
        """A copy, in float32 if the block and the bounds both suit that."""
        if isinstance(block, SparseRows):
            return self.clip_sparse(block)
        low, high = self._in_precision(is_single(block))
        if isinstance(block, np.ndarray) and block.dtype == low.dtype and block.flags.aligned:
            if block.strides[1] == block.itemsize:
                return clip_lines(block, low, high)
            if block.strides[0] == block.itemsize:
                return clip_lines(block.T, low, high, True).T
        rows = centered_copy(block, None) if block.shape[0] else np.empty(block.shape)
        return clip_lines(rows.astype(low.dtype, copy=False), low, high)

    def clip_sparse(self, rows: SparseRows) -> SparseRows:
        low, high = self._in_precision(rows.single)
        values = clip_lines(np.require(rows.values, low.dtype, ["C", "A"]), low, high, indices=rows.indices)
        offsets, indices = rows.offsets, rows.indices
        # A column whose interval leaves out zero becomes full. Its mean is far from zero, so it was nearly full anyway.
        moved = np.flatnonzero((low > 0) | (high < 0))
        if len(moved):
            from scipy.sparse import csr_array

            full = np.asarray(Bounds(self.limits[:, moved], low.dtype == np.float32).clip(rows.dense(moved)), low.dtype)
            n = len(full)
            values[((low > 0) | (high < 0))[indices]] = 0
            filled = csr_array((full.ravel(), np.tile(moved, n), np.arange(n + 1) * len(moved)), shape=rows.shape)
            matrix = csr_array((values, indices, offsets), shape=rows.shape) + filled
            offsets, indices, values = matrix.indptr, matrix.indices, matrix.data
        clipped = SparseRows(offsets, indices, values, rows.shape[1])
        clipped.heavy = rows.heavy
        return clipped
