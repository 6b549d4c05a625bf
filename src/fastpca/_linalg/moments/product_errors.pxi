# What is known of the error of a matrix that was summed from products cheaper than float64.

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt

from fastpca._kernels.abi.syrk cimport BIAS, ERROR_ROWS, PEAK, RANDOM, STEP, SWALLOWED
from fastpca._runtime.native cimport doubles, new_array


cdef cnp.ndarray new_error_rows(Py_ssize_t parts, Py_ssize_t order):
    cdef cnp.npy_intp[2] shape = [parts * ERROR_ROWS, order]
    return new_array(2, shape, False, True)


cdef void _add_errors(double* total, const double* more, Py_ssize_t order, bint independent) noexcept:
    """Errors that are not independent may be the very same ones, and then their sizes add."""
    cdef Py_ssize_t row, i
    cdef double a, b
    for row in range(ERROR_ROWS):
        for i in range(row * order, (row + 1) * order):
            a, b = total[i], more[i]
            if independent and (row == PEAK or row == STEP):
                total[i] = max(a, b)
            else:
                total[i] = a + b + (2 * sqrt(a) * sqrt(b) if row == RANDOM and not independent else 0)


cdef ProductErrors errors_of_parts(cnp.ndarray rows, Py_ssize_t first_term, Py_ssize_t terms):
    """From the rows that the tasks of one table have filled, part after part."""
    cdef Py_ssize_t part, order = cnp.PyArray_DIM(rows, 1), parts = cnp.PyArray_DIM(rows, 0) // ERROR_ROWS
    for part in range(1, parts):
        _add_errors(doubles(rows), doubles(rows) + part * ERROR_ROWS * order, order, True)
    return ProductErrors.__new__(ProductErrors, rows[:ERROR_ROWS], first_term, first_term + terms)


cpdef ProductErrors merged_errors(ProductErrors first, ProductErrors second):
    """Those of the sum of two matrices. None stands for float64 products."""
    if first is None or second is None:
        return second if first is None else first
    cdef cnp.ndarray rows = first.rows.copy()
    cdef bint independent = first.stop <= second.start or second.stop <= first.start
    _add_errors(doubles(rows), doubles(second.rows), cnp.PyArray_DIM(rows, 1), independent)
    return ProductErrors.__new__(ProductErrors, rows, min(first.start, second.start), max(first.stop, second.stop))


cdef class ProductErrors:
    """The `rows` of abi/syrk.pxd, in the data's units, for the terms numbered `start` to `stop`. Immutable."""

    def __cinit__(self, rows, Py_ssize_t start, Py_ssize_t stop):
        self.rows = cnp.PyArray_FROM_OTF(rows, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
        self.start, self.stop = start, stop
        if cnp.PyArray_NDIM(self.rows) != 2 or cnp.PyArray_DIM(self.rows, 0) != ERROR_ROWS:
            raise ValueError(f"the errors of the products must have {<int>ERROR_ROWS} rows")

    def __reduce__(self):
        return ProductErrors, (self.rows, self.start, self.stop)

    def take(self, columns):
        return ProductErrors(self.rows[:, columns], self.start, self.stop)

    @property
    def steps(self):
        return self.rows[STEP]
