# Products of matrices that already have padded lines, so that the register tile reads them in place.

cdef enum:
    SHORT_TILE_ROWS = 4  # many of these products have about ten rows
    PRODUCT_DEPTH = 256  # a strip of the right operand stays in the cache

# Row i of the product is added to line `lines[i]` of `data`, or to line i if `lines` is NULL.
cdef struct Sink:
    double* data
    Py_ssize_t step, rows, cols
    const int32_t* lines


cdef inline void _add_short_tile(
    int vectors, const Operands* at, const Sink* sink, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    cdef vec sums[SHORT_TILE_ROWS * STRIP_VECTORS]
    cdef Prefetcher idle
    cdef double* out
    cdef int r, v
    memset(&idle, 0, sizeof(Prefetcher))
    tile(SHORT_TILE_ROWS, vectors, at[0], &idle, sums)
    for r in range(SHORT_TILE_ROWS):
        if i + r < sink.rows:
            out = sink.data + (i + r if sink.lines == NULL else sink.lines[i + r]) * sink.step + j
            for v in range(vectors):
                store(out + v * LANES, load(out + v * LANES) + sums[r * vectors + v])


cdef void add_padded_product(Sink sink, Operands whole) noexcept nogil:
    """The left operand must have room for its rows to be rounded up to whole tiles."""
    cdef Operands at = whole
    cdef Py_ssize_t i_block, i, j, vectors
    cdef Span terms = first_block(span(0, whole.depth), PRODUCT_DEPTH)
    while terms.count:
        at.depth, j = terms.count, 0
        while j < sink.cols:
            vectors = vectors_in(sink.cols - j)
            vectors = 2 if vectors == 4 else min(vectors, 3)
            at.right = whole.right + terms.start * whole.right_step + j
            for i_block in range(ceil_div(sink.rows, SHORT_TILE_ROWS)):
                i = i_block * SHORT_TILE_ROWS
                at.left = whole.left + i * whole.left_row_step + terms.start * whole.left_step
                if vectors == 3:
                    _add_short_tile(3, &at, &sink, i, j)
                elif vectors == 2:
                    _add_short_tile(2, &at, &sink, i, j)
                else:
                    _add_short_tile(1, &at, &sink, i, j)
            j += vectors * LANES
        terms = next_block(span(0, whole.depth), terms)


cdef inline Operands left_times_right(
    const double* left, Py_ssize_t left_step, const double* right, Py_ssize_t right_step, Py_ssize_t depth
) noexcept nogil:
    return Operands(left, right, left_step, 1, right_step, depth)


cdef inline Operands transpose_times_right(
    const double* left, Py_ssize_t left_step, const double* right, Py_ssize_t right_step, Py_ssize_t depth
) noexcept nogil:
    return Operands(left, right, 1, left_step, right_step, depth)


cdef inline void add_multiple(double* target, const double* source, double factor, Py_ssize_t vectors) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(vectors):
        store(target + v * LANES, load(target + v * LANES) + splat(factor) * load(source + v * LANES))
