# Products of so few numbers that planning blocks would take most of the time, as for the items of a stack.

cdef enum:
    TINY_ROWS = 4  # summed side by side
    TINY_STEPS = 1024  # each a multiply-add of vectors, or as long
    TINY_DOTS = 128  # results
    TINY_ROW_STEPS = 32  # for one row: its results times the steps of each


cdef inline bint _has_plain_rows(const Table* table) noexcept nogil:
    return table.columns == NULL and table.kind == NATIVE and (table.col_stride == sizeof(real) or table.cols == 1)


cdef inline bint suits_tiny_dots(const ProductJob* job) noexcept nogil:
    """One row, or a few axes and rows that each fit a vector."""
    if job.terms.count <= LANES and job.cols.count <= 3:
        if job.rows.count * job.cols.count > TINY_DOTS:
            return False
    elif job.rows.count > 1 or job.cols.count * (vectors_in(job.terms.count) + 1) > TINY_ROW_STEPS:
        return False
    if job.right_centering.mean_hi != NULL or job.right_centering.scale != NULL:
        return False
    if job.accumulate or job.restore.mean_hi != NULL:
        return False
    return _has_plain_rows(&job.left) and job.right.kind == NATIVE and job.right.columns == NULL and (
        job.right.row_stride == sizeof(real) or job.right.rows == 1
    )


cdef int tiny_dots(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef ShiftScale shift_scale = take_shift_scale(arena, job.terms.count)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    fill_shift_scale(shift_scale, &job.left, &job.left_centering, job.terms)
    cdef Py_ssize_t r, c, t, last = (vectors_in(job.terms.count) - 1) * LANES, rest = job.terms.count - last
    cdef Py_ssize_t stride = job.left.row_stride, out_stride = job.out_stride
    cdef const char* rows = job.left.data + job.terms.start * sizeof(real)
    cdef const real* row
    cdef const real* axis
    cdef char* out = job.out
    cdef mask finite = first_lanes(LANES)
    cdef LaneShifts last_shifts = shifts_from(shift_scale, last)
    cdef vec sums, axis_end
    cdef real score, gain
    for c in range(job.cols.start, job.cols.start + job.cols.count):
        axis = <const real*>(job.right.data + c * job.right.col_stride) + job.terms.start
        axis_end, gain = load_first(axis + last, rest), 1 if job.restore.scale == NULL else <real>job.restore.scale[c]
        for r in range(job.rows.start, job.rows.start + job.rows.count):
            row, t = <const real*>(rows + r * stride), 0
            sums = load_first(row + last, rest)
            sums = load_centered(&sums, NATIVE, last_shifts) * axis_end
            while t < last:
                sums = sums + load_centered(row + t, NATIVE, shifts_from(shift_scale, t)) * load(axis + t)
                t += LANES
            score = lane_sum(sums) * gain
            (<real*>(out + r * out_stride))[c] = score
            finite &= are_finite(splat(score))
    return NOT_FINITE if any_lane(~finite) else OK


cdef inline bint suits_tiny_product(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t rows = round_up(job.rows.count, TINY_ROWS)
    return rows * vectors_in(job.cols.count) * (job.terms.count + 6) <= TINY_STEPS and job.terms.count <= 4 * LANES


cdef inline bint _multiply_tiny(const ProductJob* job, Table left, Table right, ShiftScale restore) noexcept nogil:
    """Returns whether the results are finite."""
    cdef Py_ssize_t r_block, r, c_block, c, i, t, count, rows = job.rows.count, stride = job.out_stride
    cdef const real* sources[TINY_ROWS]
    cdef vec sums[TINY_ROWS]
    cdef vec value
    cdef char* first = job.out + job.rows.start * stride + job.cols.start * sizeof(real)
    cdef mask finite = first_lanes(LANES)
    for r_block in range(ceil_div(rows, TINY_ROWS)):
        r = r_block * TINY_ROWS
        for i in range(TINY_ROWS):
            sources[i] = <const real*>(left.data + min(r + i, rows - 1) * left.row_stride)
        for c_block in range(ceil_div(job.cols.count, LANES)):
            c = c_block * LANES
            count = min(job.cols.count - c, <Py_ssize_t>LANES)
            clear_tile(TINY_ROWS, 1, sums)
            for t in range(job.terms.count):
                value = load(right.data + t * right.row_stride + c * sizeof(real))
                for i in range(TINY_ROWS):
                    sums[i] = sums[i] + splat(sources[i][t]) * value
            for i in range(TINY_ROWS):
                if r + i < rows:
                    value = write_results(sums[i], job.accumulate, restore, c, <real*>(first + (r + i) * stride), count)
                    finite &= are_finite(value) | ~first_lanes(count)
    return not any_lane(~finite)


cdef int tiny_product(const ProductJob* job, Arena* arena) noexcept nogil:
    """Packs only an operand that needs it. A row of the right one is read as whole vectors."""
    cdef Py_ssize_t depth = round_up(job.terms.count, LANES), width = round_up(job.cols.count, LANES)
    cdef Panel left_copy = plain_panel(take_reals(arena, job.rows.count * depth), depth, False)
    cdef Panel right_copy = plain_panel(take_reals(arena, job.terms.count * width), width, False)
    cdef ShiftScale shift_scale = take_shift_scale(arena, max(depth, width)), restore = take_shift_scale(arena, width)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Table left = job.left, right = job.right
    left.data += job.rows.start * left.row_stride + job.terms.start * sizeof(real)
    right.data += job.terms.start * right.row_stride + job.cols.start * sizeof(real)
    cdef const char* reach = right.data + max((job.terms.count - 1) * right.row_stride, 0) + width * sizeof(real)
    if job.left_centering.mean_hi != NULL or job.left_centering.scale != NULL or not _has_plain_rows(&job.left):
        fill_shift_scale(shift_scale, &job.left, &job.left_centering, job.terms)
        pack(&job.left, job.rows, job.terms, shift_scale, left_copy)
        left.data, left.row_stride = <char*>left_copy.data, depth * sizeof(real)
    if changes_right(job) or not _has_plain_rows(&job.right) or reach > right.end:
        fill_right_and_restore(job, job.cols, shift_scale, restore)
        pack(&job.right, job.terms, job.cols, shift_scale, right_copy)
        right.data, right.row_stride = <char*>right_copy.data, width * sizeof(real)
    else:
        fill_restore(job, job.cols, restore)
    return OK if _multiply_tiny(job, left, right, restore) else NOT_FINITE
