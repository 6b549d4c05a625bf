# Eigenpairs of one symmetric matrix by Jacobi rotations, each eigenvalue of a definite one to its own precision.
#
# Rotating pairs of the rows of a Cholesky factor until all are orthogonal leaves the eigenvectors as their directions
# and the eigenvalues as their squared lengths (Veselic and Hari, "A note on a one-sided Jacobi algorithm", 1989).
# An indefinite matrix is shifted until it is definite, and so has absolute accuracy only.

cdef enum:
    MAX_SWEEPS = 60
    ROW_BLOCK_BYTES = 128 * 1024  # two blocks of rows are rotated against each other inside L2


cdef double shift_to_definite(const EigenJob* job) noexcept nogil:
    """For `factorise`. A bound on the eigenvalues: the smaller of the largest row sum and the Frobenius norm."""
    cdef Py_ssize_t i, j
    cdef double entry, row_sum, largest = 0, squares = 0, scale = power_of_two(-matrix_exponent(job))
    for i in range(job.order):
        row_sum = 0
        for j in range(job.order):
            entry = fabs(job.matrix[i * job.order + j]) * scale
            row_sum += entry
            squares += entry * entry
        largest = max(largest, row_sum)
    return 1.125 * min(largest, sqrt(squares))


cdef inline void measure_row(Factor* work, Py_ssize_t i) noexcept nogil:
    cdef const double* row = work.rows + i * work.step
    work.remaining[i] = dot(row, row, work.step // LANES)
    work.lengths[i] = sqrt(work.remaining[i])


cdef inline bint _rotate_rows(Factor* work, Py_ssize_t p, Py_ssize_t q, double tolerance) noexcept nogil:
    cdef double* first = work.rows + p * work.step
    cdef double* second = work.rows + q * work.step
    cdef double overlap = dot(first, second, work.step // LANES)
    if not fabs(overlap) > tolerance * work.lengths[p] * work.lengths[q]:
        return False
    cdef double half = 0.5 * (work.remaining[q] - work.remaining[p]), size = max(fabs(half), fabs(overlap))
    cdef double x = half / size, y = overlap / size, tangent = y / (x + copysign(sqrt(x * x + y * y), x))
    cdef double secant = sqrt(1 + tangent * tangent)
    # Rutishauser's form. A cosine would round to 1 for small angles, and the rows would slowly grow.
    cdef vec sine = splat(tangent / secant), half_tangent = splat(tangent / (1 + secant)), a, b
    cdef Py_ssize_t c_block, c
    for c_block in range(ceil_div(work.step, LANES)):
        c = c_block * LANES
        a, b = load(first + c), load(second + c)
        store(first + c, a - sine * (b + half_tangent * a))
        store(second + c, b + sine * (a - half_tangent * b))
    _change_length(work, p, -tangent * overlap)
    _change_length(work, q, tangent * overlap)
    return True


cdef inline void _change_length(Factor* work, Py_ssize_t i, double change) noexcept nogil:
    if change < -0.9 * work.remaining[i]:
        measure_row(work, i)  # the sum would cancel
    else:
        work.remaining[i] += change
        work.lengths[i] = sqrt(work.remaining[i])


cdef bint rotate_rows_apart(Factor* work, Span head, Py_ssize_t stop) noexcept nogil:
    """Until the rows of `head` are orthogonal to each other and to all later ones before `stop`. False if they fail."""
    cdef Span whole = span(head.start, stop - head.start), upper, lower
    cdef Py_ssize_t _sweep, p, q, size = max(<Py_ssize_t>(ROW_BLOCK_BYTES // sizeof(double)) // work.step, 4)
    cdef double tolerance = (1 + 0.5 * sqrt(<double>work.order)) * DBL_EPSILON
    cdef bint rotated
    for _sweep in range(MAX_SWEEPS):
        rotated = False
        for p in range(head.start, stop):
            measure_row(work, p)
        upper = first_block(head, size)
        while upper.count:
            lower = span(upper.start, min(size, stop - upper.start))
            while lower.count:
                for p in range(upper.start, upper.start + upper.count):
                    for q in range(max(p + 1, lower.start), lower.start + lower.count):
                        rotated |= _rotate_rows(work, p, q, tolerance)
                lower = next_block(whole, lower)
            upper = next_block(head, upper)
        if not rotated:
            return True
    return False


cdef void normalise_row(const Factor* work, Py_ssize_t i) noexcept nogil:
    cdef double* row = work.rows + i * work.step
    cdef Py_ssize_t c, vectors = work.step // LANES
    cdef vec length = splat(sqrt(dot(row, row, vectors)))
    for c in range(vectors):
        store(row + c * LANES, load(row + c * LANES) / length)


cdef void write_factor_pairs(EigenJob* job, const Factor* work, Py_ssize_t count) noexcept nogil:
    """From the first `count` rows, which have length 1 if axes are wanted. Any further values are zero."""
    cdef Py_ssize_t i, rank
    memset(job.values, 0, job.count * sizeof(double))
    rank_descending(work.remaining, count, work.ranks)
    for i in range(count):
        rank = work.ranks[i]
        if rank < min(job.count, work.rank):
            job.values[rank] = ldexp(work.remaining[i] - work.shift, -work.lift)
        if rank < job.count and job.axes != NULL:
            memcpy(job.axes + rank * job.order, work.rows + i * work.step, job.order * sizeof(double))
            orient(job.axes + rank * job.order, job.order, job.eps)
    job.error = 0


cdef int solve_jacobi(EigenJob* job, Factor* work) noexcept nogil:
    """From the Cholesky factor."""
    cdef Py_ssize_t i
    complete_basis(work, job.order)
    if not rotate_rows_apart(work, span(0, job.order), job.order):
        return NOT_CONVERGED
    if job.axes != NULL:
        for i in range(job.order):
            normalise_row(work, i)
    write_factor_pairs(job, work, job.order)
    return OK
