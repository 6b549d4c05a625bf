# Projection onto few components, or of few rows: each score is a dot product along the row.
#
# The register tile spreads components over the lanes and would leave most of them idle here, and packing the
# larger operand would cost as much as the product. So that one is streamed in place, a few lines at a time, past
# a panel of the other, whose vector v of line j is at v * lines + j. A line's last vector overlaps the one before
# it rather than reading past the end; the panel has zeros there.

cdef enum:
    DOT_LINES = 3
    MOST_DOT_LINES = 8  # packed lines in a tile, on any CPU
    TALL_DOTS = (TILE_ROWS > 3) * 2 + (TILE_ROWS > 4)  # so few packed lines leave registers for TILE_ROWS streamed ones
    DOT_PANEL_BYTES = 32 * 1024
    SHORTEST_DOT = 24 * LANES  # even if the panel is then larger; summing the lanes costs as much as 3 steps
    COPIED_ELEMENTS = 256 * 1024  # of a few rows that cannot be streamed as they are
    READ_AHEAD = 6144  # bytes
    CACHED_BYTES = 4 * 1024 * 1024  # a table of this size is taken to be in cache

# Lines of the streamed operand, or those to pack, and where each one's results go.
cdef struct DotOperand:
    const char* data
    Py_ssize_t count, stride, out_stride, gain_step
    int kind

cdef struct Dots:
    DotOperand streamed, packed
    char* out
    const double* gain
    const vec* panel  # one more row of it holds the sums to start from
    const real* shift  # subtracted from the streamed lines
    Py_ssize_t depth, read_ahead
    bint accumulate
    bint tall  # tiles stream TILE_ROWS lines; from memory, three streams at once are faster
    bint adjacent  # a tile's results are stored as they are, side by side


cdef inline bint is_streamable(const Table* table, Py_ssize_t stride) noexcept nogil:
    return table.columns == NULL and table.kind in (NATIVE, HALF_NATIVE) and stride == kind_size(table.kind)


cdef inline bint _can_stream_axes(const ProductJob* job) noexcept nogil:
    if job.right_centering.mean_hi != NULL or job.right_centering.scale != NULL or job.restore.mean_hi != NULL:
        return False
    return job.terms.count >= LANES and is_streamable(&job.right, job.right.row_stride)


cdef inline bint _has_few_rows(const ProductJob* job) noexcept nogil:
    return job.rows.count < TILE_ROWS + min(job.terms.count // LANES - 1, <Py_ssize_t>(3 * TILE_ROWS))


cdef inline bint suits_copied_dot_products(const ProductJob* job) noexcept nogil:
    return _can_stream_axes(job) and _has_few_rows(job) and job.rows.count * job.terms.count <= COPIED_ELEMENTS


cdef inline bint suits_dot_products(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t depth = job.terms.count, outputs = job.cols.count
    if not (_can_stream_axes(job) and is_streamable(&job.left, job.left.col_stride)):
        return False
    if _has_few_rows(job):
        return True
    # Measured against the tile: summing the lanes of each score must be repaid by a long enough row.
    return outputs <= min(4 + depth // 12, <Py_ssize_t>(TILE_ROWS * (5 if depth >= 16 * LANES else 2) // 2))


cdef inline void _dot_step(
    int kind, int height, int lines, const Dots* at, const char** sources, Py_ssize_t start, const vec* panel, vec* sums
) noexcept nogil:
    cdef vec centered[TILE_ROWS]
    cdef vec others[MOST_DOT_LINES]
    cdef vec shift = load(at.shift + start)
    cdef int r, j
    if height > DOT_LINES:  # the registers hold whichever operand has fewer lines
        for j in range(lines):
            others[j] = in_register(panel[j])
        for r in range(height):
            centered[r] = load_minus(sources[r] + start * kind_size(kind), kind, shift)
            for j in range(lines):
                sums[r * lines + j] = sums[r * lines + j] + centered[r] * others[j]
        return
    for r in range(height):
        prefetch(sources[r] + start * kind_size(kind) + at.read_ahead)
        centered[r] = load_minus(sources[r] + start * kind_size(kind), kind, shift)
    for j in range(lines):
        others[j] = in_register(panel[j])
        for r in range(height):
            sums[r * lines + j] = sums[r * lines + j] + centered[r] * others[j]


cdef inline vec _dot_tile(
    int kind, int height, int lines, const Dots* at, Py_ssize_t first, Py_ssize_t line
) noexcept nogil:
    """`height` streamed lines from `first`, times packed ones from `line`. Returns a sum of the results."""
    cdef vec sums[TILE_VECTORS + 1]
    cdef vec results[TILE_VECTORS]
    cdef const char* sources[TILE_ROWS]
    cdef Py_ssize_t r, j, start = 0, step = at.packed.count, last = at.depth - LANES
    cdef Py_ssize_t count = height if height > DOT_LINES else min(<Py_ssize_t>height, at.streamed.count - first)
    cdef const vec* panel = at.panel + line
    for r in range(height):
        sources[r] = at.streamed.data + (first + min(r, count - 1)) * at.streamed.stride
        if height > DOT_LINES:
            prefetch(sources[r] + at.read_ahead)  # lines are this short, or in cache
        for j in range(lines):
            sums[r * lines + j] = panel[j - step]
    while True:
        _dot_step(kind, height, lines, at, sources, min(start, last), panel, sums)
        if start >= last:
            break
        start += LANES
        panel += step
    sum_lanes_of_each(sums, height * lines)
    cdef vec total = splat(0)
    for j in range(vectors_in(height * lines)):
        total = total + sums[j]
    cdef real* out = <real*>(at.out + first * at.streamed.out_stride)
    if at.adjacent and count == height:
        for j in range(vectors_in(height * lines)):
            store_first(out + j * LANES, sums[j], min(height * lines - j * LANES, <Py_ssize_t>LANES))
        return total

    for j in range(vectors_in(height * lines)):
        results[j] = sums[j]
    cdef real* values = <real*>results
    cdef Py_ssize_t out_step = at.packed.out_stride // <Py_ssize_t>sizeof(real)
    for r in range(count):
        out = <real*>(at.out + (first + r) * at.streamed.out_stride) + line * out_step
        if at.gain != NULL:
            for j in range(lines):
                values[j] *= <real>at.gain[(first + r) * at.streamed.gain_step + (line + j) * at.packed.gain_step]
                total = total + splat(values[j])
        if at.accumulate:
            for j in range(lines):
                out[j * out_step] += values[j]
                total = total + splat(out[j * out_step])
        else:
            for j in range(lines):
                out[j * out_step] = values[j]
        values += lines
    return total


cdef inline vec _dot_lines(int kind, int lines, const Dots* dots, Span streamed, Py_ssize_t line) noexcept nogil:
    cdef Dots at = dots[0]
    cdef Py_ssize_t first = streamed.start, stop = streamed.start + streamed.count
    cdef vec flaws = splat(0)
    while lines <= TALL_DOTS and at.tall and stop - first >= TILE_ROWS:
        flaws = flaws + splat(0) * _dot_tile(kind, TILE_ROWS, lines, &at, first, line)
        first += TILE_ROWS
    while first < stop:
        flaws = flaws + splat(0) * _dot_tile(kind, DOT_LINES, lines, &at, first, line)
        first += DOT_LINES
    return flaws


cdef inline vec _dots_of_kind(int kind, int lines, const Dots* at, Span streamed, Py_ssize_t line) noexcept nogil:
    if lines == 8 and TILE_ROWS >= 8:
        return _dot_lines(kind, 8, at, streamed, line)
    if lines == 7 and TILE_ROWS >= 7:
        return _dot_lines(kind, 7, at, streamed, line)
    if lines == 6 and TILE_ROWS >= 6:
        return _dot_lines(kind, 6, at, streamed, line)
    if lines == 5 and TILE_ROWS >= 5:
        return _dot_lines(kind, 5, at, streamed, line)
    if lines == 4 and TILE_ROWS >= 4:
        return _dot_lines(kind, 4, at, streamed, line)
    if lines == 3:
        return _dot_lines(kind, 3, at, streamed, line)
    if lines == 2:
        return _dot_lines(kind, 2, at, streamed, line)
    return _dot_lines(kind, 1, at, streamed, line)


cdef vec _dots(int lines, const Dots* at, Span streamed, Py_ssize_t line) noexcept nogil:
    """Each branch is a copy of the loops with the element type and the tile's shape fixed. Returns zeros or NaN."""
    if at.streamed.kind == NATIVE:
        return _dots_of_kind(NATIVE, lines, at, streamed, line)
    return _dots_of_kind(HALF_NATIVE, lines, at, streamed, line)


cdef inline void _pack_dots(
    int kind, const Dots* at, vec* panel, ShiftScale shift_scale, bint holds_rows
) noexcept nogil:
    """Centred rows; or axes times the scale, with the low part of the shift taken off the sums to start from."""
    cdef Py_ssize_t j, start_block, start, first, count = at.packed.count, stride = at.packed.stride, depth = at.depth
    cdef const char* source
    cdef vec* initial = panel - count
    cdef LaneShifts shifts
    for j in range(count):
        initial[j] = splat(0)
    for start_block in range(ceil_div(depth, LANES)):
        start = start_block * LANES
        first = min(start, depth - LANES)
        source = at.packed.data + first * kind_size(kind)
        shifts = shifts_from(shift_scale, first)
        shifts.scale = masked(~first_lanes(start - first), shifts.scale)
        for j in range(count):
            if holds_rows:
                panel[j] = load_centered(source + j * stride, kind, shifts)
            else:
                panel[j] = load_minus(source + j * stride, kind, splat(0)) * shifts.scale
                initial[j] = initial[j] - panel[j] * shifts.low
        panel += count


cdef inline void _set_operand(DotOperand* operand, const Table* table, Span lines, Py_ssize_t stride) noexcept nogil:
    operand.data, operand.count, operand.stride = table.data + lines.start * stride, lines.count, stride
    operand.kind = table.kind


cdef int dot_products(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Dots at
    cdef bint packs_rows = job.rows.count < job.cols.count
    cdef DotOperand* rows = &at.packed if packs_rows else &at.streamed
    cdef DotOperand* axes = &at.streamed if packs_rows else &at.packed
    _set_operand(rows, &job.left, job.rows, job.left.row_stride)
    _set_operand(axes, &job.right, job.cols, job.right.col_stride)
    rows.out_stride, rows.gain_step, axes.out_stride, axes.gain_step = job.out_stride, 0, sizeof(real), 1
    cdef Py_ssize_t lines = min(rows.count, axes.count), remaining = job.terms.count, most = remaining
    if most > SHORTEST_DOT and most * lines * sizeof(real) > DOT_PANEL_BYTES:
        most = even_share(most, max(<Py_ssize_t>(DOT_PANEL_BYTES // sizeof(real)) // lines, SHORTEST_DOT), LANES)
    cdef ShiftScale shift_scale = take_shift_scale(arena, most + LANES)
    cdef vec* panel = <vec*>take(arena, (vectors_in(most) + 2) * lines * sizeof(vec)) + lines
    if exhausted(arena):
        return NEEDS_WORKSPACE
    at.out = job.out + job.rows.start * job.out_stride + job.cols.start * sizeof(real)
    at.gain = job.restore.scale + job.cols.start if job.restore.scale != NULL else NULL
    at.panel, at.shift, at.accumulate, at.depth = panel, shift_scale.high, job.accumulate, job.terms.start
    at.tall = lines <= TALL_DOTS and (most == LANES or at.streamed.count * most * sizeof(real) <= CACHED_BYTES)
    at.read_ahead = READ_AHEAD if 0 < DOT_LINES * at.streamed.stride < READ_AHEAD else DOT_LINES * at.streamed.stride
    at.adjacent = at.gain == NULL and not at.accumulate and lines <= TILE_ROWS and (
        at.streamed.out_stride == lines * <Py_ssize_t>sizeof(real) and (lines == 1 or not packs_rows)
    )

    cdef Py_ssize_t line_block, line, width = lines if lines <= TILE_ROWS else even_share(lines, TILE_ROWS, 1)
    cdef Span streamed, whole = span(0, at.streamed.count)
    cdef Py_ssize_t terms_end = job.terms.start + job.terms.count
    cdef vec flaws = splat(0)
    while remaining:
        at.streamed.data += at.depth * kind_size(at.streamed.kind)
        at.packed.data += at.depth * kind_size(at.packed.kind)
        at.depth = remaining if remaining < most + LANES else most
        fill_shift_scale(shift_scale, &job.left, &job.left_centering, span(terms_end - remaining, at.depth))
        if at.packed.kind == NATIVE:
            _pack_dots(NATIVE, &at, panel, shift_scale, packs_rows)
        else:
            _pack_dots(HALF_NATIVE, &at, panel, shift_scale, packs_rows)
        if packs_rows:  # the streamed axes have no shift
            for line in range(vectors_in(at.depth)):
                store(shift_scale.high + line * LANES, splat(0))
        streamed = first_block(whole, whole.count if lines == width else DOT_LINES)
        while streamed.count:
            for line_block in range(ceil_div(lines, width)):
                line = line_block * width
                flaws = flaws + _dots(min(width, lines - line), &at, streamed, line)
            streamed = next_block(whole, streamed)
        remaining -= at.depth
        at.accumulate, at.adjacent = True, False
    return OK if lane_sum(flaws) == 0 else NOT_FINITE


cdef int copied_dot_products(const ProductJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t step = round_up(job.terms.count, LANES)
    cdef Panel rows = plain_panel(take_reals(arena, job.rows.count * step), step, False)
    cdef ShiftScale shift_scale = take_shift_scale(arena, job.terms.count)
    cdef ProductJob copied = job[0]
    copied.left = strided_table(rows.data, NATIVE, job.rows.count, job.terms.count, step * sizeof(real), sizeof(real))
    copied.left_centering, copied.rows.start, copied.terms.start = no_centering(), 0, 0
    copied.right.data += job.terms.start * job.right.row_stride
    copied.out += job.rows.start * job.out_stride
    if not exhausted(arena):
        fill_shift_scale(shift_scale, &job.left, &job.left_centering, job.terms)
        pack(&job.left, job.rows, job.terms, shift_scale, rows)
    return dot_products(&copied, arena)
