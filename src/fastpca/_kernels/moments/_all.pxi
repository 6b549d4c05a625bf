# Merging moments, and turning them into covariance matrices.

include "qr.pxi"
include "merge.pxi"
include "long_scatter.pxi"
include "triangular_moments.pxi"
include "solver_units.pxi"
include "transpose_tiles.pxi"
include "covariance_matrix.pxi"

cdef MomentsKernels _moments_kernels
_moments_kernels.merge = <Kernel>merge
_moments_kernels.write_matrix = <Kernel>write_matrix
_moments_kernels.triangular_moments = <Kernel>triangular_moments
_moments_kernels.write_factor = write_factor
_moments_kernels.fold_compensation = fold_compensation
_moments_kernels.choose_units = choose_units_about
tables["moments"] = PyCapsule_New(&_moments_kernels, NULL, NULL)
_syrk_kernels.scatter = <Kernel>long_scatter
