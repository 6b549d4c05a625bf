# Eigenpairs of one symmetric matrix to LAPACK's accuracy, eps times the largest eigenvalue.
#
# After the reduction to tridiagonal form, a group of eigenpairs at a time is found in the lanes of a few registers,
# so the cost falls with the number wanted. From the first values that are too close for that, such as the zeros of a
# singular matrix, QR sweeps take over.

cdef enum:
    SWEPT_ORDER = 3  # up to here QR sweeps are faster
    SPLIT_ORDER = 48  # and up to here on a matrix that splits into blocks, as a singular one does
    MOST_TASKS = 16
    SHARED_ENTRIES = 3000  # of the wanted axes; fewer do not repay another core

cdef struct Solver:
    const EigenJob* job
    Tridiagonal work
    Sweeps sweeps
    Py_ssize_t tasks, replayed
    Py_ssize_t* ranks
    Py_ssize_t* places  # on the swept diagonal, of the values whose axes are replayed
    double* values
    double* residuals
    vec* rows  # two blocks of them for each task
    Bounds bounds


cdef void take_solver(Solver* solver, Arena* arena, const EigenJob* job) noexcept nogil:
    cdef Py_ssize_t order = job.order, vectors = vectors_in(job.count)
    solver.job, solver.tasks = job, 1
    if arena.run_tasks != NULL and job.count * order >= SHARED_ENTRIES and vectors > 1:
        solver.tasks = 2
        while solver.tasks < MOST_TASKS and 2 * solver.tasks * STRIP_VECTORS <= vectors:
            solver.tasks *= 2
    take_tridiagonal(&solver.work, arena, order)
    solver.ranks = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))
    solver.places = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))
    solver.values, solver.residuals = take_reals(arena, order), take_reals(arena, order)
    solver.rows = <vec*>take(arena, solver.tasks * 2 * round_up(order, LANES) * STRIP_VECTORS * sizeof(vec))
    solver.sweeps = take_sweeps(arena, order, 1, job.axes != NULL)


cdef inline void _write_axes(
    int vectors, const Solver* solver, vec* rows, const Py_ssize_t* ranks, Py_ssize_t count
) noexcept nogil:
    """From eigenvectors of the tridiagonal matrix, which have these ranks."""
    cdef vec square[LANES]
    cdef Py_ssize_t i_block, i, j, lane, order = solver.work.order
    cdef double* axes = solver.job.axes
    cdef double* axis
    reflect_back(vectors, False, &solver.work, rows)
    for j in range(vectors):
        orient_lanes(rows + j, vectors, order, tie_ratio(solver.job.eps))
        for i_block in range(ceil_div(order, LANES)):
            i = i_block * LANES
            for lane in range(LANES):
                square[lane] = rows[(i + lane) * vectors + j]
            transpose_square(square)
            for lane in range(LANES):
                if j * LANES + lane < count:
                    axis = axes + ranks[j * LANES + lane] * order
                    store_first(axis + i, square[lane], min(order - i, <Py_ssize_t>LANES))


cdef void write_axes(const Solver* solver, vec* rows, const Py_ssize_t* ranks, Py_ssize_t count) noexcept nogil:
    if count <= LANES:
        _write_axes(1, solver, rows, ranks, count)
    elif count <= 2 * LANES:
        _write_axes(2, solver, rows, ranks, count)
    else:
        _write_axes(3, solver, rows, ranks, count)


cdef inline vec* _rows_of(const Solver* solver, Py_ssize_t task) noexcept nogil:
    return solver.rows + task * 2 * round_up(solver.work.order, LANES) * STRIP_VECTORS


cdef inline void _solve_group(int vectors, const Solver* solver, Span ranks, vec* rows) noexcept nogil:
    """Leaves infinite residuals if it gives up."""
    cdef vec* values = <vec*>(solver.values + ranks.start)
    cdef vec* residuals = <vec*>(solver.residuals + ranks.start)
    cdef Py_ssize_t j, order = solver.work.order
    cdef bint with_axes = solver.job.axes != NULL
    # Spare lanes look for the next values, which helps to narrow the wanted ones.
    cdef Span sought = span(ranks.start, min(<Py_ssize_t>vectors * LANES, order - ranks.start))
    cdef bint found = find_roots(vectors, &solver.work, sought, ranks.count, solver.bounds, with_axes, values)
    for j in range(vectors):
        residuals[j] = splat(0 if found else INFINITY)
    if found and with_axes:
        twisted_vectors(vectors, &solver.work, values, rows, rows + order * vectors, residuals)
        write_axes(solver, rows, solver.ranks + ranks.start, ranks.count)


cdef int _solve_groups(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const Solver* solver = <Solver*>argument
    cdef Span whole = share(solver.job.count, solver.tasks, task, LANES)
    cdef Span ranks = first_block(whole, even_share(whole.count, STRIP, LANES))
    while ranks.count:
        if ranks.count <= LANES:
            _solve_group(1, solver, ranks, _rows_of(solver, task))
        elif ranks.count <= 2 * LANES:
            _solve_group(2, solver, ranks, _rows_of(solver, task))
        else:
            _solve_group(3, solver, ranks, _rows_of(solver, task))
        ranks = next_block(whole, ranks)
    return OK


cdef Py_ssize_t _solve_by_roots(Solver* solver, const Arena* arena) noexcept nogil:
    """Returns how many of the first pairs it found."""
    cdef Py_ssize_t i, splits = 0, count = solver.job.count, order = solver.work.order
    for i in range(order - 1):
        splits += fabs(solver.work.off_diagonal[i]) <= 0.5 * DBL_EPSILON
    if order <= SWEPT_ORDER or 2 * splits > order or (splits and order <= SPLIT_ORDER and 2 * count > order):
        return 0  # the sweeps are then quick, and exact for a diagonal matrix
    for i in range(count):
        solver.ranks[i] = i
    solver.bounds = prepare_roots(&solver.work)
    share_out(arena, _solve_groups, solver, solver.tasks)
    if solver.job.axes != NULL:
        return count_apart(solver.values, solver.residuals, count)
    for i in range(count):
        if solver.residuals[i]:
            return 0
        solver.values[i] = min(solver.values[i], solver.values[max(i - 1, 0)])  # equal ones may differ by rounding
    return count


cdef int _replay_groups(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const Solver* solver = <Solver*>argument
    cdef Span whole = share(solver.replayed, solver.tasks, task, LANES), reach
    cdef Span some = first_block(whole, even_share(whole.count, STRIP, LANES))
    cdef Py_ssize_t ranks[STRIP]
    cdef Py_ssize_t j, vectors
    cdef const Py_ssize_t* places
    cdef vec* rows = _rows_of(solver, task)
    while some.count:
        vectors, places = vectors_in(some.count), solver.places + some.start
        for j in range(solver.work.order * vectors):
            rows[j] = splat(0)
        for j in range(some.count):
            (<double*>(rows + places[j] * vectors))[j], ranks[j] = 1, solver.ranks[places[j]]
        reach = span(places[0], places[some.count - 1] - places[0])
        if vectors == 1:
            rotate_back(1, False, &solver.sweeps, reach, rows)
        elif vectors == 2:
            rotate_back(2, False, &solver.sweeps, reach, rows)
        else:
            rotate_back(3, False, &solver.sweeps, reach, rows)
        write_axes(solver, rows, ranks, some.count)
        some = next_block(whole, some)
    return OK


cdef Py_ssize_t _solve_by_sweeps(Solver* solver, Py_ssize_t kept, const Arena* arena) noexcept nogil:
    """All but the first `kept` pairs, or more if those are close to the rest. Returns how many it kept, or -1."""
    cdef Py_ssize_t i, order = solver.work.order
    cdef const double* diagonal = solver.work.diagonal
    if not diagonalise(&solver.work, &solver.sweeps, solver.job.axes != NULL):
        return -1
    rank_descending(diagonal, order, solver.ranks)
    for i in range(order):
        solver.places[solver.ranks[i]] = i
    solver.bounds.low = diagonal[solver.places[order - 1]]
    cdef double largest = max(diagonal[solver.places[0]], -solver.bounds.low)
    cdef double residual = sqrt(<double>order) * SOLVER_ULPS * DBL_EPSILON * largest
    while kept and solver.values[kept - 1] - diagonal[solver.places[kept]] < APART * residual:
        kept -= 1
    solver.replayed = 0
    for i in range(order):
        if kept <= solver.ranks[i] < solver.job.count:
            solver.values[solver.ranks[i]], solver.residuals[solver.ranks[i]] = diagonal[i], residual
            solver.places[solver.replayed] = i
            solver.replayed += 1
    if solver.job.axes != NULL:
        share_out(arena, _replay_groups, solver, solver.tasks)
    return kept


cdef bint solve_tridiagonal(EigenJob* job, Solver* solver, int exponent, const Arena* arena) noexcept nogil:
    """`exponent` is that of the largest entry. False if the sweeps did not converge."""
    cdef Py_ssize_t i
    cdef double unscale = power_of_two(exponent)
    tridiagonalise(&solver.work, job.matrix, power_of_two(-exponent), arena)
    if job.axes != NULL:
        prepare_reflections(&solver.work)
    cdef Py_ssize_t by_roots = _solve_by_roots(solver, arena)
    if by_roots < job.count:
        by_roots = _solve_by_sweeps(solver, by_roots, arena)
    if by_roots < 0:
        return False
    if by_roots and job.axes != NULL:
        orthogonalise(job, solver.values, solver.residuals, by_roots)
    for i in range(job.count):
        job.values[i] = solver.values[i] * unscale
    cdef double low = solver.values[job.count - 1] if job.count == job.order or job.semidefinite else solver.bounds.low
    job.error = SOLVER_ULPS * DBL_EPSILON * max(solver.values[0], -low) * unscale
    return True
