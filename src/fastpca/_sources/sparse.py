"""Rows from a SciPy sparse matrix. Its index arrays are checked first, because SciPy's own code trusts them."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._core.blocks import Block
from fastpca._core.sparse import SparseRows
from fastpca._core.tables import as_array
from fastpca._sources.base import Source
from fastpca._sources.dense import check_table_shape


def _check_indices(indices: np.ndarray, size: int, name: str, what: str) -> None:
    if indices.dtype.kind not in "iu" or indices.ndim != 1:
        raise ValueError(f"{name} is a malformed sparse matrix: its {what} must be a 1-D array of integers")
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"{name} is a malformed sparse matrix: its {what} hold {wrong}, outside 0 to {size - 1}")


def _check_compressed(matrix: Any, lines: int, size: int, name: str) -> None:
    offsets = matrix.indptr
    if matrix.data.ndim != (3 if matrix.format == "bsr" else 1):
        raise ValueError(f"{name} is a malformed sparse matrix: its data has shape {matrix.data.shape}")
    _check_indices(offsets, min(len(matrix.indices), len(matrix.data)) + 1, name, "offsets (indptr)")
    if len(offsets) != lines + 1 or offsets[0] != 0 or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"{name} is a malformed sparse matrix: indptr must be {lines + 1} offsets that rise from 0")
    _check_indices(matrix.indices[: offsets[-1]], size, name, "indices")


def checked_csr(matrix: Any, name: str) -> Any:
    """A CSR array with sorted, distinct indices. It shares the input's memory if that already is one."""
    from scipy import sparse

    if matrix.format not in ("csr", "csc", "coo"):
        if matrix.format == "bsr":
            height, width = matrix.data.shape[-2:]
            _check_compressed(matrix, matrix.shape[0] // height, matrix.shape[1] // width, name)
        matrix = matrix.tocoo()
    values = as_array(matrix.data, name)
    # SciPy has no arithmetic for float16 or the other byte order.
    values = np.require(values, np.float32 if values.dtype.char == "e" else values.dtype.newbyteorder("="), ["C", "A"])
    if matrix.format == "coo":
        _check_indices(matrix.row, matrix.shape[0], name, "row indices")
        _check_indices(matrix.col, matrix.shape[1], name, "column indices")
        return sparse.coo_array((values, (matrix.row, matrix.col)), shape=matrix.shape).tocsr()

    lines, size = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    _check_compressed(matrix, lines, size, name)
    count = matrix.indptr[-1]
    arrays = (
        values[:count],
        np.require(matrix.indices[:count], None, ["C", "A"]),
        np.require(matrix.indptr, None, ["C", "A"]),
    )
    result = sparse.csr_array(arrays, shape=(lines, size))
    if matrix.format == "csc":
        result = result.T.tocsr()
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


class SparseSource(Source):
    copies = False

    def __init__(self, matrix: Any) -> None:
        check_table_shape(matrix.shape)
        self.rows = SparseRows.of(checked_csr(matrix, "X"))
        self.shape, self.single = self.rows.shape, self.rows.single
        self.fill = self.rows.count / max(self.shape[0] * self.shape[1], 1)

    def read(self, rows: slice, columns: slice) -> Block:
        if self.weights is not None and self.rows.heavy is None:
            self.rows.mark_heavy_columns(self.weights)
        # The whole matrix is always the same object, which keeps what it has worked out between passes.
        block = self.rows if rows == slice(0, self.shape[0]) else self.rows[rows]
        return block if columns.indices(self.shape[1])[:2] == (0, self.shape[1]) else block[:, columns]

    def block_rows(self, width: int, held: int) -> int:
        # A sparse product costs about as much as 16 dense ones, and a scatter has only the stored entries' pairs.
        return super().block_rows(16 * min(width, max(int(self.fill * self.shape[1]), 16)), held)

    def memory(self) -> tuple[Any, ...]:
        return (self.rows.values,)
