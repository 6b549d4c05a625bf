"""The only module that calls SciPy's LAPACK, which is imported on first use, because that is slow."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastpca._runtime.checks import check_matrices_fit
from fastpca._runtime.errors import TooLargeError

_MAX_INDEX = 2**31 - 1
_SUBSET_SHARE = 0.2  # for more of the eigenvectors than this, divide and conquer on all of them is faster


def _check_size(matrix: np.ndarray) -> None:
    if matrix.size > _MAX_INDEX:
        raise TooLargeError(f"a matrix of shape {matrix.shape} is past the 32-bit sizes of LAPACK")


def _routine(name: str, matrix: np.ndarray) -> Any:
    from scipy.linalg import lapack

    _check_size(matrix)
    return getattr(lapack, ("s" if matrix.dtype == np.float32 else "d") + name)


def _check(info: int, name: str) -> None:
    if info:
        raise np.linalg.LinAlgError(f"LAPACK's {name} did not converge (info = {info})")


def check_order(order: int) -> None:
    """Raise before anything is allocated for an eigenproblem that cannot be solved."""
    if 2 * order**2 + 6 * order + 1 > _MAX_INDEX:
        raise TooLargeError(f"a matrix of order {order} is past the 32-bit workspace of LAPACK (order 32766)")
    check_matrices_fit(order, 4, "eigenproblem")


def eigenpairs(matrix: np.ndarray, count: int, with_axes: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """The `count` largest eigenvalues of a symmetric matrix, descending, and their vectors in rows."""
    order = len(matrix)
    if count <= _SUBSET_SHARE * order:
        work, integers, _ = _routine("syevr_lwork", matrix)(order, lower=1)
        values, vectors, found, _, info = _routine("syevr", matrix)(
            matrix.T, with_axes, "I", 1, il=order - count + 1, iu=order, lwork=int(work), liwork=integers
        )
        # With tied eigenvalues it can find fewer than were asked for, and report no error.
        if info == 0 and found == count:
            return values[:count][::-1], vectors.T[:count][::-1] if with_axes else None
    work = max(_routine("syevd_lwork", matrix)(order, with_axes, 1)[0] * 1.001, 2 * order + 1, 9)
    values, vectors, info = _routine("syevd", matrix)(matrix.T, with_axes, 1, lwork=min(int(work), _MAX_INDEX))
    _check(info, "syevd")
    return values[::-1][:count], vectors.T[::-1][:count] if with_axes else None


def inverse_cholesky(gram: np.ndarray) -> np.ndarray:
    """The inverse of the lower triangular L with L @ L.T = `gram`, whose upper triangle is read."""
    factor, info = _routine("potrf", gram)(gram.T, lower=True, clean=True)
    _check(info, "potrf")
    return _routine("trtri", factor)(factor, lower=True, overwrite_c=True)[0]


def null_rows(rows: np.ndarray) -> np.ndarray:
    """Orthonormal rows, as many as it takes to make `rows` square, that are orthogonal to all of them."""
    count, d = rows.shape
    if count == 0:
        return np.eye(d)
    work = 64 * d
    reflectors, gains, _, _ = _routine("geqrf", rows)(rows.T, lwork=work)
    return _routine("ormqr", rows)("L", "N", reflectors, gains, np.eye(d, d - count, -count), work)[0].T


def right_singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Singular values and right singular vectors, in rows. All values carry the rounding of the largest."""
    from scipy.linalg import svd

    _check_size(matrix)
    return svd(matrix, full_matrices=False, check_finite=False)[1:]
