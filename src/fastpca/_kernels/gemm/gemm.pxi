# Projection and reconstruction: out = (centred left @ centred right) * scale + mean_lo + mean_hi.
#
# Projection centres the left table and reconstruction restores the mean of the result; the transposed products
# of the Gram and Krylov routes centre the right one. A panel of the right table is packed once, and blocks of
# the left one pass by it. The status is NOT_FINITE if a sum of results is, so inputs need no check of their own.

cdef enum:
    RIGHT_PANEL_BYTES = 256 * 1024  # half of a small L2
    LEFT_PANEL_BYTES = 12 * 1024  # leaves L1 room for a strip of the right panel
    WIDEST_PANEL = 384 << SINGLE  # columns; the left table is packed once for each such panel
    SHALLOW_PANEL_BYTES = 128 * 1024  # a panel of few terms is wider, so that results are written in long runs
    LONGEST_DEPTH = 1024
    STREAMED_DEPTH = 48  # when few rows pass by it, the right table is what comes from memory
    FEW_ROWS = 8 * TILE_ROWS

# Where a block of results goes, and the mean that is added to it.
cdef struct Target:
    char* out
    Py_ssize_t stride, rows, cols
    Py_ssize_t write_ahead  # bytes; the processor does not prefetch for stores that hop between rows
    ShiftScale restore
    bint accumulate


cdef inline vec _finish_row(
    int vectors, bint accumulate, const vec* sums, const Target* to, real* out, Py_ssize_t j
) noexcept nogil:
    """Returns a sum of the results."""
    cdef Py_ssize_t v, count
    cdef vec value, total = splat(0)
    for v in range(vectors):
        count = min(to.cols - j - v * LANES, <Py_ssize_t>LANES) if v == vectors - 1 else LANES
        value = write_results(sums[v], accumulate, to.restore, j + v * LANES, out, count)
        prefetch(<char*>(out + j + v * LANES) + to.write_ahead)
        total = total + value if v else value
    return total


cdef inline vec _finish_tile(
    int vectors, const vec* sums, const Target* target, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Returns a sum of the results. A loop of unknown length over `sums` would keep them in memory."""
    cdef Target to = target[0]
    cdef char* out = to.out + i * to.stride
    cdef vec spilled[TILE_VECTORS]
    cdef vec totals[2]
    cdef int r, v
    totals[0] = totals[1] = splat(0)
    if i + TILE_ROWS <= to.rows and not to.accumulate:
        for r in range(TILE_ROWS):
            totals[r % 2] = totals[r % 2] + _finish_row(vectors, False, sums + r * vectors, &to, <real*>out, j)
            out += to.stride
        return totals[0] + totals[1]
    for r in range(TILE_ROWS):
        for v in range(vectors):
            spilled[r * vectors + v] = sums[r * vectors + v]
    for r in range(min(to.rows - i, <Py_ssize_t>TILE_ROWS)):
        totals[0] = totals[0] + _finish_row(vectors, to.accumulate, spilled + r * vectors, &to, <real*>out, j)
        out += to.stride
    return totals[0]


cdef inline vec _product_tiles(
    int vectors, Operands at, Prefetcher* prefetcher, const Target* target, Span rows, Py_ssize_t j
) noexcept nogil:
    """Returns zeros, or NaN if a result is not finite."""
    cdef vec sums[TILE_VECTORS]
    cdef vec flaws = splat(0)
    cdef Py_ssize_t i_block, i
    for i_block in range(ceil_div(rows.count, TILE_ROWS)):
        i = rows.start + i_block * TILE_ROWS
        tile_of(REALS, TILE_ROWS, vectors, at, prefetcher, sums)
        flaws = flaws + splat(0) * _finish_tile(vectors, sums, target, i, j)
        at.left += TILE_ROWS * at.left_row_step
    return flaws


# Each width is a function of its own, so that nothing else competes for the registers.
cdef vec _wide_tile(
    const Operands* at, Prefetcher* prefetcher, const Target* target, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    return _product_tiles(3, at[0], prefetcher, target, span(i, 1), j)


cdef vec _medium_tiles(
    const Operands* at, Prefetcher* prefetcher, const Target* target, Span rows, Py_ssize_t j
) noexcept nogil:
    return _product_tiles(2, at[0], prefetcher, target, rows, j)


cdef vec _thin_tiles(
    const Operands* at, Prefetcher* prefetcher, const Target* target, Span rows, Py_ssize_t j
) noexcept nogil:
    return _product_tiles(1, at[0], prefetcher, target, rows, j)


cdef bint _multiply_panels(
    const Panel* left, const Panel* right, Py_ssize_t depth, const Target* target, Prefetcher* prefetcher
) noexcept nogil:
    cdef Operands at
    cdef Py_ssize_t j_block, j, vectors
    cdef vec flaws = splat(0)
    cdef Span whole = span(0, target.rows)
    cdef Span rows = first_block(whole, TILE_ROWS if target.cols > 2 * LANES else whole.count)
    at.left_row_step = 1 if left.transposed else left.line_step
    at.left_step = left.line_step if left.transposed else 1
    at.right_step = right.line_step
    at.depth = depth
    while rows.count:
        at.left = left.data + rows.start * at.left_row_step
        at.right = right.data
        for j_block in range(ceil_div(target.cols, STRIP)):
            j = j_block * STRIP
            vectors = vectors_in(target.cols - j)
            if vectors >= 3:
                flaws = flaws + _wide_tile(&at, prefetcher, target, rows.start, j)
            elif vectors == 2:
                flaws = flaws + _medium_tiles(&at, prefetcher, target, rows, j)
            else:
                flaws = flaws + _thin_tiles(&at, prefetcher, target, rows, j)
            at.right += right.strip_step
        rows = next_block(whole, rows)
    return lane_sum(flaws) == 0


cdef struct Blocking:
    Py_ssize_t rows, depth, cols


cdef Blocking _choose_blocking(const ProductJob* job) noexcept nogil:
    cdef Blocking size
    cdef bint by_rows = read_by_rows(&job.left)
    cdef Py_ssize_t widest = max(<Py_ssize_t>(SHALLOW_PANEL_BYTES // sizeof(real)) // job.terms.count, WIDEST_PANEL)
    size.cols = even_share(job.cols.count, widest, STRIP)
    cdef Py_ssize_t most = <Py_ssize_t>(RIGHT_PANEL_BYTES // sizeof(vec)) // vectors_in(size.cols)
    if job.rows.count <= FEW_ROWS and read_by_rows(&job.right):
        most = STREAMED_DEPTH
    elif job.right_centering.mean_hi != NULL and job.cols.count <= NARROW:
        most = STREAMED_DEPTH  # the rounding of longer sums over rows would show as rank
    # Column-major blocks are tall and shallow, so that each column is read in a long run.
    size.depth = even_share(job.terms.count, min(most, <Py_ssize_t>(LONGEST_DEPTH if by_rows else 64)), LANES)
    size.rows = <Py_ssize_t>(LEFT_PANEL_BYTES // sizeof(vec)) // vectors_in(size.depth)
    size.rows = round_up(size.rows if by_rows else max(size.rows, <Py_ssize_t>(1024 // sizeof(real))), TILE_ROWS)
    size.rows = job.rows.count if job.rows.count <= FEW_ROWS else min(size.rows, job.rows.count)
    return size


cdef int _tiled_product(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Blocking size = _choose_blocking(job)
    cdef bint by_rows = read_by_rows(&job.left)
    cdef Py_ssize_t padded_rows = round_up(size.rows, TILE_ROWS)
    # An odd number of cache lines between lines keeps them out of each other's cache sets.
    cdef Py_ssize_t line_step = round_up(size.depth if by_rows else padded_rows, LANES)
    if line_step * sizeof(real) % (8 * CACHE_LINE) == 0:
        line_step += CACHE_LINE // sizeof(real)
    cdef Py_ssize_t left_size = line_step * (padded_rows if by_rows else size.depth)
    cdef Panel left = plain_panel(take_reals(arena, left_size), line_step, not by_rows)
    cdef real* right_data = take_reals(arena, strip_panel_size(size.depth, size.cols))
    cdef ShiftScale left_shifts = take_shift_scale(arena, size.depth)
    cdef ShiftScale right_shifts = take_shift_scale(arena, size.cols)
    cdef Target target
    cdef ShiftScale restore = take_shift_scale(arena, size.cols)
    cdef real* zeros = take_reals(arena, size.cols)
    target.stride = job.out_stride
    target.write_ahead = job.out_stride * (2 * TILE_ROWS if llabs(job.out_stride) > 256 else 8 * TILE_ROWS)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    if size.rows < padded_rows:
        memset(left.data, 0, left_size * sizeof(real))  # stale bits could be subnormal, which is slow

    cdef Py_ssize_t v, tiles, steps
    cdef Span rows, inner, cols = first_block(job.cols, size.cols), whole = job.terms
    cdef Panel right
    cdef Prefetcher prefetcher
    cdef bint finite = True
    while cols.count:
        fill_right_and_restore(job, cols, right_shifts, restore)
        for v in range(vectors_in(cols.count)):
            store(zeros + v * LANES, splat(0))
        right = strip_panel(right_data, size.depth, cols.count, False)
        target.cols, tiles = cols.count, padded_rows // TILE_ROWS * ceil_div(cols.count, STRIP)
        inner = first_block(whole, size.depth)
        while inner.count:
            fill_shift_scale(left_shifts, &job.left, &job.left_centering, inner)
            pack(&job.right, inner, cols, right_shifts, right)
            target.accumulate = job.accumulate or inner.start > whole.start
            target.restore = ShiftScale(zeros, zeros, NULL) if next_block(whole, inner).count else restore
            steps = round_up(inner.count, PREFETCH_INTERVAL) * tiles
            rows = first_block(job.rows, size.rows)
            while rows.count:
                pack(&job.left, rows, inner, left_shifts, left)
                target.out = job.out + rows.start * job.out_stride + cols.start * sizeof(real)
                target.rows = rows.count
                rows = next_block(job.rows, rows)
                if rows.count:
                    prefetcher = plan_prefetch(&job.left, rows, inner, steps)
                else:
                    prefetcher = plan_prefetch(&job.right, next_block(whole, inner), cols, steps)
                finite &= _multiply_panels(&left, &right, inner.count, &target, &prefetcher)
            inner = next_block(whole, inner)
        cols = next_block(job.cols, cols)
    return OK if finite else NOT_FINITE


cdef int product(ProductJob* job, Arena* arena) noexcept nogil:
    """Needs at least one row, one column and one term in each sum."""
    if suits_tiny_dots(job):
        return tiny_dots(job, arena)
    if suits_dot_products(job):
        return dot_products(job, arena)
    if suits_tiny_product(job):
        return tiny_product(job, arena)
    if suits_combined_columns(job):
        return combined_product(job, arena, True)
    if suits_copied_dot_products(job):
        return copied_dot_products(job, arena)
    if suits_combined_rows(job):
        return combined_product(job, arena, False)
    return _tiled_product(job, arena)


cdef int centered_copy(ProductJob* job, Arena* arena) noexcept nogil:
    """out[rows, cols] = the centred left table."""
    cdef Py_ssize_t width = min(job.cols.count, <Py_ssize_t>STAGE), height = 64, r, c_block, c
    cdef ShiftScale shift_scale = take_shift_scale(arena, width)
    cdef Panel panel = plain_panel(take_reals(arena, height * round_up(width, LANES)), round_up(width, LANES), False)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Span rows, cols = first_block(job.cols, width)
    cdef char* out
    cdef vec line
    while cols.count:
        fill_shift_scale(shift_scale, &job.left, &job.left_centering, cols)
        rows = first_block(job.rows, height)
        while rows.count:
            pack(&job.left, rows, cols, shift_scale, panel)
            out = job.out + rows.start * job.out_stride + cols.start * sizeof(real)
            for r in range(rows.count):
                for c_block in range(ceil_div(cols.count, LANES)):
                    c = c_block * LANES
                    line = load(panel.data + r * panel.line_step + c)
                    store_first(<real*>(out + r * job.out_stride) + c, line, min(cols.count - c, <Py_ssize_t>LANES))
            rows = next_block(job.rows, rows)
        cols = next_block(job.cols, cols)
    return OK
