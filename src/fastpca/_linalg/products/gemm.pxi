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
