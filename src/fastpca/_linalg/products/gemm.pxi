# Runs the product kernels over dense blocks, cut into tasks by their shape alone.

cimport numpy as cnp

from fastpca._runtime.native cimport call, nested_parallel_for, parallel_for, run, task_count
from fastpca._runtime.native cimport centering_of, doubles, is_single, new_array, new_matrix, table_of
from fastpca._kernels.abi.base cimport (
    F64, NO_MEMORY, OK, Kernel, Span, ceil_div, no_centering, share, span, strided_table, transposed,
)

cdef enum:
    TASK_ROWS = 48  # each task packs the right table again, so it needs this many rows to repay that
    TASK_COLS = 96
    MOST_PARTS = 16
    PARTS_BYTES = 64 * 1024 * 1024
    CHUNK_BYTES = 4 * 1024 * 1024  # of rows that are read a second time while still in the last-level cache


cdef double product_nanoseconds(const ProductJob* job) noexcept nogil:
    cdef double rows = job.rows.count, depth = job.terms.count, cols = job.cols.count
    return rows * depth * cols / 25 + 0.4 * (rows * depth + depth * cols + rows * cols)


cdef struct GemmTasks:
    const ProductJob* job
    Kernel kernel
    bint by_rows
    Py_ssize_t count, multiple


cdef int _run_gemm_task(void* context, Py_ssize_t _part, Span items) noexcept nogil:
    cdef const GemmTasks* tasks = <GemmTasks*>context
    cdef ProductJob job = tasks.job[0]
    if tasks.by_rows:
        job.rows = items
    else:
        job.cols = items
    return run(tasks.kernel, &job)


cdef inline GemmTasks _cut(Kernel kernel, bint single, const ProductJob* job, double nanoseconds) noexcept nogil:
    cdef Py_ssize_t by_rows = task_count(nanoseconds, job.rows.count // TASK_ROWS)
    cdef Py_ssize_t by_cols = task_count(nanoseconds, job.cols.count // TASK_COLS)
    if by_cols > 1 and (by_rows == 1 or job.rows.count < job.cols.count):
        return GemmTasks(job, kernel, False, by_cols, gemm_kernels[single].tile_cols)
    return GemmTasks(job, kernel, True, by_rows, gemm_kernels[single].tile_rows)


cdef inline int _run(Kernel kernel, bint single, ProductJob* job, double nanoseconds) except -1:
    cdef GemmTasks tasks = _cut(kernel, single, job, nanoseconds)
    if tasks.count == 1:
        return call(kernel, job, nanoseconds)
    cdef Span items = job.rows if tasks.by_rows else job.cols
    return parallel_for(_run_gemm_task, &tasks, items, tasks.count, tasks.multiple, nanoseconds)


cdef int share_product(ProductJob* job, bint single) noexcept nogil:
    """`run_product` from inside a task, with whichever workers are free."""
    cdef GemmTasks tasks = _cut(gemm_kernels[single].product, single, job, product_nanoseconds(job))
    cdef Span items = job.rows if tasks.by_rows else job.cols
    return nested_parallel_for(_run_gemm_task, &tasks, items, tasks.count, tasks.multiple)


cdef int run_product(ProductJob* job, bint single) except -1:
    """The whole of a product with no empty axis."""
    return _run(gemm_kernels[single].product, single, job, product_nanoseconds(job))


cdef ProductJob plain_job(Table left, Table right, char* out, Py_ssize_t out_stride) noexcept nogil:
    cdef ProductJob job
    job.left, job.right, job.out, job.out_stride = left, right, out, out_stride
    job.left_centering = job.right_centering = job.restore = no_centering()
    job.rows, job.terms, job.cols = span(0, left.rows), span(0, left.cols), span(0, right.cols)
    job.accumulate = False
    return job


def multiply(
    left, right, cnp.ndarray out=None, *, tuple left_centering=None, tuple right_centering=None, bint add=False
):
    """Centred `left` @ centred `right`, in float64 or in the type of `out`, whose columns must be adjacent."""
    cdef Table a = table_of(left), b = table_of(right)
    if out is None:
        out = new_matrix(a.rows, b.cols)
    if a.cols != b.rows or (<object>out).shape != (a.rows, b.cols):
        raise ValueError("the shapes of a product do not match")
    cdef ProductJob job = plain_job(a, b, cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0))
    job.left_centering, job.right_centering = centering_of(left_centering), centering_of(right_centering)
    job.accumulate = add
    if a.rows and a.cols and b.cols:
        run_product(&job, is_single(out))
    elif not add:
        out.fill(0)
    return out


def centered_copy(block, tuple centering):
    """The centred block as a float64 array."""
    cdef Table table = table_of(block)
    cdef cnp.ndarray out = new_matrix(table.rows, table.cols)
    cdef ProductJob job = plain_job(table, table, cnp.PyArray_BYTES(out), table.cols * sizeof(double))
    job.left_centering = centering_of(centering)
    _run(gemm_kernels[False].centered_copy, False, &job, <double>table.rows * table.cols)
    return out


# Each part of the rows has room for a chunk of scores, and adds to a sum of its own.
cdef struct ScatterTimes:
    ProductJob forward, backward
    const double* weights
    double* scores
    double* sums
    Py_ssize_t parts, chunk


cdef int _add_chunk(const ScatterTimes* plan, Py_ssize_t part, Span rows) noexcept nogil:
    cdef ProductJob forward = plan.forward, backward = plan.backward
    cdef Py_ssize_t r, j, width = backward.rows.count
    cdef double* scores = plan.scores + part * plan.chunk * width
    forward.rows = backward.terms = rows
    forward.out = <char*>scores - rows.start * forward.out_stride
    if run(gemm_kernels[False].product, &forward) == NO_MEMORY:
        return NO_MEMORY
    if plan.weights != NULL:
        for r in range(rows.count):
            for j in range(width):
                scores[r * width + j] *= plan.weights[rows.start + r]
    backward.left = transposed(strided_table(forward.out, F64, rows.start + rows.count, width, width * 8, 8))
    backward.out = <char*>plan.sums + part * width * backward.out_stride
    return run(gemm_kernels[False].product, &backward)


cdef int _add_part(void* context, Py_ssize_t part, Span rows) noexcept nogil:
    cdef const ScatterTimes* plan = <ScatterTimes*>context
    cdef Py_ssize_t start_block, start, stop = rows.start + rows.count
    for start_block in range(ceil_div(stop - rows.start, plan.chunk)):
        start = rows.start + start_block * plan.chunk
        if _add_chunk(plan, part, span(start, min(plan.chunk, stop - start))) == NO_MEMORY:
            return NO_MEMORY
    return OK


def scatter_times(block, tuple centering, cnp.ndarray axes, cnp.ndarray weights):
    """axes @ C.T @ diag(weights) @ C for the centred block C, reading it from memory once.

    `weights` is None or contiguous float64.
    """
    cdef Table table = table_of(block)
    cdef Py_ssize_t width = cnp.PyArray_DIM(axes, 0), d = table.cols, tile = gemm_kernels[False].tile_rows
    cdef ScatterTimes plan
    plan.weights = NULL if weights is None else doubles(weights)
    plan.forward = plain_job(table, transposed(table_of(axes)), NULL, width * sizeof(double))
    plan.backward = plain_job(table_of(axes), table, NULL, d * sizeof(double))
    plan.forward.left_centering = plan.backward.right_centering = centering_of(centering)
    plan.backward.accumulate = True
    plan.chunk = max(CHUNK_BYTES // (8 * (d + width)), 16 * width) // tile * tile
    cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * width * d), 2), table.rows // TASK_ROWS)
    plan.parts = task_count(2 * product_nanoseconds(&plan.forward), most)
    cdef cnp.npy_intp[3] shape = [plan.parts, width, d]
    plan.chunk = min(plan.chunk, share(table.rows, plan.parts, 0, tile).count + tile)
    sums, scores = new_array(3, shape, False, True), new_matrix(plan.parts * plan.chunk, width)
    plan.sums, plan.scores = doubles(sums), doubles(scores)
    parallel_for(_add_part, &plan, span(0, table.rows), plan.parts, tile, 2 * product_nanoseconds(&plan.forward))
    return sums.sum(axis=0)
