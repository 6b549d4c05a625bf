# Variances and axes straight from rows, for data that a covariance matrix cannot resolve.

from fastpca._kernels.abi.svd cimport *

include "jacobi_svd.pxi"

cdef SvdKernels _svd_kernels
_svd_kernels.jacobi_svd = <Kernel>jacobi_svd
tables["svd"] = PyCapsule_New(&_svd_kernels, NULL, NULL)
