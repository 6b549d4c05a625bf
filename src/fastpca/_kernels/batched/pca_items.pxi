# From the moments of consecutive items to their PCAs. Items wait in a queue until they fill a batch.
#
# Variances that one pass cannot tell from zero (noise.pxi) become zero and go last.

# An item's covariance in solver units. A divisor that is not positive marks bad or too few rows.
cdef struct Pending:
    double* matrix
    Units units

# What is needed to write a batch's results.
cdef struct BatchResults:
    Batch batch
    vec* floors  # the variance that rounding a column's values could cause
    vec* ratios
    vec unit[GROUPS]  # of a standard deviation
    Layout values, axes

cdef struct Queue:
    Pending pending[BATCH]
    Py_ssize_t capacity
    Span items
    BatchResults lanes


cdef inline double _own_noise() noexcept nogil:
    return own_noise(PRODUCT_ULPS * DBL_EPSILON)


cdef inline double _shared_noise() noexcept nogil:
    return shared_noise(PRODUCT_ULPS * DBL_EPSILON)


cdef inline double _order_key(double variance, bint is_noise) noexcept nogil:
    """Noise sorts below every real variance, and keeps its own order."""
    return -1 / max(variance, 1e-300) if is_noise else variance


cdef int _solve_and_weigh(EigenJob* problem, const Units* units, double* keys, Arena* arena) noexcept nogil:
    cdef size_t used = arena.used
    cdef int status = eigen(problem, arena)
    cdef Py_ssize_t i, d = problem.order
    cdef NoiseRule rule = NoiseRule(units, d, _own_noise(), _shared_noise(), problem.error, problem.matrix, 0, 0)
    for i in range(problem.count if status == OK else 0):
        keys[i] = _order_key(problem.values[i], judge_variance(&rule, problem.values[i], problem.axes + i * d) == NOISE)
        if keys[i] < 0 and problem.count < d:
            # In mixed units, a smaller variance that was not asked for may be real.
            problem.count, arena.used = d, used
            return _solve_and_weigh(problem, units, keys, arena)
    return status


cdef int _solve_pending(StackJob* job, Py_ssize_t item, const Pending* pending, Arena* arena) noexcept nogil:
    cdef Py_ssize_t i, c, place, d = job.stack.item.cols
    cdef bint single = job.results.single
    if not pending.units.divisor > 0:
        fill_nan(job.results.values, item, job.count, single)
        fill_nan(job.results.ratios, item, job.count, single)
        fill_nan(job.results.axes, item, job.count * d, single)
        return OK
    cdef size_t used = arena.used
    cdef double* keys = take_doubles(arena, d)
    cdef Py_ssize_t* ranks = <Py_ssize_t*>take(arena, d * sizeof(Py_ssize_t))
    cdef EigenJob problem
    problem.order, problem.count, problem.matrix = d, job.count, pending.matrix
    problem.values, problem.axes = take_doubles(arena, d), take_doubles(arena, d * d)
    problem.method, problem.eps, problem.semidefinite = AUTO, pending.units.eps, True
    job.failed = item
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else _solve_and_weigh(&problem, &pending.units, keys, arena)
    if status != OK:
        return status

    cdef double variance, total = 0, unit = power_of_two(pending.units.exponent)
    for i in range(d):
        total += pending.units.variance[i]
    rank_descending(keys, problem.count, ranks)
    for i in range(problem.count):
        if ranks[i] < job.count:
            place, variance = item * job.count + ranks[i], max(keys[i], 0.0)
            put(job.results.values, place, variance * unit * unit, single)
            put(job.results.ratios, place, min(variance / total, 1.0) if variance > 0 else 0, single)
            job.overflowed |= variance * unit * unit > (FLT_MAX if single else DBL_MAX)
            for c in range(d):
                put(job.results.axes, place * d + c, problem.axes[i * d + c], single)
    arena.used = used
    return OK


cdef void take_batch_results(BatchResults* lanes, Arena* arena, const StackJob* job) noexcept nogil:
    cdef Py_ssize_t g, d = job.stack.item.cols
    take_batch(&lanes.batch, arena, job, True)
    lanes.floors, lanes.ratios = take_entries(arena, d), take_entries(arena, d)
    lanes.values, lanes.axes = take_layout(arena, 1, job.count, 0, 0, 1), take_layout(arena, job.count, d, 0, d, 1)
    for g in range(GROUPS):
        lanes.unit[g] = splat(1)


cdef inline void _weigh_group(Py_ssize_t d, BatchResults* lanes, int g, vec total, vec least_floor) noexcept nogil:
    """Zero the noise. A lane is doubted if that would change its order, if more may be noise, or if it overflows."""
    cdef Batch* batch = &lanes.batch
    cdef vec variance, noise, entry, share = splat(1) / total, limit = splat(1e38 if batch.eps > 1e-10 else 1e308)
    cdef mask counts, after_noise = first_lanes(0), falls_back = first_lanes(0)
    cdef Py_ssize_t i, c
    for i in range(batch.count):
        variance, noise = batch.values[i * GROUPS + g], batch.error[g]
        for c in range(d):
            entry = batch.axes[(i * d + c) * GROUPS + g]
            noise = noise + entry * entry * lanes.floors[c * GROUPS + g]
        counts = greater(variance, noise)
        if d > 3:  # a smaller group leaves about what one column may
            falls_back = falls_back | (counts & greater(noise * splat(d * (_shared_noise() / _own_noise())), variance))
        entry = variance * share
        lanes.ratios[i * GROUPS + g] = masked(counts, select(greater(entry, splat(1)), splat(1), entry))
        batch.values[i * GROUPS + g] = variance = masked(counts, variance * lanes.unit[g] * lanes.unit[g])
        falls_back = falls_back | (counts & after_noise) | greater(variance, limit)
        after_noise = after_noise | ~counts
    if batch.count < d:
        counts = greater(batch.values[batch.count * GROUPS + g], batch.error[g] + least_floor)
        falls_back = falls_back | (counts & after_noise)
    batch.fallback[g] = batch.fallback[g] + flag(falls_back)


cdef inline void _weigh_batch(Py_ssize_t d, BatchResults* lanes) noexcept nogil:
    cdef vec totals[GROUPS]
    cdef vec least_floors[GROUPS]
    cdef vec variance, floor
    cdef mask lower
    cdef Py_ssize_t g, c
    for g in range(lanes.batch.groups):
        totals[g], least_floors[g] = splat(0), splat(INFINITY)
        for c in range(d):
            variance = lanes.batch.matrix[c * (d + 1) * GROUPS + g]
            totals[g] = totals[g] + variance
            floor = lanes.floors[c * GROUPS + g] + variance * splat(_own_noise())
            lanes.floors[c * GROUPS + g] = floor
            lower = greater(variance, splat(0)) & greater(least_floors[g], floor)
            least_floors[g] = select(lower, floor, least_floors[g])
    solve_batch(&lanes.batch)
    for g in range(lanes.batch.groups):
        _weigh_group(d, lanes, g, totals[g], least_floors[g])


cdef void write_batch_pca(const Results* results, Span items, BatchResults* lanes) noexcept nogil:
    """Solve a batch of covariances. The results of doubted lanes mean nothing."""
    if lanes.batch.order == 3:
        _weigh_batch(3, lanes)
    else:
        _weigh_batch(lanes.batch.order, lanes)
    write_lanes(lanes.batch.values, lanes.values, items, results.values, results.single)
    write_lanes(lanes.ratios, lanes.values, items, results.ratios, results.single)
    write_lanes(lanes.batch.axes, lanes.axes, items, results.axes, results.single)


cdef void take_queue(Queue* queue, Arena* arena, const StackJob* job, bint in_lanes) noexcept nogil:
    cdef Py_ssize_t i, d = job.stack.item.cols
    queue.capacity, queue.items = BATCH if in_lanes else 1, span(0, 0)
    cdef double* matrices = take_doubles(arena, queue.capacity * d * d)
    for i in range(queue.capacity):
        queue.pending[i].matrix, queue.pending[i].units = matrices + i * d * d, take_units(arena, job, 0)
    if in_lanes:
        take_batch_results(&queue.lanes, arena, job)


cdef void _fill_lanes(Queue* queue) noexcept nogil:
    cdef Batch* batch = &queue.lanes.batch
    cdef Py_ssize_t g, lane, c, d = batch.order
    cdef const Units* units
    cdef Stack stack
    stack.item = strided_table(queue.pending[0].matrix, F64, d, d, d * sizeof(double), sizeof(double))
    stack.ndim, stack.strides[0] = 1, d * d * sizeof(double)
    batch.groups = vectors_in(queue.items.count)
    for g in range(batch.groups):
        read_lanes(&stack, span(0, queue.items.count), g, batch.matrix + g, GROUPS)
    for lane in range(batch.groups * LANES):
        units = &queue.pending[min(lane, queue.items.count - 1)].units
        (<double*>batch.fallback)[lane] = not units.divisor > 0
        (<double*>queue.lanes.unit)[lane] = power_of_two(units.exponent)
        for c in range(d):
            (<double*>queue.lanes.floors)[c * BATCH + lane] = units.floor[c]


cdef int flush(Queue* queue, StackJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t lane
    cdef int status = OK
    if queue.capacity > 1 and queue.items.count:
        _fill_lanes(queue)
        write_batch_pca(&job.results, queue.items, &queue.lanes)
    for lane in range(queue.items.count):
        if status == OK and (queue.capacity == 1 or needs_fallback(&queue.lanes.batch, lane)):
            status = _solve_pending(job, queue.items.start + lane, &queue.pending[lane], arena)
    queue.items.count = 0
    return status


cdef int enqueue(
    Queue* queue, StackJob* job, Py_ssize_t item, const MomentsView* moments, double divisor, Arena* arena
) noexcept nogil:
    """Items must be consecutive, and the last followed by `flush`. A weight of NaN marks bad rows."""
    cdef Py_ssize_t c, d = moments.d
    cdef Pending* pending = &queue.pending[queue.items.count]
    cdef MatrixJob matrix = MatrixJob(moments, &pending.units, False, <char*>pending.matrix, False)
    queue.items = span(item - queue.items.count, queue.items.count + 1)
    for c in range(d):
        put(job.results.mean, item * d + c, moments.mean_hi[c] if moments.weight[0] > 0 else NAN, job.results.single)
    pending.units.divisor = divisor
    if divisor > 0:
        choose_units(moments, &pending.units)
        write_matrix(&matrix, arena)
    else:
        memset(pending.matrix, 0, d * d * sizeof(double))
        memset(pending.units.floor, 0, d * sizeof(double))
    return flush(queue, job, arena) if queue.items.count == queue.capacity else OK
