# One 2 x 2 or 3 x 3 eigenproblem, on numbers that stay in registers.
#
# Two-sided Jacobi rotations, while |a_pq| > eps * sqrt|a_pp * a_qq|, keep small eigenvalues accurate (Demmel and
# Veselic, 1992). Where absolute accuracy is enough, one eigenpair comes from the characteristic polynomial instead
# (Scherzinger and Dohrmann, 2008), and a single rotation is left.

cdef enum:
    DIRECT_ORDER = 3
    DIRECT_ULPS = 8  # error of an eigenvalue from the polynomial, in eps * the largest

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


cdef inline double _largest_root(double r) noexcept nogil:
    """Of x**3 - 3 * x = 2 * r, for r from 0 to 1. A fit is right to 2e-6, and a step of Halley's method cubes that."""
    cdef double squared = r * r
    cdef double x = (
        (1.73205195 + 0.33324538 * r) + squared * (-0.09510840 + 0.04395765 * r)
        + squared * squared * (-0.01810986 + 0.00396416 * r)
    )
    cdef double slope = x * x - 1, excess = x * (x * x - 3) - 2 * r
    return x - excess * slope / (3 * slope * slope - excess * x)


cdef inline void _times_matrix(const double* diagonal, const double* off, const double* x, double* y) noexcept nogil:
    y[0] = diagonal[0] * x[0] + off[2] * x[1] + off[1] * x[2]
    y[1] = off[2] * x[0] + diagonal[1] * x[1] + off[0] * x[2]
    y[2] = off[1] * x[0] + off[0] * x[1] + diagonal[2] * x[2]


cdef inline double _dot3(const double* x, const double* y) noexcept nogil:
    return x[0] * y[0] + x[1] * y[1] + x[2] * y[2]


cdef inline bint _split_off_one(double* diagonal, double* off, double* axes) noexcept nogil:
    """Change to a basis whose last axis is that of the eigenvalue furthest from the others. False if all three tie."""
    cdef double mean = (diagonal[0] + diagonal[1] + diagonal[2]) * (1.0 / 3)
    cdef double a = diagonal[0] - mean, b = diagonal[1] - mean, c = diagonal[2] - mean
    cdef double variance = (a * a + b * b + c * c) * (1.0 / 6) + _dot3(off, off) * (1.0 / 3)
    if variance < 1e-24:
        return False
    cdef double determinant = (
        a * (b * c - off[0] * off[0]) + (2 * off[0] * off[1] - c * off[2]) * off[2] - b * off[1] * off[1]
    )
    cdef double spread = sqrt(variance), r = fabs(determinant) * (0.5 / (variance * variance)) * spread
    cdef double value = copysign(spread, determinant) * _largest_root(min(r, 1.0))

    # Each row of the adjugate of the shifted matrix is a multiple of the axis. The one with the largest diagonal entry
    # is the most accurate.
    a, b, c = a - value, b - value, c - value
    cdef double adjugate[9]
    adjugate[0], adjugate[4], adjugate[8] = b * c - off[0] * off[0], a * c - off[1] * off[1], a * b - off[2] * off[2]
    adjugate[1] = adjugate[3] = off[0] * off[1] - c * off[2]
    adjugate[2] = adjugate[6] = off[0] * off[2] - b * off[1]
    adjugate[5] = adjugate[7] = off[1] * off[2] - a * off[0]
    cdef int later = adjugate[8] > max(adjugate[0], adjugate[4])
    cdef const double* row = adjugate + 3 * (2 * later + ((adjugate[4] > adjugate[0]) & ~later))
    cdef double squares = _dot3(row, row), scale = copysign(1 / squares, row[2]) * sqrt(squares)
    cdef double x = row[0] * scale, y = row[1] * scale, z = row[2] * scale, tau = 1 / (1 + z)

    # The other axes are those of the reflection that takes this one to the last coordinate.
    axes[0], axes[1], axes[2] = 1 - x * x * tau, -x * y * tau, -x
    axes[3], axes[4], axes[5] = -x * y * tau, 1 - y * y * tau, -y
    axes[6], axes[7], axes[8] = x, y, z
    cdef double images[6]
    _times_matrix(diagonal, off, axes, images)
    _times_matrix(diagonal, off, axes + 3, images + 3)
    diagonal[0], diagonal[1], diagonal[2] = _dot3(axes, images), _dot3(axes + 3, images + 3), mean + value
    off[0], off[1], off[2] = 0, 0, _dot3(axes, images + 3)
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
    job.error = 0
    if order == 3:
        off[1], off[0] = job.matrix[2] * scale, job.matrix[5] * scale
    if order == 2:
        _rotate_direct(2, diagonal, off, axes, 0, 1)
    elif (
        off[0] * off[1] * off[2] != 0  # rotations keep the zeros of a matrix that splits
        and allows_absolute_error(
            job, DIRECT_ULPS, min(diagonal[0], diagonal[1], diagonal[2]), max(diagonal[0], diagonal[1], diagonal[2])
        )
        and _split_off_one(diagonal, off, axes)
    ):
        _rotate_direct(3, diagonal, off, axes, 0, 1)
        job.error = DIRECT_ULPS * DBL_EPSILON * max(fabs(diagonal[0]), fabs(diagonal[1]), fabs(diagonal[2])) / scale
    else:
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
    return True


cdef bint solve_direct(EigenJob* job) noexcept nogil:
    """False if the matrix needs the general solver."""
    return _solve_direct(2, job) if job.order == 2 else _solve_direct(3, job)
