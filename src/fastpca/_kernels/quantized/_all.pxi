# The scatter and Gram matrices of float32 data, through 16-bit integers.

from fastpca._kernels.abi.quantized cimport *

include "quantize.pxi"
include "quantized_syrk.pxi"

cdef QuantizedKernels _quantized_kernels
_quantized_kernels.multiply = <Kernel>multiply_quantized
_quantized_kernels.beats_floats = FAST_PAIRS
tables["quantized"] = PyCapsule_New(&_quantized_kernels, NULL, NULL)
