# A batch of symmetric eigenproblems: the tridiagonal solver for lanes where it keeps the promise, else Jacobi.

from libc.float cimport DBL_MIN

cdef enum:
    ONLY_JACOBI_ORDER = 3  # up to here Jacobi is the faster too
    LANE_JACOBI_ORDER = 3 * LANES  # above this, Jacobi is faster on one matrix at a time

cdef struct Batch:
    Py_ssize_t order, count, groups  # only the first `groups` are in use
    bint semidefinite
    double eps  # of the result type
    vec* matrix  # entry (i, j) at i * order + j, for j >= i
    vec* values  # all of them, descending
    vec* axes  # entry c of axis k at k * order + c, for the first `count`; or NULL
    vec error[GROUPS]  # that the solver may have added to each value
    vec fallback[GROUPS]  # nonzero for a lane that must be solved alone
    vec* ranks
    vec* rotated
    Tridiagonal tridiagonal[SIDE_BY_SIDE]
    Sweeps sweeps[SIDE_BY_SIDE]


cdef void take_batch(Batch* batch, Arena* arena, const StackJob* job, bint semidefinite) noexcept nogil:
    cdef Py_ssize_t g, order = job.stack.item.cols
    cdef bint with_axes = job.results.axes != NULL
    batch.order, batch.count, batch.semidefinite = order, job.count, semidefinite
    batch.eps = result_eps(&job.results)
    batch.matrix, batch.values = take_entries(arena, order * order), take_entries(arena, order)
    batch.axes = take_entries(arena, job.count * order) if with_axes else NULL
    batch.ranks = <vec*>take(arena, order * sizeof(vec))
    batch.rotated = take_entries(arena, order * order) if with_axes and order <= LANE_JACOBI_ORDER else NULL
    if order > ONLY_JACOBI_ORDER:
        for g in range(SIDE_BY_SIDE):
            take_lane_tridiagonal(&batch.tridiagonal[g], arena, order)
            batch.sweeps[g] = take_sweeps(arena, order, LANES, with_axes)


cdef inline bint needs_fallback(const Batch* batch, Py_ssize_t lane) noexcept nogil:
    return lane_of(batch.fallback, 0, lane) != 0


cdef inline bint any_fallback(const Batch* batch) noexcept nogil:
    cdef vec total = splat(0)
    cdef int g
    for g in range(GROUPS):
        total = total + batch.fallback[g]
    return lane_sum(total) != 0


cdef inline vec _normalise_group(Py_ssize_t order, Batch* batch, int g) noexcept nogil:
    """Scale each lane's largest entry to near 1, and return the powers of two divided by."""
    cdef vec* matrix = batch.matrix + g
    cdef vec largest = splat(0), entry
    cdef Py_ssize_t i, j
    for i in range(order):
        for j in range(i, order):
            largest = larger(largest, magnitude(matrix[(i * order + j) * GROUPS]))
    cdef vec unit = binade(larger(largest, splat(DBL_MIN))), scale = splat(1) / unit
    for i in range(order):
        entry = magnitude(matrix[i * (order + 1) * GROUPS])
        # The squares of entries this small would underflow.
        batch.fallback[g] = batch.fallback[g] + flag(greater(entry, splat(0)) & greater(splat(1e-100), entry * scale))
        for j in range(i, order):
            matrix[(i * order + j) * GROUPS] = matrix[(i * order + j) * GROUPS] * scale
    return unit


cdef inline void _place_by_rank(
    Py_ssize_t order, const vec* ranks, Py_ssize_t rank, mask lanes, const vec* source, Py_ssize_t step, vec* target
) noexcept nogil:
    cdef vec value = target[0]
    cdef Py_ssize_t i
    for i in range(order):
        value = select(has_rank(ranks[i], rank) & lanes, source[i * step], value)
    target[0] = value


cdef mask _too_graded(Batch* batch, int g) noexcept nogil:
    """Set the tridiagonal solver's error, and find the lanes where that may break the promise."""
    cdef Py_ssize_t i, order = batch.order
    cdef Extremes extremes = no_extremes()
    extremes.first, extremes.last = batch.values[g], batch.values[(batch.count - 1) * GROUPS + g]
    extremes.least = batch.values[(order - 1) * GROUPS + g]
    for i in range(order):
        note_diagonal_entry(&extremes, batch.matrix[i * (order + 1) * GROUPS + g])
    batch.error[g] = larger(extremes.first, -extremes.least) * splat(SOLVER_ULPS * DBL_EPSILON)
    return may_break_promise(
        &extremes, batch.error[g], order, promised_tolerance(batch.eps) / tie_factor(order), batch.eps,
        COVARIANCE if batch.semidefinite else IF_DEFINITE,
    )


cdef void _solve_by_tridiagonal(Batch* batch, int first, mask* graded) noexcept nogil:
    cdef Tridiagonal* work = batch.tridiagonal
    cdef Sweeps sweeps[SIDE_BY_SIDE]
    cdef Py_ssize_t s, rank, order = batch.order
    for s in range(SIDE_BY_SIDE):
        sweeps[s] = batch.sweeps[s]
        if first + s < batch.groups:
            tridiagonalise_lanes(&work[s], batch.matrix + first + s)
        else:
            memset(work[s].diagonal, 0, order * sizeof(vec))
            memset(work[s].off_diagonal, 0, order * sizeof(vec))
    diagonalise_lanes(work, sweeps, batch.axes != NULL, batch.fallback + first)
    for s in range(min(<Py_ssize_t>SIDE_BY_SIDE, batch.groups - first)):
        rank_lanes(<vec*>work[s].diagonal, 1, order, batch.ranks)
        for rank in range(order):
            _place_by_rank(
                order, batch.ranks, rank, first_lanes(LANES), <vec*>work[s].diagonal, 1,
                batch.values + rank * GROUPS + first + s,
            )
        graded[first + s] = _too_graded(batch, first + s)
        if batch.axes != NULL:
            write_lane_axes(&work[s], &sweeps[s], batch.ranks, batch.count, batch.axes + first + s)


cdef inline void _solve_by_jacobi(Py_ssize_t order, Batch* batch, const mask* lanes) noexcept nogil:
    """Replace the results in these lanes."""
    cdef vec unconverged[GROUPS]
    cdef Py_ssize_t g, rank, c, step = (order + 1) * GROUPS
    for g in range(GROUPS):
        unconverged[g] = splat(0)
    rotate_to_diagonal(order, batch.matrix, batch.rotated, batch.eps, unconverged)
    for g in range(batch.groups):
        batch.fallback[g] = batch.fallback[g] + masked(lanes[g], unconverged[g])
        batch.error[g] = masked(~lanes[g], batch.error[g])
        rank_lanes(batch.matrix + g, step, order, batch.ranks)
        for rank in range(order):
            _place_by_rank(order, batch.ranks, rank, lanes[g], batch.matrix + g, step, batch.values + rank * GROUPS + g)
        if batch.axes == NULL:
            continue
        for rank in range(batch.count):
            for c in range(order):
                _place_by_rank(
                    order, batch.ranks, rank, lanes[g], batch.rotated + c * GROUPS + g, order * GROUPS,
                    batch.axes + (rank * order + c) * GROUPS + g,
                )


cdef inline void _solve_batch(Py_ssize_t order, Batch* batch) noexcept nogil:
    cdef vec units[GROUPS]
    cdef mask graded[GROUPS]
    cdef Py_ssize_t g, i
    cdef bint rotate = order <= ONLY_JACOBI_ORDER
    for g in range(batch.groups):
        units[g], graded[g] = _normalise_group(order, batch, g), first_lanes(LANES)
    for g in range(batch.groups, GROUPS):
        batch.fallback[g] = splat(0)
        if order <= LANE_JACOBI_ORDER:
            for i in range(order * order):
                batch.matrix[i * GROUPS + g] = splat(0)
    if not rotate:
        for g in range(ceil_div(batch.groups, SIDE_BY_SIDE)):
            _solve_by_tridiagonal(batch, g * SIDE_BY_SIDE, graded)
        for g in range(batch.groups):
            if order > LANE_JACOBI_ORDER:
                batch.fallback[g] = batch.fallback[g] + flag(graded[g])
            else:
                rotate = rotate or any_lane(graded[g])
    if rotate:
        _solve_by_jacobi(order, batch, graded)
    for g in range(batch.groups):
        batch.error[g] = batch.error[g] * units[g]
        for i in range(order):
            batch.values[i * GROUPS + g] = batch.values[i * GROUPS + g] * units[g] + splat(0)
        if batch.axes != NULL:
            for i in range(batch.count):
                orient_lanes(batch.axes + i * order * GROUPS + g, GROUPS, order, tie_ratio(batch.eps))


cdef void solve_batch(Batch* batch) noexcept nogil:
    """Fill `values`, `axes` and `error`, and add to `fallback`. The smallest orders get loops with constant bounds."""
    if batch.order == 2:
        _solve_batch(2, batch)
    elif batch.order == 3:
        _solve_batch(3, batch)
    else:
        _solve_batch(batch.order, batch)
