# The kernels that are built in both precisions.

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON, DBL_MAX, FLT_EPSILON, FLT_MAX
from libc.math cimport INFINITY, NAN, copysign, exp2, fabs, isfinite, isnan, ldexp, rint, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from fastpca._kernels.abi.base cimport *
from fastpca._kernels.abi.moments cimport *
from fastpca._kernels.abi.gemm cimport *
from fastpca._kernels.simd.primitives cimport *

tables = {}  # Each folder adds its table of functions.

include "simd/_all.pxi"
include "pack/_all.pxi"
include "gemm/_all.pxi"
include "syrk/_all.pxi"
include "clip/_all.pxi"
