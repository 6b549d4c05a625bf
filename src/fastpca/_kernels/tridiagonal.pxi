# Eigenpairs of one symmetric matrix to LAPACK's accuracy, eps times the largest eigenvalue.
#
# After the reduction to tridiagonal form, a group of eigenpairs at a time is found in the lanes of a few registers,
# so the cost falls with the number wanted. Where values are too close for that, QR sweeps take over.

cdef enum:
    SWEPT_ORDER = 3  # up to here QR sweeps are faster
    MOST_TASKS = 16
    SHARED_ENTRIES = 3000  # of the wanted axes; fewer do not repay another core

cdef struct Solver:
    const EigenJob* job
    Tridiagonal work
    Sweeps sweeps
    Py_ssize_t tasks
    Py_ssize_t* ranks
    double* values
    double* residuals
    vec* rows  # two blocks of them for each task
    double lowest, highest


cdef void take_solver(Solver* solver, Arena* arena, const EigenJob* job) noexcept nogil:
    cdef Py_ssize_t order = job.order, vectors = vectors_in(job.count)
    solver.job, solver.tasks = job, 1
    if arena.run_tasks != NULL and job.count * order >= SHARED_ENTRIES and vectors > 1:
        solver.tasks = 2
        while solver.tasks < MOST_TASKS and 2 * solver.tasks * STRIP_VECTORS <= vectors:
            solver.tasks *= 2
    take_tridiagonal(&solver.work, arena, order)
    solver.ranks = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))
    solver.values, solver.residuals = take_reals(arena, order), take_reals(arena, order)
    solver.rows = <vec*>take(arena, solver.tasks * 2 * round_up(order, LANES) * STRIP_VECTORS * sizeof(vec))
    solver.sweeps = take_sweeps(arena, order, 1, job.axes != NULL and job.method != IF_APART)


cdef inline void _write_axes(
    int vectors, const Solver* solver, vec* rows, const Py_ssize_t* ranks, Py_ssize_t count
) noexcept nogil:
    """From eigenvectors of the tridiagonal matrix, which have these ranks."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, j, lane, order = solver.work.order
    cdef double* axes = solver.job.axes
    cdef double* axis
    reflect_back(vectors, False, &solver.work, rows)
    for j in range(vectors):
        orient_lanes(rows + j, vectors, order, tie_ratio(solver.job.eps))
        for i from 0 <= i < order by LANES:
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


cdef inline int _solve_group(int vectors, const Solver* solver, Span ranks, vec* rows) noexcept nogil:
    cdef vec* values = <vec*>(solver.values + ranks.start)
    cdef Py_ssize_t order = solver.work.order
    # Spare lanes look for the next values, which helps to narrow the wanted ones.
    cdef Span sought = span(ranks.start, min(<Py_ssize_t>vectors * LANES, order - ranks.start))
    if not find_roots(vectors, &solver.work, sought, ranks.count, solver.lowest, solver.highest, values):
        return NOT_CONVERGED
    if solver.job.axes == NULL:
        return OK
    twisted_vectors(vectors, &solver.work, values, rows, rows + order * vectors, <vec*>(solver.residuals + ranks.start))
    if not are_apart(solver.values + ranks.start, solver.residuals + ranks.start, ranks.count):
        return NOT_CONVERGED
    write_axes(solver, rows, solver.ranks + ranks.start, ranks.count)
    return OK


cdef int _solve_groups(void* argument, Py_ssize_t task) noexcept nogil:
    """The first task takes the smallest values, which are the likeliest to be too close."""
    cdef const Solver* solver = <Solver*>argument
    cdef Span whole = share(solver.job.count, solver.tasks, solver.tasks - 1 - task, LANES)
    cdef Span ranks = first_block(whole, even_share(whole.count, STRIP, LANES))
    cdef vec* rows = solver.rows + task * 2 * round_up(solver.work.order, LANES) * STRIP_VECTORS
    cdef int status = OK
    while ranks.count and status == OK:
        if ranks.count <= LANES:
            status = _solve_group(1, solver, ranks, rows)
        elif ranks.count <= 2 * LANES:
            status = _solve_group(2, solver, ranks, rows)
        else:
            status = _solve_group(3, solver, ranks, rows)
        ranks = next_block(whole, ranks)
    return status


cdef bint _solve_by_roots(Solver* solver, const Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, count = solver.job.count, order = solver.work.order
    cdef bint splits = False
    for i in range(order - 1):
        splits |= fabs(solver.work.beside[i]) <= 0.5 * DBL_EPSILON
    if splits and 2 * count > order:
        return False  # the sweeps are then quick, and exact for a diagonal matrix
    for i in range(count):
        solver.ranks[i] = i
    solver.highest = prepare_roots(&solver.work, &solver.lowest)
    if share_out(arena, _solve_groups, solver, solver.tasks) != OK:
        return False
    if solver.job.axes == NULL:
        for i in range(1, count):
            solver.values[i] = min(solver.values[i], solver.values[i - 1])  # equal ones may differ by rounding
    elif are_apart(solver.values, solver.residuals, count):
        orthogonalise(solver.job, solver.values, solver.residuals)
    else:
        return False
    return True


cdef void _replay_sweeps(const Solver* solver) noexcept nogil:
    cdef Py_ssize_t places[STRIP]
    cdef Py_ssize_t ranks[STRIP]
    cdef Py_ssize_t j, vectors, taken, place = 0, remaining = solver.job.count
    while remaining:
        taken = 0
        while taken < min(remaining, <Py_ssize_t>STRIP):
            places[taken], ranks[taken] = place, solver.ranks[place]
            taken += solver.ranks[place] < solver.job.count
            place += 1
        remaining, vectors = remaining - taken, vectors_in(taken)
        for j in range(solver.work.order * vectors):
            solver.rows[j] = splat(0)
        for j in range(taken):
            (<double*>(solver.rows + places[j] * vectors))[j] = 1
        if vectors == 1:
            rotate_back(1, False, &solver.sweeps, places[0], solver.rows)
        elif vectors == 2:
            rotate_back(2, False, &solver.sweeps, places[0], solver.rows)
        else:
            rotate_back(3, False, &solver.sweeps, places[0], solver.rows)
        write_axes(solver, solver.rows, ranks, taken)


cdef bint _solve_by_sweeps(Solver* solver) noexcept nogil:
    cdef Py_ssize_t i
    if not diagonalise(&solver.work, &solver.sweeps, solver.job.axes != NULL):
        return False
    rank_descending(solver.work.diagonal, solver.work.order, solver.ranks)
    for i in range(solver.work.order):
        solver.values[solver.ranks[i]] = solver.work.diagonal[i]
    solver.lowest = solver.values[solver.work.order - 1]
    if solver.job.axes != NULL:
        _replay_sweeps(solver)
    return True


cdef bint solve_tridiagonal(EigenJob* job, Solver* solver, int exponent, const Arena* arena) noexcept nogil:
    """`exponent` is that of the largest entry. False if it did not succeed."""
    cdef Py_ssize_t i
    cdef double unscale = power_of_two(exponent)
    tridiagonalise(&solver.work, job.matrix, power_of_two(-exponent), arena)
    if job.axes != NULL:
        prepare_reflections(&solver.work)
    if job.order <= SWEPT_ORDER or not _solve_by_roots(solver, arena):
        if (job.method == IF_APART and job.axes != NULL) or not _solve_by_sweeps(solver):
            return False
    for i in range(job.count):
        job.values[i] = solver.values[i] * unscale
    cdef double lowest = solver.values[job.count - 1] if job.count == job.order or job.semidefinite else solver.lowest
    job.error = SOLVER_ULPS * DBL_EPSILON * max(solver.values[0], -lowest) * unscale
    return True
