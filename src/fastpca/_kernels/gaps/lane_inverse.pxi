# Inverses of positive definite matrices, one in each lane, through their Cholesky factors (as LAPACK's potri).
#
# Matrices are m x m vectors. The lower triangle holds the matrix, then its factor L, then its inverse; the upper one
# holds inv(L).T. While there is a factor, the diagonal holds the reciprocals of its own.

# A_ii * inv(A)_ii is how much elimination cancels. Above this, a lane's problem is solved by `least_squares` instead.
cdef double MOST_INFLATION = 1e4

cdef struct LaneMatrix:
    vec* entries
    vec* diagonal  # of the matrix
    vec* reciprocals  # of the factor's diagonal
    Py_ssize_t m


cdef inline LaneMatrix take_lane_matrix(Arena* arena, Py_ssize_t most) noexcept nogil:
    cdef vec* entries = <vec*>take(arena, (most + 2) * most * sizeof(vec))
    return LaneMatrix(entries + 2 * most, entries, entries + most, most)


cdef inline double* lane_entries(const LaneMatrix* matrix, Py_ssize_t lane) noexcept nogil:
    """Entry (i, j) of this lane is at (i * m + j) * LANES."""
    return <double*>matrix.entries + lane


cdef inline vec _lane_dot(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t t
    for t in range(count >> 1):
        even, odd = even + a[2 * t] * b[2 * t], odd + a[2 * t + 1] * b[2 * t + 1]
    if count & 1:
        even = even + a[count - 1] * b[count - 1]
    return even + odd


cdef inline void _four_lane_dots(
    const vec* rows, Py_ssize_t m, const vec* b, Py_ssize_t count, vec* sums
) noexcept nogil:
    """Of four consecutive rows with b, which is loaded once for all."""
    cdef Py_ssize_t t, r
    cdef vec shared
    for r in range(4):
        sums[r] = splat(0)
    for t in range(count):
        shared = in_register(b[t])
        for r in range(4):
            sums[r] = sums[r] + rows[r * m + t] * shared


cdef void _factor_lanes(const LaneMatrix* matrix) noexcept nogil:
    cdef vec* a = matrix.entries
    cdef vec sums[4]
    cdef vec reciprocal
    cdef Py_ssize_t i, j, r, m = matrix.m
    for j in range(m):
        matrix.diagonal[j] = a[j * m + j]
        reciprocal = splat(1) / lane_sqrt(a[j * m + j] - _lane_dot(a + j * m, a + j * m, j))
        a[j * m + j] = matrix.reciprocals[j] = reciprocal
        i = j + 1
        while i + 4 <= m:
            _four_lane_dots(a + i * m, m, a + j * m, j, sums)
            for r in range(4):
                a[(i + r) * m + j] = (a[(i + r) * m + j] - sums[r]) * reciprocal
            i += 4
        for r in range(i, m):
            a[r * m + j] = (a[r * m + j] - _lane_dot(a + r * m, a + j * m, j)) * reciprocal


cdef void invert_lane_factors(const LaneMatrix* matrix) noexcept nogil:
    cdef vec* a = matrix.entries
    cdef vec sums[4]
    cdef Py_ssize_t i, j, r, m = matrix.m
    for i in range(m):
        j = 0
        while j + 4 <= i:
            _four_lane_dots(a + j * m + j + 3, m, a + i * m + j + 3, i - j - 3, sums)
            for r in range(4):
                sums[r] = sums[r] + _lane_dot(a + (j + r) * (m + 1), a + i * m + j + r, 3 - r)
                a[(j + r) * m + i] = -sums[r] * a[i * m + i]
            j += 4
        for r in range(j, i):
            a[r * m + i] = -_lane_dot(a + r * m + r, a + i * m + r, i - r) * a[i * m + i]
    for i in range(m):
        j = 0
        while j + 4 <= i + 1:
            _four_lane_dots(a + j * m + i, m, a + i * m + i, m - i, sums)
            for r in range(4):
                a[i * m + j + r] = sums[r]
            j += 4
        for r in range(j, i + 1):
            a[i * m + r] = _lane_dot(a + r * m + i, a + i * m + i, m - i)


cdef uint64_t invert_lanes(const LaneMatrix* matrix) noexcept nogil:
    """Returns a bit for each lane whose inverse is in doubt."""
    cdef Py_ssize_t i, m = matrix.m
    cdef mask sound = first_lanes(LANES)
    _factor_lanes(matrix)
    invert_lane_factors(matrix)
    for i in range(m):
        sound = sound & greater(splat(MOST_INFLATION), matrix.diagonal[i] * matrix.entries[i * m + i])
    return lane_bits(~sound)


cdef inline void times_lane_inverse(const LaneMatrix* matrix, const vec* given, vec* out) noexcept nogil:
    cdef const vec* a = matrix.entries
    cdef Py_ssize_t i, j, m = matrix.m
    cdef vec total
    for i in range(m):
        total = a[i * m + i] * given[i]
        for j in range(i):
            total = total + a[i * m + j] * given[j]
            out[j] = out[j] + a[i * m + j] * given[i]
        out[i] = total


cdef inline double lane_log_determinant(const LaneMatrix* matrix, Py_ssize_t lane, Py_ssize_t order) noexcept nogil:
    """Of the leading part of this order, before it was inverted."""
    cdef double total = 0, product = 1
    cdef Py_ssize_t i
    for i in range(order):
        product *= (<const double*>matrix.reciprocals)[i * LANES + lane]
        if not 1e-100 < product < 1e100:
            total, product = total + log(product), 1
    return -2 * (total + log(product))
