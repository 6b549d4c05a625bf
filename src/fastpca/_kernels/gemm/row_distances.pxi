# For each row, from its scores and its centred entries: sum((gains * scores) ** 2) + (residual_gain * |residual|) ** 2.

cdef enum:
    SQUARES_RUN = 64 * LANES  # squares that are added in their own type

cdef double LEAST_DISTANCE = 1e-25 if SINGLE else 0  # a smaller sum of float32 squares may have lost some to underflow


cdef inline double _sum_squares(const real* x, const real* gains, Py_ssize_t count) noexcept nogil:
    """Of x * gains, or of x if `gains` is NULL."""
    cdef Py_ssize_t j = 0, stop
    cdef double total = 0
    cdef real term, rest = 0
    cdef vec terms, sums
    while j + LANES <= count:
        sums, stop = splat(0), min(count, j + SQUARES_RUN)
        while j + LANES <= stop:
            terms = load(x + j) if gains == NULL else load(x + j) * load(gains + j)
            sums = sums + terms * terms
            j += LANES
        total += lane_sum(sums)
    for j in range(j, count):
        term = x[j] if gains == NULL else x[j] * gains[j]
        rest += term * term
    return total + rest


cdef inline void _measure_rows(DistanceJob job, Py_ssize_t k, bint residuals) noexcept nogil:
    """Without residuals, the compiler takes several rows at once."""
    cdef const real* scores = <const real*>job.scores
    cdef Py_ssize_t r
    cdef double along = 0, off, length, least = LEAST_DISTANCE
    for r in range(job.count):
        if job.gains != NULL:
            along = _sum_squares(scores + r * k, <const real*>job.gains, k)
        if not residuals:
            job.out[r] = NAN if along < least else along
            continue
        off = length = _sum_squares(<const real*>job.rows + r * job.d, NULL, job.d)
        if not job.rows_are_residuals:
            off -= _sum_squares(scores + r * k, NULL, k)
            off = off if off >= job.trusted_share * length + least else NAN
        job.out[r] = along + off * job.residual_gain * job.residual_gain


cdef int row_distances(const DistanceJob* job) noexcept nogil:
    """NOT_FINITE if any row is in doubt. For one or two axes, a loop over them would cost more than its sums."""
    cdef Py_ssize_t r
    cdef int doubts = 0
    if job.residual_gain and job.k == 1:
        _measure_rows(job[0], 1, True)
    elif job.residual_gain:
        _measure_rows(job[0], job.k, True)
    elif job.k == 1 and job.gains != NULL:
        _measure_rows(job[0], 1, False)
    elif job.k == 2 and job.gains != NULL:
        _measure_rows(job[0], 2, False)
    else:
        _measure_rows(job[0], job.k, False)
    for r in range(job.count):
        doubts |= not fabs(job.out[r]) <= DBL_MAX
    return NOT_FINITE if doubts else OK
