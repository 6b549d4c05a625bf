"""What the cells of each column add up to, whatever its gaps."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from fastpca._linalg.blocks import Block, centered
from fastpca._linalg.gaps import native, sparse
from fastpca._linalg.moments.native import Accumulator
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._runtime.errors import BadValueError, check_weights, first_index, raise_out_of_range
from fastpca._runtime.native import Columns

_SCANNED_CELLS = 1 << 18


def as_dense(block: Block) -> np.ndarray | Columns:
    return np.asarray(block) if isinstance(block, SparseRows) else block


def raise_unusable(block: Block, weights: np.ndarray | None, item: tuple[int, ...] = ()) -> NoReturn:
    """Say why a kernel refused a block in which NaN is allowed."""
    if weights is not None:
        check_weights(weights, item)
    step = max(_SCANNED_CELLS // block.shape[1], 1)
    for start in range(0, block.shape[0], step):
        infinite = np.isinf(centered(block[start : start + step], (None, None, None)))
        if weights is not None:
            infinite &= (weights[start : start + step] != 0)[:, None]
        if infinite.any():
            row, column = first_index(infinite)
            raise BadValueError("X", "infinity", (*item, start + row, column))
    raise_out_of_range()


def seen_cells(block: Block, sentinel: float) -> np.ndarray:
    """True where the block has a cell."""
    marked = np.empty(block.shape)
    native.fill(as_dense(block), sentinel, np.full(block.shape[1], np.nan), marked)
    return ~np.isnan(marked)


class Census:
    """The lines of `CensusLine` in abi/gaps.pxd. A column with no cells has zeros in all of them."""

    def __init__(self, lines: np.ndarray, d: int) -> None:
        self.lines, self.d = lines, d
        rows, self.total_weight, empty_rows = lines[0, :3].tolist()
        self.rows, self.empty_rows = int(rows), int(empty_rows)
        self.cells, self.weight, self.mean_hi, self.mean_lo, self.deviation = lines[1:, :d]

    def __reduce__(self) -> tuple[object, ...]:
        return Census.of_columns, (self.lines[1:, : self.d], self.rows, self.total_weight, self.empty_rows)

    @staticmethod
    def of_columns(columns: np.ndarray, rows: int, total_weight: float, empty_rows: int = 0) -> Census:
        d = columns.shape[1]
        lines = native.new_census(d)
        lines[0, :3], lines[1:, :d] = (rows, total_weight, empty_rows), columns
        return Census(lines, d)

    @staticmethod
    def of_block(block: Block, weights: np.ndarray | None, sentinel: float) -> Census:
        if isinstance(block, SparseRows) and sparse.stays_sparse(block, sentinel):
            return Census._of_sparse(block, weights, sentinel)
        lines, _ = native.census(as_dense(block), weights, sentinel)
        if lines is None:
            raise_unusable(block, weights)
        return Census(lines, block.shape[1])._checked()

    @staticmethod
    def _of_sparse(block: SparseRows, weights: np.ndarray | None, sentinel: float) -> Census:
        if weights is not None:
            check_weights(weights)
        columns, counted = sparse.column_moments(block, weights, sentinel)
        if not np.isfinite(columns).all():
            raise_unusable(block, weights)
        rows, weighted = np.count_nonzero(counted), len(counted) if weights is None else np.count_nonzero(weights)
        total = rows if weights is None else weights[counted].sum(dtype=np.float64)
        return Census.of_columns(columns, int(rows), float(total), int(weighted - rows))._checked()

    def _checked(self) -> Census:
        if not np.isfinite(self.lines).all():
            raise_out_of_range()
        return self

    def merge(self, other: Census) -> Census:
        """A new census of the rows of both."""
        lines = self.lines.copy()
        native.merge_census(lines, other.lines, self.d)
        return Census(lines, self.d)._checked()

    def take(self, columns: np.ndarray) -> Census:
        return Census.of_columns(self.lines[1:, columns], self.rows, self.total_weight, self.empty_rows)

    @property
    def has_gaps(self) -> bool:
        return bool(self.empty_rows or self.cells.min() < self.rows)

    @property
    def scale(self) -> np.ndarray:
        """Powers of two that bring the columns' deviations near 1."""
        return np.ldexp(1.0, -np.frexp(self.deviation)[1].clip(-1021, 1022))

    def accumulator(self, scatter: np.ndarray) -> Accumulator:
        """With these rows' weight and means, and this scatter, or its diagonal, in the units of `scale`."""
        accumulator = Accumulator.empty(self.d, scatter.ndim == 1)
        accumulator.weight = self.total_weight
        accumulator.mean_hi[:], accumulator.mean_lo[:] = self.mean_hi, self.mean_lo
        accumulator.scale[:], accumulator.rounded[:], accumulator.scatter[:] = self.scale, 1, scatter
        return accumulator


def rows_with_cells(block: Block, weights: np.ndarray | None, sentinel: float) -> np.ndarray:
    """True for each row that has weight and a cell."""
    if isinstance(block, SparseRows) and sparse.stays_sparse(block, sentinel):
        return sparse.column_moments(block, weights, sentinel)[1]
    return native.census(as_dense(block), weights, sentinel)[1] != native.EMPTY
