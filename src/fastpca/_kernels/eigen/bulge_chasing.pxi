# Reducing a symmetric band matrix to tridiagonal form by chasing bulges (Lang, 1993).
#
# Sweep s reflects the BAND columns before the diagonal of the s-th row from the end, which fills the block to their
# left. Each further step clears the last row of that bulge by a reflection of the next BAND columns up. A step needs
# only that the sweep before is one step ahead, so tiles of sweeps and steps run side by side, in waves.

cdef enum:
    BAND_STEP = 3 * BAND  # a row holds the bulge, the band, and the mirror image of the band
    BAND_VECTORS = BAND // LANES
    ROWS_BEFORE = 2 * BAND  # zeros, so that the last step of a sweep is like the others
    WAVE_TILE = 2 * CHASED_SWEEPS

cdef struct Chase:
    Py_ssize_t order, blocks
    double* entries
    double* reflectors  # in blocks, as `BackJob.chased` describes
    Py_ssize_t* ends  # of the blocks of each step
    Py_ssize_t wave, first_tile


cdef void take_chase(Chase* chase, Arena* arena, Py_ssize_t order) noexcept nogil:
    chase.entries = take_doubles(arena, (order + ROWS_BEFORE + 1) * (BAND_STEP + 1))
    chase.ends = <Py_ssize_t*>take(arena, chased_steps(order, 0) * sizeof(Py_ssize_t))
    chase.reflectors = take_doubles(arena, chased_groups(order, 0) * (order // (2 * BAND) + 2) * CHASED_BLOCK)


cdef void start_chase(Chase* chase, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t step
    memset(chase.entries, 0, (order + ROWS_BEFORE + 1) * (BAND_STEP + 1) * sizeof(double))
    chase.order, chase.blocks = order, 0
    for step in range(chased_steps(order, 0)):
        chase.blocks += chased_groups(order, step)
        chase.ends[step] = chase.blocks


cdef inline double* band_entry(const Chase* chase, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return chase.entries + (i + ROWS_BEFORE) * BAND_STEP + (j + ROWS_BEFORE)


cdef void set_band_row(Chase* chase, Py_ssize_t i, const double* row) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(max(i - BAND, 0), i + 1):
        band_entry(chase, i, j)[0] = row[j]
        if j > i - BAND:
            band_entry(chase, j, i)[0] = row[j]


cdef inline vec _band_dot(const vec* a, const vec* b) noexcept nogil:
    cdef vec total = a[0] * b[0]
    cdef int c
    for c in range(1, BAND_VECTORS):
        total = total + a[c] * b[c]
    return splat(lane_sum(total))


cdef inline void _combine_band_rows(const double* block, const double* weights, double tau, vec* sums) noexcept nogil:
    """sums = tau * weights @ block."""
    cdef vec odd_sums[BAND_VECTORS]
    cdef int r, c
    for c in range(BAND_VECTORS):
        sums[c] = odd_sums[c] = splat(0)
    for r in range(BAND - 2, -1, -2):
        for c in range(BAND_VECTORS):
            odd_sums[c] = odd_sums[c] + splat(weights[r + 1]) * load(block + (r + 1) * BAND_STEP + c * LANES)
            sums[c] = sums[c] + splat(weights[r]) * load(block + r * BAND_STEP + c * LANES)
    for c in range(BAND_VECTORS):
        sums[c] = (sums[c] + odd_sums[c]) * splat(tau)


cdef inline double _clear_band_row(vec* v, double* row) noexcept nogil:
    """Turn the entries `v` into a reflector that ends in 1, and store what it leaves of them. Returns its tau."""
    cdef mask before_last = first_lanes(LANES - 1)
    cdef double last = lane_sum(masked(~before_last, v[BAND_VECTORS - 1]))
    v[BAND_VECTORS - 1] = masked(before_last, v[BAND_VECTORS - 1])
    cdef double length = reflector_length(first_lane(_band_dot(v, v)), last)
    cdef vec scale = splat(1 / (last + length) if length else 0)
    cdef int c
    for c in range(BAND_VECTORS):
        v[c] = v[c] * scale
        store(row + c * LANES, splat(0))
    v[BAND_VECTORS - 1] = select(before_last, v[BAND_VECTORS - 1], splat(1))
    row[BAND - 1] = -length if length else last
    return (last + length) / length if length else 0


cdef inline double _move_bulge(double* block, const double* previous, double previous_tau, vec* v) noexcept nogil:
    """Reflect the block's rows by the previous reflector, and its columns by a new one. Returns the tau of that."""
    cdef vec sums[BAND_VECTORS]
    cdef vec entries[BAND_VECTORS]
    cdef vec scaled[BAND_VECTORS]
    cdef vec multiple
    cdef int r, c
    _combine_band_rows(block, previous, previous_tau, sums)
    for c in range(BAND_VECTORS):
        v[c] = load(block + (BAND - 1) * BAND_STEP + c * LANES) - sums[c]
    cdef double tau = _clear_band_row(v, block + (BAND - 1) * BAND_STEP)
    for c in range(BAND_VECTORS):
        scaled[c] = v[c] * splat(tau)
    for r in range(BAND - 1):
        for c in range(BAND_VECTORS):
            entries[c] = load(block + r * BAND_STEP + c * LANES) - splat(previous[r]) * sums[c]
        multiple = _band_dot(entries, scaled)
        for c in range(BAND_VECTORS):
            store(block + r * BAND_STEP + c * LANES, entries[c] - multiple * v[c])
    return tau


cdef inline void _reflect_diagonal_block(double* block, const vec* v, const double* stored, double tau) noexcept nogil:
    cdef vec w[BAND_VECTORS]
    cdef double update[BAND]
    cdef double* row
    cdef int r, c
    _combine_band_rows(block, stored, tau, w)
    cdef vec along = _band_dot(w, v) * splat(0.5 * tau)
    for c in range(BAND_VECTORS):
        w[c] = w[c] - along * v[c]
        store(update + c * LANES, w[c])
    for r in range(BAND):
        for c in range(BAND_VECTORS):
            row = block + r * BAND_STEP + c * LANES
            store(row, load(row) - splat(stored[r]) * w[c] - splat(update[r]) * v[c])


cdef inline double* _chased_block(const Chase* chase, Py_ssize_t sweep, Py_ssize_t step) noexcept nogil:
    return chase.reflectors + (chase.ends[step] - 1 - sweep // CHASED_SWEEPS) * CHASED_BLOCK


cdef void _chase_step(const Chase* chase, Py_ssize_t sweep, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t r, c, a = sweep % CHASED_SWEEPS, first = chase.order - 1 - sweep - (step + 1) * BAND
    cdef double* block = _chased_block(chase, sweep, step)
    cdef double* reflector = block + a * BAND
    cdef double* factors = block + CHASED_SWEEPS * BAND + a * CHASED_SWEEPS
    cdef double* diagonal = band_entry(chase, first, first)
    cdef double* below = diagonal + BAND * BAND_STEP
    cdef vec v[BAND_VECTORS]
    cdef const double* previous
    cdef vec total
    cdef double tau
    for r in range(1, BAND):
        diagonal[r] = diagonal[r * BAND_STEP]  # this column is new to the block, so its mirror image is stale
    if step:
        previous = _chased_block(chase, sweep, step - 1)
        tau = _move_bulge(below, previous + a * BAND, (previous + (factors - block))[a], v)
    else:
        for c in range(BAND_VECTORS):
            v[c] = load(below + c * LANES)
        tau = _clear_band_row(v, below)
    for c in range(BAND_VECTORS):
        store(reflector + c * LANES, v[c])
    factors[a] = tau
    _reflect_diagonal_block(diagonal, v, reflector, tau)
    for r in range(a):
        total = splat(0)
        for c in range(BAND_VECTORS):
            total = total + masked(~first_lanes(a - r - c * LANES), v[c] * load(block + r * BAND + c * LANES - (a - r)))
        factors[r] = lane_sum(total)


cdef int _chase_tile(void* argument, Py_ssize_t task) noexcept nogil:
    """Step k of sweep s is due at the time s + k."""
    cdef const Chase* chase = <Chase*>argument
    cdef Py_ssize_t sweep, step, due, index = chase.first_tile + task
    cdef Py_ssize_t sweeps = chased_groups(chase.order, 0) * CHASED_SWEEPS
    for sweep in range(index * WAVE_TILE, min((index + 1) * WAVE_TILE, sweeps)):
        due = (chase.wave - index) * WAVE_TILE - sweep
        for step in range(max(due, 0), min(due + WAVE_TILE, chased_steps(chase.order, sweep // CHASED_SWEEPS))):
            _chase_step(chase, sweep, step)
    return OK


cdef void chase_bulges(Chase* chase, Tridiagonal* work, const Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, steps, tiles = ceil_div(chased_groups(chase.order, 0) * CHASED_SWEEPS, WAVE_TILE)
    chase.wave = chase.first_tile = 0
    while chase.first_tile < tiles:
        share_out(arena, _chase_tile, chase, min(chase.wave // 2 + 1, tiles) - chase.first_tile)
        chase.wave += 1
        steps = chased_steps(chase.order, chase.first_tile * WAVE_TILE // CHASED_SWEEPS)
        if (chase.wave - 2 * chase.first_tile - 1) * WAVE_TILE + 1 >= steps:
            chase.first_tile += 1
    for i in range(chase.order):
        work.diagonal[i] = band_entry(chase, i, i)[0]
        if i:
            work.off_diagonal[i - 1] = band_entry(chase, i, i - 1)[0]
