# The census: each column's number of cells, and their weight, mean and standard deviation.
#
# A block is measured from its largest cell, in units of its range, so a constant column gets its exact value and no
# square overflows. Blocks merge as in Chan, Golub and LeVeque, "Algorithms for computing the sample variance" (1983).

cdef enum:
    CENSUS_DEPTH = 128  # rows; a strip of them stays in L1
    CENSUS_WIDTH = 10 * STRIP

cdef struct CellMoments:
    vec cells, weight, mean_hi, mean_lo, deviation


cdef inline CellMoments _load_cell_moments(const double* column, Py_ssize_t step) noexcept nogil:
    return CellMoments(
        load(column + CENSUS_CELLS * step), load(column + CENSUS_WEIGHT * step), load(column + CENSUS_MEAN_HI * step),
        load(column + CENSUS_MEAN_LO * step), load(column + CENSUS_DEVIATION * step),
    )


cdef inline void _merge_cell_moments(double* column, Py_ssize_t step, CellMoments new) noexcept nogil:
    cdef CellMoments old = _load_cell_moments(column, step)
    cdef vec weight = old.weight + new.weight
    cdef mask any_old = greater(old.weight, splat(0)), any_new = greater(new.weight, splat(0))
    cdef vec old_share = masked(any_old, old.weight / weight), new_share = masked(any_new, new.weight / weight)
    cdef vec apart = masked(any_old & any_new, (new.mean_hi - old.mean_hi) + (new.mean_lo - old.mean_lo))

    # The heavier mean moves, so that the rounding of a long step is scaled down with it.
    cdef mask from_new = greater(new.weight, old.weight)
    cdef vec high = select(from_new, new.mean_hi, old.mean_hi)
    cdef vec low = select(from_new, new.mean_lo - apart * old_share, old.mean_lo + apart * new_share)
    cdef vec mean = high + low, part = mean - high
    store(column + CENSUS_MEAN_HI * step, mean)
    store(column + CENSUS_MEAN_LO * step, (high - (mean - part)) + (low - part))

    cdef vec unit = binade(larger(larger(old.deviation, new.deviation), larger(magnitude(apart), splat(1e-300))))
    cdef vec scale = splat(1) / unit, a = old.deviation * scale, b = new.deviation * scale, c = apart * scale
    cdef vec variance = old_share * a * a + new_share * (b * b + old_share * c * c)
    store(column + CENSUS_DEVIATION * step, lane_sqrt(variance) * unit)
    store(column + CENSUS_CELLS * step, old.cells + new.cells)
    store(column + CENSUS_WEIGHT * step, weight)


cdef void merge_census(double* target, const double* source, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t v, step = padded_line(d)
    for v in range(EMPTY_ROWS + 1):
        target[v] += source[v]
    for v in range(vectors_in(d)):
        _merge_cell_moments(target + v * LANES, step, _load_cell_moments(source + v * LANES, step))


cdef inline bint _count_strip(
    int vectors, double* strip, Py_ssize_t rows, const double* weights, const double* sentinels, double* column,
    Py_ssize_t step,
) noexcept nogil:
    """Merge a strip into the census, and leave NaN in its gaps. Returns whether its ranges are finite."""
    cdef vec cells[STRIP_VECTORS]
    cdef vec weight[STRIP_VECTORS]
    cdef vec top[STRIP_VECTORS]
    cdef vec bottom[STRIP_VECTORS]
    cdef vec scale[STRIP_VECTORS]
    cdef vec mean[STRIP_VECTORS]
    cdef vec squares[STRIP_VECTORS]
    cdef vec x, unit
    cdef mask seen
    cdef Py_ssize_t r, v
    for v in range(vectors):
        cells[v] = weight[v] = mean[v] = squares[v] = splat(0)
        top[v], bottom[v] = splat(-INFINITY), splat(INFINITY)
    for r in range(rows):
        if weights[r] == 0:
            for v in range(vectors):
                store(strip + r * STRIP + v * LANES, splat(NAN))
            continue
        for v in range(vectors):
            x = load(strip + r * STRIP + v * LANES)
            seen = are_seen(x, load(sentinels + v * LANES))
            x = select(seen, x, splat(NAN))
            store(strip + r * STRIP + v * LANES, x)
            cells[v] = cells[v] + flag(seen)
            weight[v] = weight[v] + masked(seen, splat(weights[r]))
            top[v], bottom[v] = larger(x, top[v]), smaller(x, bottom[v])  # these pass over NaN in their first place
    for v in range(vectors):
        seen = greater(cells[v], splat(0))
        top[v], unit = masked(seen, top[v]), masked(seen, top[v] - bottom[v])
        if any_lane(~are_finite(unit)):
            return False
        scale[v] = splat(1) / binade(larger(unit, splat(1e-300)))
    for r in range(rows):
        for v in range(vectors):
            x = load(strip + r * STRIP + v * LANES)
            mean[v] = mean[v] + splat(weights[r]) * masked(equal(x, x), (x - top[v]) * scale[v])
    for v in range(vectors):
        mean[v] = masked(greater(cells[v], splat(0)), mean[v] / weight[v])
    for r in range(rows):
        for v in range(vectors):
            x = load(strip + r * STRIP + v * LANES)
            x = masked(equal(x, x), (x - top[v]) * scale[v] - mean[v])
            squares[v] = squares[v] + splat(weights[r]) * x * x
    for v in range(vectors):
        x = masked(greater(cells[v], splat(0)), lane_sqrt(squares[v] / weight[v]) / scale[v])
        _merge_cell_moments(column + v * LANES, step, CellMoments(cells[v], weight[v], top[v], mean[v] / scale[v], x))
    return True


cdef bint _count_any_strip(
    Py_ssize_t cols, double* strip, Py_ssize_t rows, const double* weights, const double* sentinels, double* column,
    Py_ssize_t step,
) noexcept nogil:
    if cols > 2 * LANES:
        return _count_strip(3, strip, rows, weights, sentinels, column, step)
    if cols > LANES:
        return _count_strip(2, strip, rows, weights, sentinels, column, step)
    return _count_strip(1, strip, rows, weights, sentinels, column, step)


cdef inline bint _has_a_cell(const Panel* panel, Py_ssize_t row, Py_ssize_t cols) noexcept nogil:
    cdef Py_ssize_t v
    cdef vec x
    for v in range(vectors_in(cols)):
        x = load(panel_at(panel, v * LANES) + row * STRIP)
        if any_lane(equal(x, x) & first_lanes(cols - v * LANES)):
            return True
    return False


cdef int take_census(GapJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t r, s, c, d = job.table.cols, step = padded_line(d), width = min(d, <Py_ssize_t>CENSUS_WIDTH)
    cdef CellReader reader = take_cell_reader(arena, d)
    cdef double* cells = take_reals(arena, CENSUS_DEPTH * round_up(width, STRIP) + STRIP)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_cell_reader(reader, job)

    cdef double weights[CENSUS_DEPTH]
    cdef uint8_t states[CENSUS_DEPTH]
    cdef Panel panel = strip_panel(cells, CENSUS_DEPTH, STRIP, False)
    cdef Span cols, rows = first_block(job.rows, CENSUS_DEPTH)
    cdef double weight
    while rows.count:
        if not read_row_weights(job.weights, rows, weights):
            return NOT_FINITE
        memset(states, EMPTY_ROW, rows.count)
        cols = first_block(span(0, d), width)
        while cols.count:
            pack(&job.table, rows, cols, reader.unchanged, panel)
            for s in range(ceil_div(cols.count, STRIP)):
                c = cols.start + s * STRIP
                if not _count_any_strip(
                    d - c, panel_at(&panel, s * STRIP), rows.count, weights, reader.sentinels + c, job.sums + c, step
                ):
                    return NOT_FINITE
            for r in range(rows.count):
                if states[r] == EMPTY_ROW and _has_a_cell(&panel, r, cols.count):
                    states[r] = USABLE_ROW
            cols = next_block(span(0, d), cols)
        weight = 0
        for r in range(rows.count):
            if states[r] == USABLE_ROW:
                job.sums[<int>COUNTED_ROWS] += 1
                weight += weights[r]
            elif weights[r] > 0:
                job.sums[<int>EMPTY_ROWS] += 1
        job.sums[<int>COUNTED_WEIGHT] += weight
        if job.states != NULL:
            memcpy(job.states + rows.start, states, rows.count)
        rows = next_block(job.rows, rows)
    return OK
