# One 2 x 2 or 3 x 3 eigenproblem, by two-sided Jacobi rotations on numbers that stay in registers.
#
# Rotating while |a_pq| > eps * sqrt|a_pp * a_qq| keeps small eigenvalues accurate (Demmel and Veselic, 1992).

cdef enum:
    DIRECT_ORDER = 3

# Of the largest entry. A covariance's eigenvalue under this may be its rounding, which the Cholesky factor leaves out.
cdef double NEARLY_SINGULAR = 1e-13


cdef inline bint _rotate_direct(int order, double* diagonal, double* off, double* axes, int p, int q) noexcept nogil:
    """off[r] is the entry that is in neither row nor column r."""
    cdef int c, r = 3 - p - q
    cdef double entry = off[r], half = 0.5 * (diagonal[q] - diagonal[p]), tangent, cosine, sine, side, squares
    if not entry * entry > DBL_EPSILON * DBL_EPSILON * fabs(diagonal[p] * diagonal[q]) + 1e-280:
        return False
    if order > 2 and fabs(entry) < 1e-4 * fabs(half):
        # Most angles are this small, and then two terms of each series are exact.
        tangent = 0.5 * entry / half
        tangent, cosine = tangent - tangent * tangent * tangent, 1 - 0.5 * tangent * tangent
        sine = tangent * cosine
    else:
        side = half + copysign(sqrt(half * half + entry * entry), half)
        tangent, squares = entry / side, side * side + entry * entry
        cosine, sine = (fabs(side) / squares) * sqrt(squares), (entry / copysign(squares, side)) * sqrt(squares)
    diagonal[p], diagonal[q], off[r] = diagonal[p] - tangent * entry, diagonal[q] + tangent * entry, 0
    off[q], off[p] = cosine * off[q] - sine * off[p], sine * off[q] + cosine * off[p]
    for c in range(order):
        axes[p * order + c], axes[q * order + c] = (
            cosine * axes[p * order + c] - sine * axes[q * order + c],
            sine * axes[p * order + c] + cosine * axes[q * order + c],
        )
    return True


cdef inline bint _solve_direct(int order, EigenJob* job) noexcept nogil:
    cdef double diagonal[3]
    cdef double off[3]
    cdef double axes[9]
    cdef Py_ssize_t ranks[3]
    cdef int i, c, sweeps = 0
    cdef bint rotated = True
    cdef double largest = 0
    for i in range(order * order):
        largest, axes[i] = max(largest, fabs(job.matrix[i])), i % (order + 1) == 0
    cdef double scale = power_of_two(-exponent_of(largest))
    for i in range(order):
        diagonal[i] = job.matrix[i * (order + 1)] * scale
        if fabs(diagonal[i]) < 1e-100 and job.matrix[i * (order + 1)] != 0:
            return False  # its square would underflow
    off[2], off[1], off[0] = job.matrix[1] * scale, 0, 0
    if order == 2:
        _rotate_direct(2, diagonal, off, axes, 0, 1)
    else:
        off[1], off[0] = job.matrix[2] * scale, job.matrix[5] * scale
        while rotated:
            rotated = _rotate_direct(3, diagonal, off, axes, 0, 1)
            rotated |= _rotate_direct(3, diagonal, off, axes, 0, 2)
            rotated |= _rotate_direct(3, diagonal, off, axes, 1, 2)
            sweeps += 1
            if sweeps == MAX_SWEEPS:
                return False
    if is_semidefinite(job) and min(diagonal[0], diagonal[1], diagonal[order - 1]) < NEARLY_SINGULAR:
        return False
    rank_descending(diagonal, order, ranks)
    for i in range(order):
        if ranks[i] < job.count:
            job.values[ranks[i]] = diagonal[i] / scale + 0
            if job.axes != NULL:
                largest = leading_entry(axes + i * order, order, job.eps)
                for c in range(order):
                    job.axes[ranks[i] * order + c] = axes[i * order + c] * copysign(1, largest) + 0
    job.error = 0
    return True


cdef bint solve_direct(EigenJob* job) noexcept nogil:
    """False if the matrix needs the general solver."""
    return _solve_direct(2, job) if job.order == 2 else _solve_direct(3, job)
