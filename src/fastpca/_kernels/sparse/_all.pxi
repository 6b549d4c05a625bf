# Sums and products of compressed rows.

from fastpca._kernels.abi.sparse cimport *

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused value_t:
    float
    double

include "moments.pxi"
include "operands.pxi"
include "products.pxi"
include "entry_points.pxi"

cdef SparseKernels _sparse_kernels
_sparse_kernels.sparse_sums = <Kernel>sparse_sums
_sparse_kernels.sparse_scatter = <Kernel>sparse_scatter
_sparse_kernels.sparse_product = <Kernel>sparse_product
_sparse_kernels.sparse_transposed_product = <Kernel>sparse_transposed_product
_sparse_kernels.sparse_both_products = <Kernel>sparse_both_products
_sparse_kernels.sparse_operand = sparse_operand
_sparse_kernels.add_parts = add_parts
_sparse_kernels.finish_product = finish_product
_sparse_kernels.finish_sums = finish_sums
_sparse_kernels.moments_from_sums = moments_from_sums
tables["sparse"] = PyCapsule_New(&_sparse_kernels, NULL, NULL)
