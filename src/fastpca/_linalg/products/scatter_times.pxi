# One pass of the Krylov route over a dense block: by the fused kernel where it applies, and else by two products.

from fastpca._kernels.abi.base cimport F32, F64, Centering, kind_size
from fastpca._kernels.abi.gemm cimport FUSED_AXES, FUSED_COLUMNS, ScatterTimesJob

cdef enum:
    MOST_PARTS = 16
    PART_ROWS = 96  # each part has sums of its own to clear and add up
    PARTS_BYTES = 64 * 1024 * 1024
    CHUNK_BYTES = 4 * 1024 * 1024  # of rows that are read a second time while still in the last-level cache

cdef double MODERATE = 1e50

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


cdef int _fuse_part(void* shared, Py_ssize_t part, Span rows) noexcept nogil:
    cdef ScatterTimesJob job = (<ScatterTimesJob*>shared)[0]
    job.rows = rows
    job.out += part * job.count * job.table.cols
    return run(gemm_kernels[False].scatter_times, &job)


cdef bint _is_moderate(Centering centering, Py_ssize_t d) noexcept:
    """Whether products may be scaled after they are summed."""
    cdef Py_ssize_t c
    cdef bint moderate = True
    for c in range(d):
        if centering.mean_hi != NULL:
            moderate &= -MODERATE < centering.mean_hi[c] < MODERATE
        if centering.scale != NULL:
            moderate &= centering.scale[c] == 0 or 1 / MODERATE < centering.scale[c] < MODERATE
    return moderate


cdef bint _can_fuse(const Table* table, cnp.ndarray axes) noexcept:
    return (
        table.columns == NULL and table.kind in (F32, F64) and table.col_stride == kind_size(table.kind)
        and table.cols >= FUSED_COLUMNS and cnp.PyArray_DIM(axes, 0) <= FUSED_AXES and cnp.PyArray_ISCARRAY_RO(axes)
    )


def scatter_times(block, tuple centering, cnp.ndarray axes, cnp.ndarray weights):
    """axes @ C.T @ diag(weights) @ C for the centred block C, reading it from memory once.

    `axes` is float64, and `weights` None or contiguous float64.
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
    cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * width * d), 2), table.rows // PART_ROWS)
    cdef double nanoseconds = 2 * product_nanoseconds(&plan.forward)
    plan.parts = task_count(nanoseconds, most)
    cdef cnp.npy_intp[3] shape = [plan.parts, width, d]
    cdef ScatterTimesJob job
    if _can_fuse(&table, axes) and _is_moderate(plan.forward.left_centering, d):
        sums = new_array(3, shape, False)
        job.table, job.centering, job.weights = table, plan.forward.left_centering, plan.weights
        job.axes, job.count, job.out = doubles(axes), width, doubles(sums)
        parallel_for(_fuse_part, &job, span(0, table.rows), plan.parts, 6, nanoseconds)
        return sums.sum(axis=0)
    plan.chunk = min(plan.chunk, share(table.rows, plan.parts, 0, tile).count + tile)
    sums, scores = new_array(3, shape, False, True), new_matrix(plan.parts * plan.chunk, width)
    plan.sums, plan.scores = doubles(sums), doubles(scores)
    parallel_for(_add_part, &plan, span(0, table.rows), plan.parts, tile, nanoseconds)
    return sums.sum(axis=0)
