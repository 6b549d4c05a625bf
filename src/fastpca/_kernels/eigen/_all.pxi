# The eigenpairs of one symmetric matrix.

from fastpca._kernels.abi.eigen cimport *

include "order_and_signs.pxi"
include "householder.pxi"
include "qr_sweeps.pxi"
include "sturm.pxi"
include "twisted.pxi"
include "tridiagonal.pxi"
include "jacobi.pxi"
include "eigen.pxi"

cdef EigenKernels _eigen_kernels
_eigen_kernels.eigen = <Kernel>eigen
_eigen_kernels.read_symmetric = read_symmetric
_eigen_kernels.accurate_enough = accurate_enough
_eigen_kernels.orient = orient
tables["eigen"] = PyCapsule_New(&_eigen_kernels, NULL, NULL)
