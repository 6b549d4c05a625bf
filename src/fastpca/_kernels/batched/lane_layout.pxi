# Batches: one small problem in each vector lane, and the transposes that take items in and out of the lanes.
#
# Entry e of a batch is GROUPS consecutive vectors at e * GROUPS. No lane's arithmetic depends on another's.

cdef enum:
    GROUPS = 4  # independent vectors, to cover the latency of roots and quotients
    BATCH = 4 * LANES


cdef inline vec* take_entries(Arena* arena, Py_ssize_t count) noexcept nogil:
    return <vec*>take_doubles(arena, count * BATCH)


cdef inline double lane_of(const vec* entries, Py_ssize_t entry, Py_ssize_t lane) noexcept nogil:
    return (<const double*>entries)[entry * BATCH + lane]


cdef inline void _transpose_in(
    int kind, const char** sources, Py_ssize_t size, vec* out, Py_ssize_t step
) noexcept nogil:
    cdef vec square[LANES]
    cdef Py_ssize_t block, first, lane
    for block in range(vectors_in(size)):
        first = min(block * LANES, size - LANES)  # the last square overlaps the one before, and so stays in the item
        for lane in range(LANES):
            square[lane] = load_minus(sources[lane] + first * kind_size(kind), kind, splat(0))
        transpose_square(square)
        for lane in range(LANES):
            out[(first + lane) * step] = square[lane]


cdef inline void _copy_in(int kind, const Table* item, const char** sources, vec* out, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t lane, r, c, cols = item.cols, row_stride = item.row_stride, col_stride = item.col_stride
    for r in range(item.rows):
        for c in range(cols):
            for lane in range(LANES):
                (<double*>out)[lane] = element(sources[lane] + r * row_stride + c * col_stride, kind)
            out += step


cdef void read_lanes(const Stack* stack, Span items, int group, vec* out, Py_ssize_t step) noexcept nogil:
    """One group of these items, row by row, to entries `step` vectors apart. Spare lanes repeat the last item."""
    cdef const char* sources[LANES]
    cdef const Table* item = &stack.item
    cdef Py_ssize_t lane, size = item.rows * item.cols, width = kind_size(item.kind)
    for lane in range(LANES):
        sources[lane] = item.data + item_offset(stack, items.start + min(group * LANES + lane, items.count - 1))
    cdef bint whole = size >= LANES and item.col_stride == width and item.row_stride == item.cols * width
    if whole and item.kind == F64:
        _transpose_in(F64, sources, size, out, step)
    elif whole and item.kind == F32:
        _transpose_in(F32, sources, size, out, step)
    elif item.kind == F64:
        _copy_in(F64, item, sources, out, step)
    elif item.kind == F32:
        _copy_in(F32, item, sources, out, step)
    else:
        _copy_in(item.kind, item, sources, out, step)


# Which entries of a batch make up one item of a result, and room to transpose a group of them.
cdef struct Layout:
    Py_ssize_t size
    Py_ssize_t* entries
    double* stage


cdef Layout take_layout(
    Arena* arena, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t first, Py_ssize_t row_step, Py_ssize_t col_step
) noexcept nogil:
    cdef Layout layout
    cdef Py_ssize_t r, c
    layout.size = rows * cols
    layout.entries = <Py_ssize_t*>take(arena, (layout.size + LANES) * sizeof(Py_ssize_t))
    layout.stage = take_doubles(arena, (layout.size + 1) * LANES)
    if not exhausted(arena):
        memset(layout.entries + layout.size, 0, LANES * sizeof(Py_ssize_t))
        for r in range(rows):
            for c in range(cols):
                layout.entries[r * cols + c] = (first + r * row_step + c * col_step) * GROUPS
    return layout


cdef inline void _write_run(
    const double* numbers, Py_ssize_t count, char* out, Py_ssize_t start, bint single
) noexcept nogil:
    cdef Py_ssize_t i
    if single:
        for i in range(count):
            (<float*>out)[start + i] = <float>numbers[i]
    else:
        memcpy(<double*>out + start, numbers, count * sizeof(double))


cdef void write_lanes(const vec* entries, Layout layout, Span items, char* out, bint single) noexcept nogil:
    cdef vec square[LANES]
    cdef Py_ssize_t g, first, block, start, lane, count, size = layout.size
    cdef double* stage
    cdef bint direct
    if size == 1:  # one entry of a batch is already in the order of the items
        _write_run(<const double*>(entries + layout.entries[0]), items.count, out, items.start, single)
        return
    for g in range(vectors_in(items.count)):
        first, count = items.start + g * LANES, min(<Py_ssize_t>LANES, items.count - g * LANES)
        direct = not single and size >= LANES and count == LANES
        stage = <double*>out + first * size if direct else layout.stage
        for block in range(vectors_in(size)):
            start = min(block * LANES, max(size - LANES, 0))
            for lane in range(LANES):
                square[lane] = entries[layout.entries[start + lane] + g]
            transpose_square(square)
            for lane in range(LANES):
                store(stage + lane * size + start, square[lane])  # a short item spills onto the next, not yet written
        if not direct:
            _write_run(stage, count * size, out, first * size, single)


cdef inline void rank_lanes(const vec* values, Py_ssize_t step, Py_ssize_t count, vec* ranks) noexcept nogil:
    """Each value's place in its lane, from 0 for the largest."""
    cdef Py_ssize_t i, j
    cdef vec later_wins, rank
    for i in range(count):
        ranks[i] = splat(i)
    for i in range(count):
        rank = ranks[i]
        for j in range(i + 1, count):
            later_wins = flag(greater(values[j * step], values[i * step]))
            rank = rank + later_wins
            ranks[j] = ranks[j] - later_wins
        ranks[i] = rank
