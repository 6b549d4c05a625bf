# A few mixes of the rows of a table: out = left @ centred right, when the left table has few rows.
#
# Packing the right table would cost as much as the product, so it is read in place and centred on the way. A
# row's last vector overlaps the one before it rather than reading past the end.

cdef enum:
    MIX_DEPTH = 32  # rows of the right table that are read side by side
    MIX_WIDTH = 32 * STRIP  # columns at a time; their frames and results stay in cache
    MIX_BEAT = 4  # steps between two rounds of prefetches
    MOST_MIXES = 3 * TILE_ROWS

cdef struct Mixes:
    const real* left  # term t of mix r at t * MOST_MIXES + r
    const char* right
    char* out
    Py_ssize_t count, depth, cols, stride, out_stride
    Frame frame, restore
    Ahead* ahead
    bint accumulate, restores


cdef inline bint suits_mixes(const ProductJob* job) noexcept nogil:
    if job.left_centering.anchor != NULL:
        return False
    return job.cols.count >= LANES and is_streamable(&job.right, job.right.col_stride) and (
        job.rows.count <= (MOST_MIXES if job.terms.count >= MIX_DEPTH and job.cols.count >= 4 * STRIP else 4)
    )


cdef inline vec _mix_tile(int kind, int rows, int vectors, const Mixes* at, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Returns a sum of the results."""
    cdef vec sums[TILE_VECTORS]
    cdef vec right[STRIP_VECTORS]
    cdef vec value, total = splat(0)
    cdef Py_ssize_t term, r, v, col = min(j, at.cols - LANES), size = kind_size(kind)
    cdef Frame frame = frame_from(at.frame, col)
    cdef const real* left = at.left + i
    cdef const char* source = at.right + col * size
    for r in range(rows * vectors):
        sums[r] = splat(0)
    for term in range(at.depth):
        if term % MIX_BEAT == 0:
            fetch_ahead(at.ahead)
        for v in range(vectors):
            value = load_minus(source + v * LANES * size, kind, load(frame.high + v * LANES))
            right[v] = (value - load(frame.low + v * LANES)) * load(frame.scale + v * LANES)
        for r in range(rows):
            value = splat(left[r])
            for v in range(vectors):
                sums[r * vectors + v] = sums[r * vectors + v] + value * right[v]
        source += at.stride
        left += MOST_MIXES

    cdef real* out
    frame = frame_from(at.restore, col)
    for r in range(rows):
        out = <real*>(at.out + (i + r) * at.out_stride) + col
        for v in range(vectors):
            value = sums[r * vectors + v]
            if i + r >= at.count:
                continue
            if at.accumulate:
                value = value + load(out + v * LANES)
            if at.restores:
                value = (value + load(frame.low + v * LANES)) + load(frame.high + v * LANES)
            if vectors == 1 and col < j:
                value = choose(first_lanes(j - col), load(out), value)
            store(out + v * LANES, value)
            total = total + value
    return total


cdef inline vec _mix_shaped(int kind, const Mixes* at, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef bint few = at.count - i <= TILE_ROWS // 2
    if j + STRIP > at.cols:
        return _mix_tile(kind, TILE_ROWS // 2, 1, at, i, j) if few else _mix_tile(kind, TILE_ROWS, 1, at, i, j)
    return _mix_tile(kind, TILE_ROWS // 2, 3, at, i, j) if few else _mix_tile(kind, TILE_ROWS, 3, at, i, j)


cdef vec _mix(int kind, const Mixes* at, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return _mix_shaped(NATIVE, at, i, j) if kind == NATIVE else _mix_shaped(F32, at, i, j)


cdef void _read_mixes(const ProductJob* job, Span terms, real* left) noexcept nogil:
    cdef Py_ssize_t t, r
    cdef Column column
    cdef double scale
    for t in range(terms.start, terms.start + terms.count):
        column = column_of(&job.left, t)
        scale = job.left_centering.scale[t] if job.left_centering.scale != NULL else 1
        memset(left, 0, MOST_MIXES * sizeof(real))
        for r in range(job.rows.count):
            left[r] = <real>(element(column.data + (job.rows.start + r) * column.stride, column.kind) * scale)
        left += MOST_MIXES


cdef int mix_rows(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef real left[MIX_DEPTH * MOST_MIXES]
    cdef Mixes at
    cdef Py_ssize_t i, j, tiles, done = 0, width = min(job.cols.count, <Py_ssize_t>(MIX_WIDTH + LANES))
    at.frame, at.restore = take_frame(arena, width), take_frame(arena, width)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    at.left, at.count, at.stride, at.out_stride = left, job.rows.count, job.right.row_stride, job.out_stride
    cdef Span terms, cols
    cdef Ahead ahead
    at.ahead = &ahead
    cdef vec flaws = splat(0)
    while done < job.cols.count:
        at.cols = job.cols.count - done if job.cols.count - done <= width else MIX_WIDTH
        cols = span(job.cols.start + done, at.cols)
        done += at.cols
        fill_result_frames(job, cols, at.frame, at.restore)
        at.out, at.accumulate = job.out + job.rows.start * job.out_stride + cols.start * sizeof(real), job.accumulate
        terms = first_block(job.terms, MIX_DEPTH)
        while terms.count:
            _read_mixes(job, terms, left)
            at.right = job.right.data + terms.start * at.stride + cols.start * job.right.col_stride
            at.depth = terms.count
            terms = next_block(job.terms, terms)
            tiles = (at.cols // STRIP + 1) * ((at.count - 1) // TILE_ROWS + 1)
            ahead = look_ahead(&job.right, terms, cols, tiles * at.depth * (BEAT // MIX_BEAT))
            at.restores, j = terms.count == 0 and job.restore.anchor != NULL, 0
            while j < at.cols:
                for i from 0 <= i < at.count by TILE_ROWS:
                    flaws = flaws + splat(0) * _mix(job.right.kind, &at, i, j)
                j += STRIP if j + STRIP <= at.cols else LANES
            at.accumulate = True
    return OK if lane_sum(flaws) == 0 else NOT_FINITE
