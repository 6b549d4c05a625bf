# An exact search for the neighbours of points in up to three dimensions, fused with their PCA.

from libc.float cimport DBL_MIN
from libc.string cimport memmove

from fastpca._kernels.abi.neighbors cimport *

include "tree.pxi"
include "search.pxi"
include "local_moments.pxi"
include "local_pca.pxi"

cdef NeighborKernels _neighbor_kernels
_neighbor_kernels.build_tree = <Kernel>build_tree
_neighbor_kernels.search_pca = <Kernel>search_pca
tables["neighbors"] = PyCapsule_New(&_neighbor_kernels, NULL, NULL)
