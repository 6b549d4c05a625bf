# Exact scatter and Gram matrices of 8-bit and 16-bit integers, on the integer tiles.

from fastpca._kernels.abi.integer cimport *

include "pack_words.pxi"
include "exact_syrk.pxi"
include "exact_centering.pxi"

cdef IntegerKernels _integer_kernels
_integer_kernels.multiply = <Kernel>multiply_exactly
_integer_kernels.finish = <Kernel>finish_exactly
_integer_kernels.center_gram = <Kernel>center_gram
_integer_kernels.speedup = integer_speedup
tables["integer"] = PyCapsule_New(&_integer_kernels, NULL, NULL)
