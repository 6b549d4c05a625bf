# Projection and reconstruction: out = (centred left @ centred right) * scale + remainder + anchor.
#
# Projection centres the left table and reconstruction restores the mean of the result; the transposed products
# of the Gram and Krylov routes centre the right one. A panel of the right table is packed once, and blocks of
# the left one pass by it. The status is NOT_FINITE if any result is, so inputs need no check of their own.

cdef enum:
    RIGHT_PANEL_BYTES = 256 * 1024  # half of a small L2
    LEFT_PANEL_BYTES = 12 * 1024  # leaves L1 room for a strip of the right panel
    WIDEST_PANEL = 384 << SINGLE  # columns; the left table is packed once for each such panel
    LONGEST_DEPTH = 1024
    STREAMED_DEPTH = 48  # when few rows pass by it, the right table is what comes from memory
    TALL_TILE = 2 * TILE_ROWS  # a one-vector tile needs more rows to keep the multipliers busy

# Where a block of results goes.
cdef struct Target:
    char* out
    Py_ssize_t stride, rows, cols
    Frame restore
    bint accumulate, last  # add to what is there; restore the mean


cdef inline vec _finish(const Target* target, vec value, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    cdef real* out = <real*>(target.out + row * target.stride) + col
    cdef Py_ssize_t c, count = target.cols - col
    cdef real previous[LANES]
    value = value * load(target.restore.scale + col)
    if target.accumulate:
        if count >= LANES:
            value = value + load(out)
        else:
            for c in range(LANES):
                previous[c] = out[c] if c < count else 0
            value = value + load(previous)
    if target.last:
        value = (value + load(target.restore.low + col)) + load(target.restore.high + col)
    if count >= LANES:
        store(out, value)
    else:
        store_first(out, value, count)
    return value


cdef inline vec _product_tile(
    int rows, int vectors, Operands operands, Ahead* ahead, const Target* target, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Returns zeros, or NaN if a result is not finite."""
    cdef vec sums[TILE_VECTORS]
    cdef vec flaws[STRIP_VECTORS]
    cdef int r, v
    tile(rows, vectors, operands, ahead, sums)
    for v in range(STRIP_VECTORS):
        flaws[v] = splat(0)
    for r in range(rows):
        if i + r < target.rows:
            for v in range(vectors):
                flaws[v] = flaws[v] + _finish(target, sums[r * vectors + v], i + r, j + v * LANES) * splat(0)
    return flaws[0] + flaws[1] + flaws[2]


cdef bint _multiply_panels(
    const Panel* left, const Panel* right, Py_ssize_t depth, Target target, Ahead* ahead
) noexcept nogil:
    cdef Operands operands
    cdef Py_ssize_t i, j, vectors
    cdef vec flaws = splat(0)
    operands.left_row_step = 1 if left.transposed else left.line_step
    operands.left_step = left.line_step if left.transposed else 1
    operands.right_step = right.line_step
    operands.depth = depth
    if target.cols <= LANES:
        operands.right = right.data
        for i from 0 <= i < target.rows by TALL_TILE:
            operands.left = left.data + i * operands.left_row_step
            flaws = flaws + _product_tile(TALL_TILE, 1, operands, ahead, &target, i, 0)
        return lane_sum(flaws) == 0
    for i from 0 <= i < target.rows by TILE_ROWS:
        operands.left = left.data + i * operands.left_row_step
        for j from 0 <= j < target.cols by STRIP:
            operands.right = panel_at(right, j)
            vectors = vectors_in(target.cols - j)
            if vectors >= 3:
                flaws = flaws + _product_tile(TILE_ROWS, 3, operands, ahead, &target, i, j)
            elif vectors == 2:
                flaws = flaws + _product_tile(TILE_ROWS, 2, operands, ahead, &target, i, j)
            else:
                flaws = flaws + _product_tile(TILE_ROWS, 1, operands, ahead, &target, i, j)
    return lane_sum(flaws) == 0


cdef struct Blocking:
    Py_ssize_t rows, depth, cols


cdef inline Py_ssize_t _even_share(Py_ssize_t total, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    if total <= most:
        return total
    return round_up((total - 1) // ((total - 1) // most + 1) + 1, multiple)


cdef Blocking _choose_blocking(const ProductJob* job) noexcept nogil:
    cdef Blocking size
    cdef bint by_rows = stored_by_rows(&job.left)
    size.cols = _even_share(job.cols.count, WIDEST_PANEL, STRIP)
    cdef Py_ssize_t most = <Py_ssize_t>(RIGHT_PANEL_BYTES // sizeof(vec)) // vectors_in(size.cols)
    if job.rows.count <= 4 * TALL_TILE and stored_by_rows(&job.right):
        most = STREAMED_DEPTH
    # Column-major blocks are tall and shallow, so that each column is read in a long run.
    size.depth = _even_share(job.terms.count, min(most, <Py_ssize_t>(LONGEST_DEPTH if by_rows else 64)), LANES)
    size.rows = <Py_ssize_t>(LEFT_PANEL_BYTES // sizeof(vec)) // vectors_in(size.depth)
    size.rows = round_up(size.rows if by_rows else max(size.rows, <Py_ssize_t>(1024 // sizeof(real))), TALL_TILE)
    size.rows = job.rows.count if job.rows.count <= 4 * TALL_TILE else min(size.rows, job.rows.count)
    return size


cdef int _tiled_product(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Blocking size = _choose_blocking(job)
    cdef bint by_rows = stored_by_rows(&job.left)
    cdef Py_ssize_t padded_rows = round_up(size.rows, TALL_TILE)
    # An odd number of cache lines between lines keeps them out of each other's cache sets.
    cdef Py_ssize_t line_step = round_up(size.depth if by_rows else padded_rows, LANES)
    if line_step * sizeof(real) % (8 * CACHE_LINE) == 0:
        line_step += CACHE_LINE // sizeof(real)
    cdef Py_ssize_t left_size = line_step * (padded_rows if by_rows else size.depth)
    cdef Panel left = plain_panel(take_reals(arena, left_size), line_step, not by_rows)
    cdef real* right_data = take_reals(arena, strip_panel_size(size.depth, size.cols))
    cdef Frame left_frame = take_frame(arena, size.depth), right_frame = take_frame(arena, size.cols)
    cdef Target target
    target.restore = take_frame(arena, size.cols)
    target.stride = job.out_stride
    if exhausted(arena):
        return NEEDS_WORKSPACE
    if size.rows < padded_rows:
        memset(left.data, 0, left_size * sizeof(real))  # stale bits could be subnormal, which is slow

    cdef Py_ssize_t steps
    cdef Span rows, inner, cols = first_block(job.cols, size.cols), whole = job.terms
    cdef Table plain = strided_table(NULL, NATIVE, 1, 1, 0, 0)
    cdef Panel right
    cdef Ahead ahead
    cdef bint finite = True
    while cols.count:
        fill_frame(right_frame, &job.right, &job.right_centering, cols)
        fill_frame(target.restore, &plain, &job.restore, cols)
        right = strip_panel(right_data, size.depth, cols.count, False)
        target.cols = cols.count
        inner = first_block(whole, size.depth)
        while inner.count:
            fill_frame(left_frame, &job.left, &job.left_centering, inner)
            pack(&job.right, inner, cols, right_frame, right)
            target.accumulate = job.accumulate or inner.start > whole.start
            target.last = job.restore.anchor != NULL and next_block(whole, inner).count == 0
            steps = round_up(inner.count, BEAT) * (padded_rows // TALL_TILE)
            if cols.count > LANES:
                steps *= 2 * ((cols.count + STRIP - 1) // STRIP)
            rows = first_block(job.rows, size.rows)
            while rows.count:
                pack(&job.left, rows, inner, left_frame, left)
                target.out = job.out + rows.start * job.out_stride + cols.start * sizeof(real)
                target.rows = rows.count
                rows = next_block(job.rows, rows)
                if rows.count:
                    ahead = look_ahead(&job.left, rows, inner, steps)
                else:
                    ahead = look_ahead(&job.right, next_block(whole, inner), cols, steps)
                finite &= _multiply_panels(&left, &right, inner.count, target, &ahead)
            inner = next_block(whole, inner)
        cols = next_block(job.cols, cols)
    return OK if finite else NOT_FINITE


cdef int product(ProductJob* job, Arena* arena) noexcept nogil:
    """Needs at least one row, one column and one term in each sum."""
    if suits_dot_products(job):
        return dot_products(job, arena)
    return _tiled_product(job, arena)


cdef int centered_copy(ProductJob* job, Arena* arena) noexcept nogil:
    """out[rows, cols] = the centred left table."""
    cdef Py_ssize_t width = min(job.cols.count, <Py_ssize_t>STAGE), height = 64, r
    cdef Frame frame = take_frame(arena, width)
    cdef Panel panel = plain_panel(take_reals(arena, height * round_up(width, LANES)), round_up(width, LANES), False)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Span rows, cols = first_block(job.cols, width)
    cdef char* out
    while cols.count:
        fill_frame(frame, &job.left, &job.left_centering, cols)
        rows = first_block(job.rows, height)
        while rows.count:
            pack(&job.left, rows, cols, frame, panel)
            out = job.out + rows.start * job.out_stride + cols.start * sizeof(real)
            for r in range(rows.count):
                memcpy(out + r * job.out_stride, panel.data + r * panel.line_step, cols.count * sizeof(real))
            rows = next_block(job.rows, rows)
        cols = next_block(job.cols, cols)
    return OK
