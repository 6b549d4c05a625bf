# Each cell's part of its row's distances along and off some axes:
# ((gains * scores) @ axes) ** 2 and (residual_gain * (centred row - scores @ axes)) ** 2.
#
# Both products share the loads of the axes, and go from the registers straight to the result, which is twice the size
# of the table.

cdef enum:
    CELL_ROWS = 2  # with three vectors and two products, 12 sums
    CELL_HEIGHT = 16  # rows that are centred at a time

# Some rows and columns: their centred cells, the same columns of the axes, and where their results go.
cdef struct CellTile:
    const real* cells
    const real* axes
    const real* scores
    const real* scaled  # the scores times the gains
    Py_ssize_t step, width, place


cdef inline void _store_squares(const ContributionJob* job, Py_ssize_t place, vec x, Py_ssize_t count) noexcept nogil:
    if job.single_out and not SINGLE:
        store_first_f32(<float*>job.out + place, x * x, min(count, <Py_ssize_t>LANES))
    elif count >= LANES:
        store(<real*>job.out + place, x * x)
    else:
        store_first(<real*>job.out + place, x * x, count)


cdef inline void _cell_tile(
    const ContributionJob* job, const CellTile* tile, Py_ssize_t col, int rows, int vectors
) noexcept nogil:
    cdef vec[3 * CELL_ROWS] along, kept
    cdef vec axis, off, gain = splat(<real>job.residual_gain)
    cdef Py_ssize_t term, place, c, k = job.axes.rows, d = job.table.cols
    cdef int i, j
    clear_tile(rows, vectors, along)
    clear_tile(rows, vectors, kept)
    for term in range(k):
        for j in range(vectors):
            axis = load(tile.axes + term * tile.step + col + j * LANES)
            for i in range(rows):
                along[i * vectors + j] = along[i * vectors + j] + splat(tile.scaled[i * k + term]) * axis
                kept[i * vectors + j] = kept[i * vectors + j] + splat(tile.scores[i * k + term]) * axis
    for i in range(rows):
        for j in range(vectors):
            c = col + j * LANES
            off, place = load(tile.cells + i * tile.step + c) - kept[i * vectors + j], tile.place + 2 * i * d + c
            _store_squares(job, place, along[i * vectors + j], tile.width - c)
            _store_squares(job, place + d, off * gain, tile.width - c)


cdef inline void _cell_rows(const ContributionJob* job, const CellTile* tile, int rows) noexcept nogil:
    cdef Py_ssize_t col = 0
    while col + 2 * LANES < tile.width:
        _cell_tile(job, tile, col, rows, 3)
        col += 3 * LANES
    while col < tile.width:
        _cell_tile(job, tile, col, rows, 1)
        col += LANES


cdef int contributions(ContributionJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t r, term, first, k = job.axes.rows, width = min(job.table.cols, <Py_ssize_t>STAGE)
    cdef Py_ssize_t step = round_up(width, LANES)
    cdef ShiftScale shift_scale = take_shift_scale(arena, width)
    cdef Panel cells = plain_panel(take_reals(arena, CELL_HEIGHT * step), step, False)
    cdef Panel axes = plain_panel(take_reals(arena, round_up(k, LANES) * step), step, False)
    cdef real* scaled = take_reals(arena, job.rows.count * k)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef const real* scores = <const real*>job.scores
    for r in range(job.rows.count):
        for term in range(k):
            scaled[r * k + term] = scores[r * k + term] * <real>job.gains[term]
    cdef Centering none = no_centering()
    cdef Span rows, cols = first_block(span(0, job.table.cols), width)
    cdef CellTile tile
    while cols.count:
        fill_shift_scale(shift_scale, &job.axes, &none, cols)
        pack(&job.axes, span(0, k), cols, shift_scale, axes)
        fill_shift_scale(shift_scale, &job.table, &job.centering, cols)
        rows = first_block(job.rows, CELL_HEIGHT)
        while rows.count:
            pack(&job.table, rows, cols, shift_scale, cells)
            r = 0
            while r < rows.count:
                first = (rows.start + r - job.rows.start) * k
                tile = CellTile(
                    cells.data + r * step, axes.data, scores + first, scaled + first, step, cols.count,
                    2 * (rows.start + r) * job.table.cols + cols.start,
                )
                if r + CELL_ROWS <= rows.count:
                    _cell_rows(job, &tile, CELL_ROWS)
                    r += CELL_ROWS
                else:
                    _cell_rows(job, &tile, 1)
                    r += 1
            rows = next_block(job.rows, rows)
        cols = next_block(span(0, job.table.cols), cols)
    return OK
