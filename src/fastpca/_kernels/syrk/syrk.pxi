# Adding the outer products of two panels' lines to a block of a float64 matrix: out += left.T @ right.
#
# When both are the same panel, only tiles that touch the upper triangle are computed.

cdef enum:
    RESIDENT_BYTES = 200 * 1024  # of right strips swept by each row of tiles; they should stay in L2

# The part of a matrix that one task fills.
cdef struct Output:
    double* data
    Py_ssize_t rows, cols, row_step
    bint triangle  # it lies on the diagonal
    bint blank  # not yet written; its entries stand for zeros


cdef inline Py_ssize_t syrk_steps(const Output* out, Py_ssize_t depth) noexcept nogil:
    """About how many tile steps `syrk_panels` takes."""
    cdef Py_ssize_t tiles = ceil_div(out.rows, TILE_ROWS) * ceil_div(out.cols, STRIP)
    return depth * (tiles // 2 + 1 if out.triangle else tiles)


cdef void clear_left_of_diagonal(double* matrix, Py_ssize_t order, Span rows) noexcept nogil:
    """Merging reads up to a cache line left of the diagonal, where no tile may write."""
    cdef Py_ssize_t i, margin
    for i in range(rows.start, rows.start + rows.count):
        margin = min(i, <Py_ssize_t>(CACHE_LINE // sizeof(double)))
        memset(matrix + i * order + i - margin, 0, margin * sizeof(double))


cdef inline void _add_sums(
    bint whole_numbers, bint blank, const real* sums, int width, double gain, Output tile
) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef double term
    cdef double* row
    for r in range(tile.rows):
        row = tile.data + r * tile.row_step
        for c in range(tile.cols):
            term = gain * (<double>(<const int32_t*>sums)[r * width + c] if whole_numbers else sums[r * width + c])
            row[c] = term if blank else row[c] + term


cdef inline void _add_tile(
    bint whole_numbers, int vectors, const real* sums, double gain, Output tile
) noexcept nogil:
    """The branches let the compiler see a full tile's width."""
    if tile.cols < vectors * LANES:
        _add_sums(whole_numbers, tile.blank, sums, vectors * LANES, gain, tile)
        return
    tile.cols = vectors * LANES
    if tile.blank:
        _add_sums(whole_numbers, True, sums, vectors * LANES, gain, tile)
    else:
        _add_sums(whole_numbers, False, sums, vectors * LANES, gain, tile)


cdef inline void _multiply_tile(
    Product product, int vectors, const Operands* at, Prefetcher* prefetcher, double gain, Output tile
) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef Py_ssize_t r, c
    for r in range(TILE_ROWS):
        for c in range(0, vectors * LANES, 8):
            prefetch(tile.data + r * tile.row_step + c)
    spill_tile(product, vectors, at, prefetcher, <real*>sums)
    if SINGLE and product != REALS:
        _add_tile(True, vectors, <real*>sums, gain, tile)
    else:
        _add_tile(False, vectors, <real*>sums, gain, tile)


cdef void syrk_panels(
    Product product, const Panel* left, const Panel* right, Py_ssize_t depth, double gain, const Output* out,
    Prefetcher* prefetcher,
) noexcept nogil:
    cdef Output tile = out[0]
    cdef Py_ssize_t group = max(<Py_ssize_t>(RESIDENT_BYTES // (STRIP * sizeof(real))) // depth, 1) * STRIP
    cdef Py_ssize_t first = 0, stop, i_block, i, j, vectors
    cdef Operands operands
    operands.left_row_step = 1
    operands.left_step = left.line_step
    operands.right_step = right.line_step
    operands.depth = depth
    while first < out.cols:
        stop = min(first + group, out.cols)
        for i_block in range(ceil_div((stop if out.triangle else out.rows), TILE_ROWS)):
            i = i_block * TILE_ROWS
            operands.left = panel_at(left, i)
            j = max(first, i // LANES * LANES) if out.triangle else first
            while j < stop:
                operands.right = panel_at(right, j)
                vectors = vectors_in(stop - j if right.strip_step == STRIP else min(round_up(j + 1, STRIP), stop) - j)
                vectors = 2 if vectors == 4 else min(vectors, 3)  # a tile of one vector waits for its loads
                tile.data = out.data + i * out.row_step + j
                tile.rows, tile.cols = min(<Py_ssize_t>TILE_ROWS, out.rows - i), out.cols - j
                if vectors == 3:
                    _multiply_tile(product, 3, &operands, prefetcher, gain, tile)
                elif vectors == 2:
                    _multiply_tile(product, 2, &operands, prefetcher, gain, tile)
                else:
                    _multiply_tile(product, 1, &operands, prefetcher, gain, tile)
                j += vectors * LANES
        first = stop
