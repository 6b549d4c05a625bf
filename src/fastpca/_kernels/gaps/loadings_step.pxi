# The E-step of probabilistic PCA, y = W @ z + noise, in units where the noise has variance 1 and with orthogonal
# columns in W. It forms no d x d matrix. For a row with cells o and gaps m,
#
#     M = I + W[o].T @ W[o],    z = inv(M) @ W[o].T @ y[o],    e = y - W @ z on o, and 0 on m.
#
# The completed row is W @ z + e. Its coordinates c = (z, G.T @ e, 1) are its products with W / (1 + |W|^2) and with the
# guard vectors G. The gaps' covariance times those vectors is W[m] @ inv(M) @ [I, W[m].T @ G[m]], plus G[m].
#
# The sums have short lines: d of them for e c.T plus that first term; `rank` that each column still needs, times its
# row of W; `width` + 1 for c c.T; the totals; `rank` for inv(M); and for each sparse column, `rank` + 1 for the
# expected (z, 1) (z, 1).T of the rows that have it. With `out`, which allows no guards, gaps are written there and
# nothing is summed. Marked columns are those in use.
#
# After Tipping and Bishop, "Probabilistic principal component analysis" (1999).

# W[o].T @ W[o] is taken from the shorter list of gaps, by subtraction, if that keeps this share of its diagonal.
cdef double LEAST_SEEN_SHARE = 1.0 / 16

cdef struct LoadingsStep:
    const GapJob* job
    RowPanel panel
    Patterns patterns
    LaneMatrix matrix
    LeastSquares careful
    Py_ssize_t k, line
    double* variances  # 1 + |W|^2 for each component
    int32_t* columns
    double* picked  # the lines of the basis for `columns`
    double* overlaps  # k lines for each lane: W[m].T @ basis[m]; only the guards' part is kept
    double* inverse
    double* spread  # inv(M) @ [I, W[m].T @ G[m]], times the group's weight
    double* moments  # the expected (z, 1) (z, 1).T of a group
    double* coordinates
    double* weighted


cdef Py_ssize_t _pick_basis(LoadingsStep* state, Py_ssize_t row, bint seen) noexcept nogil:
    cdef Py_ssize_t i, v, line = state.line, count = list_columns(&state.panel, row, seen, state.columns)
    cdef const double* basis = state.job.basis
    for i in range(count):
        for v in range(line // LANES):
            store(state.picked + i * line + v * LANES, load(basis + state.columns[i] * line + v * LANES))
    return count


cdef inline bint _has_fewer_cells(const RowPanel* panel, Py_ssize_t row) noexcept nogil:
    return 2 * panel.gap_counts[row] > panel.used_count


cdef bint _sum_overlaps(LoadingsStep* state, Py_ssize_t lane, Py_ssize_t row, bint seen) noexcept nogil:
    """Put M into the lane, from the row's cells or from its gaps. Returns False if the gaps cancel too much."""
    cdef Py_ssize_t i, j, k = state.k, line = state.line, count = _pick_basis(state, row, seen)
    cdef double* overlaps = state.overlaps + lane * k * line
    cdef double* entries = lane_entries(&state.matrix, lane)
    cdef double sign = 1 if seen else -1
    memset(overlaps, 0, k * line * sizeof(double))
    add_padded_product(
        Sink(overlaps, line, k, state.job.width, NULL),
        transpose_times_right(state.picked, line, state.picked, line, count),
    )
    for i in range(k):
        for j in range(i + 1):
            entries[(i * k + j) * LANES] = sign * overlaps[i * line + j]
        entries[(i * k + i) * LANES] += 1 if seen else state.variances[i]
        if not seen and entries[(i * k + i) * LANES] < LEAST_SEEN_SHARE * state.variances[i]:
            return False
    for i in range(k):
        for j in range(line // LANES):
            store(
                overlaps + i * line + j * LANES,
                masked(~first_lanes(k - j * LANES), load(overlaps + i * line + j * LANES) * splat(-sign)),
            )
    return True


cdef void _factor_carefully(LoadingsStep* state, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
    """z makes |y[o] - W[o] @ z|^2 + |z|^2 least. Leaves the row's cells listed."""
    cdef LeastSquares* problem = &state.careful
    cdef Py_ssize_t i, j, k = state.k, count = _pick_basis(state, row, True)
    problem.step = round_up(count + k, LANES)
    memset(problem.design, 0, k * problem.step * sizeof(double))
    for i in range(k):
        for j in range(count):
            problem.design[i * problem.step + j] = state.picked[j * state.line + i]
        problem.design[i * problem.step + count + i] = 1
    factor_design(problem, &state.matrix, lane)


cdef void _score_carefully(LoadingsStep* state, Py_ssize_t row) noexcept nogil:
    cdef LeastSquares* problem = &state.careful
    cdef Py_ssize_t j
    memset(problem.target, 0, problem.step * sizeof(double))
    for j in range(state.panel.used_count - state.panel.gap_counts[row]):
        problem.target[j] = state.panel.cells[row * state.panel.step + state.columns[j]]
    solve_for_target(problem)


cdef inline void _add_combination(
    double* target, const double* lines, Py_ssize_t line, const double* factors, Py_ssize_t count
) noexcept nogil:
    """target += factors @ lines"""
    cdef Py_ssize_t i, v
    cdef vec total
    for v in range(line // LANES):
        total = load(target + v * LANES)
        for i in range(count):
            total = total + splat(factors[i]) * load(lines + i * line + v * LANES)
        store(target + v * LANES, total)


cdef void _score_group(LoadingsStep* state, Py_ssize_t lane, Py_ssize_t row, bint in_doubt) noexcept nogil:
    """Turn the products of its rows with the basis into their coordinates, and leave inv(M) in `inverse`."""
    cdef Py_ssize_t i, j, k = state.k, line = state.line
    cdef const double* entries = lane_entries(&state.matrix, lane)
    cdef double* coordinates
    cdef double* z = state.careful.solution
    if in_doubt:
        _factor_carefully(state, lane, row)
    for i in range(k):
        for j in range(i + 1):
            state.inverse[i * line + j] = state.inverse[j * line + i] = entries[(i * k + j) * LANES]
    while row != NO_ROW:
        coordinates = state.coordinates + row * line
        if in_doubt:
            _score_carefully(state, row)
        else:
            memset(z, 0, line * sizeof(double))
            _add_combination(z, state.inverse, line, coordinates, k)
        _add_combination(coordinates, state.overlaps + lane * k * line, line, z, k)
        memcpy(coordinates, z, k * sizeof(double))
        coordinates[state.job.width] = 1
        row = state.patterns.following[row]


cdef void _write_group(LoadingsStep* state, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t i, line = state.line, count = list_columns(&state.panel, row, False, state.columns)
    cdef double y
    while row != NO_ROW:
        for i in range(count):
            y = dot(state.job.basis + state.columns[i] * line, state.coordinates + row * line, line // LANES)
            write_gap(&state.panel, state.job, row, state.columns[i], y)
        row = state.patterns.following[row]


cdef void _add_group_covariance(LoadingsStep* state, Py_ssize_t lane, Py_ssize_t row) noexcept nogil:
    """If the row has fewer cells than gaps, every column gets its term, and those with cells give theirs back."""
    cdef Py_ssize_t v, count, k = state.k, line = state.line, d = state.panel.d, width = state.job.width
    cdef double weight = state.patterns.weights[row]
    cdef double* sums = state.job.sums
    cdef bint seen = _has_fewer_cells(&state.panel, row)
    sums[(d + k + width + 1) * line + LOG_DETERMINANTS] += weight * lane_log_determinant(&state.matrix, lane, k)
    memcpy(state.spread, state.inverse, k * line * sizeof(double))
    if width > k:
        add_padded_product(
            Sink(state.spread, line, k, width, NULL),
            left_times_right(state.inverse, line, state.overlaps + lane * k * line, line, k),
        )
    add_multiple(sums + (d + k + width + 2) * line, state.inverse, weight, k * line // LANES)
    if seen:
        add_multiple(sums + d * line, state.spread, weight, k * line // LANES)
        weight = -weight
    if weight != 1:
        for v in range(k * line // LANES):
            store(state.spread + v * LANES, load(state.spread + v * LANES) * splat(weight))
    count = _pick_basis(state, row, seen)
    add_padded_product(
        Sink(sums, line, count, width, state.columns), left_times_right(state.picked, line, state.spread, line, k)
    )


cdef void _add_to_sparse_columns(LoadingsStep* state, Py_ssize_t row) noexcept nogil:
    cdef const GapJob* job = state.job
    cdef const uint64_t* gaps = state.panel.gaps + row * state.panel.words
    cdef Py_ssize_t i, c, k = state.k, line = state.line, size = (k + 1) * line
    cdef double* sums = job.sums + (state.panel.d + 2 * k + job.width + 2) * line
    cdef double* z = state.careful.solution
    cdef bint ready = False
    for i in range(job.sparse_count):
        c = job.sparse_columns[i]
        if gaps[c >> 6] >> (c & 63) & 1:
            continue
        if not ready:
            memset(state.moments, 0, size * sizeof(double))
            add_multiple(state.moments, state.inverse, state.patterns.weights[row], k * line // LANES)
            ready = True
        while row != NO_ROW:
            memcpy(z, state.coordinates + row * line, line * sizeof(double))
            z[k] = 1
            for c in range(k + 1):
                add_multiple(state.moments + c * line, z, state.panel.weights[row] * z[c], line // LANES)
            row = state.patterns.following[row]
        add_multiple(sums + i * size, state.moments, 1, size // LANES)


cdef void _score_by_loadings(LoadingsStep* state, const int32_t* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t lane, i, j, k = state.k
    if count < LANES:
        for i in range(k):
            for j in range(i + 1):
                state.matrix.entries[i * k + j] = splat(i == j)
    for lane in range(count):
        if _has_fewer_cells(&state.panel, rows[lane]) or not _sum_overlaps(state, lane, rows[lane], False):
            _sum_overlaps(state, lane, rows[lane], True)
    cdef uint64_t doubted = invert_lanes(&state.matrix)
    for lane in range(count):
        _score_group(state, lane, rows[lane], doubted >> lane & 1)
        if state.job.out == NULL:
            _add_group_covariance(state, lane, rows[lane])
            _add_to_sparse_columns(state, rows[lane])
        else:
            _write_group(state, rows[lane])


cdef void _add_residual_products(LoadingsStep* state) noexcept nogil:
    """Turn the panel's rows into their residuals e, and add the sums of e and c."""
    cdef RowPanel* panel = &state.panel
    cdef Py_ssize_t r, i, v, k = state.k, line = state.line, d = panel.d, step = panel.step
    cdef Py_ssize_t rows = panel.rows.count, width = state.job.width
    cdef double* sums = state.job.sums
    cdef double* cells
    cdef double squares = 0
    for v in range(rows * line // LANES):
        store(state.weighted + v * LANES, -load(state.coordinates + v * LANES))
    add_padded_product(
        Sink(panel.cells, step, rows, d, NULL), left_times_right(state.weighted, line, state.job.loadings, step, k)
    )
    memset(state.weighted, 0, rows * line * sizeof(double))
    for r in range(rows):
        cells = panel.cells + r * step
        for i in range(list_columns(panel, r, False, state.columns)):
            cells[state.columns[i]] = 0
        squares += panel.weights[r] * dot(cells, cells, vectors_in(d))
        add_multiple(state.weighted + r * line, state.coordinates + r * line, panel.weights[r], line // LANES)
    sums[(d + k + width + 1) * line + SQUARED_RESIDUALS] += squares
    add_padded_product(
        Sink(sums, line, d, width + 1, NULL), transpose_times_right(panel.cells, step, state.weighted, line, rows)
    )
    add_padded_product(
        Sink(sums + (d + k) * line, line, width + 1, width + 1, NULL),
        transpose_times_right(state.coordinates, line, state.weighted, line, rows),
    )


cdef int expect_by_loadings(GapJob* job, Arena* arena) noexcept nogil:
    cdef LoadingsStep state
    cdef RowPanel* panel = &state.panel
    take_row_panel(panel, arena, job, False)
    cdef Py_ssize_t g, i, k = job.rank, line = short_line(job.width), d = panel.d, step = panel.step
    state.job, state.k, state.line = job, k, line
    state.matrix, state.careful = take_lane_matrix(arena, k), take_least_squares(arena, k, padded_line(d + k))
    state.careful.solution = take_reals(arena, line)
    state.variances, state.columns = take_reals(arena, k), <int32_t*>take(arena, d * sizeof(int32_t))
    state.picked, state.overlaps = take_reals(arena, (d + SPARE_ROWS) * line), take_reals(arena, LANES * k * line)
    state.inverse, state.spread = take_reals(arena, (k + SPARE_ROWS) * line), take_reals(arena, k * line)
    state.moments = take_reals(arena, (k + 1) * line)
    state.coordinates = take_reals(arena, (panel.depth + SPARE_ROWS) * line)
    state.weighted = take_reals(arena, (panel.depth + SPARE_ROWS) * line)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_row_panel(panel, job, job.marks)
    # Tiles read these past their ends, where stray subnormal numbers would be slow.
    memset(state.picked, 0, <char*>(state.weighted + (panel.depth + SPARE_ROWS) * line) - <char*>state.picked)
    for i in range(k):
        state.variances[i] = 1 + dot(job.loadings + i * step, job.loadings + i * step, vectors_in(d))

    while read_next_rows(panel, job):
        find_patterns(&state.patterns, panel, job.out != NULL)
        if state.patterns.count == 0:
            continue
        memset(state.coordinates, 0, panel.rows.count * line * sizeof(double))
        add_padded_product(
            Sink(state.coordinates, line, panel.rows.count, job.width, NULL),
            left_times_right(panel.cells, step, job.basis, line, d),
        )
        for g in range(ceil_div(state.patterns.count, LANES)):
            _score_by_loadings(
                &state, state.patterns.first + g * LANES, min(state.patterns.count - g * LANES, <Py_ssize_t>LANES)
            )
        if job.out == NULL:
            _add_residual_products(&state)
    return OK
