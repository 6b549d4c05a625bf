# The route for a covariance matrix that the user already has. Its arithmetic is on a symmetric float64 copy.

import numpy as np

from fastpca._accuracy.native import eigenvalues_exceed, least_eigenvalue, most_matrix_noise, unit_diagonal
from fastpca._linalg.eigen.native import rough_eigenpairs
from fastpca._linalg.products.native import as_mean
from fastpca._runtime.errors import check_finite
from fastpca._solvers import svd
from fastpca._solvers.column_rules import for_columns, scale_moments
from fastpca._solvers.counting import most_components, truncate
from fastpca._solvers.factor import factor_of
from fastpca._sources import names_of, read_whole, unframed

cimport numpy as cnp
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport frexp, ldexp

from fastpca._accuracy.native cimport zero_noise
from fastpca._linalg.eigen.native cimport symmetric_copy
from fastpca._linalg.moments.native cimport Accumulator, Scaling, new_accumulator
from fastpca._runtime.native cimport as_array, doubles, is_single

# The error of each given entry, relative to sqrt(C_ii * C_jj). One in float32 was most likely rounded from float64.
cdef double DOUBLE_ROUNDING = 32 * DBL_EPSILON, SINGLE_ROUNDING = 2 * FLT_EPSILON
cdef double NEGATIVE_SHARE = 0.05  # of the trace; rounded or pairwise entries leave less in negative eigenvalues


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


cdef bint _has_positive_diagonal(cnp.ndarray matrix) noexcept:
    cdef Py_ssize_t i, d = cnp.PyArray_DIM(matrix, 0)
    for i in range(d):
        if not doubles(matrix)[i * (d + 1)] > 0:
            return False
    return True


cdef _check_nearly_semidefinite(values):
    if -values[values < 0].sum() > NEGATIVE_SHARE * values.sum():
        raise ValueError(
            f"C is not a covariance matrix: it has the negative eigenvalue {values[len(values) - 1]:.6g}, and "
            f"such eigenvalues sum to over {NEGATIVE_SHARE:.0%} of its trace; check how it was computed"
        )


cdef _solve_singular(cnp.ndarray given, Scaling scaling, settings, Py_ssize_t most, double rounding):
    """For a matrix with eigenvalues that are zero or negative. The negative ones count as zero."""
    cdef Py_ssize_t d = len(given)
    cdef bint explained = given.diagonal().min() >= 0 and not given[given.diagonal() == 0].any()
    mean = scaling.offset * (scaling.accumulator.weight / scaling.divisor) ** 0.5
    if explained and eigenvalues_exceed(unit_diagonal(given)[0], -16 * rounding * d):
        factor, error = factor_of(given, rounding)
        factor = (factor if scaling.units.center else np.vstack([factor, mean])) * scaling.factor
        return svd.solve_rows(factor, settings, scaling, most, d + 1, "covariance", error)
    scaled = scaling.by_deviation or scaling.column_scale is not None
    factor = scaling.factor if scaled else np.full(d, ldexp(1, -scaling.units.exponent))
    _check_nearly_semidefinite(rough_eigenpairs(given)[0])
    matrix = given if scaling.units.center else given + np.outer(mean, mean)
    values, axes, error = rough_eigenpairs(matrix * np.outer(factor, factor))
    _check_nearly_semidefinite(values)
    zero_noise(scaling, values, axes, rounding, error, 0, d)
    scaling.total = values.sum()
    np.fill_diagonal(scaling.accumulator.scatter, scaling.accumulator.scatter.diagonal().clip(min=0))
    return truncate(settings, scaling, values, axes, most, "covariance", d)


cdef _checked_mean(mean, Py_ssize_t d, names):
    center = as_mean(unframed(mean, "mean", names))
    if center.shape != (d,):
        raise ValueError(f"mean has shape {center.shape}, but C has {d} columns")
    if not np.isfinite(center).all():
        check_finite(center, "mean")
    return center


def solve_precomputed(C, mean, n_samples, settings):
    """From the arguments of `fit_covariance`: the solution, the settings for its columns, and their names."""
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
    if n_samples is None and type(n_components) is str:
        raise ValueError(f'n_components="{n_components}" needs n_samples')
    if n_samples is not None and not 0 < as_array(n_samples, "n_samples") < np.inf:
        raise ValueError(f"n_samples must be positive and finite, not {n_samples}")

    matrix = symmetric_copy(given, "C")
    cdef double rounding = SINGLE_ROUNDING if single else DOUBLE_ROUNDING
    accumulator, divisor = _accumulator(matrix, center, n_samples, ddof, rounding)
    if has_column_rules(settings):
        settings = for_columns(settings, names, d)
        scaling = scale_moments(accumulator, divisor, single, settings)
    else:
        scaling = Scaling.__new__(Scaling, accumulator, divisor, single, centered, standardize)
    cdef Py_ssize_t most = most_components(settings, n_samples or d, d)
    if _has_positive_diagonal(matrix) and least_eigenvalue(matrix) > most_matrix_noise(d + 2, rounding):
        accumulator.product_error = 0  # No eigenvalue is near the noise, so the entries can be taken as they are.
        solution = solve_scatter(scaling, settings, most, d + 1, None)
        accumulator.product_error = rounding
        return solution, settings, names
    return _solve_singular(matrix, scaling, settings, most, rounding), settings, names
