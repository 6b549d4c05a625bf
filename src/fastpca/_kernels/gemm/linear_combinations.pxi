# Products as combinations of the lines of one table, which is read in place because packing it would cost too much.
#
# With few rows on the left, each row of results combines the right table's rows. With few columns on the right or a
# left table stored by columns, the product goes `by_columns`: each column of results combines the left table's
# columns. No lane is idle then, and the sums are transposed as they are written.

cdef enum:
    MOST_COMBINATIONS = 12 * TILE_ROWS  # at a time
    LONG_LINE_BYTES = 2048  # long enough for the processor to learn to prefetch them
    SHALLOW_SUMS_BYTES = 12 * 1024  # sums that are made at one go are written while they are in L1
    DEEP_SUMS_BYTES = 128 * 1024  # the others are long, so that the reads are too
    INTERLEAVED = 4  # up to this many adjacent columns of results are written without a transposition

cdef struct CombinedProduct:
    const ProductJob* job
    const Table* table  # of the lines
    Combinations at
    ShiftScale left, right, restore
    Panel weights, copies  # copies of the lines, if they cannot be read in place
    Py_ssize_t depth  # lines that are read side by side
    bint by_columns, in_place


cdef inline bint suits_combined_rows(const ProductJob* job) noexcept nogil:
    cdef Py_ssize_t most = 3 * TILE_ROWS if changes_right(job) else MOST_COMBINATIONS
    return job.cols.count >= LANES and is_streamable(&job.right, job.right.col_stride) and (
        job.rows.count <= min(job.terms.count + TILE_ROWS, most)
    )


cdef inline bint suits_combined_columns(const ProductJob* job) noexcept nogil:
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


cdef void _pack_weights(CombinedProduct* plan, Span combinations, Span terms) noexcept nogil:
    """Columns that are read in place lose only the high part of their shift; the low part and the scale go here."""
    cdef const ProductJob* job = plan.job
    cdef ShiftScale shift_scale = plan.left
    cdef Py_ssize_t j, t_block, t
    cdef real* weights
    cdef vec weight, shift
    fill_shift_scale(shift_scale, &job.left, &job.left_centering, terms)
    if not plan.by_columns:
        pack(&job.left, combinations, terms, shift_scale, plan.weights)
        return
    pack(&job.right, terms, combinations, plan.right, plan.weights)
    if not plan.in_place:
        return
    for j in range(combinations.count):
        weights, shift = plan.weights.data + j * WEIGHT_STEP, splat(0)
        for t_block in range(ceil_div(terms.count, LANES)):
            t = t_block * LANES
            weight = load(weights + t) * load(shift_scale.scale + t)
            shift = shift + weight * load(shift_scale.low + t)
            store(weights + t, weight)
        plan.restore.low[j] -= lane_sum(shift)


cdef inline void _find_lines(CombinedProduct* plan, Span terms, Span run, Py_ssize_t offset) noexcept nogil:
    """`offset` is the place of the first term among those that have their weights packed."""
    cdef const Table* table = plan.table
    cdef const char** lines = plan.at.lines
    cdef const char* first = <const char*>plan.copies.data
    cdef Py_ssize_t t, stride = plan.copies.line_step * sizeof(real)
    plan.at.depth, plan.at.weights = terms.count, plan.weights.data + offset
    if not plan.in_place:
        pack(table, run, terms, shift_scale_from(plan.left, offset), plan.copies)
    elif not plan.by_columns:
        first, stride = table.data + terms.start * table.row_stride + run.start * table.col_stride, table.row_stride
    else:
        plan.at.shifts = plan.left.high + offset
        first, stride = table.data + terms.start * table.col_stride + run.start * sizeof(real), table.col_stride
    if plan.in_place and table.columns != NULL:
        for t in range(terms.count):
            lines[t] = table.columns[terms.start + t].data + run.start * sizeof(real)
    else:
        for t in range(terms.count):
            lines[t] = first + t * stride


cdef void _add_terms(CombinedProduct* plan, Py_ssize_t count, Span terms, Span run, Span next_run) noexcept nogil:
    """The tiles prefetch what is to be copied next."""
    cdef Span all_terms = plan.job.terms, coming, group = first_block(terms, plan.depth)
    cdef Py_ssize_t stop, steps = max(run.count // STRIP, 1) * ((count - 1) // TILE_ROWS + 1) * PREFETCH_INTERVAL
    while group.count:
        _find_lines(plan, group, run, group.start - terms.start)
        if not plan.in_place:
            stop = group.start + group.count
            coming = span(stop, min(plan.depth, all_terms.start + all_terms.count - stop))
            if coming.count == 0:
                coming, run = first_block(all_terms, plan.depth), next_run
            plan.at.prefetcher[0] = plan_prefetch(plan.table, run, coming, steps)
        plan.at.accumulate = group.start > all_terms.start
        add_combinations(&plan.at, count)
        group = next_block(terms, group)


cdef bint _write_rows(const CombinedProduct* plan, Span rows, Span cols) noexcept nogil:
    """Returns whether the results are finite."""
    cdef const ProductJob* job = plan.job
    cdef ShiftScale restore = plan.restore
    cdef bint accumulate = job.accumulate
    cdef mask finite = first_lanes(LANES)
    cdef Py_ssize_t r, c_block, c, count
    cdef const real* sums
    cdef real* out
    for r in range(rows.count):
        out = <real*>(job.out + (rows.start + r) * job.out_stride) + cols.start
        sums = plan.at.sums + r * plan.at.sums_step
        for c_block in range(ceil_div(cols.count, LANES)):
            c = c_block * LANES
            count = min(cols.count - c, <Py_ssize_t>LANES)
            finite &= are_finite(write_results(load(sums + c), accumulate, restore, c, out, count))
    return not any_lane(~finite)


cdef inline void _interleave(int count, const real* sums, Py_ssize_t step, Py_ssize_t rows, real* out) noexcept nogil:
    """The compiler makes shuffles of this, once `count` is a constant."""
    cdef Py_ssize_t r, j
    for r in range(rows):
        for j in range(count):
            out[r * count + j] = sums[j * step + r]


cdef bint _write_columns(const CombinedProduct* plan, Span rows, Span cols) noexcept nogil:
    """Returns whether the results are finite."""
    cdef Py_ssize_t r_block, r, j, step = plan.at.sums_step
    cdef Py_ssize_t out_step = plan.job.out_stride // <Py_ssize_t>sizeof(real)
    cdef real* out = <real*>plan.job.out + rows.start * out_step + cols.start
    cdef real* sums = plan.at.sums
    cdef const real* coming = out + rows.count * out_step
    cdef mask finite = first_lanes(LANES)
    cdef vec value, low, high
    for j in range(cols.count):
        if plan.job.accumulate:
            for r in range(rows.count):
                sums[j * step + r] += out[r * out_step + j]
        low, high = splat(plan.restore.low[j]), splat(plan.restore.high[j])
        for r_block in range(ceil_div(rows.count, LANES)):
            r = r_block * LANES
            prefetch(coming)
            coming += LANES
            value = add_mean(load(sums + j * step + r), low, high)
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
        write_transposed(sums, step, cols.count, rows.count, out, out_step)
    return not any_lane(~finite)


cdef inline Span _run_from(Span whole, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
    """The last run takes in a rest that is shorter than a vector."""
    cdef Py_ssize_t rest = whole.start + whole.count - start
    return span(start, rest if rest < length + LANES else length)


cdef bint _combine_lines(CombinedProduct* plan, Span combinations, Span whole, Py_ssize_t length) noexcept nogil:
    cdef const ProductJob* job = plan.job
    cdef Span terms, next_run, run = _run_from(whole, whole.start, length)
    cdef bint packs, finite = True
    cdef Py_ssize_t j
    cdef real* sums
    while run.count:
        next_run = _run_from(whole, run.start + run.count, length)
        packs = run.start == whole.start or job.terms.count > COMBINED_TERMS
        if plan.at.reading in (SHIFTED, UNROLLED) and not plan.by_columns:
            fill_restore(job, run, plan.restore)
        elif packs or not plan.by_columns:
            fill_right_and_restore(job, combinations if plan.by_columns else run, plan.right, plan.restore)
        plan.at.length = run.count if plan.in_place else round_up(run.count, LANES)
        terms = first_block(job.terms, COMBINED_TERMS)
        while terms.count:
            if packs:
                _pack_weights(plan, combinations, terms)
            _add_terms(plan, combinations.count, terms, run, next_run)
            terms = next_block(job.terms, terms)
        if plan.at.length % LANES:  # the last vector goes where it was read
            for j in range(combinations.count):
                sums = plan.at.sums + j * plan.at.sums_step
                store(sums + run.count - LANES, load(sums + run.count // LANES * LANES))
        if plan.by_columns:
            finite &= _write_columns(plan, run, combinations)
        else:
            finite &= _write_rows(plan, combinations, run)
        run = next_run
    return finite


cdef Py_ssize_t _plan_reading(CombinedProduct* plan, Py_ssize_t count, Py_ssize_t length) noexcept nogil:
    """For `count` combinations of lines of this length. Returns how much of the lines to take at a time."""
    cdef const ProductJob* job = plan.job
    plan.in_place = not plan.by_columns or (length >= LANES and _has_plain_columns(&job.left, job.terms))
    cdef Py_ssize_t size = plan.table.rows * plan.table.cols * sizeof(real)
    plan.at.reading = SHIFTED
    plan.at.read_ahead = 2 * STRIP * sizeof(real) if plan.in_place and size > CACHED_BYTES else 0
    plan.depth = 128 if count > 2 * TILE_ROWS else 64 if plan.in_place else 32
    if not plan.by_columns and (job.right.kind != NATIVE or changes_right(job)):
        plan.at.reading = CENTERED if job.right.kind == NATIVE else CENTERED_HALF
    elif plan.in_place and count <= UNROLLED_COUNT and length * sizeof(real) >= LONG_LINE_BYTES:
        plan.at.reading, plan.depth = UNROLLED, UNROLLED_DEPTH
    plan.depth = min(plan.depth, job.terms.count)
    cdef Py_ssize_t room = (SHALLOW_SUMS_BYTES if job.terms.count == plan.depth else DEEP_SUMS_BYTES) // sizeof(real)
    room //= count + (0 if plan.in_place else plan.depth)
    return even_share(length, max(room, 4 * STRIP), STRIP)


cdef int combined_product(const ProductJob* job, Arena* arena, bint by_columns) noexcept nogil:
    cdef const char* lines[COMBINED_TERMS]
    cdef CombinedProduct plan
    cdef Span all_combinations = job.cols if by_columns else job.rows, whole = job.rows if by_columns else job.cols
    cdef Py_ssize_t most = even_share(all_combinations.count, MOST_COMBINATIONS, TILE_ROWS)
    cdef Span combinations = first_block(all_combinations, most)
    plan.job, plan.by_columns, plan.table = job, by_columns, &job.left if by_columns else &job.right
    cdef Py_ssize_t v, length = _plan_reading(&plan, combinations.count, whole.count)
    cdef Py_ssize_t step = ((vectors_in(length) + 1) | 1) * LANES  # odd, to keep lines out of each other's cache sets
    plan.at.sums, plan.at.sums_step = take_reals(arena, combinations.count * step), step
    plan.weights = plain_panel(take_reals(arena, combinations.count * WEIGHT_STEP), WEIGHT_STEP, by_columns)
    plan.copies = plain_panel(take_reals(arena, 0 if plan.in_place else plan.depth * step), step, True)
    plan.left = take_shift_scale(arena, min(job.terms.count, <Py_ssize_t>COMBINED_TERMS))
    plan.right = plan.at.shift_scale = take_shift_scale(arena, combinations.count if by_columns else step)
    plan.restore = take_shift_scale(arena, combinations.count if by_columns else step)
    cdef real* zeros = take_reals(arena, plan.depth)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    for v in range(vectors_in(plan.depth)):
        store(zeros + v * LANES, splat(0))
    cdef Prefetcher prefetcher = plan_prefetch(plan.table, span(0, 0), span(0, 0), 1)
    plan.at.lines, plan.at.shifts, plan.at.prefetcher = lines, zeros, &prefetcher

    cdef bint finite = True
    while combinations.count:
        finite &= _combine_lines(&plan, combinations, whole, length)
        combinations = next_block(all_combinations, combinations)
    return OK if finite else NOT_FINITE
