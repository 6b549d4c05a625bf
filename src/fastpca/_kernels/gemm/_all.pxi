# Matrix products, with centring on the way in and out.

include "microkernel.pxi"
include "epilogue.pxi"
include "dots.pxi"
include "linear_combination_tile.pxi"
include "linear_combinations.pxi"
include "tiny_gemm.pxi"
include "gemm.pxi"
include "scatter_times.pxi"
include "row_distances.pxi"
include "contributions.pxi"

cdef GemmKernels _gemm_kernels
_gemm_kernels.product = <Kernel>product
_gemm_kernels.centered_copy = <Kernel>centered_copy
_gemm_kernels.scatter_times = <Kernel>scatter_times
_gemm_kernels.contributions = <Kernel>contributions
_gemm_kernels.row_distances = row_distances
_gemm_kernels.tile_rows, _gemm_kernels.tile_cols = TILE_ROWS, STRIP
tables["gemm"] = PyCapsule_New(&_gemm_kernels, NULL, NULL)
