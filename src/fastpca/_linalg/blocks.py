"""The arithmetic that solvers ask of a block of rows, whether it is an array, `Columns` or sparse.

C stands for the block with a centering applied: ((x - mean_hi) - mean_lo) * scale.
"""

from __future__ import annotations

import numpy as np

from fastpca._linalg.moments.native import Accumulator, dense_gram, dense_moments
from fastpca._linalg.moments.precision import Precision
from fastpca._linalg.products import native as products
from fastpca._linalg.products.native import Affine
from fastpca._linalg.sparse.moments import sparse_moments
from fastpca._linalg.sparse.rows import Centering, SparseRows
from fastpca._runtime.errors import check_finite, warn_overflow
from fastpca._runtime.native import Columns, is_single

Block = np.ndarray | Columns | SparseRows


def gives_float32(block: Block) -> bool:
    return block.single if isinstance(block, SparseRows) else is_single(block)


def accumulate(
    block: Block, weights: np.ndarray | None, diagonal: bool = False, precision: Precision | None = None
) -> Accumulator:
    if isinstance(block, SparseRows):
        return sparse_moments(block, weights, diagonal)
    return dense_moments(block, weights, diagonal, precision)


def join_columns(parts: list[Accumulator]) -> Accumulator:
    """The means and variances of a table, from those of its blocks of columns."""
    joined = Accumulator.empty(sum(part.d for part in parts), True)
    joined.weight, joined.product_error = parts[0].weight, max(part.product_error for part in parts)
    joined.data[1:] = np.hstack([part.whole().data[1:].reshape(-1, part.d) for part in parts]).ravel()
    return joined


def centered(block: Block, centering: Centering) -> np.ndarray:
    """C, dense and in float64."""
    return products.centered_copy(np.asarray(block) if isinstance(block, SparseRows) else block, centering)


def scores(block: Block, centering: Centering, axes: np.ndarray) -> np.ndarray:
    """C @ axes.T, in float64."""
    if isinstance(block, SparseRows):
        return block.times(centering, axes)
    return products.multiply(block, axes.T, left_centering=centering)


def combine_rows(block: Block, centering: Centering, mix: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """mix @ C, in float64 or in the type of `out`."""
    if not isinstance(block, SparseRows):
        return products.multiply(mix, block, out, right_centering=centering)
    result = block.transposed_times(centering, mix.T)
    if out is not None:
        out[...] = result
    return result if out is None else out


def scatter_times(block: Block, centering: Centering, axes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """axes @ C.T @ diag(weights) @ C."""
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    if isinstance(block, SparseRows):
        return block.scatter_times(centering, axes, weights)
    return products.scatter_times(block, centering, axes, weights)


def gram(block: Block, centering: Centering) -> np.ndarray:
    """The upper triangle of C @ C.T; see `dense_gram`."""
    return block.gram(centering) if isinstance(block, SparseRows) else dense_gram(block, centering)


def check_values(block: Block, name: str = "X") -> None:
    if isinstance(block, SparseRows):
        block.check_finite(name)
    else:
        check_finite(block, name)


def apply(affine: Affine, block: Block, out: np.ndarray | None) -> np.ndarray:
    """A projection or reconstruction of any block. `out` is known to suit it."""
    if not isinstance(block, SparseRows):
        return affine.apply(block, out)
    if not affine.projects:
        return affine.apply(np.asarray(block), out)
    affine.check_width(block.shape[1])
    if out is None:
        out = np.empty((block.shape[0], affine.outputs), np.float32 if block.single else np.float64)
    if not block.apply(affine, out) and not affine.tolerates(out):
        block.check_finite("X")
        affine.check_operands()
        warn_overflow("project")
    return out
