# Sums of squares along and off some axes for each row of a dense block, taken while a chunk of rows is in cache.

cimport numpy as cnp
from cython cimport floating
from libc.math cimport NAN, isfinite
from libc.stdlib cimport free, malloc

from fastpca._runtime.native cimport parallel_for, run, task_count
from fastpca._runtime.native cimport centering_of, doubles, is_single, new_vector, table_of
from fastpca._kernels.abi.base cimport (
    F32, F64, NOT_FINITE, NO_MEMORY, OK, Centering, Span, Table, ceil_div, span, strided_table, transposed,
)
from fastpca._kernels.abi.gemm cimport GemmKernels, ProductJob

cdef enum:
    SCORED_CHUNK_BYTES = 128 * 1024
    AMPLE_ROWS = 192  # each chunk packs the axes again, which this many rows repay however many axes there are
    RUN = 512  # squares that are added in their own type

cdef double LEAST_SINGLE = 1e-25  # a smaller sum of float32 squares may have lost some to underflow


cdef inline double _sum_squares(const floating* x, const floating* gains, Py_ssize_t count) noexcept nogil:
    """Of x * gains, or of x if `gains` is NULL. The separate sums let the compiler use vectors."""
    cdef floating[8] sums
    cdef floating term, rest = 0
    cdef double total = 0
    cdef Py_ssize_t j = 0, lane, stop
    while j + 8 <= count:
        stop = min(count, j + RUN)
        for lane in range(8):
            sums[lane] = 0
        while j + 8 <= stop:
            for lane in range(8):
                term = x[j + lane] if gains == NULL else x[j + lane] * gains[j + lane]
                sums[lane] += term * term
            j += 8
        total += ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))
    for lane in range(j, count):
        term = x[lane] if gains == NULL else x[lane] * gains[lane]
        rest += term * term
    return total + rest


cdef struct Sums:
    Py_ssize_t d, k
    const void* gains
    double residual_gain, trusted_share
    bint formed  # the rows have been replaced by their residuals


cdef inline void _add_rows(
    Sums how, Py_ssize_t k, bint residuals, const floating* rows, const floating* scores, Py_ssize_t n, double* out
) noexcept nogil:
    """A row in doubt is NaN. Without residuals, the compiler takes several rows at once."""
    cdef Py_ssize_t r
    cdef double along = 0, off, length, least = LEAST_SINGLE if floating is float else 0
    for r in range(n):
        if how.gains != NULL:
            along = _sum_squares(scores + r * k, <const floating*>how.gains, k)
        if not residuals:
            out[r] = NAN if along < least else along
            continue
        off = length = _sum_squares(rows + r * how.d, <const floating*>NULL, how.d)
        if not how.formed:
            off -= _sum_squares(scores + r * k, <const floating*>NULL, k)
            off = off if off >= how.trusted_share * length + least else NAN
        out[r] = along + off * how.residual_gain * how.residual_gain


cdef int _add_up(Sums how, const floating* rows, const floating* scores, Py_ssize_t n, double* out) noexcept nogil:
    """NOT_FINITE if any row is in doubt. For one or two axes, a loop over them would cost more than its sums."""
    cdef Py_ssize_t r
    if how.residual_gain and how.k == 1:
        _add_rows(how, 1, True, rows, scores, n, out)
    elif how.residual_gain:
        _add_rows(how, how.k, True, rows, scores, n, out)
    elif how.k == 1 and how.gains != NULL:
        _add_rows(how, 1, False, rows, scores, n, out)
    elif how.k == 2 and how.gains != NULL:
        _add_rows(how, 2, False, rows, scores, n, out)
    else:
        _add_rows(how, how.k, False, rows, scores, n, out)
    for r in range(0 if isfinite(_sum_squares(<const double*>out, <const double*>NULL, n)) else n):
        if not isfinite(out[r]):
            return NOT_FINITE
    return OK


cdef class _Plan:
    cdef Table table, axes
    cdef Centering centering
    cdef Sums how
    cdef bint single
    cdef Py_ssize_t parts, chunk, held
    cdef double* out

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
        cdef Py_ssize_t i, size = 4 if self.single else 8, d = self.how.d, k = self.how.k
        cdef Table scores = strided_table(space, kind, rows.count, k, k * size, size)
        cdef char* centred = space + rows.count * k * size
        cdef Table copy = strided_table(centred, kind, rows.count, d, d * size, size)
        cdef ProductJob job
        if self.how.residual_gain:
            job = self.from_table(rows, self.table, centred, d * size)
            if run(kernels.centered_copy, &job) == NO_MEMORY:
                return NO_MEMORY
            job = plain_job(copy, transposed(self.axes), space, k * size)
        else:
            job = self.from_table(rows, transposed(self.axes), space, k * size)
        if self.multiply(&job) == NO_MEMORY:
            return NO_MEMORY
        if self.single:
            return _add_up(self.how, <float*>centred, <float*>space, rows.count, self.out + rows.start)
        if self.how.formed and self.how.residual_gain:
            for i in range(rows.count * k):
                (<double*>space)[i] *= -1
            job = plain_job(scores, self.axes, centred, d * size)
            job.accumulate = True
            if self.multiply(&job) == NO_MEMORY:
                return NO_MEMORY
        return _add_up(self.how, <double*>centred, <double*>space, rows.count, self.out + rows.start)

    cdef inline ProductJob from_table(self, Span rows, Table right, char* out, Py_ssize_t stride) noexcept nogil:
        cdef ProductJob job = plain_job(self.table, right, out - rows.start * stride, stride)
        job.rows, job.left_centering = rows, self.centering
        return job


cdef int _run_part(void* plan, Py_ssize_t _part, Span rows) noexcept nogil:
    return (<_Plan>plan).run_part(rows)


def squares(block, tuple centering, cnp.ndarray axes not None, gains, double residual_gain, double trusted_share):
    """sum((gains * scores)**2) + (residual_gain * |residual|)**2 for each centred row, and whether any is in doubt.

    With a `trusted_share` below 1, the squared residual is the squared length less the squared scores, and the work
    is in float32 if both the block and the axes are. A row is in doubt, and not finite, if that leaves less than this
    share of its squared length, or leaves the range of the type. Otherwise the residual is formed, in float64, and
    only a result that is not finite is in doubt.
    """
    cdef _Plan plan = _Plan.__new__(_Plan)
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
    plan.out = doubles(out)
    plan.how = Sums(d, k, NULL, residual_gain, trusted_share, trusted_share >= 1)
    if gains is not None:
        plan.how.gains = cnp.PyArray_DATA(gains)
    plan.held = max(k + (d if residual_gain else 0), 1)
    plan.chunk = SCORED_CHUNK_BYTES // (plan.held * (4 if plan.single else 8)) // 16 * 16
    plan.chunk = max(plan.chunk, min(16 * k, <Py_ssize_t>AMPLE_ROWS), 16)
    cdef ProductJob whole = plain_job(plan.table, transposed(plan.axes), NULL, 0)
    cdef double nanoseconds = product_nanoseconds(&whole) + n * (2 + 0.4 * plan.held)
    plan.parts = task_count(nanoseconds, n // TASK_ROWS)
    return out, parallel_for(_run_part, <void*>plan, span(0, n), plan.parts, 8, nanoseconds) != OK
