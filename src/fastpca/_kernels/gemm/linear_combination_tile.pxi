# The register tile of linear_combinations.pxi: sums[j, :] += sum over terms t of weights[j, t] * centred lines[t].
#
# The lines lie along the lanes and are read in place. Their last vector overlaps the one before it rather than
# reading past the end, and has a place of its own in the sums.

cdef enum:
    COMBINED_TERMS = 128 << SINGLE  # whose weights are held at a time
    WEIGHT_STEP = COMBINED_TERMS + 16
    UNROLLED_DEPTH = 8
    UNROLLED_COUNT = 2

cdef enum Reading:
    SHIFTED  # each line less a number
    UNROLLED  # likewise, with a load instruction for each line, whose steps the processor learns to prefetch
    CENTERED  # each position has a centring of its own
    CENTERED_HALF  # likewise, for elements of half the width

cdef struct Combinations:
    const char** lines
    const real* shifts
    const real* weights
    real* sums
    ShiftScale shift_scale
    Prefetcher* prefetcher
    Py_ssize_t depth, length, sums_step, read_ahead
    int reading
    bint accumulate


cdef inline vec _read_line(int reading, const Combinations* at, Py_ssize_t term, Py_ssize_t position) noexcept nogil:
    cdef int kind = HALF_NATIVE if reading == CENTERED_HALF else NATIVE
    cdef const char* source = at.lines[term] + position * kind_size(kind)
    if reading != UNROLLED and at.read_ahead:
        prefetch(source + at.read_ahead)
    if reading == SHIFTED or reading == UNROLLED:
        return load(source) - splat(at.shifts[term])
    return load_centered(source, kind, shifts_from(at.shift_scale, position))


cdef inline void _combine_tile(
    int reading, int count, int vectors, const Combinations* at, Py_ssize_t start
) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef vec values[STRIP_VECTORS]
    cdef vec weight
    cdef Py_ssize_t j, v, term = 0, last = min(start + (vectors - 1) * LANES, at.length - LANES)
    clear_tile(count, vectors, sums)
    while True:
        for v in range(vectors):
            values[v] = _read_line(reading, at, term, last if v == vectors - 1 else start + v * LANES)
        for j in range(count):
            weight = splat(at.weights[j * WEIGHT_STEP + term])
            for v in range(vectors):
                sums[j * vectors + v] = sums[j * vectors + v] + weight * values[v]
        term += 1
        if term == at.depth or (reading == UNROLLED and term == UNROLLED_DEPTH):
            break
    cdef real* target = at.sums + start
    for j in range(count):
        for v in range(vectors):
            weight = sums[j * vectors + v]
            store(target + v * LANES, weight + load(target + v * LANES) if at.accumulate else weight)
        target += at.sums_step


cdef inline void _combine_run(int reading, int count, const Combinations* combinations, Span run) noexcept nogil:
    cdef Combinations at = combinations[0]
    cdef Py_ssize_t start = run.start, stop = run.start + run.count
    while stop - start > 2 * LANES:
        if reading == SHIFTED:
            prefetch_next(at.prefetcher)
        _combine_tile(reading, count, 3, &at, start)
        start += STRIP
    if reading == SHIFTED and stop - start > LANES:
        _combine_tile(reading, count, 2, &at, start)
        return
    while start < stop:
        _combine_tile(reading, count, 1, &at, start)
        start += LANES


cdef inline void _combine_counted(int reading, int count, const Combinations* at, Span run) noexcept nogil:
    if count == 8 and TILE_ROWS >= 8:
        _combine_run(reading, 8, at, run)
    elif count == 7 and TILE_ROWS >= 7:
        _combine_run(reading, 7, at, run)
    elif count == 6 and TILE_ROWS >= 6:
        _combine_run(reading, 6, at, run)
    elif count == 5 and TILE_ROWS >= 5:
        _combine_run(reading, 5, at, run)
    elif count == 4 and TILE_ROWS >= 4:
        _combine_run(reading, 4, at, run)
    elif count == 3:
        _combine_run(reading, 3, at, run)
    elif count == 2:
        _combine_run(reading, 2, at, run)
    else:
        _combine_run(reading, 1, at, run)


cdef void _combine_tiles(int count, const Combinations* at, Span run) noexcept nogil:
    """Each branch is a copy of the loops with the reading and the tile's shape fixed."""
    if at.reading == SHIFTED:
        _combine_counted(SHIFTED, count, at, run)
    elif at.reading == UNROLLED:
        _combine_counted(UNROLLED, 1 if count == 1 else UNROLLED_COUNT, at, run)
    elif at.reading == CENTERED:
        _combine_counted(CENTERED, count, at, run)
    else:
        _combine_counted(CENTERED_HALF, count, at, run)


cdef void add_combinations(const Combinations* combinations, Py_ssize_t count) noexcept nogil:
    """If the combinations need several tiles, these take turns on a strip of the lines while it is in L1."""
    cdef Combinations at = combinations[0]
    cdef Py_ssize_t j_block, j, height = even_share(count, TILE_ROWS, 1)
    cdef Span whole = span(0, at.length), run = first_block(whole, STRIP if count > height else whole.count)
    while run.count:
        for j_block in range(ceil_div(count, height)):
            j = j_block * height
            at.weights, at.sums = combinations.weights + j * WEIGHT_STEP, combinations.sums + j * at.sums_step
            _combine_tiles(min(height, count - j), &at, run)
        run = next_block(whole, run)
