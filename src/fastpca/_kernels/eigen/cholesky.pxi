# The Cholesky factorisation A = G.T @ G with pivoting, which keeps each column of G to its own precision.
#
# It stops at the numerical rank (Higham, "Accuracy and Stability of Numerical Algorithms", section 10.3). The columns
# keep their order, so G is a triangle only once they are permuted.

cdef enum:
    FACTOR_EXPONENT = 900  # of the largest entry while solving, which leaves the whole range below it
    JACOBI_ORDER = 12  # up to here Jacobi rotations are faster than splitting by scale
    PENDING_ROWS = 48  # of G, after which a large matrix is updated by a product

cdef struct Factor:
    Py_ssize_t order, step, rank
    Py_ssize_t subtracted  # rows whose terms the lower triangle of `matrix` no longer holds
    int lift  # the input was multiplied by 2 ** lift
    double shift  # and then this was added to its diagonal
    double least_pivot
    double* matrix  # the scaled input; later scratch
    double* rows
    double* remaining  # the diagonal of what is not yet factored; later the rows' squared lengths
    double* lengths  # at first the least pivot that each column may give
    double* unused  # 1 for a column that has not been a pivot
    Py_ssize_t* ranks
    vec* strips


cdef void take_factor(Factor* work, Arena* arena, Py_ssize_t order) noexcept nogil:
    cdef bint large = order > JACOBI_ORDER
    work.order, work.step = order, round_up(order, STRIP if large else LANES)
    work.matrix = take_doubles(arena, (order + large * TILE_ROWS) * work.step)
    work.rows = take_doubles(arena, (order + large * TILE_ROWS) * work.step)
    work.remaining, work.unused = take_doubles(arena, work.step), take_doubles(arena, work.step)
    work.lengths = take_doubles(arena, order)
    work.ranks = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))
    work.strips = take_strips(arena, order) if large else NULL


cdef void _load_matrix(Factor* work, const EigenJob* job) noexcept nogil:
    """It is scaled in two steps, because the whole factor may be out of range."""
    cdef Py_ssize_t i, c, order = job.order
    cdef double first = power_of_two(work.lift // 2), second = power_of_two(work.lift - work.lift // 2)
    cdef double* row
    for i in range(order):
        row = work.matrix + i * work.step
        for c in range(order):
            row[c] = job.matrix[i * order + c] * first * second
        for c in range(order, work.step):
            row[c] = 0
        row[i] += work.shift


cdef void _unfactored_row(const Factor* work, Py_ssize_t pivot, double* row) noexcept nogil:
    cdef Py_ssize_t k = work.subtracted, block, c, step = work.step
    cdef const double* earlier
    cdef vec a, b, e, f
    memcpy(row, work.matrix + pivot * step, step * sizeof(double))
    if work.subtracted:
        for c in range(pivot + 1, work.order):
            if work.unused[c]:
                row[c] = work.matrix[c * step + pivot]
    while k + 4 <= work.rank:
        earlier = work.rows + k * step
        a, b = splat(earlier[pivot]), splat(earlier[step + pivot])
        e, f = splat(earlier[2 * step + pivot]), splat(earlier[3 * step + pivot])
        for block in range(ceil_div(step, LANES)):
            c = block * LANES
            store(
                row + c,
                load(row + c) - a * load(earlier + c) - b * load(earlier + step + c)
                - e * load(earlier + 2 * step + c) - f * load(earlier + 3 * step + c),
            )
        k += 4
    for k in range(k, work.rank):
        earlier = work.rows + k * step
        for block in range(ceil_div(step, LANES)):
            c = block * LANES
            store(row + c, load(row + c) - splat(earlier[pivot]) * load(earlier + c))
    for block in range(ceil_div(step, LANES)):
        c = block * LANES
        store(row + c, masked(greater(load(work.unused + c), splat(0)), load(row + c)))


cdef void _subtract_pending_rows(Factor* work, const Arena* arena) noexcept nogil:
    cdef const double* rows = work.rows + work.subtracted * work.step
    multiply_matrices(MatrixProduct(
        SUBTRACT, by_rows(work.matrix, work.step), by_columns(rows, work.step), by_rows(rows, work.step),
        work.order, work.rank - work.subtracted, work.order, True,
    ), work.strips, arena)
    work.subtracted = work.rank


cdef bint _rest_is_noise(const Factor* work) noexcept nogil:
    cdef Py_ssize_t c
    cdef double* row = work.rows + work.rank * work.step
    cdef double noise = 8 * sqrt(<double>work.order) * DBL_EPSILON * power_of_two(FACTOR_EXPONENT)
    for c in range(work.order):
        if work.unused[c]:
            _unfactored_row(work, c, row)
            if largest_magnitude(row, work.order) > noise or not isfinite(inner_product(row, work.unused, work.order)):
                return False
    return True


cdef bint factorise(Factor* work, const EigenJob* job, double shift, const Arena* arena) noexcept nogil:
    """Of the matrix plus `shift` times the power of two of its largest entry. False if that is indefinite."""
    cdef Py_ssize_t block, c, pivot, order = work.order, step = work.step
    cdef double best
    cdef double* row
    # Dividing by a pivot that is only the rounding of a covariance's sums would magnify that of its row.
    cdef double noise = (2 * PRODUCT_ULPS if is_semidefinite(job) else 2) * DBL_EPSILON
    work.lift, work.shift = FACTOR_EXPONENT - matrix_exponent(job), shift * power_of_two(FACTOR_EXPONENT)
    work.rank, work.subtracted, work.least_pivot = 0, 0, power_of_two(FACTOR_EXPONENT)
    _load_matrix(work, job)
    for c in range(step):
        work.unused[c] = c < order
        work.remaining[c] = work.matrix[c * (step + 1)] if c < order else 0
    for c in range(order):
        work.lengths[c] = noise * work.remaining[c]
    while work.rank < order:
        pivot, best = -1, 1e-290
        for c in range(order):
            if work.remaining[c] > best and work.remaining[c] > work.lengths[c]:
                pivot, best = c, work.remaining[c]
        if pivot < 0:
            break
        if work.rank - work.subtracted >= PENDING_ROWS and order - work.rank > PENDING_ROWS:
            _subtract_pending_rows(work, arena)
        row = work.rows + work.rank * step
        _unfactored_row(work, pivot, row)
        row[pivot] = best
        for block in range(step // LANES):
            c = block * LANES
            store(row + c, load(row + c) / splat(sqrt(best)))
            store(work.remaining + c, load(work.remaining + c) - load(row + c) * load(row + c))
        work.unused[pivot] = work.remaining[pivot] = 0
        work.rank += 1
        work.least_pivot = min(work.least_pivot, best)
    return is_semidefinite(job) or _rest_is_noise(work)


cdef void complete_basis(Factor* work, Py_ssize_t count) noexcept nogil:
    """Add rows up to this count, so tiny that they move no eigenvalue. They will become axes of the null space."""
    cdef Py_ssize_t c, i = work.rank
    for c in range(work.order):
        if work.unused[c] and i < count:
            memset(work.rows + i * work.step, 0, work.step * sizeof(double))
            work.rows[i * work.step + c] = max(sqrt(work.least_pivot) * 1e-15, 1e-135)
            i += 1
