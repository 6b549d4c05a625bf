"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

from fastpca._kernels.abi.sparse cimport SparseKernels
from fastpca._runtime.native cimport kernel_table

cdef const SparseKernels* sparse_kernels = <SparseKernels*>kernel_table("sparse", False)
cnp.import_array()

include "entries.pxi"
include "compressed.pxi"
