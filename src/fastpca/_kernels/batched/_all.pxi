# Many small problems, one in each vector lane where they fit.

from fastpca._kernels.abi.batched cimport *

include "lane_layout.pxi"
include "lane_jacobi.pxi"
include "lane_tridiagonal.pxi"
include "lane_eigen.pxi"
include "eigen_stack.pxi"
include "members.pxi"
include "lane_moments.pxi"
include "covariance_stack.pxi"
include "item_results.pxi"
include "pca_items.pxi"
include "gram_item.pxi"
include "pca_stack.pxi"
include "lane_windows.pxi"
include "pair_windows.pxi"
include "rolling.pxi"
include "reorient_axes.pxi"

cdef BatchedKernels _batched_kernels
_batched_kernels.eigen_stack = <Kernel>eigen_stack
_batched_kernels.covariance_stack = <Kernel>covariance_stack
_batched_kernels.pca_stack = <Kernel>pca_stack
_batched_kernels.rolling = <Kernel>rolling
_batched_kernels.follow_signs = <Kernel>follow_signs
_batched_kernels.face_targets = <Kernel>face_targets
_batched_kernels.state_size = state_size
_batched_kernels.lanes = LANES
_batched_kernels.write_eigenpairs = write_eigenpairs
tables["batched"] = PyCapsule_New(&_batched_kernels, NULL, NULL)
