"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

from fastpca._kernels.abi.moments cimport MomentsKernels
from fastpca._kernels.abi.svd cimport SvdKernels
from fastpca._kernels.abi.syrk cimport SyrkKernels
from fastpca._runtime.native cimport kernel_table

cdef const MomentsKernels* moments_kernels = <MomentsKernels*>kernel_table("moments", False)
cdef const SvdKernels* svd_kernels = <SvdKernels*>kernel_table("svd", False)
cdef const SyrkKernels* syrk_kernels[2]  # float64, then float32
syrk_kernels[0] = <SyrkKernels*>kernel_table("syrk", False)
syrk_kernels[1] = <SyrkKernels*>kernel_table("syrk", True)
cnp.import_array()

include "accumulator.pxi"
include "product_errors.pxi"
include "syrk.pxi"
include "quantized.pxi"
include "exact.pxi"
include "qr.pxi"
