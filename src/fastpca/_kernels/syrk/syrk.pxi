# Adding the outer products of two panels' lines to a block of a float64 matrix: out += left.T @ right.
#
# When both are the same panel, only tiles that touch the upper triangle are computed.

cdef enum:
    OUTER_DEPTH = 256  # lines in a panel: enough to outweigh adding each tile to the matrix, few enough for the cache
    RESIDENT_BYTES = 200 * 1024  # of right strips swept by each row of tiles; they should stay in L2

cdef struct Block:
    double* data
    Py_ssize_t rows, cols, row_step
    bint triangle
    bint blank  # not yet written; its entries stand for zeros


cdef inline Py_ssize_t outer_steps(const Block* block, Py_ssize_t depth) noexcept nogil:
    cdef Py_ssize_t tiles = (block.rows + TILE_ROWS - 1) // TILE_ROWS * ((block.cols + STRIP - 1) // STRIP)
    return depth * (tiles // 2 + 1 if block.triangle else tiles)


cdef inline real dither(Py_ssize_t block_number) noexcept nogil:
    """A factor in [1, 2) for one block of float32 products, which is divided out again in float64.

    Data with few distinct values rounds the same way in every block. Scaled differently each time, its errors
    average out like anyone's, which the float32 error estimate relies on.
    """
    return <real>(1 + (<uint32_t>(block_number * 2654435769U) >> 9) / 8388608.0) if SINGLE else 1


cdef inline void note_diagonal(const Block* block, double* before) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(block.rows if SINGLE and block.triangle else 0):
        before[i] = 0
        if not block.blank:
            before[i] = block.data[i * (block.row_step + 1)]


cdef inline void add_block_squares(
    const Block* block, const double* before, const real* scale, Py_ssize_t depth, double* block_squares
) noexcept nogil:
    """Add the square of what each diagonal entry has gained from one block of float32 products, without its `scale`.

    A column's squared total over this sum is how many blocks its errors average over: few, if it has an outlier.
    """
    cdef Py_ssize_t i
    cdef double gained, factor, share = <double>OUTER_DEPTH / max(depth, <Py_ssize_t>OUTER_DEPTH)
    for i in range(block.rows if SINGLE and block.triangle else 0):
        gained = block.data[i * (block.row_step + 1)] - before[i]
        if scale != NULL:
            factor = scale[i]
            gained /= factor * factor
        block_squares[i] += gained * gained * share


cdef inline void _store_tile(int vectors, const Operands* at, Prefetcher* prefetcher, real* out) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef int r, v
    tile(TILE_ROWS, vectors, at[0], prefetcher, sums)
    for r in range(TILE_ROWS):
        for v in range(vectors):
            store(out + (r * vectors + v) * LANES, sums[r * vectors + v])


cdef void _outer_tile(int vectors, const Operands* at, Prefetcher* prefetcher, real* out) noexcept nogil:
    """A function of its own, so that nothing else competes for the registers."""
    if vectors == 3:
        _store_tile(3, at, prefetcher, out)
    elif vectors == 2:
        _store_tile(2, at, prefetcher, out)
    else:
        _store_tile(1, at, prefetcher, out)


cdef inline void _add_rows_of_tile(
    bint blank, Py_ssize_t cols, const real* sums, int width, double gain, double* out, Py_ssize_t step, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t r, c
    for r in range(rows):
        for c in range(cols):
            if blank:
                out[r * step + c] = gain * sums[r * width + c]
            else:
                out[r * step + c] += gain * sums[r * width + c]


cdef inline void _add_tile(
    int vectors, const Operands* at, Prefetcher* prefetcher, const Block* block, Py_ssize_t i, Py_ssize_t j, double gain
) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef real* spilled = <real*>sums
    cdef double* out = block.data + i * block.row_step + j
    cdef Py_ssize_t r, c, step = block.row_step
    cdef Py_ssize_t rows = min(<Py_ssize_t>TILE_ROWS, block.rows - i), cols = block.cols - j
    for r in range(TILE_ROWS):
        for c in range(0, vectors * LANES, 8):
            prefetch(out + r * step + c)
    _outer_tile(vectors, at, prefetcher, spilled)
    if cols >= vectors * LANES and block.blank:
        _add_rows_of_tile(True, vectors * LANES, spilled, vectors * LANES, gain, out, step, rows)
    elif cols >= vectors * LANES:
        _add_rows_of_tile(False, vectors * LANES, spilled, vectors * LANES, gain, out, step, rows)
    else:
        _add_rows_of_tile(block.blank, cols, spilled, vectors * LANES, gain, out, step, rows)


cdef void syrk_panels(
    const Panel* left, const Panel* right, Py_ssize_t depth, double gain, const Block* block, Prefetcher* prefetcher
) noexcept nogil:
    cdef Py_ssize_t group = max(<Py_ssize_t>(RESIDENT_BYTES // (STRIP * sizeof(real))) // depth, 1) * STRIP
    cdef Py_ssize_t first = 0, stop, i_block, i, j, vectors
    cdef Operands operands
    operands.left_row_step = 1
    operands.left_step = left.line_step
    operands.right_step = right.line_step
    operands.depth = depth
    while first < block.cols:
        stop = min(first + group, block.cols)
        for i_block in range(ceil_div((stop if block.triangle else block.rows), TILE_ROWS)):
            i = i_block * TILE_ROWS
            operands.left = panel_at(left, i)
            j = max(first, i // LANES * LANES) if block.triangle else first
            while j < stop:
                operands.right = panel_at(right, j)
                vectors = vectors_in(stop - j if right.strip_step == STRIP else min(round_up(j + 1, STRIP), stop) - j)
                vectors = 2 if vectors == 4 else min(vectors, 3)  # a tile of one vector waits for its loads
                if vectors == 3:
                    _add_tile(3, &operands, prefetcher, block, i, j, gain)
                elif vectors == 2:
                    _add_tile(2, &operands, prefetcher, block, i, j, gain)
                else:
                    _add_tile(1, &operands, prefetcher, block, i, j, gain)
                j += vectors * LANES
        first = stop
