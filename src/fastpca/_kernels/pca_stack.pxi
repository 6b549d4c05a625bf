# `batch_pca` and `local_pca`: gather, centre, accumulate and solve each item, keeping only its results.
#
# Variances that one pass cannot tell from zero become zero and go last.

cdef inline double _order_key(double variance, bint is_noise) noexcept nogil:
    """Noise sorts below every real variance, and keeps its own order."""
    return -1 / max(variance, 1e-300) if is_noise else variance


cdef inline void _write_component(
    StackJob* job, Py_ssize_t d, Py_ssize_t place, double variance, double ratio, const double* axis, Py_ssize_t step,
    bint single,
) noexcept nogil:
    cdef Py_ssize_t c
    cdef char* axes = job.results.axes
    put(job.results.values, place, variance, single)
    put(job.results.ratios, place, ratio, single)
    if variance > (FLT_MAX if single else DBL_MAX):
        job.overflowed = True
    for c in range(d):
        put(axes, place * d + c, axis[c * step], single)


cdef int write_moments_pca(
    StackJob* job, Py_ssize_t item, const Moments* moments, double divisor, Arena* arena
) noexcept nogil:
    """A weight of NaN marks bad rows. With those, or too few rows, the results are NaN."""
    cdef Py_ssize_t i, d = moments.d
    cdef bint single = job.results.single
    cdef Units units = take_units(arena, job, divisor)
    cdef double* matrix = take_doubles(arena, d * d)
    cdef double* keys = take_doubles(arena, d)
    cdef Py_ssize_t* ranks = <Py_ssize_t*>take(arena, d * sizeof(Py_ssize_t))
    cdef EigenJob problem
    problem.order, problem.count, problem.matrix = d, job.count, matrix
    problem.values, problem.axes = take_doubles(arena, d), take_doubles(arena, d * d)
    problem.method, problem.eps, problem.semidefinite = AUTO, units.eps, True
    if exhausted(arena):
        return NEEDS_WORKSPACE
    for i in range(d):
        put(job.results.mean, item * d + i, moments.anchor[i] if moments.weight[0] > 0 else NAN, single)
    if not divisor > 0:
        fill_nan(job.results.values, item, job.count, single)
        fill_nan(job.results.ratios, item, job.count, single)
        fill_nan(job.results.axes, item, job.count * d, single)
        return OK

    choose_units(moments, &units)
    write_matrix(moments, &units, False, <char*>matrix, False)
    cdef int status = _solve_and_weigh(&problem, &units, keys, arena)
    if status != OK:
        return status
    cdef double variance, total = 0
    for i in range(d):
        total += units.variance[i]
    rank_descending(keys, problem.count, ranks)
    for i in range(problem.count):
        if ranks[i] < job.count:
            variance = max(keys[i], 0.0)
            _write_component(
                job, d, item * job.count + ranks[i],
                variance * power_of_two(units.exponent) * power_of_two(units.exponent),
                min(variance / total, 1.0) if variance > 0 else 0, problem.axes + i * d, 1, single,
            )
    return OK


cdef int _solve_and_weigh(EigenJob* problem, const Units* units, double* keys, Arena* arena) noexcept nogil:
    cdef size_t used = arena.used
    cdef int status = eigen(problem, arena)
    cdef Py_ssize_t i, d = problem.order
    cdef double noise
    for i in range(problem.count if status == OK else 0):
        noise = noise_variance(problem.axes + i * d, units, d, PRODUCT_ULPS * DBL_EPSILON) + problem.error
        keys[i] = _order_key(problem.values[i], problem.values[i] <= noise)
        if keys[i] < 0 and problem.count < d:
            # In mixed units, a smaller variance that was not asked for may be real.
            problem.count, arena.used = d, used
            return _solve_and_weigh(problem, units, keys, arena)
    return status


cdef int _gather_members(const StackJob* job, Py_ssize_t item, Table* table, Arena* arena) noexcept nogil:
    """Replace the table of all points with a copy of this neighbourhood's."""
    cdef Py_ssize_t r, c, size = kind_size(table.kind), d = table.cols, most = entries_of(&job.neighbors, item).count
    cdef Py_ssize_t* members = <Py_ssize_t*>take(arena, most * sizeof(Py_ssize_t))
    cdef char* rows = <char*>take(arena, most * d * size)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Py_ssize_t count = list_members(job, item, members)
    if count < 0:
        return BAD_INDEX
    cdef const char* row
    for r in range(count):
        row = table.data + members[r] * table.row_stride
        if table.col_stride == size:
            memcpy(rows + r * d * size, row, d * size)
        else:
            for c in range(d):
                memcpy(rows + (r * d + c) * size, row + c * table.col_stride, size)
    table[0] = strided_table(rows, table.kind, count, d, d * size, size)
    return OK


cdef int _pca_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef Table table = job.stack.item
    cdef Moments moments = take_moments(arena, table.cols)
    cdef int status = OK
    if job.neighbors.indices.data != NULL:
        status = _gather_members(job, item, &table, arena)
    else:
        table = item_table(&job.stack, item)
    if status == OK:
        status = rows_moments(&table, span(0, table.rows), no_weights(), moments, arena)
    if status == NOT_FINITE and job.keep_going:
        moments.weight[0] = NAN
    elif status != OK:
        return status
    return write_moments_pca(job, item, &moments, moments.weight[0] - 1, arena)


cdef inline void _weigh_batch(Py_ssize_t d, Batch* batch, LaneMoments* work, vec* keys, vec* shares) noexcept nogil:
    """Solve the batch; `keys` get `_order_key` of each variance and `shares` 1 / their total."""
    cdef Py_ssize_t g, i, c
    cdef vec total, variance, noise, entry
    for g in range(GROUPS):
        total = splat(0)
        for c in range(d):
            variance = batch.matrix[c * (d + 1) * GROUPS + g]
            total = total + variance
            work.floors[c * GROUPS + g] = work.floors[c * GROUPS + g] + variance * splat(PRODUCT_ULPS * DBL_EPSILON)
        shares[g] = keep(greater(total, splat(0)), splat(1) / total)
    solve_batch(batch, work.eps)
    for g in range(GROUPS):
        for i in range(d):
            variance = batch.values[i * GROUPS + g]
            noise = splat(0)
            for c in range(d):
                entry = batch.axes[(i * d + c) * GROUPS + g]
                noise = noise + entry * entry * work.floors[c * GROUPS + g]
            keys[i * GROUPS + g] = choose(
                greater(variance, noise), variance, splat(-1) / larger(variance, splat(1e-300))
            )
    rank_batch(batch, keys)


cdef inline int _pca_batch(
    Py_ssize_t d, StackJob* job, Span items, LaneMoments* work, Batch* batch, Arena* arena
) noexcept nogil:
    cdef vec keys[LANE_ORDER * GROUPS]
    cdef vec shares[GROUPS]
    cdef Py_ssize_t lane, item, i, rank
    cdef double variance
    cdef int status
    cdef bint single = job.results.single
    batch_moments(job, items, work, batch)
    _weigh_batch(d, batch, work, keys, shares)
    for lane in range(items.count):
        item = items.start + lane
        if lane_of(batch.doubt, 0, lane) != 0:
            status = alone(_pca_item, job, item, arena)
            if status != OK:
                return status
            continue
        for i in range(d):
            put(job.results.mean, item * d + i, lane_of(work.means, i, lane), single)
            rank = <Py_ssize_t>lane_of(batch.ranks, i, lane)
            variance = max(lane_of(keys, i, lane), 0.0)
            if rank < job.count:
                _write_component(
                    job, d, item * job.count + rank, variance, min(variance * lane_of(shares, 0, lane), 1.0),
                    <double*>batch.axes + i * d * BATCH + lane, BATCH, single,
                )
    return OK


cdef int pca_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not tables_use_lanes(job):
        return each_alone(_pca_item, job, arena)
    cdef Batch batch
    cdef LaneMoments work
    take_batch(&batch, arena, job.stack.item.cols, True)
    take_lane_moments(&work, arena, batch.order)
    work.eps = result_eps(&job.results)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        if batch.order == 3:
            status = _pca_batch(3, job, items, &work, &batch, arena)
        else:
            status = _pca_batch(batch.order, job, items, &work, &batch, arena)
        items = next_block(job.items, items)
    return status
