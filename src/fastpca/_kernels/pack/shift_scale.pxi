# A Centering of some columns in the working precision, padded to whole vectors.

cdef struct ShiftScale:
    real* high
    real* low
    real* scale

# The same for the lanes of one vector.
cdef struct LaneShifts:
    vec high, low, scale


cdef inline LaneShifts shifts_from(ShiftScale shift_scale, Py_ssize_t col) noexcept nogil:
    """For a vector of adjacent columns."""
    return LaneShifts(load(shift_scale.high + col), load(shift_scale.low + col), load(shift_scale.scale + col))


cdef inline LaneShifts shifts_of(ShiftScale shift_scale, Py_ssize_t col) noexcept nogil:
    """For a vector of rows of one column."""
    return LaneShifts(splat(shift_scale.high[col]), splat(shift_scale.low[col]), splat(shift_scale.scale[col]))


cdef inline vec load_centered(const void* source, int kind, LaneShifts shifts) noexcept nogil:
    """The centring step, ((x - high) - low) * scale. `kind` must be a constant with `has_vector_load`."""
    return (load_minus(<const char*>source, kind, shifts.high) - shifts.low) * shifts.scale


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


cdef inline void set_shift(
    ShiftScale shift_scale, Py_ssize_t col, double mean_hi, double mean_lo, int kind
) noexcept nogil:
    cdef real high = <real>(mean_hi + mean_lo)
    if is_wide_integer(kind):
        high = <real>rint(high)
    shift_scale.high[col] = high
    shift_scale.low[col] = <real>((mean_hi - high) + mean_lo)


cdef inline bint needs_whole_shifts(const Table* table) noexcept nogil:
    """Whether any column may hold 64-bit integers. Loops that need not ask each column are vectorised."""
    return table.columns != NULL or is_wide_integer(table.kind)


cdef void fill_shift_scale(
    ShiftScale shift_scale, const Table* table, const Centering* centering, Span cols
) noexcept nogil:
    cdef Py_ssize_t c
    cdef const double* mean_hi = centering.mean_hi
    cdef const double* mean_lo = centering.mean_lo
    cdef int kind = table.kind
    cdef Py_ssize_t vectors = vectors_in(cols.count), unset = 0 if mean_hi == NULL else max(vectors - 1, 0)
    for c in range(unset, vectors):
        store(shift_scale.high + c * LANES, splat(0))
        store(shift_scale.low + c * LANES, splat(0))
    for c in range(vectors):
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
