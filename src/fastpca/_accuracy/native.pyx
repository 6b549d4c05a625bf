"""The compiled part of this folder, as one extension."""

cimport numpy as cnp

from fastpca._kernels.abi.accuracy cimport AccuracyKernels
from fastpca._kernels.abi.eigen cimport EigenKernels
from fastpca._runtime.native cimport kernel_table

cdef const AccuracyKernels* accuracy_kernels = <AccuracyKernels*>kernel_table("accuracy", False)
cdef const EigenKernels* eigen_kernels = <EigenKernels*>kernel_table("eigen", False)
cnp.import_array()

include "spectrum.pxi"
include "scatter_conditioning.pxi"
include "products.pxi"
include "gram_and_krylov.pxi"
