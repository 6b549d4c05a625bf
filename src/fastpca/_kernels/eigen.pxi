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
    if kind == F16:
        return 1.0 / 512
    return ASYMMETRY_ULPS * sqrt(<double>table.rows) * (FLT_EPSILON if kind == F32 else DBL_EPSILON)


cdef inline int _read_symmetric_as(int kind, Table table, int triangle, double* matrix) noexcept nogil:
    cdef Py_ssize_t first, i, j, order = table.rows
    cdef double below, above, mean, gap = 0
    if triangle == UPPER:
        table = transposed(table)
    for first in range(0, order, 16):
        for i in range(first, order):
            for j in range(first, min(first + 16, i + 1)):
                mean = below = element(table.data + i * table.row_stride + j * table.col_stride, kind)
                if triangle == BOTH:
                    above = element(table.data + j * table.row_stride + i * table.col_stride, kind)
                    if above != below:
                        gap = max(gap, fabs(above - below))
                        mean = 0.5 * above + 0.5 * below
                if not isfinite(mean):
                    return NOT_FINITE
                matrix[i * order + j] = matrix[j * order + i] = mean
    if gap > 0 and gap > asymmetry_allowed(&table) * largest_magnitude(matrix, order * order):
        return NOT_SYMMETRIC
    return OK


cdef int read_symmetric(const Table* table, int triangle, double* matrix) noexcept nogil:
    if table.kind == F64:
        return _read_symmetric_as(F64, table[0], triangle, matrix)
    return _read_symmetric_as(table.kind, table[0], triangle, matrix)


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


cdef bint accurate_enough(const EigenJob* job) noexcept nogil:
    """Whether an absolute error of `job.error` keeps the promise. Without axes it may say no needlessly."""
    cdef Py_ssize_t i, last = job.count - 1
    cdef double entry, smallest = INFINITY, largest = 0, tolerance = promised_tolerance(job.eps)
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
    cdef Tridiagonal tridiagonal
    cdef Factor factor
    cdef size_t start = arena.used, end
    # The two solvers never run at once, so they share the space.
    take_factor(&factor, arena, job.order)
    end, arena.used = arena.used, start
    if job.method != JACOBI:
        take_tridiagonal(&tridiagonal, arena, job.order, job.axes != NULL)
    arena.used = max(arena.used, end)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef int exponent = min(max(exponent_of(largest_magnitude(job.matrix, job.order * job.order)), -1022), 1022)
    if job.method != JACOBI and solve_tridiagonal(job, tridiagonal, exponent):
        if job.method == TRIDIAGONAL or accurate_enough(job):
            return OK
    return solve_jacobi(job, factor, exponent)
