"""Small eigenvalues to their own scale, by matrix products instead of Jacobi rotations.

A tridiagonal solver errs by eps times the largest eigenvalue. But the axes of the small ones together span nearly
the right subspace, so the matrix is projected onto it and solved again at that scale, and so on down. This gains
some 16 decades. Jacobi has no such limit, but takes ten times as long at large orders.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

import numpy as np

from fastpca._linalg.products.native import multiply

Solver = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, float]]

JACOBI_ORDER = 48  # up to here Jacobi is the faster
_EPS = float(np.finfo(np.float64).eps)
_RESOLVED = 2e-11  # relative error of an eigenvalue that is not solved again


def resolved_count(values: np.ndarray, error: float) -> int:
    return int(np.count_nonzero(_RESOLVED * values > error))


def resolve_tail(
    matrix: np.ndarray, values: np.ndarray, axes: np.ndarray, start: int, solve: Solver, eps: float = _EPS
) -> tuple[np.ndarray, np.ndarray, float]:
    """All eigenpairs, descending, given orthonormal axes of which the first `start` have the right `values`.

    Also returns the absolute error of the others: infinite if the first axes leak too much for results of this `eps`.
    """
    head, tail = axes[:start], axes[start:]
    image = multiply(tail, matrix)
    cross = multiply(image, head.T)
    angles = cross / values[:start]
    if not np.einsum("ij,ij", angles, angles) <= eps:
        return values, axes, inf
    leaks = multiply(angles, cross.T)
    block = multiply(image, tail.T) - leaks
    block = 0.5 * (block + block.T)
    small, rotation, error = solve(block)
    if 0 < (resolved := resolved_count(small, error)) < len(small):
        small, rotation, deeper = resolve_tail(block, small, rotation, resolved, solve)
        error = _EPS * error + deeper

    values = np.concatenate([values[:start], small])
    axes = np.concatenate([head + multiply(angles.T, tail), multiply(rotation, tail - multiply(angles, head))])
    order = np.argsort(-values, kind="stable")
    # What leaked from the first axes is known only as well as their values are.
    return values[order], axes[order], error + max(_RESOLVED, eps**0.5) * leaks.trace()
