# Squares along and off some axes for each row of a dense block, taken while a chunk of rows is in cache.

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free, malloc

from fastpca._kernels.abi.base cimport (
    F32, F64, NO_MEMORY, OK, Centering, Span, Table, ceil_div, span, strided_table, transposed,
)
from fastpca._kernels.abi.gemm cimport ContributionJob, DistanceJob, GemmKernels, ProductJob
from fastpca._runtime.native cimport (
    centering_of, doubles, is_single, new_vector, parallel_for, run, table_of, task_count,
)

cdef enum:
    SCORED_CHUNK_BYTES = 128 * 1024
    AMPLE_ROWS = 192  # each chunk packs the axes again, which this many rows repay however many axes there are


cdef class _DistancePlan:
    cdef Table table, axes
    cdef Centering centering
    cdef DistanceJob sums
    cdef const double* negation  # k times -1
    cdef bint single
    cdef Py_ssize_t parts, chunk, held

    cdef int run_part(self, Span rows) noexcept nogil:
        cdef char* space = <char*>malloc(min(self.chunk, rows.count + 1) * self.held * sizeof(double))
        cdef Py_ssize_t start_block, start, stop = rows.start + rows.count
        cdef int status = OK
        if space == NULL:
            return NO_MEMORY
        for start_block in range(ceil_div(stop - rows.start, self.chunk)):
            start = rows.start + start_block * self.chunk
            status = max(status, self.run_chunk(span(start, min(self.chunk, stop - start)), space))
        free(space)
        return status

    cdef int multiply(self, ProductJob* job) noexcept nogil:
        """Rows that are too few for several parts may share out the axes."""
        if not (job.cols.count and job.terms.count):
            return OK
        if self.parts == 1:
            return share_product(job, self.single)
        return run(gemm_kernels[self.single].product, job)

    cdef int run_chunk(self, Span rows, char* space) noexcept nogil:
        cdef const GemmKernels* kernels = gemm_kernels[self.single]
        cdef int kind = F32 if self.single else F64
        cdef Py_ssize_t size = 4 if self.single else 8, d = self.sums.d, k = self.sums.k
        cdef Table scores = strided_table(space, kind, rows.count, k, k * size, size)
        cdef char* centred = space + rows.count * k * size
        cdef Table copy = strided_table(centred, kind, rows.count, d, d * size, size)
        cdef ProductJob job
        if self.sums.residual_gain:
            job = self.from_table(rows, self.table, centred, d * size)
            if run(kernels.centered_copy, &job) == NO_MEMORY:
                return NO_MEMORY
            job = plain_job(copy, transposed(self.axes), space, k * size)
        else:
            job = self.from_table(rows, transposed(self.axes), space, k * size)
        if self.multiply(&job) == NO_MEMORY:
            return NO_MEMORY
        if self.negation != NULL:
            job = plain_job(scores, self.axes, centred, d * size)
            job.left_centering.scale, job.accumulate = self.negation, True
            if self.multiply(&job) == NO_MEMORY:
                return NO_MEMORY
        cdef DistanceJob sums = self.sums
        sums.rows, sums.scores, sums.count, sums.out = centred, space, rows.count, sums.out + rows.start
        return kernels.row_distances(&sums)

    cdef int run_all(self, double products) except -1:
        """`products` is how many of the table's size there are, for the choice of tasks."""
        cdef Py_ssize_t n = self.table.rows
        self.chunk = SCORED_CHUNK_BYTES // (self.held * (4 if self.single else 8)) // 16 * 16
        self.chunk = max(self.chunk, min(16 * self.sums.k, <Py_ssize_t>AMPLE_ROWS), 16)
        cdef ProductJob whole = plain_job(self.table, transposed(self.axes), NULL, 0)
        cdef double nanoseconds = products * product_nanoseconds(&whole) + n * (2 + 0.4 * self.held)
        self.parts = task_count(nanoseconds, n // TASK_ROWS)
        multiple = gemm_kernels[self.single].tile_rows
        return parallel_for(_run_part, <void*>self, span(0, n), self.parts, multiple, nanoseconds)

    cdef inline ProductJob from_table(self, Span rows, Table right, char* out, Py_ssize_t stride) noexcept nogil:
        cdef ProductJob job = plain_job(self.table, right, out - rows.start * stride, stride)
        job.rows, job.left_centering = rows, self.centering
        return job


cdef int _run_part(void* plan, Py_ssize_t _part, Span rows) noexcept nogil:
    return (<_DistancePlan>plan).run_part(rows)


def row_distances(block, tuple centering, cnp.ndarray axes not None, gains, double residual_gain, double trusted_share):
    """sum((gains * scores)**2) + (residual_gain * |residual|)**2 for each centred row, and whether any is in doubt.

    With a `trusted_share` below 1, the squared residual is the squared length less the squared scores, and the work
    is in float32 if both the block and the axes are. A row is in doubt, and not finite, if that leaves less than this
    share of its squared length, or leaves the range of the type. Otherwise the residual is formed, in float64, and
    only a result that is not finite is in doubt.
    """
    cdef _DistancePlan plan = _DistancePlan.__new__(_DistancePlan)
    plan.table, plan.axes, plan.centering = table_of(block), table_of(axes), centering_of(centering)
    cdef Py_ssize_t n = plan.table.rows, d = plan.table.cols, k = plan.axes.rows
    plan.single = trusted_share < 1 and is_single(block) and is_single(axes)
    if gains is not None:
        gains = cnp.PyArray_FROM_OTF(
            gains, cnp.NPY_FLOAT if plan.single else cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
        )
    if plan.axes.cols != d or (gains is not None and cnp.PyArray_SIZE(gains) != k):
        raise ValueError("the shapes of the rows, axes and gains do not match")
    cdef cnp.ndarray out = new_vector(n)
    plan.sums = DistanceJob(NULL, NULL, NULL, 0, d, k, residual_gain, trusted_share, trusted_share >= 1, doubles(out))
    if gains is not None:
        plan.sums.gains = cnp.PyArray_DATA(gains)
    if residual_gain and plan.sums.rows_are_residuals:
        negation = new_vector(k)
        cnp.PyArray_FillWithScalar(negation, -1.0)
        plan.negation = doubles(negation)
    plan.held = max(k + (d if residual_gain else 0), 1)
    return out, plan.run_all(1) != OK


cdef class _ContributionPlan(_DistancePlan):
    cdef ContributionJob cells

    cdef int run_chunk(self, Span rows, char* space) noexcept nogil:
        cdef Py_ssize_t stride = self.sums.k * (4 if self.single else 8)
        cdef ProductJob product = self.from_table(rows, transposed(self.axes), space, stride)
        cdef int status = self.multiply(&product)
        cdef ContributionJob job = self.cells
        job.rows, job.scores = rows, space
        return status if status == NO_MEMORY else max(status, run(gemm_kernels[self.single].contributions, &job))


def cell_distances(
    block, tuple centering, cnp.ndarray axes not None, gains, double residual_gain, bint allow_single,
    cnp.ndarray out not None,
):
    """Each cell's part of the two terms of `row_distances`, in `out (n, 2, d)`; False if a score is not finite.

    The first is the square of (gains * scores) @ axes, and the second that of residual_gain * residual.
    """
    cdef _ContributionPlan plan = _ContributionPlan.__new__(_ContributionPlan)
    plan.table, plan.axes, plan.centering = table_of(block), table_of(axes), centering_of(centering)
    cdef Py_ssize_t n = plan.table.rows, d = plan.table.cols, k = plan.axes.rows
    gains = np.ascontiguousarray(gains, np.float64)
    if not k or plan.axes.cols != d or gains.shape != (k,) or (<object>out).shape != (n, 2, d):
        raise ValueError("the shapes of the rows, axes, gains and result do not match")
    if not cnp.PyArray_ISCARRAY(out) or cnp.PyArray_TYPE(out) not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        raise TypeError("the result must be a contiguous array of float32 or float64")
    plan.single = allow_single and is_single(out) and is_single(block) and is_single(axes)
    plan.cells = ContributionJob(
        plan.table, plan.axes, plan.centering, span(0, n), NULL, doubles(gains), residual_gain, cnp.PyArray_DATA(out),
        is_single(out),
    )
    plan.sums.k, plan.held = k, k + d  # the rows of a chunk are read twice, so they must stay in cache
    return plan.run_all(3) == OK
