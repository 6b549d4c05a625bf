# The E-step from the precision matrix P. For a centred row y with zeros in its gaps m, those have
#
#     covariance inv(P[m, m])    and    mean -inv(P[m, m]) @ (P @ y)[m].
#
# The sums are the scatter of the completed rows plus those covariances, of order d + 1, and then a line of totals. The
# squared residuals, y @ P @ y, are summed only if there is a `root`, which P needs if it is ill-conditioned. With
# `out`, gaps are written there and nothing is summed. Marked columns are those in use.

cdef struct PrecisionStep:
    const GapJob* job
    RowPanel panel
    Patterns patterns
    LaneMatrix matrix
    LeastSquares careful
    int32_t* lists  # d for each lane: the columns of its gaps
    vec* given
    vec* means
    double* whitened  # rows of the panel times the root


cdef inline void _complete_cell(PrecisionStep* state, Py_ssize_t row, Py_ssize_t c, double y) noexcept nogil:
    if state.job.out == NULL:
        state.panel.cells[row * state.panel.step + c] = y
    else:
        write_gap(&state.panel, state.job, row, c, y)


cdef void _gather_precisions(PrecisionStep* state, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Lanes with fewer gaps than the most are padded with the identity."""
    cdef Py_ssize_t lane, i, j, own, m = 0, least = state.panel.d, step = state.panel.step
    cdef const int32_t* gaps
    cdef const double* line
    cdef double* entries
    for lane in range(count):
        m, least = max(m, state.panel.gap_counts[rows[lane]]), min(least, state.panel.gap_counts[rows[lane]])
    state.matrix.m = m
    for i in range(least if count == LANES else 0, m):
        for j in range(i):
            state.matrix.entries[i * m + j] = splat(0)
        state.matrix.entries[i * m + i] = splat(1)
    for lane in range(count):
        gaps, entries = state.lists + lane * state.panel.d, lane_entries(&state.matrix, lane)
        own = list_columns(&state.panel, rows[lane], False, state.lists + lane * state.panel.d)
        for i in range(own):
            line = state.job.precision + gaps[i] * step
            for j in range(i + 1):
                entries[(i * m + j) * LANES] = line[gaps[j]]


cdef void _complete_carefully(PrecisionStep* state, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
    """The gaps' mean is the x that makes |(y + x) @ root| least."""
    cdef Py_ssize_t i, step = state.panel.step
    cdef const int32_t* gaps = state.lists + lane * state.panel.d
    cdef LeastSquares* problem = &state.careful
    problem.order = state.panel.gap_counts[row]
    for i in range(problem.order):
        memcpy(problem.design + i * step, state.job.root + gaps[i] * step, step * sizeof(double))
    factor_design(problem, &state.matrix, lane)
    while row != NO_ROW:
        memcpy(problem.target, state.whitened + row * step, step * sizeof(double))
        solve_for_target(problem)
        for i in range(problem.order):
            _complete_cell(state, row, gaps[i], -problem.solution[i])
        row = state.patterns.following[row]


cdef inline void _precision_times_row(
    const PrecisionStep* state, const double* cells, const int32_t* gaps, Py_ssize_t count, double* out
) noexcept nogil:
    """(P @ y)[m], into a lane. Four lines of P share each load of y."""
    cdef vec sums[5]
    cdef const double* lines[4]
    cdef vec y
    cdef Py_ssize_t i_block, i, v, vectors = vectors_in(state.panel.d)
    for i_block in range(ceil_div(count, 4)):
        for i in range(4):
            lines[i] = state.job.precision + gaps[min(4 * i_block + i, count - 1)] * state.panel.step
            sums[i] = splat(0)
        for v in range(vectors):
            y = in_register(load(cells + v * LANES))
            for i in range(4):
                sums[i] = sums[i] + y * load(lines[i] + v * LANES)
        sum_lanes_of_each(sums, 4)
        for i in range(4):
            out[(4 * i_block + i) * LANES] = (<const double*>sums)[i] if 4 * i_block + i < count else 0


cdef void _complete_in_lanes(PrecisionStep* state, int32_t* rows, Py_ssize_t count) noexcept nogil:
    """Each round takes the next row of every lane's group."""
    cdef Py_ssize_t lane, i, row, d = state.panel.d
    cdef bint more = True
    while more:
        more = False
        for i in range(state.matrix.m):
            state.given[i] = splat(0)
        for lane in range(count):
            if rows[lane] != NO_ROW:
                _precision_times_row(
                    state, state.panel.cells + rows[lane] * state.panel.step, state.lists + lane * d,
                    state.panel.gap_counts[rows[lane]], <double*>state.given + lane,
                )
        times_lane_inverse(&state.matrix, state.given, state.means)
        for lane in range(count):
            row = rows[lane]
            if row != NO_ROW:
                for i in range(state.panel.gap_counts[row]):
                    _complete_cell(state, row, state.lists[lane * d + i], -(<double*>state.means)[i * LANES + lane])
                rows[lane] = state.patterns.following[row]
                more |= rows[lane] != NO_ROW


cdef void _add_gap_covariance(PrecisionStep* state, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, j, own = state.panel.gap_counts[row], m = state.matrix.m, step = state.panel.step
    cdef const int32_t* gaps = state.lists + lane * state.panel.d
    cdef const double* entries = lane_entries(&state.matrix, lane)
    cdef double weight = state.patterns.weights[row]
    cdef double* line
    for j in range(own):
        line = state.job.sums + gaps[j] * step
        for i in range(j, own):
            line[gaps[i]] += weight * entries[(i * m + j) * LANES]
    line = state.job.sums + (state.panel.d + 1) * step
    line[<int>LOG_DETERMINANTS] += weight * lane_log_determinant(&state.matrix, lane, own)


cdef void _complete_by_precision(PrecisionStep* state, const int32_t* leaders, Py_ssize_t count) noexcept nogil:
    cdef int32_t rows[LANES]
    cdef Py_ssize_t lane
    _gather_precisions(state, leaders, count)
    cdef uint64_t doubted = invert_lanes(&state.matrix)
    for lane in range(count):
        rows[lane] = leaders[lane]
        if doubted >> lane & 1 and state.job.root != NULL:
            _complete_carefully(state, lane, rows[lane])
            rows[lane] = NO_ROW
    _complete_in_lanes(state, rows, count)
    if state.job.out == NULL:
        for lane in range(count):
            _add_gap_covariance(state, lane, leaders[lane])


cdef void _whiten_panel(PrecisionStep* state) noexcept nogil:
    cdef Py_ssize_t step = state.panel.step, rows = state.panel.rows.count, d = state.panel.d
    memset(state.whitened, 0, rows * step * sizeof(double))
    add_padded_product(
        Sink(state.whitened, step, rows, d, NULL), left_times_right(state.panel.cells, step, state.job.root, step, d)
    )


cdef int expect_by_precision(GapJob* job, Arena* arena) noexcept nogil:
    cdef PrecisionStep state
    state.job = job
    take_row_panel(&state.panel, arena, job, True)
    cdef Py_ssize_t g, r, d = state.panel.d, step = state.panel.step
    state.matrix = take_lane_matrix(arena, d)
    state.lists = <int32_t*>take(arena, LANES * d * sizeof(int32_t))
    state.given, state.means = <vec*>take_reals(arena, (d + 4) * LANES), <vec*>take_reals(arena, d * LANES)
    if job.root != NULL:
        state.careful, state.whitened = take_least_squares(arena, d, step), take_reals(arena, state.panel.depth * step)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_row_panel(&state.panel, job, job.marks)

    while read_next_rows(&state.panel, job):
        find_patterns(&state.patterns, &state.panel, 1)
        if job.root != NULL and state.patterns.count:
            _whiten_panel(&state)
        for g in range(ceil_div(state.patterns.count, LANES)):
            _complete_by_precision(
                &state, state.patterns.first + g * LANES, min(state.patterns.count - g * LANES, <Py_ssize_t>LANES)
            )
        if job.out != NULL:
            continue
        scale_by_root_weights(&state.panel)
        add_panel_scatter(&state.panel, job, job.sums)
        if job.root != NULL:
            _whiten_panel(&state)
            r = state.panel.rows.count * step // LANES
            job.sums[(d + 1) * step + SQUARED_RESIDUALS] += dot(state.whitened, state.whitened, r)
    return OK
