"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

from fastpca._kernels.abi.gemm cimport GemmKernels
from fastpca._runtime.native cimport kernel_table

cdef const GemmKernels* gemm_kernels[2]  # float64, then float32
gemm_kernels[0] = <GemmKernels*>kernel_table("gemm", False)
gemm_kernels[1] = <GemmKernels*>kernel_table("gemm", True)
cnp.import_array()

include "gemm.pxi"
include "scatter_times.pxi"
include "stacked_gemm.pxi"
include "affine.pxi"
include "row_distances.pxi"
include "clip.pxi"
