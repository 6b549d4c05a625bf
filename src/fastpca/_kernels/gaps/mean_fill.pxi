# A copy of a table in which each gap has its column's `centering.mean_hi`, and the other cells their own values.
#
# A cell counts towards its row's state only if its column has a mean.

cdef enum:
    FILL_CELLS = 4096  # in a block, which stays in L1
    FILL_WIDTH = 16 * STRIP


cdef inline uint8_t _fill_line(
    bint single, const double* cells, const double* sentinels, const double* means, Py_ssize_t cols, char* out,
    uint8_t state,
) noexcept nogil:
    """Returns the row's state, given the one it had before these columns."""
    cdef Py_ssize_t v, count
    cdef vec x, mean, found = splat(0), largest = splat(0)
    cdef mask seen
    for v in range(vectors_in(cols)):
        x, mean = load(cells + v * LANES), load(means + v * LANES)
        seen = are_seen(x, load(sentinels + v * LANES))
        found = select(seen & equal(mean, mean), splat(1), found)
        largest = larger(magnitude(x), largest)
        count = min(cols - v * LANES, <Py_ssize_t>LANES)
        if single:
            store_first_f32(<float*>out + v * LANES, select(seen, x, mean), count)
        else:
            store_first(<double*>out + v * LANES, select(seen, x, mean), count)
    if any_lane(~are_finite(largest)):
        return INFINITE_ROW
    if state == EMPTY_ROW and any_lane(greater(found, splat(0))):
        return USABLE_ROW
    return state


cdef int fill_gaps(GapJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t r, c, d = job.table.cols, width = min(d, <Py_ssize_t>FILL_WIDTH), step = round_up(width, LANES)
    cdef Py_ssize_t depth = max(FILL_CELLS // step // LANES * LANES, 16), size = 4 if job.single else 8
    cdef CellReader reader = take_cell_reader(arena, d)
    cdef double* means = take_reals(arena, d + LANES)
    cdef double* cells = take_reals(arena, depth * step + STRIP)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_cell_reader(reader, job)
    memcpy(means, job.centering.mean_hi, d * sizeof(double))
    store(means + d, splat(NAN))
    memset(job.states + job.rows.start, EMPTY_ROW, job.rows.count)

    cdef Span cols, rows = first_block(job.rows, depth)
    cdef char* out
    cdef uint8_t* state
    while rows.count:
        cols = first_block(span(0, d), width)
        while cols.count:
            pack(&job.table, rows, cols, reader.unchanged, plain_panel(cells, step, False))
            c = cols.start
            for r in range(rows.count):
                out, state = job.out + ((rows.start + r) * d + c) * size, job.states + rows.start + r
                if job.single:
                    state[0] = _fill_line(
                        True, cells + r * step, reader.sentinels + c, means + c, cols.count, out, state[0]
                    )
                else:
                    state[0] = _fill_line(
                        False, cells + r * step, reader.sentinels + c, means + c, cols.count, out, state[0]
                    )
            cols = next_block(span(0, d), cols)
        rows = next_block(job.rows, rows)
    return OK
