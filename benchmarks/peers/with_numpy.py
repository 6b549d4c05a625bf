"""NumPy at its fastest, even where that is unsafe: no centred copy, no checks, sums through BLAS."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from . import Way, Ways, direct_flop, first


def averager(X: ndarray) -> ndarray:
    """``averager(X) @ X`` is the mean, several times faster than ``X.mean(axis=0)`` on few columns."""
    return np.full(X.shape[-2], 1 / X.shape[-2], X.dtype)


def moments(X: ndarray, average: ndarray) -> tuple[ndarray, ndarray]:
    n = len(X)
    mean = average @ X
    C = X.T @ X
    C -= (n * mean)[:, None] * mean
    C /= n - 1
    return C, mean


def normalized(C: ndarray) -> ndarray:
    scale = np.diagonal(C, axis1=-2, axis2=-1) ** -0.5
    C *= scale[..., None]
    C *= scale[..., None, :]
    return C


def top(C: ndarray, k: int) -> tuple[ndarray, ndarray]:
    values, vectors = np.linalg.eigh(C)
    return values[..., : -k - 1 : -1], vectors[..., : -k - 1 : -1]


def gram_fit(X: ndarray, k: int, solve: Callable[..., Any] = top) -> tuple[ndarray, ndarray]:
    """For n < d: centre the n x n Gram matrix instead of the data."""
    G = X @ X.T
    means = G.mean(axis=0)
    G -= means
    G -= (means - means.mean())[:, None]
    values, U = solve(G, k)
    axes = (U / np.sqrt(np.maximum(values, np.finfo(X.dtype).tiny))).T @ X
    return values / (len(X) - 1), axes.T


def covariance(X: ndarray) -> Ways:
    average = averager(X)
    yield Way("X.T @ X", lambda X: moments(X, average), first)

    def centred(X: ndarray) -> ndarray:
        X = X - average @ X
        C = X.T @ X
        C /= len(X) - 1
        return C

    if len(X) < 4 * X.shape[1] or X.size < 1e5:  # the copy is cheaper than correcting the result
        yield Way("centred", centred)


def correlation(X: ndarray) -> Ways:
    for way in covariance(X):
        yield Way(way.label, lambda X, way=way: normalized(way.read(way.call(X))))  # type: ignore[misc]


def weighted_covariance(X: ndarray, weights: ndarray) -> Ways:
    weights = weights.astype(X.dtype)

    def call(X: ndarray) -> ndarray:
        total, sums = weights.sum(), weights @ X
        scaled = X * np.sqrt(weights)[:, None]
        return (scaled.T @ scaled - (sums / total)[:, None] * sums) / (total - 1)

    yield Way("X.T @ X", call)


def fit(X: ndarray, k: int) -> Ways:
    (n, d), average = X.shape, averager(X)
    if n >= d:
        yield Way("X.T @ X", lambda X: top(moments(X, average)[0], k), first, direct_flop(n, d, d))
    else:
        yield Way("Gram", lambda X: gram_fit(X, k), first, direct_flop(d, n, n))


def standardized_fit(X: ndarray, k: int) -> Ways:
    average = averager(X)
    if len(X) >= X.shape[1]:
        yield Way("X.T @ X", lambda X: top(normalized(moments(X, average)[0]), k), first)
    else:
        yield Way("Gram", lambda X: gram_fit(X / X.std(axis=0, ddof=1), k), first)


def fit_transform(X: ndarray, k: int) -> Ways:
    average = averager(X)

    def call(X: ndarray) -> ndarray:
        if len(X) >= X.shape[1]:
            C, mean = moments(X, average)
            V = np.ascontiguousarray(top(C, k)[1])
        else:
            V, mean = gram_fit(X, k)[1], average @ X
        Z = X @ V
        Z -= mean @ V
        return Z

    yield Way("X.T @ X" if len(X) >= X.shape[1] else "Gram", call)


def basis(train: ndarray, k: int) -> tuple[ndarray, ndarray]:
    """k orthonormal rows and a mean. The time of a product does not depend on which they are."""
    return np.ascontiguousarray(np.linalg.qr(train[:k].T)[0].T), train.mean(axis=0)


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    axes, mean = basis(train, k)
    V, offset = np.ascontiguousarray(axes.T), axes @ mean

    def read(Z: ndarray) -> Any:
        return Z, axes, mean

    def by_rows(X: ndarray) -> ndarray:
        Z = X @ V
        Z -= offset
        return Z

    def by_columns(X: ndarray) -> ndarray:  # long inner loops when k is small
        Z = axes @ X.T
        Z -= offset[:, None]
        return Z.T

    if X.ndim == 1:
        yield Way("W.dot(x)", lambda x: axes.dot(x) - offset, read)
    else:
        yield Way("X @ V", by_rows, read)
        yield Way("W @ X.T", by_columns, read)


def inverse_transform(Z: ndarray, train: ndarray, k: int) -> Ways:
    axes, mean = basis(train, k)
    extended = np.vstack([axes, mean])

    def read(X: ndarray) -> Any:
        return X, axes, mean

    def added(Z: ndarray) -> ndarray:
        X = Z @ axes
        X += mean
        return X

    def folded(Z: ndarray) -> ndarray:  # a column of ones saves the second pass over the result
        padded = np.ones((len(Z), k + 1), Z.dtype)
        padded[:, :k] = Z
        return padded @ extended

    yield Way("Z @ W", added, read)
    yield Way("[Z 1] @ W", folded, read)


def squares(X: ndarray) -> ndarray:
    return np.einsum("ij,ij->i", X, X)


def reconstruction_error(X: ndarray, model: Any) -> Ways:
    mean, V = model.mean_.astype(X.dtype), model.components_.T

    def call(X: ndarray) -> ndarray:
        X = X - mean
        return squares(X) - squares(X @ V)

    yield Way("norms", call)


def hotelling_t2(X: ndarray, model: Any) -> Ways:
    V = model.components_.T / np.sqrt(model.explained_variance_)
    offset = (model.mean_ @ V).astype(X.dtype)

    def call(X: ndarray) -> ndarray:
        Z = X @ V
        Z -= offset
        return squares(Z)

    yield Way("norms", call)


def score_samples(X: ndarray, model: Any) -> Ways:
    variances, noise = model.explained_variance_, float(model.noise_variance_)
    k, d = model.components_.shape
    mean, V = model.mean_.astype(X.dtype), model.components_.T * np.sqrt(1 - noise / variances)
    constant = float(d * np.log(2 * np.pi) + np.log(variances).sum() + (d - k) * np.log(noise))

    def call(X: ndarray) -> ndarray:
        X = X - mean
        return (squares(X @ V) - squares(X)) / (2 * noise) - constant / 2

    yield Way("norms", call)


def eigh(A: ndarray, k: int) -> Ways:
    yield Way("eigh", np.linalg.eigh, lambda pair: (pair[0][..., -k:], pair[1][..., -k:]))


def eigvalsh(A: ndarray, k: int) -> Ways:
    yield Way("eigvalsh", np.linalg.eigvalsh, lambda values: values[..., -k:])


def scatter(X: ndarray, average: ndarray) -> ndarray:
    X = X - (average @ X)[:, None]
    C = X.swapaxes(1, 2) @ X
    C /= X.shape[1] - 1
    return C


def raw_scatter(X: ndarray, average: ndarray) -> ndarray:
    mean = average @ X
    C = X.swapaxes(1, 2) @ X
    C -= (X.shape[1] * mean)[:, :, None] * mean[:, None]
    C /= X.shape[1] - 1
    return C


def stacked_covariance(X: ndarray, normalize: bool) -> Ways:
    average = averager(X)
    finish = normalized if normalize else np.asarray
    yield Way("matmul", lambda X: finish(raw_scatter(X, average)))
    yield Way("centred matmul", lambda X: finish(scatter(X, average)))


def stacked_project(X: ndarray, axes: ndarray, mean: ndarray) -> Ways:
    def call(X: ndarray) -> ndarray:
        V = axes.swapaxes(1, 2)
        Z = X @ V
        Z -= mean[:, None] @ V
        return Z

    yield Way("matmul", call)


def stacked_reconstruct(Z: ndarray, axes: ndarray, mean: ndarray) -> Ways:
    def call(Z: ndarray) -> ndarray:
        X = Z @ axes
        X += mean[:, None]
        return X

    yield Way("matmul", call)


def batch_pca(X: ndarray, k: int) -> Ways:
    average = averager(X)
    m, n, d = X.shape
    yield Way("matmul + eigh", lambda X: top(raw_scatter(X, average), k), first, m * direct_flop(n, d, d))
    if n < d:

        def gram(X: ndarray) -> Any:
            X = X - (average @ X)[:, None]
            values, U = top(X @ X.swapaxes(1, 2), k)
            return values / (n - 1), (U / np.sqrt(np.abs(values))[:, None]).swapaxes(1, 2) @ X

        yield Way("Gram", gram, first)

        def svd(X: ndarray) -> Any:
            return np.linalg.svd(X - (average @ X)[:, None], full_matrices=False)

        yield Way("svd", svd, lambda result: result[1][:, :k] ** 2 / (X.shape[1] - 1))


def local_pca(points: ndarray, neighbors: ndarray, k: int) -> Ways:
    average = np.full(neighbors.shape[1], 1 / neighbors.shape[1], points.dtype)
    yield Way("gather + eigh", lambda P: top(raw_scatter(P.take(neighbors, axis=0), average), k), first)
    yield Way("centred + eigh", lambda P: top(scatter(P.take(neighbors, axis=0), average), k), first)


def window_covariances(X: ndarray, window: int) -> ndarray:
    """The covariance of every window, as a running sum of rank-one updates."""
    X = X - X[:window].mean(axis=0)
    C = np.empty((len(X) - window + 1, X.shape[1], X.shape[1]), X.dtype)
    C[0] = X[:window].T @ X[:window]
    np.multiply(X[window:, :, None], X[window:, None], out=C[1:])
    C[1:] -= X[:-window, :, None] * X[:-window, None]
    np.cumsum(C, axis=0, out=C)
    sums = np.cumsum(np.vstack([X[:window].sum(axis=0), X[window:] - X[:-window]]), axis=0)
    C -= (sums / window)[:, :, None] * sums[:, None]
    C /= window - 1
    return C


def rolling_pca(X: ndarray, k: int, window: int) -> Ways:
    yield Way("updates + eigh", lambda X: top(window_covariances(X, window), k), first)


def fading_pca(X: ndarray, k: int, halflife: float) -> Ways:
    def call(X: ndarray) -> Any:
        fade = 0.5 ** (1 / halflife)
        X = np.hstack([X - X[0], np.ones((len(X), 1), X.dtype)])  # the ones carry the sums and the weight
        S = X[:, :, None] * X[:, None]
        for previous, current in itertools.pairwise(S):
            current += fade * previous
        total, sums = S[:, -1:, -1:], S[:, -1:, :-1]
        divisor = total - np.cumsum(fade ** (2.0 * np.arange(len(X))), dtype=X.dtype)[:, None, None] / total
        divisor[0] = 1
        return top((S[:, :-1, :-1] - sums.swapaxes(1, 2) * (sums / total)) / divisor, k)

    yield Way("updates + eigh", call, first)


def stream(X: ndarray, k: int) -> Ways:
    batches, rows, d = X.shape
    n, ones = batches * rows, np.ones(rows, X.dtype)

    def call(X: ndarray) -> Any:
        S, sums = np.zeros((d, d), X.dtype), np.zeros(d, X.dtype)
        for batch in X:
            S += batch.T @ batch
            sums += ones @ batch
        return top((S - (sums / n)[:, None] * sums) / (n - 1), k)

    yield Way("X.T @ X", call, first)


def pairwise(X: ndarray) -> ndarray:
    seen = ~np.isnan(X)
    mask, filled = seen.astype(X.dtype), np.where(seen, X, 0)
    counts, sums = mask.T @ mask, filled.T @ mask
    return (filled.T @ filled - sums * sums.T / counts) / (counts - 1)


def pairwise_covariance(X: ndarray) -> Ways:
    yield Way("mask products", pairwise)


def pairwise_rolling_pca(X: ndarray, k: int, window: int) -> Ways:
    def call(X: ndarray) -> Any:
        return top(np.array([pairwise(X[start : start + window]) for start in range(len(X) - window + 1)]), k)

    yield Way("loop + eigh", call, first)


def fill_means(X: ndarray, gap: int) -> ndarray:
    """Integers as float32, with each gap set to its column's mean."""
    missing, filled = X == gap, X.astype(np.float32)
    gaps = missing.sum(axis=0, dtype=np.int32).astype(np.float32)
    np.copyto(filled, (np.ones(len(X), np.float32) @ filled - gap * gaps) / (len(X) - gaps), where=missing)
    return filled


def mean_filled_fit(X: ndarray, k: int, gap: int) -> Ways:
    yield Way("fill + Gram", lambda X: gram_fit(fill_means(X, gap), k), first)


def grouped_pca(X: ndarray, k: int, groups: ndarray) -> Ways:
    d = X.shape[1]

    def call(X: ndarray) -> Any:
        order = np.argsort(groups)
        columns, labels = np.ascontiguousarray(X.take(order, axis=0).T), groups[order]
        starts = np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
        sizes, sums = np.diff(starts, append=len(X)), np.add.reduceat(columns, starts, axis=1)
        C = np.zeros((d, d, len(starts)), X.dtype)
        for i in range(d):  # the lower triangle, which is all that eigh reads
            C[i, : i + 1] = np.add.reduceat(columns[: i + 1] * columns[i], starts, axis=1)
            C[i, : i + 1] -= sums[: i + 1] * (sums[i] / sizes)
        return top((C / (sizes - 1)).transpose(2, 0, 1), k)

    yield Way("reduceat + eigh", call, first)
