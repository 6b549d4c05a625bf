# `covariance` and, with `job.standardize`, `correlation` on a stack.

cdef inline Moments take_moments(Arena* arena, Py_ssize_t d) noexcept nogil:
    return moments_at(take_doubles(arena, moments_size(d, False)), d, False)


cdef inline Units take_units(Arena* arena, const StackJob* job, double divisor) noexcept nogil:
    cdef Units units
    units.center, units.standardize = True, job.standardize
    units.divisor, units.eps, units.exponent = divisor, result_eps(&job.results), 0
    units.factor = take_doubles(arena, job.stack.item.cols)
    units.variance = take_doubles(arena, job.stack.item.cols)
    units.floor = take_doubles(arena, job.stack.item.cols)
    return units


cdef int rows_moments(const Table* table, Span rows, Column weights, Moments moments, Arena* arena) noexcept nogil:
    cdef ScatterJob job
    cdef size_t used = arena.used
    job.table, job.weights, job.rows, job.moments = table[0], weights, rows, moments
    job.left = job.right = span(0, table.cols)
    cdef int status = scatter(&job, arena)
    if status != NEEDS_WORKSPACE:
        arena.used = used
    return status


cdef int _covariance_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef Table table = item_table(&job.stack, item), weight_row
    cdef Py_ssize_t d = table.cols
    cdef Moments moments = take_moments(arena, d)
    cdef Units units = take_units(arena, job, 1)
    cdef Column weights = no_weights()
    if job.weights.item.data != NULL:
        weight_row = transposed(item_table(&job.weights, item))
        weights = column_of(&weight_row, 0)
    cdef int status = rows_moments(&table, span(0, table.rows), weights, moments, arena)
    if status != OK:
        return status
    if not enough_rows(moments.weight[0], job.ddof):
        return TOO_FEW_ROWS
    units.divisor = moments.weight[0] - job.ddof
    if job.standardize:
        choose_units(&moments, &units)
    else:
        units.factor = NULL
    cdef char* out = job.results.matrices + item * d * d * (4 if job.results.single else 8)
    job.overflowed |= write_matrix(&moments, &units, job.standardize, out, job.results.single) == OVERFLOWED
    return OK


cdef void _check_variances(const StackJob* job, const LaneMoments* work, Batch* batch) noexcept nogil:
    """Doubt what overflows float32 or, for correlations, is constant. Leaves 1 / deviation in `values`."""
    cdef Py_ssize_t g, c, d = batch.order
    cdef vec variance
    for c in range(d):
        for g in range(GROUPS):
            variance = batch.matrix[c * (d + 1) * GROUPS + g]
            if job.standardize:
                batch.doubt[g] = batch.doubt[g] + flag(~greater(variance, splat(4) * work.floors[c * GROUPS + g]))
                batch.values[c * GROUPS + g] = splat(1) / root(variance)
            elif job.results.single:
                batch.doubt[g] = batch.doubt[g] + flag(greater(variance, splat(1e37)))


cdef inline void _write_lane_matrix(
    const StackJob* job, const Batch* batch, Py_ssize_t lane, Py_ssize_t item, bint single
) noexcept nogil:
    cdef Py_ssize_t i, j, d = batch.order
    cdef char* out = job.results.matrices
    cdef bint correlation = job.standardize
    cdef double value
    for i in range(d):
        for j in range(i, d):
            value = lane_of(batch.matrix, i * d + j, lane)
            if correlation:
                value *= lane_of(batch.values, i, lane) * lane_of(batch.values, j, lane)
                value = 1 if i == j else limited_correlation(value)
            put(out, (item * d + i) * d + j, value, single)
            put(out, (item * d + j) * d + i, value, single)


cdef int covariance_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not tables_use_lanes(job):
        return each_alone(_covariance_item, job, arena)
    cdef Batch batch
    cdef LaneMoments work
    take_batch(&batch, arena, job.stack.item.cols, False)
    take_lane_moments(&work, arena, batch.order)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    cdef Py_ssize_t lane
    while items.count and status == OK:
        batch_moments(job, items, &work, &batch)
        _check_variances(job, &work, &batch)
        for lane in range(items.count):
            if lane_of(batch.doubt, 0, lane) == 0:
                _write_lane_matrix(job, &batch, lane, items.start + lane, job.results.single)
            elif status == OK:
                status = alone(_covariance_item, job, items.start + lane, arena)
        items = next_block(job.items, items)
    return status
