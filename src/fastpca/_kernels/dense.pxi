# The kernels that are built in both precisions.

from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_EPSILON, DBL_MAX, FLT_EPSILON, FLT_MAX
from libc.math cimport INFINITY, NAN, copysign, exp2, fabs, isfinite, isnan, ldexp, rint, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from fastpca._kernels.interface cimport *
from fastpca._kernels.simd cimport *

include "vectors.pxi"
include "elements.pxi"
include "gather.pxi"
include "frame.pxi"
include "panel.pxi"
include "pack.pxi"
include "turn.pxi"
include "ahead.pxi"
include "tile.pxi"
include "outer.pxi"
include "inner.pxi"
include "rotated.pxi"
include "centered_columns.pxi"
include "scatter.pxi"
include "gram.pxi"
include "dots.pxi"
include "mix_tile.pxi"
include "mixes.pxi"
include "tiny.pxi"
include "product.pxi"

cdef DenseKernels _dense
_dense.scatter = <Kernel>scatter
_dense.gram = <Kernel>gram
_dense.product = <Kernel>product
_dense.centered_copy = <Kernel>centered_copy
dense = PyCapsule_New(&_dense, NULL, NULL)
