# The least eigenvalue of a scatter's correlation matrix, from a Cholesky factor and a few steps of inverse iteration.

cdef enum:
    INVERSE_STEPS = 3  # From a random start, these come within a small factor of the eigenvalue.


cdef bint _cholesky(double* matrix, Py_ssize_t d, Py_ssize_t step) noexcept nogil:
    """The upper triangle becomes U, with U.T @ U equal to it. False if a pivot is not positive."""
    cdef double sums[TILE_VECTORS * LANES]
    cdef Prefetcher idle
    cdef Operands at = Operands(NULL, NULL, 1, step, step, 0)
    cdef Py_ssize_t block, strip, first, col, i, j, r
    cdef double* row
    cdef double factor
    memset(&idle, 0, sizeof(Prefetcher))
    for block in range(ceil_div(d, TILE_ROWS)):
        first = at.depth = block * TILE_ROWS
        if first:
            for strip in range(ceil_div(d - first, STRIP)):
                col = first + strip * STRIP
                at.left, at.right = matrix + first, matrix + col
                spill_tile(REALS, STRIP_VECTORS, &at, &idle, sums)
                for r in range(min(d - first, <Py_ssize_t>TILE_ROWS)):
                    for j in range(STRIP):
                        matrix[(first + r) * step + col + j] -= sums[r * STRIP + j]
        for i in range(first, min(first + TILE_ROWS, d)):
            row = matrix + i * step
            for r in range(first, i):
                factor = matrix[r * step + i]
                for j in range(i, d):
                    row[j] -= factor * matrix[r * step + j]
            if not row[i] > 0:
                return False
            factor = 1 / sqrt(row[i])
            for j in range(i, d):
                row[j] *= factor
    return True


cdef double _inverse_step(const double* factor, Py_ssize_t d, Py_ssize_t step, double* vector) noexcept nogil:
    """Replace a unit vector with its normalised image under the inverse of U.T @ U, and return that image's length."""
    cdef Py_ssize_t i, j
    cdef double entry
    for i in range(d):
        vector[i] = entry = vector[i] / factor[i * (step + 1)]
        for j in range(i + 1, d):
            vector[j] -= entry * factor[i * step + j]
    for i in range(d - 1, -1, -1):
        entry = dot(factor + i * (step + 1) + 1, vector + i + 1, vectors_in(d - i - 1))
        vector[i] = (vector[i] - entry) / factor[i * (step + 1)]
    cdef double length = sqrt(dot(vector, vector, vectors_in(d)))
    for i in range(d):
        vector[i] /= length
    return length


cdef int least_eigenvalue(ConditionJob* job, Arena* arena) noexcept nogil:
    """Constant columns are left out. The estimate errs on the high side, and is 0 for a singular matrix."""
    cdef Py_ssize_t i, j, d = job.d, step = round_up(job.d + STRIP, LANES) | LANES
    cdef double* matrix = take_doubles(arena, d * step)
    cdef double* gains = take_doubles(arena, d)
    cdef double* vector = take_doubles(arena, d + 2 * LANES)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    memset(matrix, 0, d * step * sizeof(double))
    memset(vector, 0, (d + 2 * LANES) * sizeof(double))
    for i in range(d):
        gains[i] = 1 / sqrt(job.scatter[i * (d + 1)]) if job.scatter[i * (d + 1)] > 0 else 0
        vector[i] = <int32_t>((i + 1) * (i + 7) * 2654435769U) / 2147483648.0
    for i in range(d):
        for j in range(i + 1, d):
            matrix[i * step + j] = job.scatter[i * d + j] * gains[i] * gains[j]
        matrix[i * (step + 1)] = 1
    job.least = 0
    if _cholesky(matrix, d, step):
        for i in range(INVERSE_STEPS + 1):
            job.least = 1 / _inverse_step(matrix, d, step, vector)
    return OK
