"""The float64 kernels, built once for each instruction set. All eigenproblems are solved in float64."""

include "dense.pxi"
include "merge.pxi"
include "long_scatter.pxi"
include "units.pxi"
include "noise.pxi"
include "matrix_squares.pxi"
include "matrix.pxi"
include "axes.pxi"
include "householder.pxi"
include "qr_sweeps.pxi"
include "sturm.pxi"
include "twisted.pxi"
include "tridiagonal.pxi"
include "jacobi.pxi"
include "eigen.pxi"
include "lanes.pxi"
include "lane_jacobi.pxi"
include "lane_tridiagonal.pxi"
include "lane_eigen.pxi"
include "eigen_stack.pxi"
include "neighbors.pxi"
include "lane_moments.pxi"
include "covariance_stack.pxi"
include "pca_items.pxi"
include "pca_stack.pxi"
include "rolling.pxi"
include "sparse.pxi"

_dense.scatter = <Kernel>long_scatter

cdef SolverKernels _solvers
_solvers.merge = <Kernel>merge
_solvers.write_matrix = <Kernel>write_matrix
_solvers.eigen = <Kernel>eigen
_solvers.eigen_stack = <Kernel>eigen_stack
_solvers.covariance_stack = <Kernel>covariance_stack
_solvers.pca_stack = <Kernel>pca_stack
_solvers.rolling = <Kernel>rolling
_solvers.sparse_sums = <Kernel>sparse_sums
_solvers.sparse_scatter = <Kernel>sparse_scatter
_solvers.sparse_product = <Kernel>sparse_product
_solvers.sparse_transposed_product = <Kernel>sparse_transposed_product
_solvers.sparse_both_products = <Kernel>sparse_both_products
_solvers.fold_carry = fold_carry
_solvers.choose_units = choose_units
_solvers.read_symmetric = read_symmetric
_solvers.write_eigenpairs = write_eigenpairs
_solvers.accurate_enough = accurate_enough
_solvers.orient = orient
_solvers.noise_variance = noise_variance
_solvers.judge_variance = judge_variance
solvers = PyCapsule_New(&_solvers, NULL, NULL)
