# The eigenpairs of one symmetric matrix.

from importlib import import_module

from cpython.pycapsule cimport PyCapsule_GetPointer

include "order_and_signs.pxi"
include "back_transform.pxi"
include "strip_product.pxi"
include "householder.pxi"
include "bulge_chasing.pxi"
include "band.pxi"
include "qr_sweeps.pxi"
include "sturm.pxi"
include "twisted.pxi"
include "secular.pxi"
include "divide_and_conquer.pxi"
include "tridiagonal.pxi"
include "cholesky.pxi"
include "jacobi.pxi"
include "graded.pxi"
include "direct.pxi"
include "read_symmetric.pxi"
include "dominant_columns.pxi"
include "driver.pxi"

single_back_transform = <Kernel>PyCapsule_GetPointer(
    import_module(__name__.replace("double", "single")).tables["back_transform"], NULL
)

cdef EigenKernels _eigen_kernels
_eigen_kernels.eigen = <Kernel>eigen
_eigen_kernels.read_symmetric = read_symmetric
_eigen_kernels.orient = orient
tables["eigen"] = PyCapsule_New(&_eigen_kernels, NULL, NULL)
