# Eigenpairs of one symmetric matrix by Jacobi rotations, each eigenvalue of a definite one to its own precision.
#
# A pivoted Cholesky factorisation gives A = G.T @ G. Rotating pairs of G's rows until all are orthogonal leaves
# the eigenvectors as their directions and the eigenvalues as their squared lengths (Veselic and Hari, "A note on
# a one-sided Jacobi algorithm", 1989). A singular matrix gets tiny rows to complete the basis. An indefinite one
# is shifted until it is definite, and so has absolute accuracy only.

cdef enum:
    MAX_SWEEPS = 60
    JACOBI_EXPONENT = 900  # of the largest entry while solving, which leaves the whole range below it
    ROW_BLOCK_BYTES = 128 * 1024  # two blocks of rows are rotated against each other inside L2

cdef struct Factor:
    Py_ssize_t order, step, rank
    double* matrix  # the scaled input
    double* rows
    double* remaining  # the diagonal of what is not yet factored; later the rows' squared lengths
    double* lengths
    double* unused  # 1 for a column that has not been a pivot
    Py_ssize_t* ranks


cdef void take_factor(Factor* work, Arena* arena, Py_ssize_t order) noexcept nogil:
    work.order = order
    work.step = round_up(order, LANES)
    work.matrix = take_doubles(arena, order * work.step)
    work.rows = take_doubles(arena, order * work.step)
    work.remaining = take_reals(arena, order)
    work.lengths = take_doubles(arena, order)
    work.unused = take_reals(arena, order)
    work.ranks = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))


cdef void _unfactored_row(const Factor* work, Py_ssize_t pivot, double* row) noexcept nogil:
    cdef Py_ssize_t k = 0, c_block, c, step = work.step
    cdef const double* earlier
    cdef vec a, b, e, f
    memcpy(row, work.matrix + pivot * step, step * sizeof(double))
    while k + 4 <= work.rank:
        earlier = work.rows + k * step
        a, b = splat(earlier[pivot]), splat(earlier[step + pivot])
        e, f = splat(earlier[2 * step + pivot]), splat(earlier[3 * step + pivot])
        for c_block in range(ceil_div(step, LANES)):
            c = c_block * LANES
            store(
                row + c,
                load(row + c) - a * load(earlier + c) - b * load(earlier + step + c)
                - e * load(earlier + 2 * step + c) - f * load(earlier + 3 * step + c),
            )
        k += 4
    for k in range(k, work.rank):
        earlier = work.rows + k * step
        for c_block in range(ceil_div(step, LANES)):
            c = c_block * LANES
            store(row + c, load(row + c) - splat(earlier[pivot]) * load(earlier + c))
    for c_block in range(ceil_div(step, LANES)):
        c = c_block * LANES
        store(row + c, masked(greater(load(work.unused + c), splat(0)), load(row + c)))


cdef double _factorise(Factor* work, double noise) noexcept nogil:
    """Pivot on the columns that keep more than `noise` of their diagonal entry. Returns the smallest pivot."""
    cdef Py_ssize_t c_block, c, pivot, order = work.order, step = work.step
    cdef double best, smallest = power_of_two(JACOBI_EXPONENT)
    cdef double* row
    for c in range(step):
        work.unused[c] = c < order
        work.remaining[c] = work.matrix[c * (step + 1)] if c < order else 0
    work.rank = 0
    while work.rank < order:
        pivot, best = -1, 1e-290
        for c in range(order):
            if work.unused[c] and work.remaining[c] > max(best, noise * work.matrix[c * (step + 1)]):
                pivot, best = c, work.remaining[c]
        if pivot < 0:
            break
        row = work.rows + work.rank * step
        _unfactored_row(work, pivot, row)
        row[pivot] = best
        for c_block in range(ceil_div(step, LANES)):
            c = c_block * LANES
            store(row + c, load(row + c) / splat(sqrt(best)))
            store(work.remaining + c, load(work.remaining + c) - load(row + c) * load(row + c))
        work.unused[pivot] = 0
        work.rank += 1
        smallest = min(smallest, best)
    return smallest


cdef bint _rest_is_noise(const Factor* work) noexcept nogil:
    cdef Py_ssize_t c, j
    cdef double* row = work.rows + work.rank * work.step
    cdef double noise = 8 * sqrt(<double>work.order) * DBL_EPSILON * power_of_two(JACOBI_EXPONENT)
    for c in range(work.order):
        if work.unused[c]:
            _unfactored_row(work, c, row)
            for j in range(work.order):
                if not fabs(row[j]) <= noise:
                    return False
    return True


cdef double _shift_to_definite(Factor* work) noexcept nogil:
    """By a bound on the eigenvalues: the smaller of the largest row sum and the Frobenius norm."""
    cdef Py_ssize_t i, j
    cdef double entry, row_sum, largest = 0, squares = 0
    for i in range(work.order):
        row_sum = 0
        for j in range(work.order):
            entry = fabs(work.matrix[i * work.step + j]) * power_of_two(-JACOBI_EXPONENT)
            row_sum += entry
            squares += entry * entry
        largest = max(largest, row_sum)
    cdef double shift = 1.125 * min(largest, sqrt(squares)) * power_of_two(JACOBI_EXPONENT)
    for i in range(work.order):
        work.matrix[i * (work.step + 1)] += shift
    return shift


cdef inline void _measure_row(Factor* work, Py_ssize_t i) noexcept nogil:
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
        _measure_row(work, i)  # the sum would cancel
    else:
        work.remaining[i] += change
        work.lengths[i] = sqrt(work.remaining[i])


cdef bint _orthogonalise_rows(Factor* work) noexcept nogil:
    cdef Span whole = span(0, work.order), upper, lower
    cdef Py_ssize_t _sweep, p, q, size = max(<Py_ssize_t>(ROW_BLOCK_BYTES // sizeof(double)) // work.step, 4)
    cdef double tolerance = (1 + 0.5 * sqrt(<double>work.order)) * DBL_EPSILON
    cdef bint rotated
    for _sweep in range(MAX_SWEEPS):
        rotated = False
        for p in range(work.order):
            _measure_row(work, p)
        upper = first_block(whole, size)
        while upper.count:
            lower = upper
            while lower.count:
                for p in range(upper.start, upper.start + upper.count):
                    for q in range(max(p + 1, lower.start), lower.start + lower.count):
                        rotated |= _rotate_rows(work, p, q, tolerance)
                lower = next_block(whole, lower)
            upper = next_block(whole, upper)
        if not rotated:
            return True
    return False


cdef int solve_jacobi(EigenJob* job, Factor work, int exponent) noexcept nogil:
    """`exponent` is that of the largest entry."""
    cdef Py_ssize_t i, c, order = job.order
    # In two steps, because the whole factor may be out of range.
    cdef int lift = JACOBI_EXPONENT - exponent
    for i in range(order):
        copy_scaled(job.matrix + i * order, order, power_of_two(lift // 2), work.matrix + i * work.step)
    for i in range(order * work.step):
        work.matrix[i] *= power_of_two(lift - lift // 2)
    # Dividing by a pivot that is only the rounding of a covariance's sums would magnify that of its row.
    cdef double noise = (2 * PRODUCT_ULPS if job.semidefinite else 2) * DBL_EPSILON
    cdef double shift = 0, smallest = _factorise(&work, noise)
    if work.rank < order and not job.semidefinite and not _rest_is_noise(&work):
        shift = _shift_to_definite(&work)
        smallest = _factorise(&work, noise)

    i = work.rank
    for c in range(order):
        if work.unused[c]:
            memset(work.rows + i * work.step, 0, work.step * sizeof(double))
            work.rows[i * work.step + c] = max(sqrt(smallest) * 1e-15, 1e-135)
            i += 1
    if not _orthogonalise_rows(&work):
        return NOT_CONVERGED

    cdef double* axis
    rank_descending(work.remaining, order, work.ranks)
    for i in range(order):
        if work.ranks[i] >= job.count:
            continue
        job.values[work.ranks[i]] = ldexp(work.remaining[i] - shift, -lift) if work.ranks[i] < work.rank else 0
        if job.axes != NULL:
            axis = job.axes + work.ranks[i] * order
            for c in range(order):
                axis[c] = work.rows[i * work.step + c] / work.lengths[i]
            orient(axis, order, job.eps)
    job.error = 0
    return OK
