# A batch of symmetric eigenproblems by cyclic two-sided Jacobi rotations.
#
# Only entries (i, j) with j >= i are used. A lane that needs no rotation gets the identity, exactly. Rotating
# while |a_pq| > eps * sqrt|a_pp * a_qq| keeps small eigenvalues accurate (Demmel and Veselic, 1992).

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
    if not any_lane(active):
        return False

    for g in range(GROUPS):
        active = _needs_rotation(pp, qq, pq, g, tolerance)
        half = select(active, splat(0.5) * (qq[g] - pp[g]), splat(1))
        off = masked(active, pq[g])
        radius = lane_sqrt(half * half + off * off)
        side = magnitude(half) + radius
        inverse = splat(1) / lane_sqrt((radius + radius) * side)
        cosine[g] = side * inverse
        sine[g] = select(greater(splat(0), half), -off, off) * inverse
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


cdef inline void rotate_to_diagonal(Py_ssize_t order, vec* matrix, vec* axes, double eps, vec* fallback) noexcept nogil:
    """In place. `axes` is NULL, or gets axis k in row k. Lanes that do not converge are added to `fallback`."""
    cdef vec tolerance = splat(eps * eps)
    cdef Py_ssize_t g, p, q, sweeps = 0
    cdef bint rotated = True
    if axes != NULL:
        for p in range(order):
            for q in range(order):
                for g in range(GROUPS):
                    axes[(p * order + q) * GROUPS + g] = splat(p == q)

    while rotated and sweeps < MAX_SWEEPS:
        rotated = False
        sweeps += 1
        for p in range(order - 1):
            for q in range(p + 1, order):
                rotated |= _rotate_lanes(order, matrix, axes, p, q, tolerance)
    if not rotated:
        return

    for p in range(order):
        for q in range(p + 1, order):
            for g in range(GROUPS):
                fallback[g] = fallback[g] + flag(_needs_rotation(
                    matrix + p * (order + 1) * GROUPS, matrix + q * (order + 1) * GROUPS,
                    matrix + (p * order + q) * GROUPS, g, tolerance,
                ))
