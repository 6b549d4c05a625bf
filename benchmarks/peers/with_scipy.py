"""SciPy: raw BLAS and LAPACK without the checks of ``scipy.linalg``, ARPACK, and sparse products."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.spatial import cKDTree

from . import Way, Ways, direct_flop, few, first
from .with_numpy import averager, basis, fill_means, normalized, scatter, window_covariances

DENSE_BLOCK = 1 << 22  # elements of a sparse matrix made dense at a time, for BLAS

Solver = Callable[[ndarray], tuple[ndarray, ndarray]]


def solvers(d: int, k: int, dtype: Any) -> dict[str, Solver]:
    """The k largest pairs, descending, from the upper triangle. The matrix may be overwritten."""
    syevd, syevr = get_lapack_funcs(("syevd", "syevr"), dtype=dtype)
    lwork = 1 + 70 * d + 2 * d * d  # the default is too small for the blocked algorithms

    def every(C: ndarray) -> tuple[ndarray, ndarray]:
        values, vectors, _ = syevd(C, lwork=lwork, overwrite_a=1)
        return values[: -k - 1 : -1], vectors[:, : -k - 1 : -1]

    def some(C: ndarray) -> tuple[ndarray, ndarray]:
        values, vectors, *_ = syevr(C, range="I", il=d - k + 1, iu=d, lwork=70 * d, overwrite_a=1)
        return values[k - 1 :: -1], vectors[:, ::-1]

    return {"syevd": every, "syevr": some} if 2 * k <= d else {"syevd": every}


def upper_covariance(X: ndarray) -> Callable[[ndarray], ndarray]:
    """Every step in SciPy's BLAS: NumPy's is another library, whose spinning workers would compete."""
    syrk, syr, gemv = get_blas_funcs(("syrk", "syr", "gemv"), dtype=X.dtype)
    n, average = len(X), averager(X)

    def call(X: ndarray) -> ndarray:
        A, trans = (X, 1) if X.flags.f_contiguous else (np.asfortranarray(X.T), 0)
        mean = gemv(1.0, A, average, trans=trans)
        return syr(-n / (n - 1), mean, a=syrk(1 / (n - 1), A, trans=trans), overwrite_a=1)

    return call


def covariance(X: ndarray) -> Ways:
    upper = upper_covariance(X)

    def call(X: ndarray) -> ndarray:
        U = upper(X)
        C = U + U.T
        C.flat[:: len(C) + 1] = U.diagonal()
        return C

    yield Way("syrk", call)


def gram_fit(X: ndarray, solve: Solver) -> tuple[ndarray, ndarray]:
    syrk, gemm = get_blas_funcs(("syrk", "gemm"), dtype=X.dtype)
    A, trans = (X, 0) if X.flags.f_contiguous else (np.asfortranarray(X.T), 1)
    G = syrk(1.0, A, trans=trans)
    means = (G.sum(axis=0) + G.sum(axis=1) - G.diagonal()) / len(X)
    G -= means
    G -= (means - means.mean())[:, None]
    values, U = solve(G)
    U = U / np.sqrt(np.maximum(values, np.finfo(X.dtype).tiny))
    return values / (len(X) - 1), gemm(1.0, A, U, trans_a=1 - trans)


def arpack(X: Any, k: int) -> tuple[ndarray, ndarray]:
    n, d = X.shape
    mean, transposed = averager(X) @ X, X.T

    def product(v: ndarray) -> ndarray:
        return (transposed @ (X @ v) - (n * (mean @ v)) * mean) / (n - 1)

    # Eigenvalues converge as the square of the residual, so this tolerance gives all their digits.
    tol = float(np.sqrt(np.finfo(X.dtype).eps))
    values, vectors = eigsh(LinearOperator((d, d), product, dtype=X.dtype), k, which="LA", tol=tol)
    return values[::-1], vectors[:, ::-1]


def fit(X: ndarray, k: int) -> Ways:
    n, d = X.shape
    upper, flop = upper_covariance(X), direct_flop(max(n, d), min(n, d), k)
    for name, solve in solvers(min(n, d), k, X.dtype).items():
        if n >= d:
            yield Way(f"syrk + {name}", lambda X, solve=solve: solve(upper(X)), first, flop)  # type: ignore[misc]
        else:
            yield Way(f"Gram + {name}", partial(gram_fit, solve=solve), first, flop)
    if few(k, X.shape):
        products = 2 * max(20, 2 * k + 1)  # with a vector, so at no more than a quarter of the peak
        yield Way("ARPACK", partial(arpack, k=k), first, 4 * products * 2 * n * d)


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    axes, mean = basis(train, k)
    gemv, gemm = get_blas_funcs(("gemv", "gemm"), dtype=X.dtype)
    W, offset = np.asfortranarray(axes), axes @ mean

    def rows(X: ndarray) -> ndarray:
        A, trans = (X, 1) if X.flags.f_contiguous else (X.T, 0)
        Z = gemm(1.0, W, A, trans_b=trans).T
        Z -= offset
        return Z

    def row(x: ndarray) -> ndarray:
        return gemv(1.0, W, x, -1.0, offset)

    yield Way("gemv" if X.ndim == 1 else "gemm", row if X.ndim == 1 else rows, lambda Z: (Z, axes, mean))


def eigh(A: ndarray, k: int) -> Ways:
    if A.ndim > 2:
        return
    d = len(A)
    for name in ("syev", "syevd") if d <= 32 else ():  # bare: a wrapper's cost would show
        yield Way(name, get_lapack_funcs(name, dtype=A.dtype), lambda result: (result[0][-k:], result[1][:, -k:]))
    for name, solve in solvers(d, k, A.dtype).items():
        if d > 32 or name == "syevr":
            yield Way(name, lambda A, solve=solve: solve(A.copy().T), ascending)  # type: ignore[misc]


def ascending(pair: tuple[ndarray, ndarray]) -> tuple[ndarray, ndarray]:
    return pair[0][::-1], pair[1][:, ::-1]


def eigvalsh(A: ndarray, k: int) -> Ways:
    if A.ndim == 2:
        syev, lwork = get_lapack_funcs("syev", dtype=A.dtype), 70 * len(A)
        yield Way("syev", lambda A: syev(A, 0, 0, lwork), lambda result: result[0][-k:])


def batch_pca(X: ndarray, k: int) -> Ways:
    _, n, d = X.shape
    if 32 < n < d:  # a loop in Python costs little beside items this large
        *_, solve = solvers(n, k, X.dtype).values()
        yield Way("loop of Gram", lambda X: [gram_fit(item, solve)[0] for item in X])


def rolling_pca(X: ndarray, k: int, window: int) -> Ways:
    if solve := solvers(X.shape[1], k, X.dtype).get("syevr"):
        yield Way(
            "updates + syevr",
            lambda X: [solve(C.T) for C in window_covariances(X, window)],
            lambda pairs: [values for values, _ in pairs],
        )


def stream(X: ndarray, k: int) -> Ways:
    batches, rows, d = X.shape
    syrk, syr, gemv = get_blas_funcs(("syrk", "syr", "gemv"), dtype=X.dtype)
    n, ones = batches * rows, np.ones(rows, X.dtype)
    *_, solve = solvers(d, k, X.dtype).values()

    def call(X: ndarray) -> Any:
        S, sums = np.zeros((d, d), X.dtype, order="F"), np.zeros(d, X.dtype)
        for batch in X:
            syrk(1 / (n - 1), batch.T, 1.0, S, overwrite_c=1)
            gemv(1.0, batch.T, ones, 1.0, sums, overwrite_y=1)
        return solve(syr(-1 / (n * (n - 1)), sums, a=S, overwrite_a=1))

    yield Way("syrk", call, first)


def mean_filled_fit(X: ndarray, k: int, gap: int) -> Ways:
    for way in fit(fill_means(X, gap), k):
        yield replace(way, label=f"fill + {way.label}", call=lambda X, way=way: way.call(fill_means(X, gap)))  # type: ignore[misc]


def neighborhoods(points: ndarray, n_neighbors: int | None, radius: float | None) -> Ways:
    if n_neighbors:
        average = np.full(n_neighbors, 1 / n_neighbors, points.dtype)

        def call(P: ndarray) -> ndarray:
            nearest = cKDTree(P, balanced_tree=False).query(P, n_neighbors, workers=-1)[1]
            return np.linalg.eigh(scatter(P.take(nearest, axis=0), average))[0]

        yield Way("cKDTree + eigh", call, lambda values: np.sqrt(values[:, 0].clip(min=0) / values[:, -1]))


def from_products(X: Any, S: ndarray) -> ndarray:
    n, mean = X.shape[0], averager(X) @ X
    S -= (n * mean)[:, None] * mean
    S /= n - 1
    return S


def sparse_product(X: Any) -> ndarray:
    return from_products(X, (X.T @ X).toarray())


def dense_blocks(X: Any) -> ndarray:
    X, rows = X.tocsr(), max(1, DENSE_BLOCK // X.shape[1])
    blocks = (X[start : start + rows].toarray() for start in range(0, X.shape[0], rows))
    return from_products(X, sum(block.T @ block for block in blocks))  # type: ignore[arg-type]


def sparse_covariance(X: Any) -> Ways:
    yield Way("X.T @ X", sparse_product)
    yield Way("dense blocks", dense_blocks, flop=X.shape[0] * X.shape[1] ** 2)


def sparse_correlation(X: Any) -> Ways:
    yield Way("X.T @ X", lambda X: normalized(sparse_product(X)))
    yield Way("dense blocks", lambda X: normalized(dense_blocks(X)), flop=X.shape[0] * X.shape[1] ** 2)


def sparse_fit(X: Any, k: int) -> Ways:
    n, d = X.shape
    if k < min(n, d) - 1:
        yield Way("ARPACK", partial(arpack, k=k), first)
    *_, solve = solvers(min(n, d), k, X.dtype).values()
    if n >= d:
        yield Way("X.T @ X", lambda X: solve(sparse_product(X)), first, direct_flop(0, d, k))
        yield Way("dense blocks", lambda X: solve(dense_blocks(X)), first, direct_flop(n, d, k))
    else:
        yield Way("dense Gram", lambda X: gram_fit(X.toarray(), solve), first, direct_flop(d, n, k))


def sparse_transform(X: Any, train: ndarray, k: int) -> Ways:
    axes, mean = basis(train, k)
    V, offset = np.ascontiguousarray(axes.T), axes @ mean

    def call(X: Any) -> ndarray:
        Z = X @ V
        Z -= offset
        return Z

    yield Way("X @ V", call, lambda Z: (Z, axes, mean))
