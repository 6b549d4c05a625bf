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


cdef inline real dither(Py_ssize_t block_number) noexcept nogil:
    """A factor in [1, 2) for one block of float32 products, which is divided out again in float64.

    Data with few distinct values rounds the same way in every block. Scaled differently each time, its errors
    average out like anyone's, which the float32 error estimate relies on.
    """
    return <real>(1 + (<uint32_t>(block_number * 2654435769U) >> 9) / 8388608.0) if SINGLE else 1


cdef inline void note_diagonal(const Output* out, double* before) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(out.rows if SINGLE and out.triangle else 0):
        before[i] = 0
        if not out.blank:
            before[i] = out.data[i * (out.row_step + 1)]


cdef inline void add_block_squares(
    const Output* out, const double* before, const real* scale, Py_ssize_t depth, double* block_squares
) noexcept nogil:
    """Add the square of what each diagonal entry has gained from one block of float32 products, without its `scale`.

    A column's squared total over this sum is how many blocks its errors average over: few, if it has an outlier.
    """
    cdef Py_ssize_t i
    cdef double gained, factor, share = <double>SYRK_DEPTH / max(depth, <Py_ssize_t>SYRK_DEPTH)
    for i in range(out.rows if SINGLE and out.triangle else 0):
        gained = out.data[i * (out.row_step + 1)] - before[i]
        if scale != NULL:
            factor = scale[i]
            gained /= factor * factor
        block_squares[i] += gained * gained * share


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
