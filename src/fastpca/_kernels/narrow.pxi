# Products with a few columns of results, from a table that is narrow or stored by columns.
#
# Rows lie along the lanes, so none is idle. The results are interleaved as they are written.

cdef enum:
    NARROW_ROWS = 32 * LANES
    NARROW_VECTORS = 2 + 2 * (TILE_ROWS > 4)  # of rows that are summed side by side
    NARROW_DEPTH = 8  # columns at a time


cdef inline bint suits_narrow_product(const ProductJob* job) noexcept nogil:
    return job.cols.count <= NARROW and job.rows.count >= 2 * LANES and not read_by_rows(&job.left)


# Some columns of a block of rows, in place or packed, and what is still to be done to them.
cdef struct Group:
    const real* columns[NARROW_DEPTH]
    real high[NARROW_DEPTH]
    real low[NARROW_DEPTH]
    real scale[NARROW_DEPTH]
    const real* right
    Py_ssize_t count


cdef inline bint _may_read(const Table* table, Column column, Span rows) noexcept nogil:
    """Whether the rows, rounded up to those that are summed side by side, are inside the table."""
    cdef Py_ssize_t stop = rows.start + round_up(rows.count, NARROW_VECTORS * LANES)
    return stop <= table.rows or (table.columns == NULL and column.data + stop * sizeof(real) <= table.end)


cdef void _find_group(Group* group, const Table* table, Span rows, Span cols, Frame frame, Panel panel) noexcept nogil:
    cdef Py_ssize_t c
    cdef Column column
    group.count = cols.count
    for c in range(cols.count):
        column = column_of(table, cols.start + c)
        if column.kind == NATIVE and column.stride == sizeof(real) and _may_read(table, column, rows):
            group.columns[c] = <const real*>column.data + rows.start
            group.high[c], group.low[c], group.scale[c] = frame.high[c], frame.low[c], frame.scale[c]
        else:
            copy_column(column, rows, frame_from(frame, c), panel)
            group.columns[c], group.high[c], group.low[c], group.scale[c] = panel.data, 0, 0, 1
            panel.data += panel.line_step


cdef inline void _add_group(
    int outputs, const Group* group, Py_ssize_t rows, bint first, real* results, Ahead* ahead
) noexcept nogil:
    cdef vec sums[NARROW * NARROW_VECTORS]
    cdef vec values[NARROW_VECTORS]
    cdef vec weight
    cdef Py_ssize_t r, c, j, v
    for r from 0 <= r < rows by NARROW_VECTORS * LANES:
        fetch_ahead(ahead)
        for j in range(outputs):
            for v in range(NARROW_VECTORS):
                sums[j * NARROW_VECTORS + v] = splat(0) if first else load(results + j * NARROW_ROWS + r + v * LANES)
        for c in range(group.count):
            for v in range(NARROW_VECTORS):
                values[v] = (load(group.columns[c] + r + v * LANES) - splat(group.high[c])) - splat(group.low[c])
            for j in range(outputs):
                weight = splat(group.right[c * LANES + j] * group.scale[c])
                for v in range(NARROW_VECTORS):
                    sums[j * NARROW_VECTORS + v] = sums[j * NARROW_VECTORS + v] + values[v] * weight
        for j in range(outputs):
            for v in range(NARROW_VECTORS):
                store(results + j * NARROW_ROWS + r + v * LANES, sums[j * NARROW_VECTORS + v])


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
        flaws = flaws + keep(first_lanes(rows.count - r), value * splat(0))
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
    cdef Group group
    cdef bint interleaved = stored_by_rows(&job.left)  # the processor prefetches separate columns well enough
    cdef Py_ssize_t steps = NARROW_ROWS // (NARROW_VECTORS * LANES) * BEAT
    while rows.count:
        terms = first_block(all_terms, NARROW_DEPTH)
        while terms.count:
            cols = span(job.terms.start + terms.start, terms.count)
            _find_group(&group, &job.left, rows, cols, frame_from(left_frame, terms.start), left)
            group.right = right.data + terms.start * LANES
            ahead = look_ahead(&job.left, next_block(job.rows, rows), cols if interleaved else span(0, 0), steps)
            _add_group(outputs, &group, rows.count, terms.start == 0, results, &ahead)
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
