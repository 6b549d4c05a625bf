"""The arithmetic that solvers ask of a block of rows, whether it is an array, `Columns` or sparse.

C stands for the block with a centering applied: ((x - anchor) - remainder) * scale.
"""

from __future__ import annotations

import numpy as np

from fastpca._core import products
from fastpca._core.affine import Affine
from fastpca._core.errors import check_finite
from fastpca._core.scatter import dense_gram, dense_tally
from fastpca._core.sparse import Centering, SparseRows
from fastpca._core.tables import Columns, is_single
from fastpca._core.tally import Tally
from fastpca._core.threads import spread

Block = np.ndarray | Columns | SparseRows

_CACHED_ELEMENTS = 96 * 1024  # of rows that are centred, projected and rebuilt while in cache
_SPARSE_SCORES = 1 << 20  # float64 scores held at a time
_TRUSTED_SHARE = 1e-2  # of a row's squared length; a smaller residual is not taken from a difference


def gives_float32(block: Block) -> bool:
    return block.single if isinstance(block, SparseRows) else is_single(block)


def tally(block: Block, weights: np.ndarray | None, diagonal: bool = False, allow_single: bool = False) -> Tally:
    if isinstance(block, SparseRows):
        return block.tally(weights, diagonal)
    return dense_tally(block, weights, diagonal, allow_single)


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


def gram(block: Block, centering: Centering, single: bool = False) -> np.ndarray:
    """The upper triangle of C @ C.T."""
    return block.gram(centering) if isinstance(block, SparseRows) else dense_gram(block, centering, single)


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
    step = max(_SPARSE_SCORES // max(affine.outputs, 1), block.shape[1])
    for start in range(0, len(out) if out.size else 0, step):
        with np.errstate(invalid="ignore"):
            result = block[start : start + step].times(affine.centering or (None, None, None), affine.components)
        if not np.isfinite(result).all():
            block.check_finite("X")
            affine.check_operands()
        out[start : start + step] = result if affine.gain is None else result * affine.gain
    return out


def _dense_distances(block: Block, centering: Centering, axes: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    rows = centered(block, centering)
    along = products.multiply(rows, axes.T)
    np.negative(along, out=along)
    products.multiply(along, axes, rows, add=True)
    return np.stack([np.einsum("ij,ij,j->i", along, along, precisions), np.einsum("ij,ij->i", rows, rows)])


def distances(
    block: Block, centering: Centering, axes: np.ndarray, precisions: np.ndarray, residuals: bool = True
) -> np.ndarray:
    """Two numbers a row, shape (2, n): sum(precisions * scores**2), and the squared residual off the axes.

    The residual is formed and then squared, so a tiny one keeps its digits. It is 0 unless `residuals`.
    """
    n, d = block.shape
    result = np.empty((2, n))
    step = max(_CACHED_ELEMENTS // d, min(len(axes), 64), 1)
    with np.errstate(invalid="ignore"):
        if not residuals:
            along = scores(block, centering, axes)
            result[0], result[1], chunks = np.einsum("ij,ij,j->i", along, along, precisions), 0, []
        elif isinstance(block, SparseRows):
            along = np.square(block.times(centering, axes))
            lengths, cancelled = block.squared_lengths(centering)
            result[0], result[1] = np.einsum("ij,j->i", along, precisions), lengths - along.sum(axis=1)
            close = np.flatnonzero(result[1] < _TRUSTED_SHARE * (lengths + cancelled))
            chunks = [close[start : start + step] for start in range(0, len(close), step)]
        else:
            chunks = [slice(start, start + step) for start in range(0, n, step)]  # type: ignore[misc]

    def fill(index: int) -> None:
        with np.errstate(invalid="ignore"):
            result[:, chunks[index]] = _dense_distances(block[chunks[index]], centering, axes, precisions)

    spread(fill, len(chunks))
    if not np.isfinite(result).all():
        check_values(block)
    return result
