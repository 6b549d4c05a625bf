# Products as combinations of the lines of one table, which is read in place because packing it would cost too much.
#
# With few rows on the left, each row of results is a mix of the right table's rows. With few columns on the right
# or a left table stored by columns, the product is `turned`: each column of results is a mix of the left table's
# columns. No lane is idle then, and the sums are transposed as they are written.

cdef enum:
    MOST_MIXES = 12 * TILE_ROWS  # at a time
    LONG_LINE_BYTES = 2048  # long enough for the processor to learn to prefetch them
    SHALLOW_SUMS_BYTES = 12 * 1024  # sums that are made at one go are written while they are in L1
    DEEP_SUMS_BYTES = 128 * 1024  # the others are long, so that the reads are too
    INTERLEAVED = 4  # up to this many adjacent columns of results are written without a transposition

cdef struct Mixer:
    const ProductJob* job
    const Table* table  # of the lines
    Mixes at
    ShiftScale left, right, restore
    Panel weights, copies  # copies of the lines, if they cannot be read in place
    Py_ssize_t depth  # lines that are read side by side
    bint turned, in_place


cdef inline bint suits_mixed_rows(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t most = 3 * TILE_ROWS if has_right_frame(job) else MOST_MIXES
    return job.cols.count >= LANES and is_streamable(&job.right, job.right.col_stride) and (
        job.rows.count <= min(job.terms.count + TILE_ROWS, most)
    )


cdef inline bint suits_mixed_columns(const ProductJob* job) noexcept nogil:
    """Transposing a result must be repaid by enough terms, and transposing a row by few results."""
    if job.rows.count < LANES * (1 if job.cols.count <= 2 * TILE_ROWS else 2):
        return False
    if read_by_rows(&job.left):
        return job.cols.count <= 2 and job.terms.count <= 2 * LANES and job.rows.count >= 4 * LANES
    return job.cols.count <= INTERLEAVED or (
        job.cols.count <= job.terms.count and not (job.accumulate or stored_by_rows(&job.left))
    )


cdef bint _has_plain_columns(const Table* table, Span cols) noexcept nogil:
    cdef Py_ssize_t c
    cdef Column column
    for c in range(cols.count if table.columns != NULL else 1):
        column = column_of(table, cols.start + c)
        if column.kind != NATIVE or column.stride != sizeof(real):
            return False
    return True


cdef void _pack_weights(Mixer* mixer, Span combinations, Span terms) noexcept nogil:
    """Columns that are read in place lose only the high part of their shift; the rest of the frame goes here."""
    cdef const ProductJob* job = mixer.job
    cdef ShiftScale shift_scale = mixer.left
    cdef Py_ssize_t j, t_block, t
    cdef real* weights
    cdef vec weight, shift
    fill_shift_scale(shift_scale, &job.left, &job.left_centering, terms)
    if not mixer.turned:
        pack(&job.left, combinations, terms, shift_scale, mixer.weights)
        return
    pack(&job.right, terms, combinations, mixer.right, mixer.weights)
    for j in range(combinations.count if mixer.in_place else 0):
        weights, shift = mixer.weights.data + j * WEIGHT_STEP, splat(0)
        for t_block in range(ceil_div(terms.count, LANES)):
            t = t_block * LANES
            weight = load(weights + t) * load(shift_scale.scale + t)
            shift = shift + weight * load(shift_scale.low + t)
            store(weights + t, weight)
        mixer.restore.low[j] -= lane_sum(shift)


cdef inline void _find_lines(Mixer* mixer, Span terms, Span run, Py_ssize_t offset) noexcept nogil:
    """`offset` is the place of the first term among those that have their weights packed."""
    cdef const Table* table = mixer.table
    cdef const char** lines = mixer.at.lines
    cdef const char* first = <const char*>mixer.copies.data
    cdef Py_ssize_t t, stride = mixer.copies.line_step * sizeof(real)
    mixer.at.depth, mixer.at.weights = terms.count, mixer.weights.data + offset
    if not mixer.in_place:
        pack(table, run, terms, shift_scale_from(mixer.left, offset), mixer.copies)
    elif not mixer.turned:
        first, stride = table.data + terms.start * table.row_stride + run.start * table.col_stride, table.row_stride
    else:
        mixer.at.shifts = mixer.left.high + offset
        first, stride = table.data + terms.start * table.col_stride + run.start * sizeof(real), table.col_stride
    if mixer.in_place and table.columns != NULL:
        for t in range(terms.count):
            lines[t] = table.columns[terms.start + t].data + run.start * sizeof(real)
    else:
        for t in range(terms.count):
            lines[t] = first + t * stride


cdef void _add_terms(Mixer* mixer, Py_ssize_t count, Span terms, Span run, Span next_run) noexcept nogil:
    """The tiles prefetch what is to be copied next."""
    cdef Span all_terms = mixer.job.terms, coming, group = first_block(terms, mixer.depth)
    cdef Py_ssize_t stop, steps = max(run.count // STRIP, 1) * ((count - 1) // TILE_ROWS + 1) * PREFETCH_INTERVAL
    while group.count:
        _find_lines(mixer, group, run, group.start - terms.start)
        if not mixer.in_place:
            stop = group.start + group.count
            coming = span(stop, min(mixer.depth, all_terms.start + all_terms.count - stop))
            if coming.count == 0:
                coming, run = first_block(all_terms, mixer.depth), next_run
            mixer.at.prefetcher[0] = plan_prefetch(mixer.table, run, coming, steps)
        mixer.at.accumulate = group.start > all_terms.start
        add_combinations(&mixer.at, count)
        group = next_block(terms, group)


cdef bint _write_rows(const Mixer* mixer, Span rows, Span cols) noexcept nogil:
    """Returns whether the results are finite."""
    cdef const ProductJob* job = mixer.job
    cdef ShiftScale restore = mixer.restore
    cdef bint accumulate = job.accumulate
    cdef mask finite = first_lanes(LANES)
    cdef Py_ssize_t r, c_block, c, count
    cdef const real* sums
    cdef real* out
    cdef vec value
    for r in range(rows.count):
        out = <real*>(job.out + (rows.start + r) * job.out_stride) + cols.start
        sums = mixer.at.sums + r * mixer.at.sums_step
        for c_block in range(ceil_div(cols.count, LANES)):
            c = c_block * LANES
            count = min(cols.count - c, <Py_ssize_t>LANES)
            value = load(sums + c) + load_first(out + c, count) if accumulate else load(sums + c)
            value = (value + load(restore.low + c)) + load(restore.high + c)
            finite &= are_finite(value)
            store_first(out + c, value, count)
    return not any_lane(~finite)


cdef inline void _interleave(int count, const real* sums, Py_ssize_t step, Py_ssize_t rows, real* out) noexcept nogil:
    """The compiler makes shuffles of this, once `count` is a constant."""
    cdef Py_ssize_t r, j
    for r in range(rows):
        for j in range(count):
            out[r * count + j] = sums[j * step + r]


cdef bint _write_columns(const Mixer* mixer, Span rows, Span cols) noexcept nogil:
    """Returns whether the results are finite."""
    cdef Py_ssize_t r_block, r, j, step = mixer.at.sums_step, out_step = mixer.job.out_stride // <Py_ssize_t>sizeof(real)
    cdef real* out = <real*>mixer.job.out + rows.start * out_step + cols.start
    cdef real* sums = mixer.at.sums
    cdef const real* coming = out + rows.count * out_step
    cdef mask finite = first_lanes(LANES)
    cdef vec value, low, high
    for j in range(cols.count):
        for r in range(rows.count if mixer.job.accumulate else 0):
            sums[j * step + r] += out[r * out_step + j]
        low, high = splat(mixer.restore.low[j]), splat(mixer.restore.high[j])
        for r_block in range(ceil_div(rows.count, LANES)):
            r = r_block * LANES
            prefetch(coming)
            coming += LANES
            value = (load(sums + j * step + r) + low) + high
            finite &= are_finite(value)
            if out_step == 1:
                store_first(out + r, value, min(rows.count - r, <Py_ssize_t>LANES))
            else:
                store(sums + j * step + r, value)
    if out_step == cols.count == 2:
        _interleave(2, sums, step, rows.count, out)
    elif out_step == cols.count == 3:
        _interleave(3, sums, step, rows.count, out)
    elif out_step == cols.count == 4:
        _interleave(4, sums, step, rows.count, out)
    elif out_step != 1:
        write_turned(sums, step, cols.count, rows.count, out, out_step)
    return not any_lane(~finite)


cdef inline Span _run_from(Span whole, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
    """The last run takes in a rest that is shorter than a vector."""
    cdef Py_ssize_t rest = whole.start + whole.count - start
    return span(start, rest if rest < length + LANES else length)


cdef bint _mix_lines(Mixer* mixer, Span combinations, Span whole, Py_ssize_t length) noexcept nogil:
    cdef const ProductJob* job = mixer.job
    cdef Span terms, next_run, run = _run_from(whole, whole.start, length)
    cdef bint packs, finite = True
    cdef Py_ssize_t j
    cdef real* sums
    while run.count:
        next_run = _run_from(whole, run.start + run.count, length)
        packs = run.start == whole.start or job.terms.count > MIX_TERMS
        if mixer.at.reading < FRAMED and not mixer.turned:
            fill_restoring_frame(job, run, mixer.restore)
        elif packs or not mixer.turned:
            fill_result_frames(job, combinations if mixer.turned else run, mixer.right, mixer.restore)
        mixer.at.length = run.count if mixer.in_place else round_up(run.count, LANES)
        terms = first_block(job.terms, MIX_TERMS)
        while terms.count:
            if packs:
                _pack_weights(mixer, combinations, terms)
            _add_terms(mixer, combinations.count, terms, run, next_run)
            terms = next_block(job.terms, terms)
        for j in range(combinations.count if mixer.at.length % LANES else 0):  # the last vector goes where it was read
            sums = mixer.at.sums + j * mixer.at.sums_step
            store(sums + run.count - LANES, load(sums + run.count // LANES * LANES))
        finite &= _write_columns(mixer, run, combinations) if mixer.turned else _write_rows(mixer, combinations, run)
        run = next_run
    return finite


cdef Py_ssize_t _plan_reading(Mixer* mixer, Py_ssize_t count, Py_ssize_t length) noexcept nogil:
    """For `count` combinations of lines of this length. Returns how much of the lines to take at a time."""
    cdef const ProductJob* job = mixer.job
    mixer.in_place = not mixer.turned or (length >= LANES and _has_plain_columns(&job.left, job.terms))
    cdef Py_ssize_t size = mixer.table.rows * mixer.table.cols * sizeof(real)
    mixer.at.reading = SHIFTED
    mixer.at.read_ahead = 2 * STRIP * sizeof(real) if mixer.in_place and size > CACHED_BYTES else 0
    mixer.depth = 128 if count > 2 * TILE_ROWS else 64 if mixer.in_place else 32
    if not mixer.turned and (job.right.kind != NATIVE or has_right_frame(job)):
        mixer.at.reading = FRAMED if job.right.kind == NATIVE else FRAMED_HALF
    elif mixer.in_place and count <= UNROLLED_MIXES and length * sizeof(real) >= LONG_LINE_BYTES:
        mixer.at.reading, mixer.depth = UNROLLED, UNROLLED_DEPTH
    mixer.depth = min(mixer.depth, job.terms.count)
    cdef Py_ssize_t room = (SHALLOW_SUMS_BYTES if job.terms.count == mixer.depth else DEEP_SUMS_BYTES) // sizeof(real)
    room //= count + (0 if mixer.in_place else mixer.depth)
    return even_share(length, max(room, 4 * STRIP), STRIP)


cdef int mixed_product(const ProductJob* job, Arena* arena, bint turned) noexcept nogil:
    cdef const char* lines[MIX_TERMS]
    cdef Mixer mixer
    cdef Span all_combinations = job.cols if turned else job.rows, whole = job.rows if turned else job.cols
    cdef Span combinations = first_block(all_combinations, even_share(all_combinations.count, MOST_MIXES, TILE_ROWS))
    mixer.job, mixer.turned, mixer.table = job, turned, &job.left if turned else &job.right
    cdef Py_ssize_t t_block, t, length = _plan_reading(&mixer, combinations.count, whole.count)
    cdef Py_ssize_t step = ((vectors_in(length) + 1) | 1) * LANES  # odd, to keep lines out of each other's cache sets
    mixer.at.sums, mixer.at.sums_step = take_reals(arena, combinations.count * step), step
    mixer.weights = plain_panel(take_reals(arena, combinations.count * WEIGHT_STEP), WEIGHT_STEP, turned)
    mixer.copies = plain_panel(take_reals(arena, 0 if mixer.in_place else mixer.depth * step), step, True)
    mixer.left = take_shift_scale(arena, min(job.terms.count, <Py_ssize_t>MIX_TERMS))
    mixer.right = mixer.at.shift_scale = take_shift_scale(arena, combinations.count if turned else step)
    mixer.restore = take_shift_scale(arena, combinations.count if turned else step)
    cdef real* zeros = take_reals(arena, mixer.depth)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    for t_block in range(ceil_div(mixer.depth, LANES)):
        t = t_block * LANES
        store(zeros + t, splat(0))
    cdef Prefetcher prefetcher = plan_prefetch(mixer.table, span(0, 0), span(0, 0), 1)
    mixer.at.lines, mixer.at.shifts, mixer.at.prefetcher = lines, zeros, &prefetcher

    cdef bint finite = True
    while combinations.count:
        finite &= _mix_lines(&mixer, combinations, whole, length)
        combinations = next_block(all_combinations, combinations)
    return OK if finite else NOT_FINITE
