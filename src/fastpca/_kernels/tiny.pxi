# Products of so few numbers that planning blocks and packing panels would take most of the time.

cdef enum:
    TINY_TERMS = 16
    TINY_STEPS = 256  # each a number read, or a multiply-add of vectors


cdef inline bint _has_plain_rows(const Table* table) noexcept nogil:
    return table.kind == NATIVE and (table.col_stride == sizeof(real) or table.cols == 1)


cdef inline bint suits_tiny_product(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t terms = job.terms.count, rows = job.rows.count, cols = job.cols.count
    if terms > TINY_TERMS or max(rows, cols) > TINY_STEPS or job.right.columns != NULL or has_right_frame(job):
        return False
    cdef Py_ssize_t steps = rows * (terms + (terms + 2) * vectors_in(cols) // 2)
    return steps + (0 if _has_plain_rows(&job.right) else terms * cols) <= TINY_STEPS


cdef inline void _read_left(const ProductJob* job, Frame frame, real* left) noexcept nogil:
    cdef Py_ssize_t r, t
    cdef Column column
    cdef double value
    fill_frame(frame, &job.left, &job.left_centering, job.terms)
    for t in range(job.terms.count):
        column = column_of(&job.left, job.terms.start + t)
        for r in range(job.rows.count):
            value = element_minus(column.data + (job.rows.start + r) * column.stride, column.kind, frame.high[t])
            left[r * job.terms.count + t] = (<real>value - frame.low[t]) * frame.scale[t]


cdef inline void _read_right(const ProductJob* job, Span cols, vec* right) noexcept nogil:
    cdef const Table* table = &job.right
    cdef const char* row = table.data + job.terms.start * table.row_stride + cols.start * table.col_stride
    cdef Py_ssize_t c, t
    for t in range(job.terms.count):
        if _has_plain_rows(table):
            right[t] = load_first(<const real*>row, cols.count)
        else:
            right[t] = splat(0)
            for c in range(cols.count):
                (<real*>(right + t))[c] = <real>element(row + c * table.col_stride, table.kind)
        row += table.row_stride


cdef int tiny_product(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t r, t, c, count, terms = job.terms.count
    cdef real* left = take_reals(arena, job.rows.count * terms)
    cdef Frame frame = take_frame(arena, terms), restore = take_frame(arena, job.cols.count)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    _read_left(job, frame, left)
    fill_restoring_frame(job, job.cols, restore)
    cdef vec right[TINY_TERMS]
    cdef vec value
    cdef real* out
    cdef mask finite = first_lanes(LANES)
    for c from 0 <= c < job.cols.count by LANES:
        count = min(job.cols.count - c, <Py_ssize_t>LANES)
        _read_right(job, span(job.cols.start + c, count), right)
        for r in range(job.rows.count):
            out = <real*>(job.out + (job.rows.start + r) * job.out_stride) + job.cols.start + c
            value = load_first(out, count) if job.accumulate else splat(0)
            for t in range(terms):
                value = value + splat(left[r * terms + t]) * right[t]
            value = (value + load(restore.low + c)) + load(restore.high + c)
            finite &= are_finite(value)
            store_first(out, value, count)
    return NOT_FINITE if any_lane(~finite) else OK
