# Products with a few columns of results, from a table that is narrow or stored by columns.
#
# Rows lie along the lanes, so none is idle. The results are interleaved as they are written.

cdef enum:
    NARROW_ROWS = 32 * LANES
    NARROW_DEPTH = 8  # columns packed at a time


cdef inline bint suits_narrow_product(const ProductJob* job) noexcept nogil:
    return job.cols.count <= NARROW and job.rows.count >= 2 * LANES and not read_by_rows(&job.left)


cdef inline void _add_columns(
    int outputs, const real* columns, const real* right, Span terms, Py_ssize_t rows, real* results, Ahead* ahead
) noexcept nogil:
    cdef vec sums[NARROW]
    cdef vec column
    cdef Py_ssize_t r, t, j
    right += terms.start * LANES
    for r from 0 <= r < rows by LANES:
        if r % (4 * LANES) == 0:
            fetch_ahead(ahead)
        for j in range(outputs):
            sums[j] = load(results + j * NARROW_ROWS + r) if terms.start else splat(0)
        for t in range(terms.count):
            column = load(columns + t * NARROW_ROWS + r)
            for j in range(outputs):
                sums[j] = sums[j] + column * splat(right[t * LANES + j])
        for j in range(outputs):
            store(results + j * NARROW_ROWS + r, sums[j])


cdef inline vec _interleave(int outputs, const ProductJob* job, Span rows, Frame restore, real* results) noexcept nogil:
    """Returns zeros, or NaN if a result is not finite."""
    cdef Py_ssize_t r, j, step = job.out_stride // <Py_ssize_t>sizeof(real)
    cdef real* out = <real*>job.out + rows.start * step + job.cols.start
    cdef vec value, flaws = splat(0)
    for r in range(rows.count if job.accumulate else 0):
        for j in range(outputs):
            results[j * NARROW_ROWS + r] += out[r * step + j]
    for r from 0 <= r < rows.count by LANES:
        value = splat(0)
        for j in range(outputs):
            store(
                results + j * NARROW_ROWS + r,
                (load(results + j * NARROW_ROWS + r) + splat(restore.low[j])) + splat(restore.high[j]),
            )
            value = value + load(results + j * NARROW_ROWS + r)
        flaws = flaws + value * splat(0)
    if step == outputs:
        for r in range(rows.count):
            for j in range(outputs):
                out[r * outputs + j] = results[j * NARROW_ROWS + r]
    else:
        for r in range(rows.count):
            for j in range(outputs):
                out[r * step + j] = results[j * NARROW_ROWS + r]
    return flaws


cdef inline int _narrow_product(int outputs, const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Panel left = plain_panel(take_reals(arena, NARROW_DEPTH * NARROW_ROWS), NARROW_ROWS, True)
    cdef Panel right = plain_panel(take_reals(arena, job.terms.count * LANES), LANES, False)
    cdef real* results = take_reals(arena, outputs * NARROW_ROWS)
    cdef Frame left_frame = take_frame(arena, job.terms.count)
    cdef Frame right_frame = take_frame(arena, outputs), restore = take_frame(arena, outputs)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    fill_frame(left_frame, &job.left, &job.left_centering, job.terms)
    fill_result_frames(job, job.cols, right_frame, restore)
    pack(&job.right, job.terms, job.cols, right_frame, right)

    cdef Span terms, cols, all_terms = span(0, job.terms.count), rows = first_block(job.rows, NARROW_ROWS)
    cdef vec flaws = splat(0)
    cdef Ahead ahead
    while rows.count:
        terms = first_block(all_terms, NARROW_DEPTH)
        while terms.count:
            cols = span(job.terms.start + terms.start, terms.count)
            pack(&job.left, rows, cols, frame_from(left_frame, terms.start), left)
            ahead = look_ahead(&job.left, next_block(job.rows, rows), cols, NARROW_ROWS // (4 * LANES) * BEAT)
            _add_columns(outputs, left.data, right.data, terms, rows.count, results, &ahead)
            terms = next_block(all_terms, terms)
        flaws = flaws + _interleave(outputs, job, rows, restore, results)
        rows = next_block(job.rows, rows)
    return OK if lane_sum(flaws) == 0 else NOT_FINITE


cdef int narrow_product(const ProductJob* job, Arena* arena) noexcept nogil:
    if job.cols.count == 4 and NARROW >= 4:
        return _narrow_product(4, job, arena)
    if job.cols.count == 3 and NARROW >= 3:
        return _narrow_product(3, job, arena)
    if job.cols.count == 2 and NARROW >= 2:
        return _narrow_product(2, job, arena)
    return _narrow_product(1, job, arena)
