"""Runs the product kernels over dense blocks, cut into tasks by their shape alone."""

from fastpca._core.threads import spread

cimport numpy as cnp

from fastpca._core.dispatch cimport NO_MEMORY, call, double_kernels, run, share, single_kernels, task_count
from fastpca._core.tables cimport centering_of, doubles, is_single, new_array, new_matrix, table_of
from fastpca._kernels.interface cimport (
    F64, OK, Kernel, Span, no_centering, span, strided_table, transposed,
)

cnp.import_array()

cdef enum:
    TASK_ROWS = 48  # each task packs the right table again, so it needs this many rows to repay that
    TASK_COLS = 96
    MOST_PARTS = 16
    PARTS_BYTES = 64 * 1024 * 1024
    CHUNK_BYTES = 4 * 1024 * 1024  # of rows that are read a second time while still in the last-level cache


cdef double product_nanoseconds(const ProductJob* job) noexcept:
    cdef double rows = job.rows.count, depth = job.terms.count, cols = job.cols.count
    return rows * depth * cols / 25 + 0.4 * (rows * depth + depth * cols + rows * cols)


cdef class _ProductPlan:
    cdef ProductJob job
    cdef Kernel kernel
    cdef Py_ssize_t count
    cdef bint by_rows
    cdef object operands  # kept alive for the tasks

    def __call__(self, Py_ssize_t task):
        cdef ProductJob job = self.job
        if self.by_rows:
            job.rows = share(job.rows.count, self.count, task, 8)
        else:
            job.cols = share(job.cols.count, self.count, task, TASK_COLS // 2)
        return call(self.kernel, &job, 1e9)


cdef int _run(Kernel kernel, ProductJob* job, double nanoseconds, operands) except -1:
    cdef Py_ssize_t by_rows = task_count(nanoseconds, job.rows.count // TASK_ROWS)
    cdef Py_ssize_t by_cols = task_count(nanoseconds, job.cols.count // TASK_COLS)
    if by_rows == by_cols == 1:
        return call(kernel, job, nanoseconds)
    cdef _ProductPlan plan = _ProductPlan()
    plan.job, plan.kernel, plan.operands = job[0], kernel, operands
    plan.by_rows = by_cols == 1 or (by_rows > 1 and job.rows.count >= job.cols.count)
    plan.count = by_rows if plan.by_rows else by_cols
    return max(spread(plan, plan.count))


cdef int run_product(ProductJob* job, bint single, operands) except -1:
    """The whole of a product with no empty axis. `operands` owns the memory that the job points to."""
    return _run((single_kernels if single else double_kernels).product, job, product_nanoseconds(job), operands)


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
        run_product(&job, is_single(out), (left, right, out, left_centering, right_centering))
    elif not add:
        out.fill(0)
    return out


def centered_copy(block, tuple centering):
    """The centred block as a float64 array."""
    cdef Table table = table_of(block)
    cdef cnp.ndarray out = new_matrix(table.rows, table.cols)
    cdef ProductJob job = plain_job(table, table, cnp.PyArray_BYTES(out), table.cols * sizeof(double))
    job.left_centering = centering_of(centering)
    _run(double_kernels.centered_copy, &job, <double>table.rows * table.cols, (block, out, centering))
    return out


cdef class _CrossPlan:
    """Each part of the rows adds to a sum of its own."""

    cdef ProductJob forward, backward
    cdef const double* weights
    cdef Py_ssize_t parts, chunk
    cdef cnp.ndarray sums
    cdef object operands

    def __call__(self, Py_ssize_t part):
        cdef ProductJob forward = self.forward, backward = self.backward
        cdef Span rows = share(forward.left.rows, self.parts, part, 8)
        cdef Py_ssize_t width = backward.rows.count
        cdef cnp.ndarray scores = new_matrix(self.chunk, width)
        backward.out = cnp.PyArray_BYTES(self.sums) + part * cnp.PyArray_STRIDE(self.sums, 0)
        cdef double* buffer = doubles(scores)
        cdef int status = OK
        with nogil:
            while rows.count and status != NO_MEMORY:
                status = self.add_chunk(&forward, &backward, span(rows.start, min(rows.count, self.chunk)), buffer)
                rows = span(rows.start + self.chunk, max(rows.count - self.chunk, 0))
        if status == NO_MEMORY:
            raise MemoryError

    cdef int add_chunk(self, ProductJob* forward, ProductJob* backward, Span rows, double* scores) noexcept nogil:
        cdef Py_ssize_t r, j, width = backward.rows.count
        forward.rows = rows
        forward.out = <char*>scores - rows.start * forward.out_stride
        if run(double_kernels.product, forward) == NO_MEMORY:
            return NO_MEMORY
        for r in range(rows.count if self.weights != NULL else 0):
            for j in range(width):
                scores[r * width + j] *= self.weights[rows.start + r]
        backward.terms = rows
        backward.left = transposed(strided_table(forward.out, F64, rows.start + rows.count, width, width * 8, 8))
        return run(double_kernels.product, backward)


def scatter_times(block, tuple centering, cnp.ndarray axes, cnp.ndarray weights):
    """axes @ C.T @ diag(weights) @ C for the centred block C, reading it from memory once.

    `weights` is None or contiguous float64.
    """
    cdef Table table = table_of(block)
    cdef Py_ssize_t width = cnp.PyArray_DIM(axes, 0), d = table.cols
    cdef _CrossPlan plan = _CrossPlan()
    plan.operands = (block, centering, axes, weights)
    plan.weights = NULL if weights is None else doubles(weights)
    plan.forward = plain_job(table, transposed(table_of(axes)), NULL, width * sizeof(double))
    plan.backward = plain_job(table_of(axes), table, NULL, d * sizeof(double))
    plan.forward.left_centering = plan.backward.right_centering = centering_of(centering)
    plan.backward.accumulate = True
    plan.chunk = max(CHUNK_BYTES // (8 * (d + width)), 16 * width) // 8 * 8
    cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * width * d), 2), table.rows // TASK_ROWS)
    plan.parts = task_count(2 * product_nanoseconds(&plan.forward), most)
    cdef cnp.npy_intp[3] shape = [plan.parts, width, d]
    plan.sums = new_array(3, shape, False, True)
    spread(plan, plan.parts)
    return plan.sums.sum(axis=0)
