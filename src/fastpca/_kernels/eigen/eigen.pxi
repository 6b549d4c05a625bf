# One symmetric eigenproblem: the tridiagonal solver where its error keeps the promise, else Jacobi.
#
# A tridiagonal solver errs by eps * the largest eigenvalue. The promise is a relative error of
# max(tol, 100 * eps * cond), with cond that of the matrix scaled to unit diagonal, so only a matrix whose
# diagonal is graded, as with columns in mixed units, can need more.

cdef enum:
    PROMISED_ULPS = 100
    ASYMMETRY_ULPS = 100  # times sqrt(order) * the largest entry


cdef inline double asymmetry_allowed(const Table* table) noexcept nogil:
    cdef int kind = table.kind & ~SWAPPED
    if kind == F16 or kind == BF16:
        return power_of_two(2 - kind_digits(kind))  # two units in the last place
    return ASYMMETRY_ULPS * sqrt(<double>table.rows) * (FLT_EPSILON if kind == F32 else DBL_EPSILON)


cdef int read_symmetric(const Table* source, int triangle, double* matrix) noexcept nogil:
    cdef Table table = source[0]
    if llabs(table.row_stride) < llabs(table.col_stride):
        table, triangle = transposed(table), BOTH if triangle == BOTH else LOWER + UPPER - triangle
    cdef Py_ssize_t first_block, first, i_block, i, j_block, j, r, order = table.rows
    cdef Table out = matrix_at(matrix, order, order, False)
    cdef vec above[LANES]
    cdef vec below[LANES]
    cdef vec gap = splat(0), half = splat(0.5)
    cdef mask flaws = first_lanes(0)
    for first_block in range(ceil_div(order, BAND_ROWS)):
        first = first_block * BAND_ROWS
        for j_block in range(ceil_div(order - first, LANES)):
            j = first + j_block * LANES
            for i_block in range(ceil_div(min(first + BAND_ROWS, j + 1) - first, LANES)):
                i = first + i_block * LANES
                prefetch_square(&table, j + LANES, i)
                prefetch_square(&table, i, j + 2 * LANES)
                prefetch_square(&out, i, j + 2 * LANES)
                read_square(&table, i, j, above)
                if i == j:
                    for r in range(LANES):
                        below[r] = above[r]
                else:
                    read_square(&table, j, i, below)
                transpose_square(below)
                for r in range(LANES):
                    if triangle != BOTH:
                        above[r] = masked(~first_lanes(i + r - j), below[r] if triangle == LOWER else above[r])
                    else:
                        gap = larger(gap, magnitude(above[r] - below[r]))
                        above[r] = select(equal(above[r], below[r]), above[r], half * above[r] + half * below[r])
                    flaws = flaws | ~are_finite(above[r])
                write_mirrored(above, &out, i, j)
    if any_lane(flaws):
        return NOT_FINITE
    if any_lane(greater(gap, splat(0))):
        if lane_max(gap) > asymmetry_allowed(&table) * largest_magnitude(matrix, order * order):
            return NOT_SYMMETRIC
    return OK


cdef inline double _diagonal_along(const EigenJob* job, Py_ssize_t i) noexcept nogil:
    """What eigenvalue i would be if the matrix had only its diagonal."""
    cdef const double* axis = job.axes + i * job.order
    cdef Py_ssize_t c
    cdef double total = 0
    for c in range(job.order):
        total += axis[c] * axis[c] * job.matrix[c * (job.order + 1)]
    return total


cdef inline double relative_allowance(double eps, bint semidefinite) noexcept nogil:
    """A covariance is promised float64 digits whatever its result type. An `eps` of 1 asks for none."""
    return PROMISED_ULPS * (DBL_EPSILON if semidefinite and eps < 1 else eps)


cdef inline bint _may_tie(const EigenJob* job) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint tied = job.count < job.order
    for i in range(1, job.count):
        tied |= job.values[i - 1] - job.values[i] <= job.error * tie_factor(job.order)
    return tied


cdef bint accurate_enough(const EigenJob* job) noexcept nogil:
    """Whether an absolute error of `job.error` keeps the promise. Without axes it may say no needlessly."""
    cdef Py_ssize_t i, last = job.count - 1
    cdef double entry, smallest = INFINITY, largest = 0, tolerance = promised_tolerance(job.eps)
    if job.error * tie_factor(job.order) > tolerance * job.values[last] and _may_tie(job):
        tolerance /= tie_factor(job.order)
    if job.error <= tolerance * job.values[last]:
        return True
    if job.values[last] < -job.order * job.error and not job.semidefinite:
        return True
    for i in range(job.order):
        entry = job.matrix[i * (job.order + 1)]
        if entry > 0:
            smallest, largest = min(smallest, entry), max(largest, entry)
        elif not job.semidefinite:
            return True
    # Each axis gives a Rayleigh quotient of the scaled matrix, values[i] / diagonal_along(i), and the ratio of
    # two such quotients is a lower bound on cond.
    cdef double allowance = relative_allowance(job.eps, job.semidefinite) * job.values[0]
    if job.error <= allowance * (smallest / largest):
        return True
    if job.axes == NULL:
        return False
    allowance /= _diagonal_along(job, 0)
    cdef double along, relative = 0
    cdef bint kept = True
    for i in range(last, 0, -1):
        if job.error <= tolerance * job.values[i]:
            break
        along = _diagonal_along(job, i)
        if job.semidefinite and job.values[i] < 1000 * job.error:
            along = smallest  # this axis may be a blend of a null direction and a small real one
        kept = kept and job.error <= allowance * along
        relative = max(relative, allowance * along / max(job.values[i], job.error))
    # A singular matrix is promised nothing by `eigh`; a covariance's small variances still are.
    return kept or (not job.semidefinite and job.error <= relative * max(job.values[last], job.error))


cdef int eigen(EigenJob* job, Arena* arena) noexcept nogil:
    cdef Solver solver
    cdef Factor factor
    cdef size_t start = arena.used, end
    # The two solvers never run at once, so they share the space.
    take_factor(&factor, arena, job.order)
    end, arena.used = arena.used, start
    if job.method != JACOBI:
        take_solver(&solver, arena, job)
    arena.used = max(arena.used, end)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef int exponent = min(max(exponent_of(largest_magnitude(job.matrix, job.order * job.order)), -1022), 1022)
    if job.method != JACOBI and solve_tridiagonal(job, &solver, exponent, arena):
        if job.method == TRIDIAGONAL or accurate_enough(job):
            return OK
    return solve_jacobi(job, factor, exponent)
