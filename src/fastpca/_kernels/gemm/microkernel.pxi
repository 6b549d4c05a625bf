# The register tile: sums[i, j] = sum over steps s of left[s, i] * right[s, j].
#
# Each left number is broadcast, so the left operand may have any strides; the right one is a strip of a panel.
# Covariance, Gram matrices, projection and reconstruction all spend their time here.
#
# In the float32 build, the 32 bits of a `real` may instead hold the integers of several steps. The sums are then
# int32, and it is for the caller to keep them from overflowing.

cdef enum Product:
    REALS
    PAIRS  # two int16, in two instructions
    DOT_PAIRS  # the same in one
    DOT_BYTES  # four int8; each byte of the right operand counts as BYTE_BIAS more than it is

cdef enum:
    TILE_VECTORS = 3 * TILE_ROWS
    FEW_SUMS = 4  # so few that each would wait on its last multiply-add; odd steps then get their own

cdef struct Operands:
    const real* left
    const real* right
    Py_ssize_t left_row_step, left_step, right_step
    Py_ssize_t depth  # at least 1


cdef bint has_dot_instructions = False


def use_dot_instructions():
    """Called at import, on a CPU that has VNNI or Arm's dot product."""
    global has_dot_instructions
    has_dot_instructions = True


cdef inline Product pair_product() noexcept nogil:
    """The quickest for int16. It beats floats only if FAST_PAIRS."""
    return DOT_PAIRS if has_dot_instructions else PAIRS


cdef inline vec add_product(Product product, vec sums, vec left, vec right) noexcept nogil:
    if product == PAIRS:
        return add_pairs(sums, left, right)
    if product == DOT_PAIRS:
        return dot_pairs(sums, left, right)
    if product == DOT_BYTES:
        return dot_bytes(sums, left, right)
    return sums + left * right


cdef inline vec _broadcast(Product product, const real* source) noexcept nogil:
    return splat(source[0]) if product == REALS else from_words(splat_word((<const uint32_t*>source)[0]))


cdef inline void clear_tile(int rows, int vectors, vec* sums) noexcept nogil:
    """GCC unrolls no loop of more than 16 steps, and would clear the sums in memory."""
    cdef int i, j
    for i in range(rows):
        for j in range(vectors):
            sums[i * vectors + j] = splat(0)


cdef inline void _tile_step(Product product, int rows, int vectors, Operands* at, vec* sums) noexcept nogil:
    cdef vec right[STRIP_VECTORS]
    cdef vec left
    cdef int i, j
    for j in range(vectors):
        right[j] = load(at.right + j * LANES)
    for i in range(rows):
        left = _broadcast(product, at.left + i * at.left_row_step)
        for j in range(vectors):
            sums[i * vectors + j] = add_product(product, sums[i * vectors + j], left, right[j])
    at.left += at.left_step
    at.right += at.right_step


cdef inline void tile_of(
    Product product, int rows, int vectors, Operands at, Prefetcher* prefetcher, vec* sums
) noexcept nogil:
    """The first three arguments must be constants, so that `sums`, rows x vectors, stays in registers."""
    cdef vec odd_sums[FEW_SUMS]
    cdef bint split = product == REALS and rows * vectors <= FEW_SUMS
    cdef Py_ssize_t i, steps, remaining = at.depth
    clear_tile(rows, vectors, sums)
    for i in range(FEW_SUMS):
        odd_sums[i] = splat(0)
    while True:  # if the loops could take no step, GCC would pass the sums through memory
        prefetch_next(prefetcher)
        steps = min(remaining, <Py_ssize_t>PREFETCH_INTERVAL)
        remaining -= steps
        while True:
            _tile_step(product, rows, vectors, &at, sums)
            steps -= 1
            if split and steps:
                _tile_step(product, rows, vectors, &at, odd_sums)
                steps -= 1
            if steps == 0:
                break
        if remaining == 0:
            break
    if split:
        for i in range(rows * vectors):
            sums[i] = sums[i] + odd_sums[i]


cdef inline void tile(int rows, int vectors, Operands at, Prefetcher* prefetcher, vec* sums) noexcept nogil:
    tile_of(REALS, rows, vectors, at, prefetcher, sums)


cdef inline void _spill_tile(
    Product product, int vectors, const Operands* at, Prefetcher* prefetcher, real* out
) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef int r, v
    tile_of(product, TILE_ROWS, vectors, at[0], prefetcher, sums)
    for r in range(TILE_ROWS):
        for v in range(vectors):
            store(out + (r * vectors + v) * LANES, sums[r * vectors + v])


cdef inline void _spill_tile_of(
    Product product, int vectors, const Operands* at, Prefetcher* prefetcher, real* out
) noexcept nogil:
    if vectors == 3:
        _spill_tile(product, 3, at, prefetcher, out)
    elif vectors == 2:
        _spill_tile(product, 2, at, prefetcher, out)
    else:
        _spill_tile(product, 1, at, prefetcher, out)


cdef void spill_tile(
    Product product, int vectors, const Operands* at, Prefetcher* prefetcher, real* out
) noexcept nogil:
    """Write TILE_ROWS x `vectors` sums. It is a function of its own, so that nothing competes for the registers."""
    if product == REALS or not SINGLE:
        _spill_tile_of(REALS, vectors, at, prefetcher, out)
    elif product == DOT_BYTES:
        _spill_tile_of(DOT_BYTES, vectors, at, prefetcher, out)
    elif product == DOT_PAIRS:
        _spill_tile_of(DOT_PAIRS, vectors, at, prefetcher, out)
    else:
        _spill_tile_of(PAIRS, vectors, at, prefetcher, out)
