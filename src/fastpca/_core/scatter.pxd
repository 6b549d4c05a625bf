cimport numpy as cnp

from fastpca._core.tally cimport Tally


cpdef Tally dense_tally(block, cnp.ndarray weights, bint diagonal=*, bint allow_single=*)
cpdef double single_product_error(Py_ssize_t depth) noexcept
