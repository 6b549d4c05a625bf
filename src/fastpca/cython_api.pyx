"""Serial `nogil` functions on pointers, for Cython's `cimport` and for Numba. See cython_api.pxd."""

from libc.math cimport isfinite

cimport fastpca._kernels.abi.base as kernel
from fastpca._kernels.abi.base cimport (
    F32, F64, Arena, Table, kind_size, no_weights, span, strided_table, take, transposed,
)
from fastpca._kernels.abi.batched cimport LANE_ORDER, BatchedKernels, StackJob, set_defaults, suits_gram
from fastpca._kernels.abi.gemm cimport GemmKernels, ProductJob
from fastpca._kernels.abi.moments cimport MatrixJob, MomentsKernels, Units, enough_rows, moments_at, moments_size
from fastpca._kernels.abi.syrk cimport ScatterJob, SyrkKernels
from fastpca._linalg.batched.native cimport fills_lanes
from fastpca._linalg.products.native cimport plain_job
from fastpca._runtime.native cimport kernel_table

cdef const BatchedKernels* batched_kernels = <BatchedKernels*>kernel_table("batched", False)
cdef const GemmKernels* gemm_kernels[2]  # float64, then float32
gemm_kernels[0] = <GemmKernels*>kernel_table("gemm", False)
gemm_kernels[1] = <GemmKernels*>kernel_table("gemm", True)
cdef const MomentsKernels* moments_kernels = <MomentsKernels*>kernel_table("moments", False)
cdef const SyrkKernels* syrk_kernels = <SyrkKernels*>kernel_table("syrk", False)

cdef enum:
    LARGEST_ORDER = 1 << 26  # keeps a multiple of d * d far from overflow
    MANY_ROWS = 1 << 30  # more than any block of the scatter kernel
    MANY_ITEMS = 1 << 10  # more than fill the lanes
    # What a table may need beside its scatter and its eigenproblem depends on its values, so it cannot be measured.
    SPARE_TABLES = 8  # copies of its rows or of its triangular factor
    SPARE_ROWS = 128  # in each of them, for padding and for the blocks of products
    SPARE_COLUMNS = 64


cdef inline Table _rows(const void* data, int kind, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride) noexcept nogil:
    return strided_table(data, kind, n, d, stride * kind_size(kind), kind_size(kind))


cdef inline Arena _arena(void* work, Py_ssize_t size) noexcept nogil:
    cdef Arena arena
    arena.base, arena.capacity, arena.used = <char*>work, max(size, 0) if work != NULL else 0, 0
    arena.run_tasks = NULL
    return arena


cdef inline Arena _measuring_arena() noexcept nogil:
    """Exhausted already, so a kernel only counts what it wants. Its first byte becomes the slack for alignment."""
    cdef Arena arena = _arena(NULL, 0)
    arena.used = 1
    return arena


cdef int _public(int status) noexcept nogil:
    """The kernels' codes may be renumbered, and ours may not."""
    if status == kernel.OK:
        return OK
    if status == kernel.NEEDS_WORKSPACE:
        return SMALL_WORKSPACE
    if status == kernel.NOT_SYMMETRIC:
        return NOT_SYMMETRIC
    if status == kernel.NOT_CONVERGED:
        return NOT_CONVERGED
    return NOT_FINITE


cdef int _scatter(ScatterJob* job, Table x, const void* weights, Arena* arena) noexcept nogil:
    job.table, job.rows, job.weights = x, span(0, x.rows), no_weights()
    job.left = job.right = span(0, x.cols)
    job.weights.data, job.weights.stride, job.weights.kind = <const char*>weights, kind_size(x.kind), x.kind
    job.moments = moments_at(<double*>take(arena, moments_size(x.cols, False) * sizeof(double)), x.cols, False)
    return syrk_kernels.scatter(job, arena)


cdef int _covariance(Table x, const void* weights, double ddof, double* mean, void* out, Arena arena) noexcept nogil:
    if x.data == NULL or out == NULL or x.rows < 0 or not (isfinite(ddof) and ddof >= 0):
        return BAD_ARGUMENT
    if not 1 <= x.cols <= LARGEST_ORDER or x.row_stride < x.cols * x.col_stride:
        return BAD_ARGUMENT
    cdef ScatterJob job
    cdef int status = _scatter(&job, x, weights, &arena)
    if status != kernel.OK:
        return _public(status)
    if not enough_rows(job.moments.weight[0], ddof):
        return TOO_FEW_ROWS
    cdef Py_ssize_t c
    if mean != NULL:
        for c in range(x.cols):
            mean[c] = job.moments.mean_hi[c] + job.moments.mean_lo[c]
    cdef Units units
    units.center, units.divisor, units.factor = True, job.moments.weight[0] - ddof, NULL
    cdef MatrixJob matrix = MatrixJob(&job.moments, &units, False, <char*>out, x.kind == F32)
    return _public(moments_kernels.write_matrix(&matrix, &arena))


cdef inline void _start_stack(StackJob* job, Table item, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    job.stack.item, job.stack.ndim, job.items = item, 1, span(0, count)
    job.stack.shape[0], job.stack.strides[0] = count, item.rows * item.row_stride
    job.stack.item.end += (count - 1) * job.stack.strides[0]
    set_defaults(job)
    job.count, job.keep_going = k, False


cdef inline int _checked_values(int status, const StackJob* job) noexcept nogil:
    cdef const char* values = job.results.values
    cdef Py_ssize_t i
    if status != kernel.OK:
        return _public(status)
    for i in range(job.items.count * job.count):
        if not isfinite((<float*>values)[i] if job.results.single else (<double*>values)[i]):
            return NOT_FINITE
    return OK


cdef inline int _solve(
    Table a, Py_ssize_t count, Py_ssize_t k, void* values, void* vectors, Arena* arena
) noexcept nogil:
    cdef StackJob job
    _start_stack(&job, a, count, k)
    job.results.values, job.results.axes = <char*>values, <char*>vectors
    job.across_lanes = count > 1 and fills_lanes(&job)
    return _checked_values(batched_kernels.eigen_stack(&job, arena), &job)


cdef inline int _eigh(Table a, Py_ssize_t count, Py_ssize_t k, void* values, void* vectors, Arena arena) noexcept nogil:
    if count < 0 or (count and (a.data == NULL or values == NULL)) or not 1 <= k <= a.rows <= LARGEST_ORDER:
        return BAD_ARGUMENT
    return _solve(a, count, k, values, vectors, &arena)


cdef int _solve_tables(
    Table x, Py_ssize_t count, Py_ssize_t k, double ddof, char** results, Arena* arena
) noexcept nogil:
    cdef StackJob job
    _start_stack(&job, x, count, k)
    job.results.mean, job.results.values = results[0], results[1]
    job.results.ratios, job.results.axes = results[2], results[3]
    job.ddof, job.across_lanes = ddof, fills_lanes(&job)
    return _checked_values(batched_kernels.pca_stack(&job, arena), &job)


cdef int _pca(Table x, Py_ssize_t count, Py_ssize_t k, double ddof, char** results, Arena arena) noexcept nogil:
    if count < 0 or not (isfinite(ddof) and ddof >= 0) or not 1 <= k <= min(x.rows, x.cols) or x.cols > LARGEST_ORDER:
        return BAD_ARGUMENT
    if count and not (x.data and results[0] and results[1] and results[2] and results[3]):
        return BAD_ARGUMENT
    if not enough_rows(x.rows, ddof):
        return TOO_FEW_ROWS
    return _solve_tables(x, count, k, ddof, results, &arena)


cdef int _multiply(Table x, Table components, const double* mean, Table z, bint projects, Arena* arena) noexcept nogil:
    cdef ProductJob job
    if x.rows == 0:
        return kernel.OK
    if projects:
        job = plain_job(x, transposed(components), <char*>z.data, z.row_stride)
        job.left_centering.mean_hi = mean
    else:
        job = plain_job(z, components, <char*>x.data, x.row_stride)
        job.restore.mean_hi = mean
    return gemm_kernels[x.kind == F32].product(&job, arena)


cdef int _affine(
    Table x, const void* components, Py_ssize_t k, const double* mean, const void* z, bint projects, Arena arena
) noexcept nogil:
    if components == NULL or (x.rows != 0 and (x.data == NULL or z == NULL)):
        return BAD_ARGUMENT
    if x.rows < 0 or x.cols < 1 or k < 1 or x.row_stride < x.cols * x.col_stride:
        return BAD_ARGUMENT
    cdef Table basis = _rows(components, x.kind, k, x.cols, x.cols)
    return _public(_multiply(x, basis, mean, _rows(z, x.kind, x.rows, k, k), projects, &arena))


cdef Py_ssize_t _affine_workspace(Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, bint projects) noexcept nogil:
    if n < 0 or d < 1 or k < 1:
        return -1
    cdef Arena arena
    cdef Table x, z
    cdef double mean
    cdef size_t most = 0
    cdef int variant, kind
    for variant in range(8):  # the precision, the mean and gaps between rows all bear on which kernel runs
        arena, kind = _measuring_arena(), F32 if variant & 1 else F64
        x, z = _rows(NULL, kind, n, d, d + variant // 4), _rows(NULL, kind, n, k, k)
        _multiply(x, _rows(NULL, kind, k, d, d), &mean if variant & 2 else NULL, z, projects, &arena)
        most = max(most, arena.used)
    return most


cdef Py_ssize_t covariance_workspace(Py_ssize_t d) noexcept nogil:
    if not 1 <= d <= LARGEST_ORDER:
        return -1
    cdef Arena arena = _measuring_arena()
    cdef ScatterJob job
    cdef double weights
    _scatter(&job, _rows(NULL, F64, MANY_ROWS, d, d), &weights, &arena)
    return arena.used


cdef Py_ssize_t _eigh_workspace(Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    cdef Arena arena = _measuring_arena()
    cdef double results
    _solve(_rows(NULL, F64, d, d, d), count, d, &results, &results, &arena)
    return arena.used


cdef Py_ssize_t eigh_workspace(Py_ssize_t d) noexcept nogil:
    return _eigh_workspace(1, d) if 1 <= d <= LARGEST_ORDER else -1


cdef Py_ssize_t eigh_batch_workspace(Py_ssize_t d) noexcept nogil:
    """An item that the lanes cannot solve takes its space after theirs."""
    if not 1 <= d <= LARGEST_ORDER:
        return -1
    return eigh_workspace(d) + (_eigh_workspace(MANY_ITEMS, d) if d <= LANE_ORDER else 0)


cdef Py_ssize_t pca_batch_workspace(Py_ssize_t n, Py_ssize_t d) noexcept nogil:
    if n < 1 or not 1 <= d <= LARGEST_ORDER:
        return -1
    cdef Py_ssize_t order = n if suits_gram(n, d) else d
    cdef Arena arena = _measuring_arena()
    cdef double result
    cdef char* results[4]
    results[0] = results[1] = results[2] = results[3] = <char*>&result
    if d <= LANE_ORDER:
        _solve_tables(_rows(NULL, F64, n, d, d), MANY_ITEMS, min(n, d), 0, results, &arena)
        order = d
    cdef Py_ssize_t spare = SPARE_TABLES * (order + SPARE_ROWS) * (d + SPARE_COLUMNS) * sizeof(double)
    return arena.used + covariance_workspace(order) + eigh_workspace(order) + spare


cdef Py_ssize_t project_workspace(Py_ssize_t n, Py_ssize_t d, Py_ssize_t k) noexcept nogil:
    return _affine_workspace(n, d, k, True)


cdef Py_ssize_t reconstruct_workspace(Py_ssize_t n, Py_ssize_t d, Py_ssize_t k) noexcept nogil:
    return _affine_workspace(n, d, k, False)


cdef int covariance_f64(
    const double* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* weights, double ddof,
    double* mean, double* out, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _covariance(_rows(x, F64, n, d, stride), weights, ddof, mean, out, _arena(work, work_size))


cdef int covariance_f32(
    const float* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* weights, double ddof,
    double* mean, float* out, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _covariance(_rows(x, F32, n, d, stride), weights, ddof, mean, out, _arena(work, work_size))


cdef int eigh_f64(
    const double* a, Py_ssize_t d, Py_ssize_t k, double* values, double* vectors, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _eigh(_rows(a, F64, d, d, d), 1, k, values, vectors, _arena(work, work_size))


cdef int eigh_f32(
    const float* a, Py_ssize_t d, Py_ssize_t k, float* values, float* vectors, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _eigh(_rows(a, F32, d, d, d), 1, k, values, vectors, _arena(work, work_size))


cdef int eigh_batch_f64(
    const double* a, Py_ssize_t count, Py_ssize_t d, Py_ssize_t k, double* values, double* vectors,
    void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _eigh(_rows(a, F64, d, d, d), count, k, values, vectors, _arena(work, work_size))


cdef int eigh_batch_f32(
    const float* a, Py_ssize_t count, Py_ssize_t d, Py_ssize_t k, float* values, float* vectors,
    void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _eigh(_rows(a, F32, d, d, d), count, k, values, vectors, _arena(work, work_size))


cdef int pca_batch_f64(
    const double* x, Py_ssize_t count, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, double ddof,
    double* mean, double* variances, double* ratios, double* components, void* work, Py_ssize_t work_size,
) noexcept nogil:
    cdef char* results[4]
    results[:] = [<char*>mean, <char*>variances, <char*>ratios, <char*>components]
    return _pca(_rows(x, F64, n, d, d), count, k, ddof, results, _arena(work, work_size))


cdef int pca_batch_f32(
    const float* x, Py_ssize_t count, Py_ssize_t n, Py_ssize_t d, Py_ssize_t k, double ddof,
    float* mean, float* variances, float* ratios, float* components, void* work, Py_ssize_t work_size,
) noexcept nogil:
    cdef char* results[4]
    results[:] = [<char*>mean, <char*>variances, <char*>ratios, <char*>components]
    return _pca(_rows(x, F32, n, d, d), count, k, ddof, results, _arena(work, work_size))


cdef int project_f64(
    const double* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* components, Py_ssize_t k,
    const double* mean, double* z, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _affine(_rows(x, F64, n, d, stride), components, k, mean, z, True, _arena(work, work_size))


cdef int project_f32(
    const float* x, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* components, Py_ssize_t k,
    const double* mean, float* z, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _affine(_rows(x, F32, n, d, stride), components, k, mean, z, True, _arena(work, work_size))


cdef int reconstruct_f64(
    const double* z, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const double* components, Py_ssize_t k,
    const double* mean, double* x, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _affine(_rows(x, F64, n, d, stride), components, k, mean, z, False, _arena(work, work_size))


cdef int reconstruct_f32(
    const float* z, Py_ssize_t n, Py_ssize_t d, Py_ssize_t stride, const float* components, Py_ssize_t k,
    const double* mean, float* x, void* work, Py_ssize_t work_size,
) noexcept nogil:
    return _affine(_rows(x, F32, n, d, stride), components, k, mean, z, False, _arena(work, work_size))
