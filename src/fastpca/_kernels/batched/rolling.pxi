# `rolling_pca`: the moments of each window are merged from parts, and nothing is ever subtracted.
#
# Consecutive windows that share a row form a group. Each is a tail (its rows before the shared one) plus a head
# (the rest). Heads grow forwards. Tails grow backwards, so they are built once to leave a checkpoint every
# sqrt(group) windows, and again, a run at a time, when they are needed. A row thus costs a few merges whatever
# the window, and one that has left the window leaves no trace. A weight of NaN marks moments with a bad row.

cdef enum:
    FADING_ROWS = 256  # weighted together before they are merged

cdef struct Roller:
    StackJob* job
    Arena* arena
    MomentsView fresh
    Queue queue
    double* compensations  # for two chains of merges at once
    int status  # of the first failure; later steps do nothing


cdef inline double* _start_chain(const Roller* roller, int slot, double merges) noexcept nogil:
    """The compensation for a chain of about this many merges, or NULL if it needs none."""
    cdef Py_ssize_t size = compensation_size(roller.fresh.d, False)
    if merges <= PLAIN_MERGES:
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


cdef void _add_rows(Roller* roller, MomentsView target, double* compensation, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    _read_rows(roller, span(start, count), no_weights())
    _merge_into(roller, target, roller.fresh, compensation, 1, 0)


cdef void _write_item(Roller* roller, Py_ssize_t item, MomentsView moments, double divisor) noexcept nogil:
    if roller.status == OK:
        roller.status = enqueue(&roller.queue, roller.job, item, &moments, divisor, roller.arena)
    if roller.status == OK and item + 1 == roller.job.items.start + roller.job.items.count:
        roller.status = flush(&roller.queue, roller.job, roller.arena)


cdef inline MomentsView _stored(const Roller* roller, double* storage, Py_ssize_t index) noexcept nogil:
    return moments_at(storage + index * moments_size(roller.fresh.d, False), roller.fresh.d, False)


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
            copy_moments(&tail, &later)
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
            copy_moments(&tail, &later)
            if i < stop - 1:
                _add_rows(roller, tail, tail_compensation, origin + (r * run + i) * step, step)
            later = tail
        for i in range(r * run, r * run + stop):
            if i > 0:
                _add_rows(roller, head, head_compensation, origin + (i - 1) * step + length, step)
            tail = _stored(roller, storage, 1 + i - r * run)
            _merge_into(roller, tail, head, NULL, 1, 0)
            _write_item(roller, items.start + i, tail, tail.weight[0] - 1)


cdef void _roll_windows(Roller* roller) noexcept nogil:
    cdef StackJob* job = roller.job
    cdef Span items = first_block(job.items, (job.window.length - 1) // job.window.step + 1)
    cdef Py_ssize_t run = <Py_ssize_t>sqrt(<double>items.count) + 1
    cdef double* storage = take_doubles(roller.arena, (1 + 2 * run) * moments_size(roller.fresh.d, False))
    if exhausted(roller.arena):
        roller.status = NEEDS_WORKSPACE
    while items.count and roller.status == OK:
        _roll_group(roller, items, run, storage)
        items = next_block(job.items, items)


cdef void _fade_in(Roller* roller, double* state, double* compensation, Span rows, const double* weights_end) noexcept nogil:
    """Age the state by these rows and add them. A bad row ages it too, and is left out."""
    cdef Column weights = no_weights()
    cdef Py_ssize_t r
    weights.data, weights.stride = <const char*>(weights_end - rows.count - rows.start), sizeof(double)
    _read_rows(roller, rows, weights if rows.count > 1 else no_weights())
    if roller.status != OK:
        return
    if isnan(roller.fresh.weight[0]) and rows.count > 1:
        for r in range(rows.count):
            _fade_in(roller, state, compensation, span(rows.start + r, 1), weights_end)
        return
    cdef double decay = weights_end[-1 - rows.count]
    state[1] *= decay * decay
    if isnan(roller.fresh.weight[0]):
        roller.fresh.weight[0] = 0
    else:
        for r in range(rows.count):
            state[1] += weights_end[-1 - r] * weights_end[-1 - r]
    cdef double loss = 0 if compensation == NULL else faded_share(rows.count / roller.job.window.halflife)
    _merge_into(roller, moments_at(state + 2, roller.fresh.d, False), roller.fresh, compensation, decay, loss)


cdef void _roll_fading(Roller* roller) noexcept nogil:
    """Works on a copy of the state, and stores it on success."""
    cdef StackJob* job = roller.job
    cdef Py_ssize_t age, item, count, size = 2 + moments_size(roller.fresh.d, False)
    cdef double* state = take_doubles(roller.arena, size)
    if exhausted(roller.arena):
        roller.status = NEEDS_WORKSPACE
        return
    cdef MomentsView moments = moments_at(state + 2, roller.fresh.d, False)
    cdef double* compensation = _start_chain(roller, 0, job.window.halflife / min(job.window.step, <Py_ssize_t>FADING_ROWS))
    cdef double weights[FADING_ROWS + 1]
    for age in range(FADING_ROWS + 1):
        # Never zero, which would hide a bad row.
        weights[FADING_ROWS - age] = max(exp2(-age / job.window.halflife), 1e-300)
    memcpy(state, job.window.state, size * sizeof(double))
    for item in range(job.items.start, job.items.start + job.items.count):
        while state[0] <= item * job.window.step:
            count = min(item * job.window.step + 1 - <Py_ssize_t>state[0], <Py_ssize_t>FADING_ROWS)
            _fade_in(roller, state, compensation, span(<Py_ssize_t>state[0], count), weights + FADING_ROWS + 1)
            state[0] += count
        _write_item(roller, item, moments, exponential_divisor(moments.weight[0], state[1]))
    if roller.status == OK:
        memcpy(job.window.state, state, size * sizeof(double))


cdef int rolling(StackJob* job, Arena* arena) noexcept nogil:
    cdef Roller roller
    roller.job, roller.arena, roller.status = job, arena, OK
    roller.fresh = take_moments(arena, job.stack.item.cols)
    roller.compensations = take_doubles(arena, 2 * compensation_size(job.stack.item.cols, False))
    take_queue(&roller.queue, arena, job, job.across_lanes)
    if job.window.length:
        _roll_windows(&roller)
    else:
        _roll_fading(&roller)
    return roller.status
