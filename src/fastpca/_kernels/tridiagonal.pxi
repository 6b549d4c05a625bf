# Eigenpairs of one symmetric matrix to LAPACK's accuracy, eps times the largest eigenvalue, without its overhead.
#
# Householder reflections reduce it to tridiagonal form, and QR sweeps with Wilkinson's shift diagonalise that
# (Golub and Van Loan, "Matrix Computations", section 8.3). The rotations are recorded, then played backwards on
# just the wanted unit vectors, a few registers of them at a time, followed by the reflections.

cdef enum:
    VECTOR_GROUP = 4  # registers of eigenvectors carried through the rotations together
    SWEEPS_PER_VALUE = 6  # two is usual; past this the caller turns to Jacobi

cdef struct Tridiagonal:
    Py_ssize_t order, step
    double* matrix  # order + 1 rows of `step`; row m ends up holding reflector m
    double* gains  # reflection m is I - gains[m] * v @ v.T
    double* diagonal
    double* beside
    double* product
    double* update
    double* rotations  # (cosine, sine) pairs
    double* rotations_end
    Span* sweeps
    Py_ssize_t sweep_count
    Py_ssize_t* ranks
    vec* vectors
    double tie


cdef void take_tridiagonal(Tridiagonal* work, Arena* arena, Py_ssize_t order, bint with_axes) noexcept nogil:
    work.order = order
    work.step = round_up(order, LANES)
    if work.step % 64 == 0:
        work.step += LANES  # keeps a column out of one cache set
    work.matrix = take_doubles(arena, (order + 1) * work.step)
    work.gains = take_doubles(arena, order)
    work.diagonal = take_reals(arena, order)
    work.beside = take_doubles(arena, order)
    work.product = take_reals(arena, order)
    work.update = take_reals(arena, order)
    work.sweeps = <Span*>take(arena, SWEEPS_PER_VALUE * order * sizeof(Span))
    work.ranks = <Py_ssize_t*>take(arena, order * sizeof(Py_ssize_t))
    work.vectors = <vec*>take(arena, order * VECTOR_GROUP * sizeof(vec))
    work.rotations = take_doubles(arena, SWEEPS_PER_VALUE * order * order if with_axes else 2 * order)
    work.rotations_end = work.rotations + (SWEEPS_PER_VALUE * order * order if with_axes else 0)


cdef inline void _make_reflector(Tridiagonal* work, Py_ssize_t m) noexcept nogil:
    """Turn row m, left of the diagonal, into the vector that reflects it onto its last entry."""
    cdef double* row = work.matrix + m * work.step
    cdef Py_ssize_t c, top = (m - 1) // LANES * LANES
    cdef double last = row[m - 1], length
    cdef vec inner = keep(first_lanes(m - 1 - top), load(row + top)), squares = inner * inner
    work.diagonal[m] = row[m]
    for c from 0 <= c < top by LANES:
        squares = squares + load(row + c) * load(row + c)
    cdef double rest = lane_sum(squares)
    work.beside[m - 1] = last
    work.gains[m] = 0
    if rest > 1e-100:  # the largest entry is near 1
        length = copysign(sqrt(rest + last * last), last)
        work.beside[m - 1] = -length
        last += length
        work.gains[m] = 1 / (length * last)
    store(row + top, inner + keep(first_lanes(m - top) & ~first_lanes(m - 1 - top), splat(last)))


cdef inline void _reflect_strip(int vectors, Tridiagonal* work, Py_ssize_t m, Py_ssize_t col) noexcept nogil:
    """Apply reflection m + 1 to these columns of the first m rows, and multiply them by reflector m."""
    cdef const double* previous = work.matrix + (m + 1) * work.step
    cdef const double* current = work.matrix + m * work.step
    cdef const double* update = work.update
    cdef double* row = work.matrix + col
    cdef vec v[STRIP_VECTORS]
    cdef vec w[STRIP_VECTORS]
    cdef vec sums[STRIP_VECTORS]
    cdef vec entries, v_i, w_i, x_i
    cdef Py_ssize_t i, j, step = work.step
    for j in range(vectors):
        v[j] = load(previous + col + j * LANES)
        w[j] = load(update + col + j * LANES)
        sums[j] = splat(0)
    for i in range(m):
        v_i, w_i, x_i = splat(previous[i]), splat(update[i]), splat(current[i])
        for j in range(vectors):
            entries = load(row + j * LANES) - v_i * w[j] - w_i * v[j]
            store(row + j * LANES, entries)
            sums[j] = sums[j] + x_i * entries
        row += step
    for j in range(vectors):
        store(work.product + col + j * LANES, sums[j])


cdef void _tridiagonalise(Tridiagonal* work) noexcept nogil:
    """From the last row up, so that what remains starts at column 0. Row `order` must exist, as zeros."""
    cdef Py_ssize_t m, c, vectors
    cdef double* row
    cdef const double* previous
    cdef vec gain, along, v_m, w_m
    memset(work.update, 0, vectors_in(work.order) * sizeof(vec))
    for m in range(work.order - 1, -1, -1):
        row = work.matrix + m * work.step
        previous = row + work.step
        v_m, w_m = splat(previous[m]), splat(work.update[m])
        for c from 0 <= c < m + 1 by LANES:
            store(row + c, load(row + c) - v_m * load(work.update + c) - w_m * load(previous + c))
        if m == 0:
            break
        _make_reflector(work, m)
        for c from 0 <= c < m by STRIP:
            vectors = vectors_in(m - c)
            if vectors >= 3:
                _reflect_strip(3, work, m, c)
            elif vectors == 2:
                _reflect_strip(2, work, m, c)
            else:
                _reflect_strip(1, work, m, c)
        gain = splat(work.gains[m])
        along = splat(0.5 * work.gains[m] * work.gains[m] * dot(work.product, row, vectors_in(m)))
        for c from 0 <= c < m by LANES:
            store(work.update + c, keep(first_lanes(m - c), gain * load(work.product + c) - along * load(row + c)))
    work.diagonal[0] = work.matrix[0]


cdef inline void _sweep(double* diagonal, double* beside, Span block, double* rotations) noexcept nogil:
    """One QR step on rows block.start to block.start + block.count.

    The shift is explicit and the root and the quotient are independent, which halves the chain of dependent
    instructions from one rotation to the next.
    """
    cdef Py_ssize_t i, last = block.start + block.count
    cdef double half = 0.5 * (diagonal[last - 1] - diagonal[last]), off = beside[last - 1]
    cdef double shift = diagonal[last] - off * off / (half + copysign(sqrt(half * half + off * off), half))
    cdef double pivot = diagonal[block.start] - shift, corner = pivot, cosine = 1, sine = 0
    cdef double squares, length, inverse, numerator, following
    for i in range(block.start, last):
        off = beside[i]
        squares = pivot * pivot + off * off
        numerator = pivot * (diagonal[i + 1] - shift) - cosine * (off * off)
        length, inverse = sqrt(squares), 1 / squares
        if i > block.start:
            beside[i - 1] = sine * length
        cosine, sine = pivot * inverse * length, off * inverse * length
        pivot = numerator * inverse * length
        following = cosine * pivot
        diagonal[i] = corner + (diagonal[i + 1] - following)
        corner = following
        rotations[0], rotations[1] = cosine, sine
        rotations += 2
    beside[last - 1] = sine * pivot
    diagonal[last] = corner + shift


cdef bint _diagonalise(Tridiagonal* work, bint record) noexcept nogil:
    """Leaves `rotations` pointing past the last one recorded."""
    cdef Py_ssize_t first, last = work.order - 1
    cdef double negligible = 0.5 * DBL_EPSILON
    work.sweep_count = 0
    while last > 0:
        first = last
        while first > 0 and fabs(work.beside[first - 1]) > negligible:
            first -= 1
        if first == last:
            last -= 1
            continue
        if work.sweep_count == SWEEPS_PER_VALUE * work.order:
            return False
        if record and work.rotations + 2 * (last - first) > work.rotations_end:
            return False
        work.sweeps[work.sweep_count] = span(first, last - first)
        _sweep(work.diagonal, work.beside, work.sweeps[work.sweep_count], work.rotations)
        work.sweep_count += 1
        if record:
            work.rotations += 2 * (last - first)
    return True


cdef inline vec _coefficient(const double* numbers, Py_ssize_t index, bint per_lane) noexcept nogil:
    return load(numbers + index * LANES) if per_lane else splat(numbers[index])


cdef inline void _transform_back(int vectors, bint per_lane, const Tridiagonal* work, Py_ssize_t lowest) noexcept nogil:
    cdef vec* rows = work.vectors
    cdef const double* rotation = work.rotations
    cdef const double* reflector
    cdef Py_ssize_t width = LANES if per_lane else 1, step = work.step
    cdef vec carried[VECTOR_GROUP]
    cdef vec sums[VECTOR_GROUP]
    cdef vec cosine, sine, entry, current, following
    cdef Py_ssize_t s, i, j, m
    cdef Span block
    for s in range(work.sweep_count - 1, -1, -1):
        block = work.sweeps[s]
        if block.start + block.count < lowest:
            rotation -= 2 * width * block.count  # these rows are still zero
            continue
        lowest = min(lowest, block.start)
        for j in range(vectors):
            carried[j] = rows[(block.start + block.count) * vectors + j]
        for i in range(block.start + block.count - 1, block.start - 1, -1):
            rotation -= 2 * width
            cosine, sine = _coefficient(rotation, 0, per_lane), _coefficient(rotation, 1, per_lane)
            for j in range(vectors):
                entry = rows[i * vectors + j]
                rows[(i + 1) * vectors + j] = cosine * carried[j] + sine * entry
                carried[j] = cosine * entry - sine * carried[j]
        for j in range(vectors):
            rows[block.start * vectors + j] = carried[j]

    # Each pass applies one reflection and takes the products with the next reflector.
    for j in range(vectors):
        sums[j] = splat(0)
    for m in range(1, work.order):
        reflector = work.matrix + m * step * width
        for j in range(vectors):
            carried[j] = sums[j] * _coefficient(work.gains, m, per_lane)
            sums[j] = rows[m * vectors + j] * _coefficient(reflector, step + m, per_lane)
        for i in range(m):
            current, following = _coefficient(reflector, i, per_lane), _coefficient(reflector, step + i, per_lane)
            for j in range(vectors):
                entry = rows[i * vectors + j] - carried[j] * current
                rows[i * vectors + j] = entry
                sums[j] = sums[j] + entry * following


cdef inline void transform_back(int vectors, bint per_lane, const Tridiagonal* work, Py_ssize_t lowest) noexcept nogil:
    """Turn the unit vectors in `work.vectors`, none with its one above row `lowest`, into eigenvectors.

    Each lane holds an eigenvector of the same matrix or, if `per_lane`, of a matrix of its own.
    """
    if vectors == 1:
        _transform_back(1, per_lane, work, lowest)
    elif vectors == 2:
        _transform_back(2, per_lane, work, lowest)
    elif vectors == 3:
        _transform_back(3, per_lane, work, lowest)
    else:
        _transform_back(VECTOR_GROUP, per_lane, work, lowest)


cdef void _write_axes(const Tridiagonal* work, Py_ssize_t count, double* axes) noexcept nogil:
    cdef Py_ssize_t chosen[VECTOR_GROUP * LANES]
    cdef Py_ssize_t i, j, width, taken, position = 0, order = work.order
    cdef double* entries = <double*>work.vectors
    cdef double* axis
    cdef Py_ssize_t remaining = count
    while remaining:
        taken = 0
        while taken < min(remaining, <Py_ssize_t>(VECTOR_GROUP * LANES)):
            chosen[taken] = position
            taken += work.ranks[position] < count
            position += 1
        remaining -= taken
        width = round_up(taken, LANES)
        memset(entries, 0, order * width * sizeof(double))
        for j in range(taken):
            entries[chosen[j] * width + j] = 1
        transform_back(width // LANES, False, work, chosen[0])
        for j from 0 <= j < width by LANES:
            orient_lanes(work.vectors + j // LANES, width // LANES, order, work.tie)
        for j in range(taken):
            axis = axes + work.ranks[chosen[j]] * order
            for i in range(order):
                axis[i] = entries[i * width + j]


cdef bint solve_tridiagonal(EigenJob* job, Tridiagonal work, int exponent) noexcept nogil:
    """`exponent` is that of the largest entry. False if the sweeps did not converge."""
    cdef Py_ssize_t i, order = job.order
    cdef double unscale = power_of_two(exponent), largest = 0
    copy_scaled(job.matrix, order, power_of_two(-exponent), work.matrix, work.step)
    memset(work.matrix + order * work.step, 0, work.step * sizeof(double))
    _tridiagonalise(&work)
    if not _diagonalise(&work, job.axes != NULL):
        return False
    rank_descending(work.diagonal, order, work.ranks)
    for i in range(order):
        largest = max(largest, fabs(work.diagonal[i]))
        if work.ranks[i] < job.count:
            job.values[work.ranks[i]] = work.diagonal[i] * unscale
    job.error = SOLVER_ULPS * DBL_EPSILON * largest * unscale
    if job.axes != NULL:
        work.tie = tie_ratio(job.eps)
        _write_axes(&work, job.count, job.axes)
    return True
