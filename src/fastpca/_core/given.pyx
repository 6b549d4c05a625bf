"""The arithmetic on a covariance matrix that the user already has. It is a checked, symmetric float64 copy."""

cimport numpy as cnp
from libc.math cimport fabs, frexp, ldexp, sqrt

from fastpca._core.tables cimport doubles, new_matrix, new_vector
from fastpca._core.tally cimport Tally, new_tally

cnp.import_array()


def unit_diagonal(cnp.ndarray matrix, double shift):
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


def given_tally(cnp.ndarray matrix, cnp.ndarray mean, n_samples, double ddof, double product_error):
    """The moments of rows with this covariance and mean (None, or contiguous float64), and their divisor."""
    cdef Py_ssize_t i, j, d = cnp.PyArray_DIM(matrix, 0)
    cdef Tally tally = new_tally(d, False)
    tally.moments.weight[0], tally.product_error = 1 if n_samples is None else n_samples, product_error
    cdef double divisor = 1 if n_samples is None else tally.divisor(ddof, False)
    cdef const double* given = doubles(matrix)
    cdef double* scale = tally.moments.scale
    cdef double* scatter = tally.moments.scatter
    cdef int exponent
    for i in range(d):
        frexp(given[i * (d + 1)], &exponent)
        scale[i] = ldexp(1, -(exponent >> 1))
        tally.moments.anchor[i] = 0 if mean is None else doubles(mean)[i]
        tally.moments.remainder[i] = tally.moments.rounded[i] = 0
    for i in range(d):
        for j in range(d):
            scatter[i * d + j] = given[i * d + j] * scale[j] * scale[i] * divisor
    return tally, divisor
