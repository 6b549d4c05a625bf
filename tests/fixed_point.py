"""The variances and axes of the numbers as stored, from an exact scatter and a 320-bit Cholesky factorisation.

A pivoted factor with correctly rounded entries fixes even the smallest singular values to about eps, and LAPACK's
Jacobi SVD finds them to that precision. This is hundreds of times quicker than an eigensolver in mpmath.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy import linalg

_LIMB, _LIMBS = 20, 7  # Each column is cut off 140 bits below its largest entry.
_BITS = 320
_ZERO = 1 << (_BITS - 220)  # a squared residual this small, beside a largest entry of 1, is an exact dependence
_EXACT_ROWS = 1 << (53 - 2 * _LIMB)


def _exact_products(columns):
    """columns.T @ columns as integers of _BITS fraction bits, for entries under 1. BLAS sums the limbs exactly."""
    d, rest, limbs = columns.shape[1], columns, []
    for _ in range(_LIMBS):
        rest, limb = np.modf(rest * 2.0**_LIMB)
        limbs.append(limb)
    limbs, total = np.hstack(limbs), 0
    for start in range(0, len(limbs), _EXACT_ROWS):
        part = limbs[start : start + _EXACT_ROWS]
        products, sums = (part.T @ part).astype(np.int64).reshape(_LIMBS, d, _LIMBS, d), 0
        for place in range(2 * _LIMBS - 1):
            pairs = range(max(place - _LIMBS + 1, 0), min(place, _LIMBS - 1) + 1)
            sums = (sums << _LIMB) + sum(products[i, :, place - i] for i in pairs).astype(object)
        total = total + sums
    return total << (_BITS - 2 * _LIMB * _LIMBS)


def _eliminate(matrix, pivot):
    """Returns the factor's row, and what is left of the matrix."""
    row = (matrix[pivot] << _BITS) // isqrt(matrix[pivot, pivot] << _BITS)
    return row, matrix - (np.outer(row, row) >> _BITS)


class Truth(NamedTuple):
    variances: np.ndarray  # the nonzero ones, descending
    axes: np.ndarray
    factor: np.ndarray  # factor.T @ factor is the covariance
    mean: np.ndarray

    @property
    def column_variances(self):
        return np.square(self.factor).sum(axis=0)

    @property
    def kappa(self):
        """As docs/accuracy.md defines it."""
        lengths = np.sqrt(self.column_variances)
        even = linalg.svdvals(self.factor[:, lengths > 0] / lengths[lengths > 0])
        return np.minimum(np.sqrt(self.variances[0] / self.variances), even[0] / max(even[-1], 1e-30))


def truth(X, weights=None):
    """The roots of the weights must be powers of two, or 0."""
    weights = np.ones(len(X)) if weights is None else weights
    columns = np.c_[np.ones(len(X)), X] * np.sqrt(weights)[:, None]
    units = 2.0 ** np.frexp(np.abs(columns).max(axis=0))[1]
    matrix = _eliminate(_exact_products(columns / units), 0)[1]  # The column of ones goes first, which centres.
    rows, left = [], np.arange(len(units))
    while (alive := np.flatnonzero(matrix.diagonal() > _ZERO)).size:
        matrix, left = matrix[np.ix_(alive, alive)], left[alive]
        row, matrix = _eliminate(matrix, np.argmax(matrix.diagonal().astype(float) * units[left] ** 2))
        rows.append(np.zeros(len(units)))
        rows[-1][left] = row.astype(float) * 2.0**-_BITS * units[left]
    factor, mean = np.reshape(rows, (-1, len(units)))[:, 1:] / np.sqrt(weights.sum() - 1), weights @ X / weights.sum()
    if not rows:
        return Truth(np.zeros(0), factor, factor, mean)
    values, axes, _, scales, _, info = linalg.lapack.dgejsv(factor.T, joba=2, jobu=0, jobv=0, jobr=0, jobp=1)
    assert info == 0
    return Truth((values * (scales[0] / scales[1])) ** 2, axes.T, factor, mean)
