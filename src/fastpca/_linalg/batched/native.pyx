"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

from fastpca._kernels.abi.batched cimport BatchedKernels
from fastpca._runtime.native cimport kernel_table

cdef const BatchedKernels* batched_kernels = <BatchedKernels*>kernel_table("batched", False)
cnp.import_array()

include "stacks.pxi"
include "eigh.pxi"
include "pca.pxi"
include "windows.pxi"
include "search.pxi"
include "groups.pxi"
include "signs.pxi"
