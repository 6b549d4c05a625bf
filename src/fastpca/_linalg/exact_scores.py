"""Scores with about 20 more bits than float64 products give, for axes along which wide columns cancel.

Rows and axes are each split into a leading part on a coarse grid and a small remainder. BLAS-like products of the
leading parts are exact, and the other terms are small (Ozaki, Ogita, Oishi and Rump, 2012).
"""

from __future__ import annotations

import numpy as np

from fastpca._linalg import blocks
from fastpca._linalg.products.native import multiply


def _binades(magnitudes: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(magnitudes)[1])


def _split(numbers: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    leading = np.rint(numbers * 2.0**bits) / 2.0**bits
    return leading, numbers - leading


def exact_scores(block: blocks.Block, centering: blocks.Centering, axes: np.ndarray) -> np.ndarray:
    """As `blocks.scores`."""
    d = block.shape[1]
    mean_hi, mean_lo, scale = (
        np.full(d, default) if part is None else part for part, default in zip(centering, (0.0, 0.0, 1.0))
    )
    # Subtracting a mean is exact only from numbers near it. Any other mean goes through the products as a last row.
    extents = np.abs(blocks.centered(block, (mean_hi, None, None))).max(axis=0, initial=0)
    shift = np.where(4 * extents < np.abs(mean_hi), mean_hi, 0)
    rows = np.vstack([blocks.centered(block, (shift, None, None)), mean_hi - shift])
    column_units = _binades(np.abs(rows).max(axis=0))
    vectors = (axes * (scale * column_units)).T
    axis_units = _binades(np.abs(vectors).max(axis=0))
    vectors /= axis_units
    bits = (51 - d.bit_length()) // 2
    (rows_hi, rows_lo), (vectors_hi, vectors_lo) = _split(rows / column_units, bits), _split(vectors, bits)
    leading, rest = multiply(rows_hi, vectors_hi), multiply(rows_hi, vectors_lo) + multiply(rows_lo, vectors)
    rest[-1] += np.einsum("i,ij->j", mean_lo / column_units, vectors)
    return ((leading[:-1] - leading[-1]) + (rest[:-1] - rest[-1])) * axis_units
