# The route for a covariance matrix that the user already has. Its arithmetic is on a symmetric float64 copy.

import numpy as np

from fastpca._linalg.products.native import as_mean
from fastpca._runtime.errors import check_finite
from fastpca._solvers.counting import most_components, truncate
from fastpca._solvers.covariance import live_eigenpairs
from fastpca._sources import names_of, read_whole, unframed

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport fabs, frexp, ldexp, sqrt

from fastpca._linalg.eigen.native cimport eigenpairs, symmetric_copy
from fastpca._accuracy.native cimport rest_is_resolved, zero_noise
from fastpca._runtime.native cimport as_array, doubles, is_single, new_matrix, new_vector
from fastpca._linalg.moments.native cimport Accumulator, Scaling, new_accumulator

cdef enum:
    NOISE_SKEW = 4
    LAPACK_ORDER = 64  # from here its factorisation repays the call

# Of each given entry, relative to sqrt(C_ii * C_jj). One in float32 was most likely rounded once, from float64.
cdef double DOUBLE_ROUNDING = 32 * DBL_EPSILON, SINGLE_ROUNDING = 2 * FLT_EPSILON


cdef cnp.ndarray _unit_diagonal(cnp.ndarray matrix, double shift):
    """The matrix scaled to a diagonal of ones, less `shift` times the identity.

    Entries are kept within 2 of zero, which is enough to show that it is not semidefinite.
    """
    cdef Py_ssize_t i, j, d = cnp.PyArray_DIM(matrix, 0)
    cdef cnp.ndarray result = new_matrix(d, d), reciprocals = new_vector(d)
    cdef const double* given = doubles(matrix)
    cdef double* scaled = doubles(result)
    cdef double* gains = doubles(reciprocals)
    cdef double largest = 0
    for i in range(d):
        largest = max(largest, fabs(given[i * (d + 1)]))
    for i in range(d):
        gains[i] = 1 / sqrt(fabs(given[i * (d + 1)]) or largest or 1.0)
    for i in range(d):
        for j in range(i, d):
            scaled[i * d + j] = scaled[j * d + i] = min(max(given[i * d + j] * gains[i] * gains[j], -2.0), 2.0)
        scaled[i * (d + 1)] -= shift
    return result


cdef bint _is_definite(cnp.ndarray matrix) except -1:
    """Whether elimination finds only positive pivots. It may overwrite the matrix."""
    cdef Py_ssize_t i, j, k, d = cnp.PyArray_DIM(matrix, 0)
    cdef double* entries = doubles(matrix)
    cdef double factor
    if d >= LAPACK_ORDER:
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return False
        return True
    for k in range(d):
        if not entries[k * d + k] > 0:
            return False
        for i in range(k + 1, d):
            factor = entries[k * d + i] / entries[k * d + k]
            for j in range(i, d):
                entries[i * d + j] -= factor * entries[k * d + j]
    return True


cdef tuple _accumulator(cnp.ndarray matrix, cnp.ndarray mean, n_samples, double ddof, double product_error):
    """The moments of rows with this covariance and mean (None, or contiguous float64), and their divisor."""
    cdef Py_ssize_t i, j, d = cnp.PyArray_DIM(matrix, 0)
    cdef Accumulator accumulator = new_accumulator(d, False)
    accumulator.moments.weight[0], accumulator.product_error = 1 if n_samples is None else n_samples, product_error
    cdef double divisor = 1 if n_samples is None else accumulator.divisor(ddof, False)
    cdef const double* given = doubles(matrix)
    cdef double* scale = accumulator.moments.scale
    cdef double* scatter = accumulator.moments.scatter
    cdef int exponent
    for i in range(d):
        frexp(given[i * (d + 1)], &exponent)
        scale[i] = ldexp(1, -(exponent >> 1))
        accumulator.moments.mean_hi[i] = 0 if mean is None else doubles(mean)[i]
        accumulator.moments.mean_lo[i] = accumulator.moments.rounded[i] = 0
    for i in range(d):
        for j in range(d):
            scatter[i * d + j] = given[i * d + j] * scale[j] * scale[i] * divisor
    return accumulator, divisor


cdef tuple _rank_and_noise(cnp.ndarray matrix, double rounding, double shared_rounding):
    """Of the matrix scaled to unit diagonal, so that units do not matter. Raises if it is clearly indefinite."""
    cdef Py_ssize_t d = cnp.PyArray_DIM(matrix, 0)
    cdef double noise = rounding * sqrt(d)
    if _is_definite(_unit_diagonal(matrix, 2 * noise + d * DBL_EPSILON)):
        return d, noise
    values = eigenpairs(_unit_diagonal(matrix, 0), d, 1.0, False, False)[0]
    cdef double least = values[d - 1]
    if least > noise:
        return d, noise
    if least < -16 * rounding * d:
        smallest = eigenpairs(matrix, d, 1.0, False, False)[0][d - 1]
        raise ValueError(f"C is not a covariance matrix: it has the negative eigenvalue {smallest:.6g}")
    # Rounding moves zero eigenvalues both ways, so the negative ones show how large the positive ones may be.
    # Equal entries round alike, so the errors of columns that move together add up as the columns do.
    noise = max(noise, -NOISE_SKEW * least, shared_rounding * <double>values[0])
    return int(np.count_nonzero(values > noise)), noise


cdef tuple _settled_pairs(Scaling scaling, Py_ssize_t count, Py_ssize_t rank, double noise):
    """Just `count` eigenpairs if no variance is zero and the others' sum is resolved, and otherwise all."""
    matrix = scaling.matrix()
    cdef Py_ssize_t d = scaling.accumulator.moments.d
    if count < d and rank == d + (not scaling.units.center):
        values, axes, error = eigenpairs(matrix, count, scaling.units.eps)
        if zero_noise(scaling, values, axes, noise, error) == count:
            if rest_is_resolved(scaling, values, count, DOUBLE_ROUNDING):
                return values, axes
    values, axes, error = live_eigenpairs(scaling, matrix, d)
    if rank < d:
        widths = np.einsum("ij,ij,j->i", axes, axes, scaling.variance)
        clarity = np.divide(values - error, widths, out=np.zeros(d), where=widths > 0)
        values[np.argsort(-clarity, kind="stable")[rank:]] = 0
    zero_noise(scaling, values, axes, noise, error)
    return values, axes


cdef _checked_mean(mean, Py_ssize_t d, names):
    center = as_mean(unframed(mean, "mean", names))
    if center.shape != (d,):
        raise ValueError(f"mean has shape {center.shape}, but C has {d} columns")
    if not np.isfinite(center).all():
        check_finite(center, "mean")
    return center


def solve_precomputed(C, mean, n_samples, settings):
    """From the arguments of `fit_covariance`: the solution, and the names of the columns."""
    n_components, standardize, _, centered, ddof, _ = (<tuple>settings)[:6]
    names = None
    if not cnp.PyArray_CheckExact(C):
        names, C = names_of(C), read_whole(C, "C")
    cdef cnp.ndarray given = as_array(C, "C")
    if cnp.PyArray_NDIM(given) != 2 or not 0 < cnp.PyArray_DIM(given, 0) == cnp.PyArray_DIM(given, 1):
        raise ValueError(f"C must be a square matrix, but has shape {(<object>given).shape}")
    cdef Py_ssize_t d = cnp.PyArray_DIM(given, 0)
    cdef bint single = is_single(given)
    center = None if mean is None else _checked_mean(mean, d, names)
    if n_samples is None and n_components == "mle":
        raise ValueError('n_components="mle" needs n_samples')
    if n_samples is not None and not 0 < as_array(n_samples, "n_samples") < np.inf:
        raise ValueError(f"n_samples must be positive and finite, not {n_samples}")

    matrix = symmetric_copy(given, "C")
    cdef double rounding = SINGLE_ROUNDING if single else DOUBLE_ROUNDING
    rank, noise = _rank_and_noise(matrix, rounding, SINGLE_ROUNDING / 4 if single else rounding)
    accumulator, divisor = _accumulator(matrix, center, n_samples, ddof, rounding)
    scaling = Scaling.__new__(Scaling, accumulator, divisor, single, centered, standardize)
    most = most_components(settings, n_samples or d, d)
    count = most if type(n_components) is int else d
    values, axes = _settled_pairs(scaling, count, rank + (not centered), noise)
    return truncate(settings, scaling, values, axes, most, "covariance", d), names
