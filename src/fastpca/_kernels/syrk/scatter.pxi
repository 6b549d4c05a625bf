# Fused centering and covariance: the weight, mean and scatter of some rows, in one pass over them.
#
#     scatter = sum w (x - shift)(x - shift).T - sums @ sums.T / weight,    sums = sum w (x - shift)
#
# The shift moves to the running mean whenever the weight has grown REGROWTH-fold, so the subtraction cancels
# at most that factor, whatever the mean, the outliers or the order of rows. Chan, Golub and LeVeque,
# "Algorithms for computing the sample variance" (1983), give the error analysis of shifted sums.

cdef enum:
    REGROWTH = 4
    BLANK_ORDER = COLUMN_MAJOR_ORDER  # a larger scatter is not cleared first, and is passed over as seldom as possible
    DIAGONAL_DEPTH_BYTES = 96 * 1024  # with no tiles to feed, a panel only has to stay in L2

cdef struct Accumulation:
    const Table* table
    Band bands[2]
    int band_count
    Output out
    bint diagonal
    double weight


cdef inline Band* _right(Accumulation* state) noexcept nogil:
    return &state.bands[state.band_count - 1]


cdef void _add_sums_product(Accumulation* state, double sign) noexcept nogil:
    """scatter += sign * sums @ sums.T / weight"""
    cdef const double* left = state.bands[0].sums
    cdef const double* right = _right(state).sums
    cdef Output out = state.out
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double offset, gain = sign / state.weight
    if out.rows > BLANK_ORDER and not state.diagonal and sums_are_negligible(&state.bands[0], state.weight):
        if sums_are_negligible(_right(state), state.weight):
            return
    if state.diagonal:
        for i in range(out.rows):
            out.data[i] += left[i] * gain * left[i]
        return
    for i in range(out.rows):
        offset = left[i] * gain
        row = out.data + i * out.row_step
        # From a multiple of LANES, so that a small matrix is whole vectors; below the diagonal does not count.
        for j in range(i // LANES * LANES if out.triangle else 0, out.cols):
            row[j] += offset * right[j]


cdef void _rescale_scatter(Accumulation* state, int band) noexcept nogil:
    cdef const double* factors = state.bands[band].factors
    cdef Output out = state.out
    cdef Py_ssize_t i, j
    for i in range(out.rows):
        for j in range(i if out.triangle else 0, i + 1 if state.diagonal else out.cols):
            if band == 0:
                out.data[i * out.row_step + j] *= factors[i]
            if band == state.band_count - 1:
                out.data[i * out.row_step + j] *= factors[j]


cdef int _load_block(Accumulation* state, Span rows, const real* roots, real factor) noexcept nogil:
    cdef int band
    cdef bint changed
    for band in range(state.band_count):
        changed = True
        while changed:
            load_band(&state.bands[band], state.table, rows, roots, factor)
            if in_safe_range(&state.bands[band]):
                break
            if rescale_band(&state.bands[band], &changed) != OK:
                return NOT_FINITE
            if not state.out.blank:
                _rescale_scatter(state, band)
    return OK


cdef void _add_squares(const Band* band, Py_ssize_t rows, double gain, double* squares) noexcept nogil:
    cdef Py_ssize_t col_block, col, r, c
    cdef vec total, value
    cdef real spilled[LANES]
    cdef const real* line
    for col_block in range(ceil_div(band.cols.count, LANES)):
        col = col_block * LANES
        line = panel_at(&band.panel, col)
        total = splat(0)
        for r in range(rows):
            value = load(line + r * band.panel.line_step)
            total = total + value * value
        store(spilled, total)
        for c in range(min(<Py_ssize_t>LANES, band.cols.count - col)):
            squares[col + c] += gain * spilled[c]


cdef double _load_weights(Column weights, Span rows, real* roots) noexcept nogil:
    """Fill `roots` and return the block's weight: NaN or infinity if a weight is not allowed."""
    cdef real high = 0, low = 0, scale = 1
    cdef ShiftScale shift_scale
    cdef Py_ssize_t r_block, r
    cdef vec total = splat(0), weight
    shift_scale.high, shift_scale.low, shift_scale.scale = &high, &low, &scale
    copy_column(weights, rows, shift_scale, plain_panel(roots, 0, True))
    for r_block in range(ceil_div(rows.count, LANES)):
        r = r_block * LANES
        weight = load(roots + r)
        store(roots + r, lane_sqrt(weight))
        total = total + (weight + load(roots + r) * splat(0))  # the root of a negative weight is NaN
    return lane_sum(total)


cdef inline Py_ssize_t _heaviest(const real* roots, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t r, best = 0
    if roots == NULL:
        return 0
    for r in range(count):
        if roots[r] > roots[best]:
            best = r
    return best


cdef void _start(Accumulation* state, const ScatterJob* job) noexcept nogil:
    cdef Py_ssize_t d = job.moments.d
    state.table = &job.table
    state.weight = 0
    state.diagonal = job.moments.diagonal
    # A row step of 0 lays the diagonal out as one row.
    state.out.row_step = 0 if state.diagonal else d
    state.out.data = job.moments.scatter + job.left.start * state.out.row_step + job.right.start
    state.out.rows = job.left.count
    state.out.cols = job.right.count
    state.out.triangle = state.band_count == 1
    state.out.blank = d > BLANK_ORDER and not state.diagonal
    if not state.out.blank:
        memset(state.out.data, 0, (job.left.count if state.diagonal else d * d) * sizeof(double))
    elif state.out.triangle:
        clear_left_of_diagonal(job.moments.scatter, d, job.left)


cdef int _add_block(
    Accumulation* state, Span rows, const real* roots, double weight, real factor, bint recenter
) noexcept nogil:
    cdef int band
    if state.weight == 0:
        for band in range(state.band_count):
            start_band(&state.bands[band], state.table, rows.start + _heaviest(roots, rows.count))
    if _load_block(state, rows, roots, factor) != OK:
        return NOT_FINITE
    if recenter and (state.weight > 0 or rows.count > REGROWTH or state.out.blank):
        if state.weight > 0:
            _add_sums_product(state, -1)
        for band in range(state.band_count):
            move_shift(&state.bands[band], state.table, state.weight, weight, 1.0 / factor)
        if state.weight > 0:
            _add_sums_product(state, 1)
        if _load_block(state, rows, roots, factor) != OK:
            return NOT_FINITE
    for band in range(state.band_count):
        keep_block(&state.bands[band], 1.0 / factor)
    state.weight += weight
    return OK


cdef int _single_row(const ScatterJob* job) noexcept nogil:
    """One row is its own mean, and has no scatter."""
    cdef MomentsView moments = job.moments
    cdef Py_ssize_t c
    cdef Column column
    cdef const char* source
    cdef bint finite = True
    for c in range(moments.d):
        column = column_of(&job.table, c)
        source = column.data + job.rows.start * column.stride
        moments.mean_hi[c] = element(source, column.kind)
        moments.mean_lo[c] = element_minus(source, column.kind, moments.mean_hi[c])
        moments.scale[c], moments.rounded[c] = 1, is_rounded(column.kind)
        finite &= isfinite(moments.mean_hi[c]) != 0
    memset(moments.scatter, 0, (moments.d if moments.diagonal else moments.d * moments.d) * sizeof(double))
    moments.weight[0] = 1
    return OK if finite else NOT_FINITE


cdef inline ScatterMethod _choose_method(const ScatterJob* job) noexcept nogil:
    if job.moments.diagonal or job.left.count < job.table.cols:
        return BY_ROWS
    if job.weights.data == NULL and has_short_rows(&job.table):
        return BY_ROTATIONS
    if job.table.cols <= COLUMN_MAJOR_ORDER and job.rows.count >= 4 * LANES and not read_by_rows(&job.table):
        return BY_COLUMNS
    return BY_ROWS


cdef void _record_errors(
    ErrorMeter* meter, const Accumulation* state, ScatterMethod method, Span rows, const real* roots, real factor
) noexcept nogil:
    cdef const Band* band = &state.bands[0]
    cdef Terms terms = Terms(state.table, rows, band.cols.start, band.shift_scale, False, roots, band.block_extent)
    if method == BY_ROWS:
        record_errors(meter, &state.out, &terms, &band.panel, rows.count, factor)
    else:
        record_errors(
            meter, &state.out, &terms, NULL,
            ceil_div(rows.count, LANES if method == BY_COLUMNS else rows_in_a_vector(state.table)), factor,
        )


cdef int scatter(ScatterJob* job, Arena* arena) noexcept nogil:
    """Blocks of the same rows choose the same shifts and scales, so threads can share out one scatter."""
    if job.rows.count == 1 and job.weights.data == NULL and job.left.count == job.table.cols:
        return NEEDS_WORKSPACE if exhausted(arena) else _single_row(job)
    cdef Accumulation state
    cdef Py_ssize_t depth = SYRK_DEPTH
    cdef ScatterMethod method = _choose_method(job)
    if method == BY_COLUMNS:
        depth = column_major_depth(job.table.cols)
    elif method == BY_ROTATIONS:
        # Each lane sums no more terms than usual; in float32 fewer, to make up for fewer dithered blocks.
        depth *= min(max(rows_in_a_vector(&job.table) >> SINGLE, 1), 4)
    elif job.moments.diagonal:
        depth = min(max(<Py_ssize_t>(DIAGONAL_DEPTH_BYTES // sizeof(real)) // job.left.count, 16), depth)
    depth = max(min(depth, job.rows.count), 1)
    state.band_count = 1 if job.left.start == job.right.start else 2
    take_band(&state.bands[0], arena, job.left, depth, method)
    if state.band_count == 2:
        take_band(&state.bands[1], arena, job.right, depth, method)
    cdef real* roots = take_reals(arena, depth) if job.weights.data != NULL else NULL
    cdef ErrorMeter meter = take_meter(arena, job.errors, job.table.cols, job.left, state.band_count == 1)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    _start(&state, job)

    cdef Span rows, following = first_block(job.rows, depth)
    cdef double weight, gain, centered_weight = 0
    cdef real factor
    cdef bint recenter
    cdef Prefetcher prefetcher
    while following.count:
        rows = following
        following = next_block(job.rows, rows)
        weight = rows.count if roots == NULL else _load_weights(job.weights, rows, roots)
        if weight == 0:
            continue
        recenter = state.weight + weight > REGROWTH * centered_weight
        factor = dither(job.first_term + rows.start) if SINGLE else 1
        if not isfinite(state.weight + weight) or _add_block(&state, rows, roots, weight, factor, recenter) != OK:
            return NOT_FINITE
        if recenter:
            centered_weight = state.weight
        gain = 1 / (<double>factor * factor)
        note_diagonal(&meter, &state.out)
        if state.diagonal:
            _add_squares(&state.bands[0], rows.count, gain, state.out.data)
        elif method == BY_ROTATIONS:
            add_rotated_sums(state.bands[0].rotated_sums, gain, &state.out)
        elif method == BY_COLUMNS:
            prefetcher = plan_prefetch(&job.table, following, job.right, column_major_steps(job.table.cols, rows.count))
            syrk_column_major(&state.bands[0].panel, rows.count, gain, &state.out, &prefetcher)
        else:
            prefetcher = plan_prefetch(&job.table, following, job.right, syrk_steps(&state.out, rows.count))
            syrk_panels(REALS, &state.bands[0].panel, &_right(&state).panel, rows.count, gain, &state.out, &prefetcher)
            state.out.blank = False
        if SINGLE and meter.errors != NULL:
            _record_errors(&meter, &state, method, rows, roots, factor)

    if state.weight > 0:
        _add_sums_product(&state, -1)
    if state.weight > 0 and state.out.triangle:
        write_means(&state.bands[0], &job.table, state.weight, &job.moments)
    if job.right.start == 0:
        job.moments.weight[0] = state.weight
    return OK
