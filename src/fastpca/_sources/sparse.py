"""Rows from a sparse matrix or tensor. Its index arrays are checked first, because SciPy's own code trusts them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from fastpca._linalg.blocks import Block
from fastpca._linalg.sparse import native as entries
from fastpca._linalg.sparse.rows import SparseRows
from fastpca._runtime.bfloat16 import widen_bfloat16
from fastpca._runtime.native import as_array
from fastpca._runtime.tensors import check_device, is_sparse_tensor
from fastpca._sources.base import ALL, Source
from fastpca._sources.dense import check_table_shape

_TINY = 1 << 13  # elements; the dense kernels finish these in the time that sparse ones take to start
_LONG_ROW = 512  # times the number of rows; a dense projection of longer ones mostly reads the components


def is_sparse(value: Any) -> bool:
    return hasattr(type(value), "tocsr") or is_sparse_tensor(value)


def _tensor_entries(tensor: Any, name: str) -> SimpleNamespace:
    """The arrays of a sparse tensor, under SciPy's names."""
    check_device(tensor, name)
    tensor, form = tensor.detach(), str(tensor.layout).rpartition("_")[2]
    if tensor.dense_dim():
        raise TypeError(f"{name} is a sparse tensor with dense dimensions; pass {name}.to_dense()")
    if form == "csr":
        places = {"indptr": tensor.crow_indices(), "indices": tensor.col_indices()}
    elif form == "csc":
        places = {"indptr": tensor.ccol_indices(), "indices": tensor.row_indices()}
    else:
        tensor, form = tensor.to_sparse_coo().coalesce(), "coo"
        columns = tensor.indices()[-1]
        places = {"row": tensor.indices()[0] if tensor.ndim == 2 else columns * 0, "col": columns}
    arrays = {field: as_array(indices, name) for field, indices in places.items()}
    return SimpleNamespace(format=form, data=widen_bfloat16(as_array(tensor.values(), name)), **arrays)


def canonical_rows(matrix: Any, shape: tuple[int, int], name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, indices and values, with sorted and distinct indices. They are the input's own if it has such."""
    if is_sparse_tensor(matrix):
        matrix = _tensor_entries(matrix, name)
    elif hasattr(matrix, "tocsr") and not hasattr(matrix, "todia"):
        matrix = matrix.tocsr()  # from another library than SciPy
    (n, d), form = shape, matrix.format
    if form == "csr":
        rows = entries.checked_compressed(matrix.indptr, matrix.indices, matrix.data, n, d, name)
    elif form == "csc":
        rows = entries.transpose_compressed(
            *entries.checked_compressed(matrix.indptr, matrix.indices, matrix.data, d, n, name), n
        )
    else:
        if form == "bsr":
            if matrix.data.ndim != 3:
                raise ValueError(f"{name} is a malformed sparse matrix: its data has shape {matrix.data.shape}")
            blocks, height, width = matrix.data.shape
            entries.checked_lines(matrix.indptr, matrix.indices, blocks, n // height, d // width, name)
        matrix = matrix if form == "coo" else matrix.tocoo()
        rows = entries.from_coordinates(matrix.row, matrix.col, matrix.data, n, d, name)
    if entries.is_canonical(rows[0], rows[1]):
        return rows
    from scipy.sparse import csr_array

    summed = csr_array(rows[::-1], shape=shape, copy=True)
    summed.sum_duplicates()
    return summed.indptr, summed.indices, summed.data


def read_sparse(matrix: Any, name: str) -> np.ndarray | Source:
    """A source, or an array for a vector or a tiny table."""
    shape = tuple(matrix.shape)
    if len(shape) == 1:
        return entries.to_dense(*canonical_rows(matrix, (1, shape[0]), name), shape[0])[0]
    if len(shape) != 2:
        check_table_shape(shape, name)
    n, d = shape
    offsets, indices, values = canonical_rows(matrix, shape, name)
    if n * d <= _TINY and d <= _LONG_ROW * max(n, 1):
        return entries.to_dense(offsets, indices, values, d)
    return SparseSource(SparseRows(offsets, indices, values, d))


class SparseSource(Source):
    copies = False

    def __init__(self, rows: SparseRows) -> None:
        self.rows, self.shape, self.single = rows, rows.shape, rows.single
        self.fill = rows.count / (self.shape[0] * self.shape[1])

    def read(self, rows: slice, columns: slice) -> Block:
        if self.weights is not None and self.rows.heavy is None:
            self.rows.mark_heavy_columns(self.weights)
        # The whole matrix is always the same object, which keeps what it has worked out between passes.
        n, d = self.shape
        block = self.rows if rows.start == 0 and rows.stop == n else self.rows[rows]
        return block if columns is ALL or columns.indices(d)[:2] == (0, d) else block[:, columns]

    def memory(self) -> tuple[Any, ...]:
        return (self.rows.values,)
