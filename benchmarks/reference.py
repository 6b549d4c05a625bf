"""float64 answers, and the distance of a contender's answer from them."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse
from scipy.spatial import cKDTree

from .data import Table

BLOCK = 1 << 22  # elements centred at a time
CHECKED = 200  # rows or items of a long result that are compared


def wide(X: Any) -> np.ndarray:
    """Any input or result as a float64 array."""
    return np.asarray(X.toarray() if scipy.sparse.issparse(X) else X, dtype=np.float64)


def sample(length: int) -> np.ndarray:
    """Evenly spread indices, the first and last among them."""
    return np.linspace(0, length - 1, min(length, CHECKED)).astype(np.intp)


def covariance(X: Any, weights: np.ndarray | None = None) -> np.ndarray:
    X = X.tocsr() if scipy.sparse.issparse(X) else np.asarray(X)
    n, d = X.shape
    w = np.ones(n) if weights is None else weights
    rows = max(BLOCK // d, d)
    blocks = [slice(start, start + rows) for start in range(0, n, rows)]
    mean = sum(w[block] @ wide(X[block]) for block in blocks) / w.sum()
    scatter = np.zeros((d, d))
    for block in blocks:
        centred = wide(X[block]) - mean
        if weights is not None:
            centred *= np.sqrt(w[block, None])
        scatter += centred.T @ centred
    return scatter / (w.sum() - 1)


def pairwise_covariance(X: np.ndarray) -> np.ndarray:
    import pandas as pd

    return np.asarray(pd.DataFrame(X).cov())


def flatness(points: np.ndarray, items: np.ndarray, n_neighbors: int | None, radius: float | None) -> np.ndarray:
    """The least deviation over the largest, in the neighbourhoods of some points; NaN in one of under three."""
    tree = cKDTree(points, balanced_tree=False)
    near = tree.query(points[items], n_neighbors)[1] if n_neighbors else tree.query_ball_point(points[items], radius)
    values = np.array([spectrum(covariance(points[rows])) if len(rows) > 2 else [np.nan] * 3 for rows in near])
    return np.sqrt(values[:, -1].clip(min=0) / values[:, 0])


def correlation(C: np.ndarray) -> np.ndarray:
    scale = np.sqrt(np.diagonal(C, axis1=-2, axis2=-1))
    with np.errstate(invalid="ignore"):
        return C / (scale[..., :, None] * scale[..., None, :])


def stacked_covariance(X: np.ndarray, smaller: bool = False) -> np.ndarray:
    """With `smaller`, the Gram matrices if they are, which have the same nonzero eigenvalues."""
    centred = wide(X) - wide(X).mean(axis=1, keepdims=True)
    if smaller and X.shape[1] < X.shape[2]:
        centred = centred.swapaxes(1, 2)
    return centred.swapaxes(1, 2) @ centred / (X.shape[1] - 1)


def spectrum(C: np.ndarray) -> np.ndarray:
    return np.linalg.eigvalsh(C)[..., ::-1]


@lru_cache(maxsize=2)
def variances(table: Table, standardize: bool = False) -> np.ndarray:
    if table.n >= table.d:
        C = covariance(table.make())
        return spectrum(np.nan_to_num(correlation(C)) if standardize else C)
    X = wide(table.make())
    X = X - X.mean(axis=0)
    if standardize:
        scale = X.std(axis=0, ddof=1)
        X /= np.where(scale > 0, scale, 1)
    return spectrum(X @ X.T / (table.n - 1))


def variance_error(answer: Any, expected: np.ndarray) -> float:
    """The worst relative error among the leading variances that the reference itself resolves."""
    answer = np.atleast_1d(wide(answer))
    expected = expected[..., : answer.shape[-1]]
    resolved = expected > 1e-6 * expected[..., :1]
    return float(np.max(np.abs(answer[resolved] / expected[resolved] - 1), initial=0))


def matrix_error(answer: Any, expected: np.ndarray) -> float:
    """The worst error of an entry, in units of its row's and column's standard deviations."""
    scale = np.sqrt(np.diagonal(expected, axis1=-2, axis2=-1))
    scale = scale[..., :, None] * scale[..., None, :]
    varies = scale > 0
    return float(np.max(np.abs(wide(answer) - expected)[varies] / scale[varies], initial=0))


def array_error(answer: Any, expected: np.ndarray) -> float:
    """The worst error of an entry, relative to the largest entry."""
    largest = np.abs(expected).max() or 1
    return float(np.abs(wide(answer).reshape(expected.shape) - expected).max() / largest)


def eigenvalues(A: np.ndarray) -> np.ndarray:
    """Of the matrices that `eigen_error` checks."""
    stack = A.reshape(-1, *A.shape[-2:])
    return np.linalg.eigvalsh(wide(stack[sample(len(stack))]))


def eigen_error(A: np.ndarray, expected: np.ndarray, values: Any, vectors: Any = None) -> float:
    """The worse of eigenvalue error and residual, relative to the largest eigenvalue."""
    d = A.shape[-1]
    items = sample(A.size // d**2)
    A = wide(A.reshape(-1, d, d)[items])
    k = np.shape(values)[-1]
    values = wide(values).reshape(-1, k)[items]
    errors = np.abs(values - expected[:, -k:])
    if vectors is not None:
        some = sample(k)
        V = wide(np.asarray(vectors).reshape(-1, d, k)[items][..., some])
        errors[:, some] = np.maximum(errors[:, some], np.abs(A @ V - V * values[:, None, some]).max(axis=1))
    return float((errors / expected[:, -1:]).max())
