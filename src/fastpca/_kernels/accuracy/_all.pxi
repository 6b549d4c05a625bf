# Whether a variance is resolved, and whether it is zero.

from fastpca._kernels.abi.accuracy cimport *

include "rounding.pxi"
include "spectrum.pxi"
include "lanes.pxi"
include "conditioning.pxi"
include "eigenvalues.pxi"

cdef AccuracyKernels _accuracy_kernels
_accuracy_kernels.first_unresolved = first_unresolved
_accuracy_kernels.zero_own_noise = zero_own_noise
_accuracy_kernels.zero_input_noise = zero_input_noise
_accuracy_kernels.width_outside = width_outside
_accuracy_kernels.least_eigenvalue = <Kernel>least_eigenvalue
tables["accuracy"] = PyCapsule_New(&_accuracy_kernels, NULL, NULL)
