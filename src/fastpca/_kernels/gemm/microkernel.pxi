# The register tile: sums[i, j] = sum over steps s of left[s, i] * right[s, j].
#
# Each left number is broadcast, so the left operand may have any strides; the right one is a strip of a panel.
# Covariance, Gram matrices, projection and reconstruction all spend their time here.

cdef enum:
    TILE_VECTORS = 3 * TILE_ROWS
    FEW_SUMS = 4  # so few that each would wait on its last multiply-add; odd steps then get their own

cdef struct Operands:
    const real* left
    const real* right
    Py_ssize_t left_row_step, left_step, right_step
    Py_ssize_t depth  # at least 1


cdef inline void clear_tile(int rows, int vectors, vec* sums) noexcept nogil:
    """GCC unrolls no loop of more than 16 steps, and would clear the sums in memory."""
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(0)


cdef inline void _tile_step(int rows, int vectors, Operands* at, vec* sums) noexcept nogil:
    cdef vec right[STRIP_VECTORS]
    cdef vec left
    cdef int i, j
    for j in range(vectors):
        right[j] = load(at.right + j * LANES)
    for i in range(rows):
        left = splat(at.left[i * at.left_row_step])
        for j in range(vectors):
            sums[i * vectors + j] = sums[i * vectors + j] + left * right[j]
    at.left += at.left_step
    at.right += at.right_step


cdef inline void tile(int rows, int vectors, Operands at, Prefetcher* prefetcher, vec* sums) noexcept nogil:
    """`rows` and `vectors` must be constants, so that `sums`, rows x vectors, stays in registers."""
    cdef vec odd_sums[FEW_SUMS]
    cdef bint split = rows * vectors <= FEW_SUMS
    cdef Py_ssize_t i, steps, remaining = at.depth
    clear_tile(rows, vectors, sums)
    for i in range(FEW_SUMS):
        odd_sums[i] = splat(0)
    while True:  # if the loops could take no step, GCC would pass the sums through memory
        prefetch_next(prefetcher)
        steps = min(remaining, <Py_ssize_t>PREFETCH_INTERVAL)
        remaining -= steps
        while True:
            _tile_step(rows, vectors, &at, sums)
            steps -= 1
            if split and steps:
                _tile_step(rows, vectors, &at, odd_sums)
                steps -= 1
            if steps == 0:
                break
        if remaining == 0:
            break
    if split:
        for i in range(rows * vectors):
            sums[i] = sums[i] + odd_sums[i]
