"""The SVD route. A tall table goes through a QR factorisation a block at a time, so memory stays O(d**2)."""

from __future__ import annotations

from functools import partial

import numpy as np

from fastpca._accuracy.native import zero_noise
from fastpca._linalg import blocks, orthonormal
from fastpca._linalg.eigen import lapack
from fastpca._linalg.moments.native import Scaling
from fastpca._runtime.errors import check_memory
from fastpca._solvers.counting import most_components, truncate
from fastpca._solvers.native import Settings
from fastpca._solvers.problem import Solution, scores_noise
from fastpca._solvers.refinement import refine
from fastpca._sources import Source

_QR_ELEMENTS = 1 << 17  # a block this size is factorised inside the cache
_SVD_NOISE = 16  # Householder reflections round more than a product does
_DOUBTFUL = 1e-22  # of the columns' variances; the long sums of a tall QR can leave this much, so measure it again


def _weighted_rows(block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering) -> np.ndarray:
    rows = blocks.centered(block, centering)
    if weights is not None:
        rows *= np.sqrt(weights, dtype=np.float64)[:, None]
    return rows


def _triangle(block: blocks.Block, weights: np.ndarray | None, centering: blocks.Centering) -> np.ndarray:
    n, d = block.shape
    triangle = np.zeros((d, d), order="F")
    step = max(_QR_ELEMENTS // d, min(d, 1024))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        part = _weighted_rows(block[rows], None if weights is None else weights[rows], centering)
        triangle = lapack.extend_triangle(triangle, part)
    return triangle


def solve(source: Source, settings: Settings, scaling: Scaling) -> Solution:
    n, d = source.counted_rows(), source.shape[1]
    most = most_components(settings, n, d, scaling.accumulator.weight)
    check_memory(48.0 * min(n, d) * d, f'solver="svd" on a table of shape {source.shape}')
    if n >= d:
        task = partial(_triangle, centering=scaling.centering)
        matrix = source.reduce(task, lapack.extend_triangle, 4 * d, drop_unweighted=True)
    else:
        gather = partial(_weighted_rows, centering=scaling.centering)
        matrix = source.reduce(gather, lambda first, second: np.vstack([first, second]), d, drop_unweighted=True)
    singular, found, alike = lapack.right_singular(matrix)
    values, axes = np.zeros(max(most, len(found))), np.zeros((max(most, len(found)), d))
    possible = min(n - settings.center, d - scaling.constant_count)
    values[:possible], axes[: len(found)] = np.square(singular[:possible] / np.sqrt(scaling.divisor)), found
    orthonormal.complete(axes, len(found))
    noise = _SVD_NOISE * scores_noise(min(n, d))
    error = noise * values[0] if alike else 0
    widths = np.einsum("ij,ij,j->i", axes[:possible], axes[:possible], scaling.variance)
    if n >= d and (values[:possible] < _DOUBTFUL * widths).any():
        if refined := refine(source, scaling, values, axes, 0):
            (values, axes), error = refined, 0
            values[possible:] = 0
        else:
            noise = _DOUBTFUL
    zero_noise(scaling, values, axes, noise, error)
    return truncate(settings, scaling, values, axes, most, "svd", possible)
