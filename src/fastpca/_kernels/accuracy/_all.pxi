# Whether a variance is resolved, and whether it is zero.

from fastpca._kernels.abi.accuracy cimport *

include "noise.pxi"

cdef AccuracyKernels _accuracy_kernels
_accuracy_kernels.noise_variance = noise_variance
_accuracy_kernels.judge_variance = judge_variance
tables["accuracy"] = PyCapsule_New(&_accuracy_kernels, NULL, NULL)
