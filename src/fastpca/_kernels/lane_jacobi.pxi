# Many small symmetric eigenproblems at once, one in each vector lane, by cyclic two-sided Jacobi rotations.
#
# Entry (i, j) of a batch is GROUPS consecutive vectors at (i * order + j) * GROUPS; only j >= i is used. A lane
# that needs no rotation gets the identity, exactly, so its result does not depend on its neighbours. Rotating
# while |a_pq| > eps * sqrt|a_pp * a_qq| keeps small eigenvalues accurate (Demmel and Veselic, 1992).

cdef enum:
    GROUPS = 4  # independent vectors, to cover the latency of the roots and the quotient
    BATCH = 4 * LANES
    LANE_ORDER = 3 * LANES  # above this, one matrix at a time is faster

cdef struct Batch:
    Py_ssize_t order
    vec* matrix
    vec* axes  # entry c of axis k at (k * order + c) * GROUPS, or NULL
    vec* values
    vec* ranks  # of each value, from 0 for the largest
    vec doubt[GROUPS]  # nonzero for a lane that must be solved alone


cdef void take_batch(Batch* batch, Arena* arena, Py_ssize_t order, bint with_axes) noexcept nogil:
    batch.order = order
    batch.matrix = <vec*>take_doubles(arena, order * order * BATCH)
    batch.axes = <vec*>take_doubles(arena, order * order * BATCH) if with_axes else NULL
    batch.values = <vec*>take_doubles(arena, order * BATCH)
    batch.ranks = <vec*>take_doubles(arena, order * BATCH)


cdef inline double lane_of(const vec* entries, Py_ssize_t entry, Py_ssize_t lane) noexcept nogil:
    return (<const double*>entries)[entry * BATCH + lane]


cdef inline vec flag(mask where) noexcept nogil:
    return keep(where, splat(1))


cdef inline void _rotate_pair(vec* x, vec* y, const vec* cosine, const vec* sine) noexcept nogil:
    cdef vec a, b
    cdef int g
    for g in range(GROUPS):
        a, b = x[g], y[g]
        x[g] = cosine[g] * a - sine[g] * b
        y[g] = sine[g] * a + cosine[g] * b


cdef inline mask _needs_rotation(const vec* pp, const vec* qq, const vec* pq, int g, vec tolerance) noexcept nogil:
    return greater(pq[g] * pq[g], tolerance * magnitude(pp[g] * qq[g]) + splat(1e-280))


cdef inline bint _rotate_lanes(
    Py_ssize_t order, vec* matrix, vec* axes, Py_ssize_t p, Py_ssize_t q, vec tolerance
) noexcept nogil:
    cdef vec* pp = matrix + p * (order + 1) * GROUPS
    cdef vec* qq = matrix + q * (order + 1) * GROUPS
    cdef vec* pq = matrix + (p * order + q) * GROUPS
    cdef vec cosine[GROUPS]
    cdef vec sine[GROUPS]
    cdef vec half, off, radius, side, inverse, change
    cdef mask active = _needs_rotation(pp, qq, pq, 0, tolerance)
    cdef Py_ssize_t g, k
    for g in range(1, GROUPS):
        active = active | _needs_rotation(pp, qq, pq, g, tolerance)
    if lane_sum(flag(active)) == 0:
        return False

    for g in range(GROUPS):
        active = _needs_rotation(pp, qq, pq, g, tolerance)
        half = choose(active, splat(0.5) * (qq[g] - pp[g]), splat(1))
        off = keep(active, pq[g])
        radius = root(half * half + off * off)
        side = magnitude(half) + radius
        inverse = splat(1) / root((radius + radius) * side)
        cosine[g] = side * inverse
        sine[g] = choose(greater(splat(0), half), -off, off) * inverse
        change = sine[g] * ((radius + radius) * inverse) * off  # the tangent times a_pq
        pp[g] = pp[g] - change
        qq[g] = qq[g] + change
        pq[g] = pq[g] - off

    for k in range(p):
        _rotate_pair(matrix + (k * order + p) * GROUPS, matrix + (k * order + q) * GROUPS, cosine, sine)
    for k in range(p + 1, q):
        _rotate_pair(matrix + (p * order + k) * GROUPS, matrix + (k * order + q) * GROUPS, cosine, sine)
    for k in range(q + 1, order):
        _rotate_pair(matrix + (p * order + k) * GROUPS, matrix + (q * order + k) * GROUPS, cosine, sine)
    if axes != NULL:
        for k in range(order):
            _rotate_pair(axes + (p * order + k) * GROUPS, axes + (q * order + k) * GROUPS, cosine, sine)
    return True


cdef inline vec _normalise_group(Py_ssize_t order, Batch* batch, int g) noexcept nogil:
    """Scale each lane's largest entry to near 1, and return the powers of two divided by."""
    cdef vec* matrix = batch.matrix + g
    cdef vec largest = splat(0), entry
    cdef Py_ssize_t i, j
    for i in range(order):
        for j in range(i, order):
            largest = larger(largest, magnitude(matrix[(i * order + j) * GROUPS]))
    cdef vec unit = binade(larger(largest, splat(1e-300))), scale = splat(1) / unit
    for i in range(order):
        entry = magnitude(matrix[i * (order + 1) * GROUPS])
        # The squares of entries this small would underflow.
        batch.doubt[g] = batch.doubt[g] + flag(greater(entry, splat(0)) & greater(splat(1e-100), entry * scale))
        for j in range(i, order):
            matrix[(i * order + j) * GROUPS] = matrix[(i * order + j) * GROUPS] * scale
    return unit


cdef inline void _solve_lanes(Py_ssize_t order, Batch* batch, double eps) noexcept nogil:
    cdef vec units[GROUPS]
    cdef vec* matrix = batch.matrix
    cdef vec* axes = batch.axes
    cdef vec tolerance = splat(eps * eps)
    cdef Py_ssize_t g, p, q, sweeps = 0
    cdef bint rotated = True
    for g in range(GROUPS):
        units[g] = _normalise_group(order, batch, g)
    for p in range(order if axes != NULL else 0):
        for q in range(order):
            for g in range(GROUPS):
                axes[(p * order + q) * GROUPS + g] = splat(p == q)

    while rotated and sweeps < MAX_SWEEPS:
        rotated = False
        sweeps += 1
        for p in range(order - 1):
            for q in range(p + 1, order):
                rotated |= _rotate_lanes(order, matrix, axes, p, q, tolerance)

    for g in range(GROUPS):
        for p in range(order):
            for q in range(p + 1, order if rotated else 0):
                batch.doubt[g] = batch.doubt[g] + flag(_needs_rotation(
                    matrix + p * (order + 1) * GROUPS, matrix + q * (order + 1) * GROUPS,
                    matrix + (p * order + q) * GROUPS, g, tolerance,
                ))
            batch.values[p * GROUPS + g] = matrix[p * (order + 1) * GROUPS + g] * units[g] + splat(0)
            if axes != NULL:
                orient_lanes(axes + p * order * GROUPS + g, GROUPS, order, tie_ratio(eps))


cdef void solve_batch(Batch* batch, double eps) noexcept nogil:
    """Fill `values` and `axes`, unsorted. The smallest orders get loops with constant bounds."""
    if batch.order == 2:
        _solve_lanes(2, batch, eps)
    elif batch.order == 3:
        _solve_lanes(3, batch, eps)
    else:
        _solve_lanes(batch.order, batch, eps)


cdef void rank_batch(Batch* batch, const vec* keys) noexcept nogil:
    cdef Py_ssize_t i, j, g
    cdef vec later_wins
    for i in range(batch.order * GROUPS):
        batch.ranks[i] = splat(0)
    for i in range(batch.order):
        for j in range(i + 1, batch.order):
            for g in range(GROUPS):
                later_wins = flag(greater(keys[j * GROUPS + g], keys[i * GROUPS + g]))
                batch.ranks[i * GROUPS + g] = batch.ranks[i * GROUPS + g] + later_wins
                batch.ranks[j * GROUPS + g] = batch.ranks[j * GROUPS + g] + (splat(1) - later_wins)
