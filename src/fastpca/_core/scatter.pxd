cimport numpy as cnp

from fastpca._core.tally cimport Tally


cpdef Tally dense_tally(block, cnp.ndarray weights, bint diagonal=*, bint allow_single=*)
cpdef double single_product_error(double depth) noexcept
cpdef cnp.ndarray lumpy_errors(cnp.ndarray squares, cnp.ndarray lumps)
