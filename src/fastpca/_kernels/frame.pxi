# A Centering of some columns in the working precision, padded to whole vectors.

cdef struct Frame:
    real* high
    real* low
    real* scale


cdef inline Frame take_frame(Arena* arena, Py_ssize_t cols) noexcept nogil:
    cdef Frame frame
    frame.high = take_reals(arena, cols)
    frame.low = take_reals(arena, cols)
    frame.scale = take_reals(arena, cols)
    return frame


cdef inline Frame frame_from(Frame frame, Py_ssize_t col) noexcept nogil:
    frame.high += col
    frame.low += col
    frame.scale += col
    return frame


cdef inline void set_shift(Frame frame, Py_ssize_t col, double anchor, double remainder, int kind) noexcept nogil:
    cdef real high = <real>(anchor + remainder)
    if is_wide_integer(kind):
        high = <real>rint(high)
    frame.high[col] = high
    frame.low[col] = <real>((anchor - high) + remainder)


cdef inline bint needs_whole_shifts(const Table* table) noexcept nogil:
    """Whether any column may hold 64-bit integers. Loops that need not ask each column are vectorised."""
    return table.columns != NULL or is_wide_integer(table.kind)


cdef void fill_frame(Frame frame, const Table* table, const Centering* centering, Span cols) noexcept nogil:
    cdef Py_ssize_t c
    cdef const double* anchor = centering.anchor
    cdef const double* remainder = centering.remainder
    cdef int kind = table.kind
    cdef Py_ssize_t last = vectors_in(cols.count) - 1
    for c in range(0 if anchor == NULL else max(last, 0), last + 1):
        store(frame.high + c * LANES, splat(0))
        store(frame.low + c * LANES, splat(0))
    for c in range(last + 1):
        store(frame.scale + c * LANES, splat(1))
    if centering.scale != NULL:
        for c in range(cols.count):
            frame.scale[c] = <real>centering.scale[cols.start + c]
    if anchor == NULL:
        return
    if needs_whole_shifts(table):
        for c in range(cols.start, cols.start + cols.count):
            kind = column_of(table, c).kind
            set_shift(frame, c - cols.start, anchor[c], remainder[c] if remainder != NULL else 0, kind)
    elif remainder == NULL:
        for c in range(cols.count):
            set_shift(frame, c, anchor[cols.start + c], 0, NATIVE)
    else:
        for c in range(cols.count):
            set_shift(frame, c, anchor[cols.start + c], remainder[cols.start + c], NATIVE)


cdef inline void fill_restoring_frame(const ProductJob* job, Span cols, Frame restore) noexcept nogil:
    cdef Table plain
    plain.kind, plain.columns = NATIVE, NULL
    fill_frame(restore, &plain, &job.restore, cols)


cdef inline bint has_right_frame(const ProductJob* job) noexcept nogil:
    return job.right_centering.anchor != NULL or job.right_centering.scale != NULL or job.restore.scale != NULL


cdef void fill_result_frames(const ProductJob* job, Span cols, Frame right, Frame restore) noexcept nogil:
    """The scale that is restored goes into the right table's frame."""
    cdef Py_ssize_t c
    fill_frame(right, &job.right, &job.right_centering, cols)
    fill_restoring_frame(job, cols, restore)
    for c from 0 <= c < (cols.count if job.restore.scale != NULL else 0) by LANES:
        store(right.scale + c, load(right.scale + c) * load(restore.scale + c))
