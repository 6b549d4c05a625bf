# Many small problems, one in each vector lane where they fit.

from fastpca._kernels.abi.batched cimport *

include "lanes.pxi"
include "lane_jacobi.pxi"
include "lane_tridiagonal.pxi"
include "lane_eigen.pxi"
include "eigen_stack.pxi"
include "neighbors.pxi"
include "lane_moments.pxi"
include "covariance_stack.pxi"
include "pca_items.pxi"
include "pca_stack.pxi"
include "rolling.pxi"

cdef BatchedKernels _batched_kernels
_batched_kernels.eigen_stack = <Kernel>eigen_stack
_batched_kernels.covariance_stack = <Kernel>covariance_stack
_batched_kernels.pca_stack = <Kernel>pca_stack
_batched_kernels.rolling = <Kernel>rolling
_batched_kernels.write_eigenpairs = write_eigenpairs
tables["batched"] = PyCapsule_New(&_batched_kernels, NULL, NULL)
