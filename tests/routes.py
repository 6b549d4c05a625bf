"""Every way from a table to variances and axes, so that one test can take them all."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from fastpca import PCA, Moments, batch_pca, local_pca, rolling_pca
from oracle import SOLVERS

B = np.array([[2.0, 2], [-2, -2], [1, -1], [-1, 1]])  # variances 16/3 and 4/3
C = np.tile(B, (10, 1))
C_VARIANCES = np.array([160 / 39, 40 / 39])
AXES = np.array([[1, 1], [1, -1]]) / np.sqrt(2)  # of both


def _fit(solver, convert, X, k=None, weights=None, **options):
    return PCA(k, solver=solver, **options).fit(convert(X), sample_weight=weights)


def _batches(X, weights):
    """One row, then three uneven batches."""
    borders = [0, 1, (len(X) + 2) // 3, (len(X) + 1) // 2, len(X)]
    return [(X[rows], None if weights is None else weights[rows]) for rows in map(slice, borders, borders[1:])]


def _stream(X, k=None, weights=None, **options):
    model = PCA(k, **options)
    for rows, part in _batches(X, weights):
        model.partial_fit(rows, sample_weight=part)
    return model


def _merge(X, k=None, weights=None, **options):
    a, b, c, d = (Moments().update(rows, sample_weight=part) for rows, part in _batches(X, weights))
    return PCA(k, **options).fit_moments(d.merge(b).merge(a.merge(c)))


def _as_sparse(X):
    return sparse.csr_array(X.astype(X.dtype.newbyteorder("=")))


def _first(result):
    return type(result)(*(part[0] for part in result))


def _all_rows(X, count):
    return np.tile(np.arange(len(X)), (count, 1))


# fit(X, k, weights, **options) -> model
FITS = {solver: partial(_fit, solver, lambda X: X) for solver in SOLVERS}
FITS |= {f"sparse-{solver}": partial(_fit, solver, _as_sparse) for solver in SOLVERS[1:]}
STREAMS = {"partial_fit": _stream, "merge": _merge}
MODELS = FITS | STREAMS

# solve(X, k) -> result. Stacks of many small items are solved across vector lanes, by other code than one item.
SMALL = {
    "batch": batch_pca,
    "batch-lanes": lambda X, k=None: _first(batch_pca(np.broadcast_to(X, (7, *X.shape)), k)),
    "local": lambda X, k=None: _first(local_pca(X, _all_rows(X, 1), k)),
    "local-lanes": lambda X, k=None: _first(local_pca(X, _all_rows(X, 7), k)),
    "rolling": lambda X, k=None: _first(rolling_pca(X, k, window=len(X))),
}


def solve(route, X, k=None):
    """Variances, axes and shares."""
    if route in SMALL:
        result = SMALL[route](X, k)
        return result.explained_variance, result.components, result.explained_variance_ratio
    model = MODELS[route](X, k)
    return model.explained_variance_, model.components_, model.explained_variance_ratio_


every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
every_model = pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
every_route = pytest.mark.parametrize("route", [*MODELS, *SMALL])
both_precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])
