# Telling cells from gaps. Cells are packed as they are, so that a sentinel compares exactly, and centred afterwards.

cdef struct CellReader:
    ShiftScale unchanged
    double* sentinels  # NaN, which equals nothing, where there is none


cdef inline CellReader take_cell_reader(Arena* arena, Py_ssize_t d) noexcept nogil:
    return CellReader(take_shift_scale(arena, d), take_reals(arena, d + STRIP))


cdef void start_cell_reader(CellReader reader, const GapJob* job) noexcept nogil:
    cdef Py_ssize_t c, d = job.table.cols
    cdef Centering none = no_centering()
    fill_shift_scale(reader.unchanged, &job.table, &none, span(0, d))
    for c in range(d + STRIP):
        reader.sentinels[c] = NAN
    if job.sentinels != NULL:
        memcpy(reader.sentinels, job.sentinels, d * sizeof(double))


cdef inline mask are_seen(vec cells, vec sentinels) noexcept nogil:
    return equal(cells, cells) & ~equal(cells, sentinels)


cdef bint read_row_weights(Column weights, Span rows, double* out) noexcept nogil:
    """Returns whether they are all finite and not negative."""
    cdef Py_ssize_t r
    cdef bint allowed = True
    for r in range(rows.count):
        out[r] = 1
        if weights.data != NULL:
            out[r] = element(weights.data + (rows.start + r) * weights.stride, weights.kind)
            allowed &= 0 <= out[r] < INFINITY
    return allowed
