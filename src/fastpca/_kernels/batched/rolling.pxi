# `rolling_pca`: the moments of each window are merged from parts, and nothing is ever subtracted.
#
# Consecutive windows that share a row form a group. Each is a tail (its rows before the shared one) plus a head
# (the rest). Heads grow forwards. Tails grow backwards, so they are built once to leave a checkpoint every
# sqrt(group) windows, and again, a run at a time, when they are needed. A row thus costs a few merges whatever
# the window, and one that has left the window leaves no trace. A weight of NaN marks moments with a bad row.
#
# Each pass marks the windows that it cannot solve, and the next runs over those. Narrow tables begin with a pass across
# the lanes (lane_windows.pxi). Then comes one window at a time, and last the same in triangular form.

cdef enum:
    STATE_HEADER = LANES * ((3 + LANES - 1) // LANES)  # in doubles; whole vectors keep pairwise moments aligned
    EXPONENTIAL_ROWS = 256  # weighted together before they are merged
    REMEMBERED_HALFLIVES = 300  # Older rows cannot matter, even beside values 1e25 times as large.

cdef struct Roller:
    StackJob* job
    Arena* arena
    MomentsView fresh  # Unless they are pairwise, its form is that of all the moments.
    Py_ssize_t size  # of the place for one set of moments
    double* cells  # a padded row, for pairwise moments
    Queue queue
    LaneWindows* lanes  # NULL unless this pass is across the lanes
    double* compensations  # for two chains of merges at once
    State* state  # A copy of the job's, which must not change if the kernel has to start again.
    int status  # of the first failure; later steps do nothing


cdef inline double* _start_chain(const Roller* roller, int slot, double merges) noexcept nogil:
    """The compensation for a chain of about this many merges, or NULL if it needs none."""
    cdef Py_ssize_t size = compensation_size(&roller.fresh)
    if merges <= PLAIN_MERGES or roller.job.window.pairwise:
        return NULL
    return <double*>memset(roller.compensations + slot * size, 0, size * sizeof(double))


cdef void _merge_into(
    Roller* roller, MomentsView target, MomentsView source, double* compensation, double decay, double loss
) noexcept nogil:
    cdef MergeJob job
    cdef size_t used = roller.arena.used
    if roller.status != OK or (source.weight[0] == 0 and decay == 1):
        return
    if isnan(target.weight[0] + source.weight[0]):
        target.weight[0] = NAN
        return
    if roller.job.window.pairwise:
        merge_pair_moments(target.weight, source.weight, target.d)
        return
    job.target, job.source, job.decay = target, source, decay
    job.compensation, job.loss, job.fold = compensation, loss, True
    roller.status = merge(&job, roller.arena)
    if roller.status == OK:
        roller.arena.used = used


cdef void _read_rows(Roller* roller, Span rows, Column weights) noexcept nogil:
    if roller.status == OK:
        roller.status = rows_moments(&roller.job.stack.item, rows, weights, roller.fresh, roller.arena)
    if roller.status == NOT_FINITE and roller.job.keep_going:
        roller.status = OK
        roller.fresh.weight[0] = NAN


cdef inline void _copy(const Roller* roller, MomentsView target, MomentsView source) noexcept nogil:
    if roller.job.window.pairwise:
        memcpy(target.weight, source.weight, roller.size * sizeof(double))
    else:
        copy_moments(&target, &source)


cdef bint _add_row_with_gaps(Roller* roller, MomentsView target, Py_ssize_t row, double decay) noexcept nogil:
    """Returns False for a bad row, which is left out."""
    if roller.status != OK or add_pair_row(roller.job, target.weight, row, decay, roller.cells):
        return True
    if not roller.job.keep_going:
        roller.status = NOT_FINITE
    return False


cdef void _add_rows(
    Roller* roller, MomentsView target, double* compensation, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t row
    if roller.job.window.pairwise:
        for row in range(start, start + count):
            if not _add_row_with_gaps(roller, target, row, 1):
                target.weight[0] = NAN
    else:
        _read_rows(roller, span(start, count), weights_of(roller.job, 0))
        _merge_into(roller, target, roller.fresh, compensation, 1, 0)


cdef int _enqueue_pairwise(Roller* roller, Py_ssize_t item, MomentsView moments) noexcept nogil:
    """A column that is left out has no mean."""
    cdef StackJob* job = roller.job
    cdef Py_ssize_t c, d = moments.d, kept = 0
    roller.fresh.weight[0] = moments.weight[0]
    if moments.weight[0] > 0:
        kept = assemble_pairs(job, moments.weight, roller.fresh, roller.cells)
    cdef double divisor = moments.weight[0] if kept else 0
    cdef int status = enqueue(&roller.queue, job, item, &roller.fresh, d + 1, divisor, roller.arena)
    for c in range(d):
        if not kept or isnan(roller.cells[c]):
            put(job.results.mean, item * d + c, NAN, job.results.single)
    return status


cdef inline Span _batch_of(const StackJob* job, Py_ssize_t index) noexcept nogil:
    return span(job.items.start + index * BATCH, min(job.items.count - index * BATCH, <Py_ssize_t>BATCH))


cdef void _write_item(
    Roller* roller, Py_ssize_t item, MomentsView moments, Py_ssize_t rows, double periods, double divisor
) noexcept nogil:
    """`periods` is the weight of the rows without any decay."""
    cdef StackJob* job = roller.job
    cdef double merges = min(rows, <Py_ssize_t>PLAIN_MERGES)  # Longer chains are compensated.
    if roller.status != OK:
        return
    if roller.lanes != NULL:
        solve_lane_windows(roller.lanes, _batch_of(roller.lanes.job, item), Core(&moments, NULL, NULL))
        return
    if moments.triangle != NULL:
        if is_marked(job, item):
            roller.status = solve_triangular(job, item, &moments, divisor, merges, roller.arena)
        return
    if job.window.pairwise:
        roller.status = _enqueue_pairwise(roller, item, moments)
    else:
        divisor = divisor if periods >= job.window.min_periods else 0
        roller.status = enqueue(&roller.queue, job, item, &moments, rows, divisor, roller.arena)
    if roller.status == OK and item + 1 == job.items.start + job.items.count:
        roller.status = flush(&roller.queue, job, roller.arena)


cdef Span _marked_span(const StackJob* job, Span items) noexcept nogil:
    """From the first marked item to the last."""
    while items.count and not is_marked(job, items.start):
        items = span(items.start + 1, items.count - 1)
    while items.count and not is_marked(job, items.start + items.count - 1):
        items.count -= 1
    return items


cdef inline MomentsView _stored(const Roller* roller, double* storage, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t d = roller.fresh.d
    storage += index * roller.size
    return moments_at(storage, d, False) if roller.fresh.triangle == NULL else triangular_at(storage, d)


cdef void _roll_group(Roller* roller, Span items, Py_ssize_t run, double* storage) noexcept nogil:
    """`storage` holds the head, then `run` tails, then `run` checkpoints."""
    cdef Py_ssize_t step = roller.job.window.step, length = roller.job.window.length, last = items.count - 1
    cdef Py_ssize_t i, r, stop, runs = last // run + 1, origin = items.start * step
    cdef MomentsView head = _stored(roller, storage, 0), tail, later
    cdef double* tail_compensation = _start_chain(roller, 0, runs)
    cdef double* head_compensation = _start_chain(roller, 1, items.count)
    # Checkpoint r is the tail of the last window in run r.
    for r in range(runs - 1, -1, -1):
        tail = _stored(roller, storage, 1 + run + r)
        tail.weight[0] = 0
        if r < runs - 1:
            later = _stored(roller, storage, 2 + run + r)
            _copy(roller, tail, later)
            i = (r + 1) * run - 1
            _add_rows(roller, tail, tail_compensation, origin + i * step, (min(i + run, last) - i) * step)

    head.weight[0] = 0
    _add_rows(roller, head, head_compensation, origin + last * step, length - last * step)
    for r in range(runs):
        stop = min(run, items.count - r * run)
        later = _stored(roller, storage, 1 + run + r)
        tail_compensation = _start_chain(roller, 0, stop)
        for i in range(stop - 1, -1, -1):
            tail = _stored(roller, storage, 1 + i)
            _copy(roller, tail, later)
            if i < stop - 1:
                _add_rows(roller, tail, tail_compensation, origin + (r * run + i) * step, step)
            later = tail
        for i in range(r * run, r * run + stop):
            if i > 0:
                _add_rows(roller, head, head_compensation, origin + (i - 1) * step + length, step)
            tail = _stored(roller, storage, 1 + i - r * run)
            _merge_into(roller, tail, head, NULL, 1, 0)
            _write_item(roller, items.start + i, tail, length, tail.weight[0], item_divisor(roller.job, tail.weight[0]))


cdef void _roll_windows(Roller* roller) noexcept nogil:
    cdef StackJob* job = roller.job
    cdef Span wanted, items = first_block(job.items, (job.window.length - 1) // job.window.step + 1)
    cdef Py_ssize_t run = <Py_ssize_t>sqrt(<double>items.count) + 1
    cdef double* storage = take_doubles(roller.arena, (1 + 2 * run) * roller.size)
    if exhausted(roller.arena):
        roller.status = NEEDS_WORKSPACE
    while items.count and roller.status == OK:
        wanted = items if roller.fresh.triangle == NULL else _marked_span(job, items)
        if wanted.count:
            _roll_group(roller, wanted, run, storage)
        items = next_block(job.items, items)


cdef void _roll_cores(Roller* roller) noexcept nogil:
    """The cores of batches of windows are windows themselves, BATCH rows shorter and BATCH rows apart."""
    cdef StackJob* job = roller.job
    cdef StackJob cores = job[0]
    cdef Py_ssize_t index
    cores.items, cores.window.step = span(0, ceil_div(job.items.count, BATCH)), BATCH
    cores.window.length -= BATCH
    if cores.window.length > 0:
        cores.stack.item.data += (job.items.start + BATCH - 1) * job.stack.item.row_stride
        cores.stack.item.rows -= job.items.start + BATCH - 1
        roller.job = &cores
        _roll_windows(roller)
        roller.job = job
        return
    roller.fresh.weight[0] = 0
    for index in range(cores.items.count):
        solve_lane_windows(roller.lanes, _batch_of(job, index), Core(&roller.fresh, NULL, NULL))


cdef void _grow(Roller* roller, State* state, double* compensation, Span rows, const double* decays) noexcept nogil:
    """Age the state by these rows and add them. A bad row ages it too, and is left out. `decays` goes by age."""
    cdef MomentsView moments = _stored(roller, <double*>state + STATE_HEADER, 0)
    cdef Column given = weights_of(roller.job, 0), weights = given
    cdef double decayed[EXPONENTIAL_ROWS]
    cdef double aged = 0, weight = 0, decay = decays[rows.count]
    cdef Py_ssize_t r
    if roller.job.window.pairwise:
        for r in range(rows.start, rows.start + rows.count):
            _add_row_with_gaps(roller, moments, r, decays[1])
        return
    for r in range(rows.count):
        decayed[r] = weight_at(given, rows.start + r) * decays[rows.count - 1 - r]
        aged, weight = aged + decayed[r] * decays[rows.count - 1 - r], weight + weight_at(given, rows.start + r)
    if decays[rows.count - 1] != 1:
        weights = Column(<const char*>(&decayed[0] - rows.start), sizeof(double), F64)
    _read_rows(roller, rows, weights)
    if roller.status != OK:
        return
    if isnan(roller.fresh.weight[0]) and rows.count > 1:
        for r in range(rows.count):
            _grow(roller, state, compensation, span(rows.start + r, 1), decays)
        return
    if isnan(roller.fresh.weight[0]):
        roller.fresh.weight[0] = aged = weight = 0
    state.aged, state.weight = state.aged * (decay * decay) + aged, state.weight + weight
    cdef double loss = 0 if compensation == NULL else faded_share(rows.count / roller.job.window.halflife)
    _merge_into(roller, moments, roller.fresh, compensation, decay, loss)


cdef void _grow_to(
    Roller* roller, State* state, double* compensation, Py_ssize_t rows, const double* decays
) noexcept nogil:
    cdef Py_ssize_t count
    while state.rows < rows:
        count = min(rows - <Py_ssize_t>state.rows, <Py_ssize_t>EXPONENTIAL_ROWS)
        _grow(roller, state, compensation, span(<Py_ssize_t>state.rows, count), decays)
        state.rows += count


cdef void _roll_growing(Roller* roller) noexcept nogil:
    """Exponential and expanding windows. The triangular pass makes its own state, from the rows that matter."""
    cdef StackJob* job = roller.job
    cdef Py_ssize_t age, item
    cdef bint over_marks = roller.fresh.triangle != NULL
    cdef State* state = <State*>take_doubles(roller.arena, STATE_HEADER + roller.size) if over_marks else roller.state
    if exhausted(roller.arena):
        roller.status = NEEDS_WORKSPACE
        return
    cdef MomentsView moments = _stored(roller, <double*>state + STATE_HEADER, 0)
    cdef double divisor, merges = job.window.halflife / min(job.window.step, <Py_ssize_t>EXPONENTIAL_ROWS)
    cdef double* compensation = _start_chain(roller, 0, merges)
    cdef double decays[EXPONENTIAL_ROWS + 1]
    for age in range(EXPONENTIAL_ROWS + 1):
        decays[age] = max(exp2(-age / job.window.halflife), 1e-300)  # never zero, which would hide a bad row
    if roller.lanes != NULL:
        for item in range(ceil_div(job.items.count, BATCH)):
            _grow_to(roller, state, compensation, _batch_of(job, item).start, decays)
            if roller.status == OK:
                solve_lane_windows(roller.lanes, _batch_of(job, item), Core(&moments, state, &decays[0]))
        return
    if over_marks:
        item = _marked_span(job, job.items).start
        state.rows = max(rint(item * job.window.step - REMEMBERED_HALFLIVES * job.window.halflife - 1), 0.0)
        state.aged = state.weight = moments.weight[0] = 0
    for item in range(job.items.start, job.items.start + job.items.count):
        if over_marks and not is_marked(job, item):
            continue
        _grow_to(roller, state, compensation, item * job.window.step + 1, decays)
        if job.window.halflife == INFINITY:
            divisor = item_divisor(job, moments.weight[0])
        else:
            divisor = exponential_divisor(moments.weight[0], job.ddof * state.aged)
        _write_item(roller, item, moments, <Py_ssize_t>state.rows, state.weight, divisor)


cdef inline Py_ssize_t _moments_room(const StackJob* job) noexcept nogil:
    """The triangular form is the larger of the two that rows without gaps take."""
    return pair_moments_size(job.stack.item.cols) if job.window.pairwise else triangular_size(job.stack.item.cols)


cdef Py_ssize_t state_size(const StackJob* job) noexcept nogil:
    return STATE_HEADER + _moments_room(job)


cdef void _roll(Roller* roller, bint triangular) noexcept nogil:
    cdef size_t used = roller.arena.used
    roller.fresh = take_moments(roller.arena, roller.job.stack.item.cols, triangular)
    roller.compensations = take_doubles(roller.arena, 2 * compensation_size(&roller.fresh))
    if exhausted(roller.arena):
        roller.status = NEEDS_WORKSPACE
    elif not roller.job.window.length:
        _roll_growing(roller)
    elif roller.lanes != NULL:
        _roll_cores(roller)
    else:
        _roll_windows(roller)
    if roller.status == OK:
        roller.arena.used = used


cdef int rolling(StackJob* job, Arena* arena) noexcept nogil:
    cdef Roller roller
    cdef LaneWindows lanes
    cdef StackJob rest = job[0]
    cdef Py_ssize_t size = 0 if job.window.length else state_size(job) * sizeof(double)
    cdef char* saved = <char*>job.window.states + job.part * size
    roller.job, roller.arena, roller.status = &rest, arena, OK
    roller.state, roller.size = <State*>take(arena, size), _moments_room(job)
    roller.cells = take_reals(arena, job.stack.item.cols)
    cdef size_t used = arena.used
    if windows_use_lanes(job):
        roller.lanes = &lanes
        take_lane_windows(&lanes, arena, job)
        if exhausted(arena):
            return NEEDS_WORKSPACE
        memcpy(roller.state, saved, size)
        _roll(&roller, False)
        if roller.status != OK or not lanes.has_marks:
            return roller.status
        rest.items, arena.used = _marked_span(job, job.items), used

    roller.lanes = NULL
    take_queue(&roller.queue, arena, job, job.across_lanes)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    memcpy(roller.state, saved, size)
    _roll(&roller, False)
    if roller.status == OK and roller.queue.has_marks:
        _roll(&roller, True)
    if roller.status == OK:
        memcpy(saved, roller.state, size)
    job.failed, job.overflowed = rest.failed, rest.overflowed
    return roller.status
