# Adding the inner products of a panel's lines to the upper triangle of a float64 matrix: out += lines @ lines.T.
#
# For the scatter of a table that is narrow or stored by columns. Rows lie along the lanes, so none is idle and
# nothing is transposed.

cdef enum:
    SQUARE = 3 + (TILE_ROWS > 4)  # lines on each side of a tile
    COLUMN_MAJOR_ORDER = 80  # beyond this, transposing costs little beside the products

cdef struct SquareOperands:
    const real* left
    const real* right
    Py_ssize_t line_step, depth


cdef inline Py_ssize_t column_major_depth(Py_ssize_t cols) noexcept nogil:
    """Rows in a panel that about fills L1, but is long enough to outweigh summing the lanes."""
    return min(max(<Py_ssize_t>(32 * 1024 // sizeof(vec)) // cols // 8 * 8 * LANES, 32 * LANES), 1024)


cdef inline Py_ssize_t column_major_steps(Py_ssize_t cols, Py_ssize_t depth) noexcept nogil:
    cdef Py_ssize_t side = (cols + SQUARE - 1) // SQUARE
    return side * (side + 1) // 2 * round_up(vectors_in(depth), PREFETCH_INTERVAL)


cdef inline void _square_tile(
    int rows, bint corner, SquareOperands at, Prefetcher* prefetcher, real* out
) noexcept nogil:
    """`rows` lines times SQUARE others or, at a `corner`, times themselves."""
    cdef vec sums[SQUARE * SQUARE + 1]
    cdef vec right[SQUARE]
    cdef vec left
    cdef int i, j, cols = rows if corner else SQUARE
    cdef Py_ssize_t first_block, first, e_block, e
    for i in range(rows * cols):
        sums[i] = splat(0)
    for first_block in range(ceil_div(at.depth, PREFETCH_INTERVAL * LANES)):
        first = first_block * PREFETCH_INTERVAL * LANES
        prefetch_next(prefetcher)
        for e_block in range(ceil_div(min(first + PREFETCH_INTERVAL * LANES, at.depth) - first, LANES)):
            e = first + e_block * LANES
            for j in range(cols):
                right[j] = load(at.right + j * at.line_step + e)
            for i in range(rows):
                left = right[i] if corner else load(at.left + i * at.line_step + e)
                for j in range(cols):
                    if j >= i or not corner:
                        sums[i * cols + j] = sums[i * cols + j] + left * right[j]
    sum_lanes_of_each(sums, rows * cols)
    for i in range(vectors_in(rows * cols)):
        store(out + i * LANES, sums[i])


cdef inline void _square_tile_of(
    int rows, bint corner, const SquareOperands* at, Prefetcher* prefetcher, real* out
) noexcept nogil:
    if rows == 1:
        _square_tile(1, corner, at[0], prefetcher, out)
    elif rows == 2:
        _square_tile(2, corner, at[0], prefetcher, out)
    elif rows == 3:
        _square_tile(3, corner, at[0], prefetcher, out)
    else:
        _square_tile(SQUARE, corner, at[0], prefetcher, out)


cdef void _spill_square(int rows, const SquareOperands* at, Prefetcher* prefetcher, real* out) noexcept nogil:
    if at.left == at.right:
        _square_tile_of(rows, True, at, prefetcher, out)
    else:
        _square_tile_of(rows, False, at, prefetcher, out)


cdef void syrk_column_major(
    const Panel* panel, Py_ssize_t depth, double gain, const Output* out, Prefetcher* prefetcher
) noexcept nogil:
    cdef real sums[SQUARE * SQUARE + LANES]
    cdef Py_ssize_t i = 0, j, r, c, cols, rows = (out.cols - 1) % SQUARE + 1
    cdef SquareOperands at
    at.line_step, at.depth = panel.line_step, depth
    while i < out.cols:
        at.left, j, cols = panel.data + i * at.line_step, i, rows
        while j < out.cols:
            at.right = panel.data + j * at.line_step
            _spill_square(rows, &at, prefetcher, sums)
            for r in range(rows):
                for c in range(cols):
                    out.data[(i + r) * out.row_step + j + c] += gain * sums[r * cols + c]
            j, cols = j + cols, SQUARE
        i, rows = i + rows, SQUARE
