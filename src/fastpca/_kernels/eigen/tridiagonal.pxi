# Eigenpairs of one symmetric matrix to LAPACK's accuracy, eps times the largest eigenvalue.
#
# After the reduction to tridiagonal form, a group of eigenpairs at a time is found in the lanes of a few registers,
# so the cost falls with the number wanted. If values are too close for that, as the zeros of a singular matrix are,
# divide and conquer takes over.

cdef enum:
    SWEPT_ORDER = 3  # up to here QR sweeps are faster
    SPLIT_ORDER = 48  # and up to here on a matrix that splits into blocks, as a singular one does
    MOST_TASKS = 16
    SHARED_ENTRIES = 3000  # of the wanted axes; fewer do not repay another core
    LEAST_BAND_ORDER = 1500  # from here a band is faster for few axes
    ALL_AXES_BAND_ORDER = 2500  # and from here for any number
    SHARED_SOLVE_ORDER = 200  # from here even few axes repay another core, since ties may call for all of them
    LEAST_SINGLE_ORDER = 96  # from here, carrying axes back in float32 repays narrowing the reflectors

# Axes in float32 arithmetic leak about 1e-13 of the largest variance, which must be lost in the smallest.
cdef double SINGLE_SPREAD = 1e7

cdef Kernel single_back_transform

cdef struct Solver:
    EigenJob* job
    bint through_band
    Tridiagonal work
    BandReduction band
    Chase chase
    Conquest conquest
    Strips strips
    Bounds bounds
    double* values
    double* residuals
    double* factors  # scratch of the back-transformation
    bint gave_up  # set by any task, to spare the others their work


cdef inline bint _band_is_faster(const EigenJob* job) noexcept nogil:
    """A band makes the reduction faster, by more the larger the matrix, and doubles the cost of each axis."""
    cdef Py_ssize_t axes = job.count if job.axes != NULL else 0
    return job.order >= LEAST_BAND_ORDER + (ALL_AXES_BAND_ORDER - LEAST_BAND_ORDER) * axes // job.order


cdef void take_solver(Solver* solver, Arena* arena, EigenJob* job) noexcept nogil:
    """The space taken is enough for any job of a lower order or count too."""
    cdef Py_ssize_t order = job.order, tasks = 1
    if arena.run_tasks != NULL and (job.count * order >= SHARED_ENTRIES or order >= SHARED_SOLVE_ORDER):
        tasks = 2
        while tasks < MOST_TASKS and 2 * tasks * STRIP <= order:
            tasks *= 2
    solver.job = job
    solver.values, solver.residuals = take_reals(arena, order), take_reals(arena, order)
    solver.factors = take_doubles(arena, (order + REFLECTIONS) * (1 + REFLECTIONS))
    take_tridiagonal(&solver.work, arena, order, order >= LEAST_BAND_ORDER)
    solver.strips.tasks, solver.strips.step = tasks, 2 * round_up(order, LANES) * STRIP_VECTORS
    solver.strips.rows = <vec*>take(arena, tasks * solver.strips.step * sizeof(vec))
    if order >= LEAST_BAND_ORDER:
        take_band_reduction(&solver.band, arena, order)
        take_chase(&solver.chase, arena, order)
    take_conquest(&solver.conquest, arena, order, job.axes != NULL)
    solver.conquest.strips = solver.strips


cdef inline Py_ssize_t _tasks_for(const Solver* solver, Py_ssize_t count, Py_ssize_t strip) noexcept nogil:
    """An even number, for axes that go this many at a time."""
    return 1 if count <= LANES else min(solver.strips.tasks, 2 * ceil_div(count, 2 * strip))


cdef inline bint _solve_group(int vectors, const Solver* solver, Span ranks, vec* rows) noexcept nogil:
    cdef vec* values = <vec*>(solver.values + ranks.start)
    cdef Py_ssize_t order = solver.work.order
    cdef double* axes = solver.job.axes
    # Spare lanes look for the next values, which helps to narrow the wanted ones.
    cdef Span sought = span(ranks.start, min(<Py_ssize_t>vectors * LANES, order - ranks.start))
    if not find_roots(vectors, &solver.work, sought, ranks.count, solver.bounds, axes != NULL, values):
        return False
    if axes != NULL:
        twisted_vectors(
            vectors, &solver.work, values, rows, rows + order * vectors, <vec*>(solver.residuals + ranks.start)
        )
        store_axes(vectors, rows, ranks.count, order, axes + ranks.start * order, order, NULL)
    return True


cdef int _solve_groups(void* argument, Py_ssize_t task) noexcept nogil:
    """The first task has the smallest values, where ties are likeliest."""
    cdef Solver* solver = <Solver*>argument
    cdef Py_ssize_t tasks = _tasks_for(solver, solver.job.count, STRIP)
    cdef Span whole = share(solver.job.count, tasks, tasks - 1 - task, LANES)
    cdef Span ranks = first_block(whole, even_share(whole.count, STRIP, LANES))
    cdef vec* rows = strips_of(solver.strips, task)
    cdef bint found
    while ranks.count and not solver.gave_up:
        if ranks.count <= LANES:
            found = _solve_group(1, solver, ranks, rows)
        elif ranks.count <= 2 * LANES:
            found = _solve_group(2, solver, ranks, rows)
        else:
            found = _solve_group(3, solver, ranks, rows)
        if not found:
            solver.gave_up = True
        ranks = next_block(whole, ranks)
    return OK


cdef bint _solve_by_roots(Solver* solver, const Arena* arena) noexcept nogil:
    """False if the values are too close."""
    cdef Py_ssize_t i, splits = 0, count = solver.job.count, order = solver.work.order
    for i in range(order - 1):
        splits += fabs(solver.work.off_diagonal[i]) <= 0.5 * DBL_EPSILON
    if order <= SWEPT_ORDER or splits == order - 1:
        return False  # the sweeps are exact for a diagonal matrix
    if 2 * count > order and (2 * splits > order or (splits and order <= SPLIT_ORDER)):
        return False
    solver.gave_up = False
    share_out(arena, _solve_groups, solver, _tasks_for(solver, count, STRIP))
    if solver.gave_up:
        return False
    if solver.job.axes != NULL:
        return orthogonalise(solver.job, solver.values, solver.residuals)
    for i in range(1, count):
        solver.values[i] = min(solver.values[i], solver.values[i - 1])  # equal ones may differ by rounding
    return True


cdef void _carry_back(const Solver* solver, double* axes, Py_ssize_t count, bint single, Arena* arena) noexcept nogil:
    cdef Py_ssize_t skipped = BAND - 1 if solver.through_band else 0
    cdef BackJob back
    back.order, back.count, back.axes, back.eps = solver.work.order, count, axes, solver.job.eps
    back.reflectors, back.step = back.order - skipped, solver.work.step
    back.matrix, back.tau = solver.work.matrix + skipped * back.step, solver.work.tau
    back.chased, back.chased_blocks = solver.chase.reflectors, solver.chase.blocks if solver.through_band else 0
    back.tasks = _tasks_for(solver, count, STRIP << single)
    back.factors, back.rows, back.rows_step = solver.factors, solver.strips.rows, solver.strips.step
    if single:
        single_back_transform(&back, arena)
    else:
        back_transform(&back, arena)


cdef int matrix_exponent(const EigenJob* job) noexcept nogil:
    """That of the largest entry, as far as its inverse is a normal number."""
    return min(max(exponent_of(largest_magnitude(job.matrix, job.order * job.order)), -1022), 1022)


cdef bint solve_tridiagonal(Solver* solver, Arena* arena) noexcept nogil:
    """False if it did not converge."""
    cdef EigenJob* job = solver.job
    cdef Py_ssize_t i, last = job.count - 1
    cdef int exponent = matrix_exponent(job)
    solver.through_band = _band_is_faster(job)
    if solver.through_band:
        start_chase(&solver.chase, job.order)
        reduce_to_band(&solver.band, &solver.work, &solver.chase, job.matrix, power_of_two(-exponent), arena)
        chase_bulges(&solver.chase, &solver.work, arena)
    else:
        tridiagonalise(&solver.work, job.matrix, power_of_two(-exponent), arena)
    solver.bounds = prepare_roots(&solver.work)
    if not (
        _solve_by_roots(solver, arena) or divide_and_conquer(&solver.conquest, &solver.work, job, solver.values, arena)
    ):
        return False
    cdef bint single = job.eps >= FLT_EPSILON and job.order >= LEAST_SINGLE_ORDER and (
        job.accuracy == IF_DEFINITE or solver.values[0] <= SINGLE_SPREAD * solver.values[last]
    )
    if job.axes != NULL:
        _carry_back(solver, job.axes, job.count, single, arena)
    for i in range(job.count):
        job.values[i] = solver.values[i] * power_of_two(exponent)
    cdef double low = solver.values[last] if job.count == job.order or is_semidefinite(job) else solver.bounds.low
    job.error = SOLVER_ULPS * DBL_EPSILON * max(solver.values[0], -low) * power_of_two(exponent)
    return True


cdef const double* _last_axis(Solver* solver, Arena* arena) noexcept nogil:
    """After `solve_tridiagonal`. If the job has no axes, it finds some axis of the last value."""
    cdef const EigenJob* job = solver.job
    if job.axes != NULL:
        return job.axes + (job.count - 1) * job.order
    cdef vec value = splat(solver.values[job.count - 1]), residual
    cdef vec* rows = solver.strips.rows
    twisted_vectors(1, &solver.work, &value, rows, rows + job.order, &residual)
    store_axes(1, rows, 1, job.order, solver.residuals, job.order, NULL)
    _carry_back(solver, solver.residuals, 1, False, arena)
    return solver.residuals


cdef bint tridiagonal_suffices(Solver* solver, Arena* arena) noexcept nogil:
    cdef EigenJob* job = solver.job
    return keeps_promise(job) or (may_be_singular(job) and is_null_axis(job, _last_axis(solver, arena)))
