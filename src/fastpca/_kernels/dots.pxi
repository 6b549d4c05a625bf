# Projection onto few components, or of few rows: each score is a dot product along the row.
#
# The register tile spreads components over the lanes and would leave most of them idle here, and packing the
# basis would cost as much as the product. These loops read both operands in place and centre on the way.

cdef enum:
    DOT_DEPTH = 1024  # terms summed before they are added to the result; its frame stays in L1
    DOT_SUMS = 9
    READ_AHEAD = 3072  # bytes

cdef struct Dots:
    const char* rows
    const char* axes
    char* out
    Py_ssize_t row_stride, axis_stride, out_stride, depth, ahead
    Frame frame
    const double* gain
    bint accumulate


cdef inline bint suits_dot_products(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t depth = job.terms.count, outputs = job.cols.count
    if job.left.columns != NULL or job.left.kind != NATIVE or job.left.col_stride != sizeof(real):
        return False
    if job.right.columns != NULL or job.right.kind != NATIVE or job.right.row_stride != sizeof(real):
        return False
    if job.right_centering.anchor != NULL or job.right_centering.scale != NULL or job.restore.anchor != NULL:
        return False
    if depth < LANES:
        return False
    return job.rows.count < TILE_ROWS or 4 * LANES * outputs <= depth * max(LANES - outputs + 2, 0) or (
        job.rows.count <= 4 * TILE_ROWS and depth >= 32 * LANES
    )


cdef inline void _dot_step(
    int rows, int outputs, const Dots* at, Py_ssize_t start, bint partial, mask wanted, vec* sums
) noexcept nogil:
    cdef vec centered[4]
    cdef vec axis
    cdef const char* source
    cdef int r, j
    for r in range(rows):
        source = at.rows + r * at.row_stride + start * sizeof(real)
        prefetch(source + at.ahead)
        centered[r] = (
            (load(source) - load(at.frame.high + start)) - load(at.frame.low + start)
        ) * load(at.frame.scale + start)
        if partial:
            centered[r] = keep(wanted, centered[r])
    for j in range(outputs):
        axis = load(at.axes + j * at.axis_stride + start * sizeof(real))
        for r in range(rows):
            sums[r * outputs + j] = sums[r * outputs + j] + centered[r] * axis


cdef inline real _dot_tile(int rows, int outputs, const Dots* at) noexcept nogil:
    """Returns zero, or NaN if a result is not finite."""
    cdef vec sums[DOT_SUMS]
    cdef Py_ssize_t start, r, j, rest = <size_t>at.depth % LANES
    cdef mask fresh = ~first_lanes(LANES - rest)
    cdef real value, flaw = 0
    cdef real* out
    for j in range(rows * outputs):
        sums[j] = splat(0)
    for start from 0 <= start < at.depth - rest by LANES:
        _dot_step(rows, outputs, at, start, False, fresh, sums)
    if rest:
        # The last vector overlaps the one before it rather than reading past the row.
        _dot_step(rows, outputs, at, at.depth - LANES, True, fresh, sums)
    for r in range(rows):
        out = <real*>(at.out + r * at.out_stride)
        for j in range(outputs):
            value = lane_sum(sums[r * outputs + j])
            if at.gain != NULL:
                value *= <real>at.gain[j]
            if at.accumulate:
                value += out[j]
            out[j] = value
            flaw += value * 0
    return flaw


cdef inline real _dot_rows(int rows, Dots at, Py_ssize_t outputs) noexcept nogil:
    cdef real flaw = 0
    cdef int width
    while outputs:
        if rows == 1 and outputs >= 8:
            width = 8
            flaw += _dot_tile(1, 8, &at)
        elif outputs >= 3 and outputs != 4:
            width = 3
            flaw += _dot_tile(rows, 3, &at)
        elif outputs >= 2:
            width = 2
            flaw += _dot_tile(rows, 2, &at)
        else:
            width = 1
            flaw += _dot_tile(rows, 1, &at)
        at.axes += width * at.axis_stride
        at.out += width * sizeof(real)
        if at.gain != NULL:
            at.gain += width
        outputs -= width
    return flaw


cdef int dot_products(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Span inner = span(job.terms.start, 0)
    cdef Py_ssize_t last = job.terms.start + job.terms.count
    cdef Dots at
    at.frame = take_frame(arena, min(job.terms.count, <Py_ssize_t>(DOT_DEPTH + LANES)))
    if exhausted(arena):
        return NEEDS_WORKSPACE
    at.row_stride, at.axis_stride, at.out_stride = job.left.row_stride, job.right.col_stride, job.out_stride
    at.gain = job.restore.scale + job.cols.start if job.restore.scale != NULL else NULL

    cdef Py_ssize_t row, stop = job.rows.start + job.rows.count
    cdef real flaw = 0
    while inner.start + inner.count < last:
        inner.start += inner.count
        inner.count = last - inner.start
        if inner.count >= DOT_DEPTH + LANES:
            inner.count = DOT_DEPTH
        fill_frame(at.frame, &job.left, &job.left_centering, inner)
        at.depth = inner.count
        at.accumulate = job.accumulate or inner.start > job.terms.start
        at.axes = job.right.data + job.cols.start * at.axis_stride + inner.start * sizeof(real)
        at.ahead = READ_AHEAD if 0 < 3 * at.row_stride < READ_AHEAD else 3 * at.row_stride
        row = job.rows.start
        while row < stop:
            at.rows = job.left.data + row * at.row_stride + inner.start * sizeof(real)
            at.out = job.out + row * at.out_stride + job.cols.start * sizeof(real)
            if row + 3 <= stop:
                flaw += _dot_rows(3, at, job.cols.count)
                row += 3
            else:
                flaw += _dot_rows(1, at, job.cols.count)
                row += 1
    return OK if flaw == 0 else NOT_FINITE
