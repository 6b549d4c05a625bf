# A Centering of some columns in the working precision, padded to whole vectors.

cdef struct ShiftScale:
    real* high
    real* low
    real* scale


cdef inline ShiftScale take_shift_scale(Arena* arena, Py_ssize_t cols) noexcept nogil:
    cdef ShiftScale shift_scale
    shift_scale.high = take_reals(arena, cols)
    shift_scale.low = take_reals(arena, cols)
    shift_scale.scale = take_reals(arena, cols)
    return shift_scale


cdef inline ShiftScale shift_scale_from(ShiftScale shift_scale, Py_ssize_t col) noexcept nogil:
    shift_scale.high += col
    shift_scale.low += col
    shift_scale.scale += col
    return shift_scale


cdef inline void set_shift(ShiftScale shift_scale, Py_ssize_t col, double mean_hi, double mean_lo, int kind) noexcept nogil:
    cdef real high = <real>(mean_hi + mean_lo)
    if is_wide_integer(kind):
        high = <real>rint(high)
    shift_scale.high[col] = high
    shift_scale.low[col] = <real>((mean_hi - high) + mean_lo)


cdef inline bint needs_whole_shifts(const Table* table) noexcept nogil:
    """Whether any column may hold 64-bit integers. Loops that need not ask each column are vectorised."""
    return table.columns != NULL or is_wide_integer(table.kind)


cdef void fill_shift_scale(ShiftScale shift_scale, const Table* table, const Centering* centering, Span cols) noexcept nogil:
    cdef Py_ssize_t c
    cdef const double* mean_hi = centering.mean_hi
    cdef const double* mean_lo = centering.mean_lo
    cdef int kind = table.kind
    cdef Py_ssize_t last = vectors_in(cols.count) - 1
    for c in range(0 if mean_hi == NULL else max(last, 0), last + 1):
        store(shift_scale.high + c * LANES, splat(0))
        store(shift_scale.low + c * LANES, splat(0))
    for c in range(last + 1):
        store(shift_scale.scale + c * LANES, splat(1))
    if centering.scale != NULL:
        for c in range(cols.count):
            shift_scale.scale[c] = <real>centering.scale[cols.start + c]
    if mean_hi == NULL:
        return
    if needs_whole_shifts(table):
        for c in range(cols.start, cols.start + cols.count):
            kind = column_of(table, c).kind
            set_shift(shift_scale, c - cols.start, mean_hi[c], mean_lo[c] if mean_lo != NULL else 0, kind)
    elif mean_lo == NULL:
        for c in range(cols.count):
            set_shift(shift_scale, c, mean_hi[cols.start + c], 0, NATIVE)
    else:
        for c in range(cols.count):
            set_shift(shift_scale, c, mean_hi[cols.start + c], mean_lo[cols.start + c], NATIVE)


cdef inline void fill_restoring_frame(const ProductJob* job, Span cols, ShiftScale restore) noexcept nogil:
    cdef Table plain
    plain.kind, plain.columns = NATIVE, NULL
    fill_shift_scale(restore, &plain, &job.restore, cols)


cdef inline bint has_right_frame(const ProductJob* job) noexcept nogil:
    return job.right_centering.mean_hi != NULL or job.right_centering.scale != NULL or job.restore.scale != NULL


cdef void fill_result_frames(const ProductJob* job, Span cols, ShiftScale right, ShiftScale restore) noexcept nogil:
    """The scale that is restored goes into the right table's frame."""
    cdef Py_ssize_t c_block, c
    fill_shift_scale(right, &job.right, &job.right_centering, cols)
    fill_restoring_frame(job, cols, restore)
    for c_block in range(ceil_div((cols.count if job.restore.scale != NULL else 0), LANES)):
        c = c_block * LANES
        store(right.scale + c, load(right.scale + c) * load(restore.scale + c))
