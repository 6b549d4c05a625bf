# The moments of listed pairs of columns, each pair by two passes over the rows that have both.
#
# A pair is measured from its first such row, so nothing outside those rows can cost it a digit, and a column that is
# constant on them has no scatter at all. The whole table is one panel. An item's result is PAIR_LINES lines of
# `pair_count` numbers, then the columns' scales: `centering.scale`, or powers of two that keep the squares in range.

cdef enum:
    PAIR_HEADROOM = 300  # the exponent of a column's largest cell, so that pairs far below it do not underflow

cdef struct ColumnPanel:
    CellReader reader
    double* cells  # a line for each column, with NaN in its gaps, in rows of no weight and in its padding
    double* weights
    Py_ssize_t step


cdef bint _read_scaled_columns(ColumnPanel panel, const GapJob* job, const Table* table, double* scales) noexcept nogil:
    """Returns whether no cell is infinite."""
    cdef Py_ssize_t c, v, vectors = vectors_in(table.rows)
    cdef double* line
    cdef double size
    cdef vec x, largest
    cdef mask seen
    cdef Panel lines = plain_panel(panel.cells, panel.step, True)
    pack(table, span(0, table.rows), span(0, table.cols), panel.reader.unchanged, lines)
    for c in range(table.cols):
        line, largest = panel.cells + c * panel.step, splat(0)
        for v in range(vectors):
            x = load(line + v * LANES)
            seen = are_seen(x, splat(panel.reader.sentinels[c])) & greater(load(panel.weights + v * LANES), splat(0))
            x = select(seen, x, splat(NAN))
            store(line + v * LANES, x)
            largest = larger(magnitude(x), largest)
        size = lane_max(largest)
        if size == INFINITY:
            return False
        scales[c] = power_of_two(PAIR_HEADROOM - exponent_of(size))
        if job.centering.scale != NULL:
            scales[c] = job.centering.scale[c]
        for v in range(vectors):
            store(line + v * LANES, load(line + v * LANES) * splat(scales[c]))
    return True


cdef inline void _measure_pair(
    const double* first, const double* second, const double* weights, Py_ssize_t vectors, double* out, Py_ssize_t step
) noexcept nogil:
    """Leaves `out` at zero if no row has both."""
    cdef Py_ssize_t v, start = 0
    cdef vec x, y, w
    cdef mask both
    cdef uint64_t bits = 0
    while bits == 0:
        if start == vectors:
            return
        x = load(first + start * LANES) - load(second + start * LANES)
        bits = lane_bits(equal(x, x))
        start += bits == 0
    cdef Py_ssize_t pivot = start * LANES + lowest_bit(bits)
    cdef vec x_pivot = splat(first[pivot]), y_pivot = splat(second[pivot])
    cdef vec total = splat(0), x_sum = splat(0), y_sum = splat(0)
    for v in range(start, vectors):
        x, y = load(first + v * LANES) - x_pivot, load(second + v * LANES) - y_pivot
        both, w = equal(x, x) & equal(y, y), load(weights + v * LANES)
        total, x_sum, y_sum = total + masked(both, w), x_sum + masked(both, w * x), y_sum + masked(both, w * y)

    cdef double weight = lane_sum(total), x_offset = lane_sum(x_sum) / weight, y_offset = lane_sum(y_sum) / weight
    cdef vec cross = splat(0), x_squares = splat(0), y_squares = splat(0)
    for v in range(start, vectors):
        x = (load(first + v * LANES) - x_pivot) - splat(x_offset)
        y = (load(second + v * LANES) - y_pivot) - splat(y_offset)
        both, w = equal(x, x) & equal(y, y), load(weights + v * LANES)
        x, y = masked(both, x), masked(both, y)
        cross, x_squares, y_squares = cross + w * x * y, x_squares + w * x * x, y_squares + w * y * y
    out[PAIR_WEIGHT * step], out[PAIR_CROSS * step] = weight, lane_sum(cross)
    out[PAIR_SQUARES * step], out[(PAIR_SQUARES + 1) * step] = lane_sum(x_squares), lane_sum(y_squares)
    out[PAIR_PIVOTS * step], out[(PAIR_PIVOTS + 1) * step] = first[pivot], second[pivot]
    out[PAIR_OFFSETS * step], out[(PAIR_OFFSETS + 1) * step] = x_offset, y_offset


cdef int pair_moments(GapJob* job, Arena* arena) noexcept nogil:
    """An item that holds infinity or a bad weight gets the state INFINITE_ROW. A table is the one item."""
    cdef Py_ssize_t item, p, n = job.table.rows, d = job.table.cols, count = job.pair_count
    cdef ColumnPanel panel
    panel.reader, panel.step = take_cell_reader(arena, d), padded_line(n)
    panel.cells, panel.weights = take_reals(arena, d * panel.step + STRIP), take_reals(arena, panel.step)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_cell_reader(panel.reader, job)
    memset(panel.weights, 0, panel.step * sizeof(double))

    cdef Table table = job.table, weight_row
    cdef Column weights = job.weights
    cdef double* out
    for item in range(job.rows.start, job.rows.start + job.rows.count):
        out = job.sums + item * (PAIR_LINES * count + d)
        if job.stack != NULL:
            table = item_table(job.stack, job.first_item + item)
        if job.stack_weights != NULL:
            weight_row = item_table(job.stack_weights, job.first_item + item)
            weights = Column(weight_row.data, weight_row.col_stride, weight_row.kind)
        job.states[item] = INFINITE_ROW
        if not read_row_weights(weights, span(0, n), panel.weights):
            continue
        if n and not _read_scaled_columns(panel, job, &table, out + PAIR_LINES * count):
            continue
        job.states[item] = USABLE_ROW
        for p in range(count):
            _measure_pair(
                panel.cells + job.pairs[p] * panel.step, panel.cells + job.pairs[count + p] * panel.step,
                panel.weights, vectors_in(n), out + p, count,
            )
    return OK
