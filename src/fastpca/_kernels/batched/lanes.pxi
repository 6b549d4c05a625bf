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
    cdef Py_ssize_t start_block, start, first, lane
    for start_block in range(ceil_div(size, LANES)):
        start = start_block * LANES
        first = min(start, size - LANES)  # the last square overlaps the one before it rather than reading past the item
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


cdef void write_lanes(const vec* entries, Layout layout, Span items, char* out, bint single) noexcept nogil:
    cdef vec square[LANES]
    cdef Py_ssize_t first_block, first, start_block, start, lane, i, count, size = layout.size
    cdef double* stage
    cdef bint direct
    for first_block in range(ceil_div(items.count, LANES)):
        first = first_block * LANES
        direct = not single and size >= LANES and first + LANES <= items.count
        stage = <double*>out + (items.start + first) * size if direct else layout.stage
        for start_block in range(ceil_div(size, LANES)):
            start = start_block * LANES
            start = min(start, max(size - LANES, 0))
            for lane in range(LANES):
                square[lane] = entries[layout.entries[start + lane]]
            transpose_square(square)
            for lane in range(LANES):
                store(stage + lane * size + start, square[lane])  # a short item spills onto the next, not yet written
        entries += 1
        count = min(<Py_ssize_t>LANES, items.count - first) * size
        if single:
            for i in range(count):
                (<float*>out)[(items.start + first) * size + i] = <float>stage[i]
        elif not direct:
            memcpy(<double*>out + (items.start + first) * size, stage, count * sizeof(double))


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
