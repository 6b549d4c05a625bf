# `covariance` and, with `job.standardize`, `correlation` on a stack.

cdef inline MomentsView take_moments(Arena* arena, Py_ssize_t d, bint triangular=False) noexcept nogil:
    if triangular:
        return triangular_at(take_doubles(arena, triangular_size(d)), d)
    return moments_at(take_doubles(arena, moments_size(d, False)), d, False)


cdef inline Units take_units(Arena* arena, const StackJob* job, double divisor) noexcept nogil:
    cdef Units units
    units.center, units.standardize = job.center, job.standardize
    units.divisor, units.eps, units.exponent = divisor, result_eps(&job.results), 0
    units.factor = take_doubles(arena, job.stack.item.cols)
    units.variance = take_doubles(arena, job.stack.item.cols)
    units.floor = take_doubles(arena, job.stack.item.cols)
    units.level = take_doubles(arena, job.stack.item.cols)
    return units


cdef int rows_moments(const Table* table, Span rows, Column weights, MomentsView moments, Arena* arena) noexcept nogil:
    cdef ScatterJob job
    cdef size_t used = arena.used
    job.table, job.weights, job.rows, job.moments = table[0], weights, rows, moments
    job.left = job.right = span(0, table.cols)
    cdef int status = long_scatter(&job, arena) if moments.triangle == NULL else triangular_moments(&job, arena)
    if status != NEEDS_WORKSPACE:
        arena.used = used
    return status


cdef int _covariance_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef Table table = item_table(&job.stack, item)
    cdef Py_ssize_t d = table.cols
    cdef MomentsView moments = take_moments(arena, d)
    cdef Units units = take_units(arena, job, 1)
    cdef int status = rows_moments(&table, span(0, table.rows), weights_of(job, item), moments, arena)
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
    cdef MatrixJob matrix = MatrixJob(&moments, &units, job.standardize, out, job.results.single)
    job.overflowed |= write_matrix(&matrix, arena) == OVERFLOWED
    return OK


cdef void _finish_matrices(const StackJob* job, Batch* batch, int g) noexcept nogil:
    """Fill in the lower triangles. A lane that overflows float32 falls back."""
    cdef Py_ssize_t i, j, d = batch.order
    cdef vec* matrix = batch.matrix + g
    cdef vec value
    for i in range(d):
        if job.results.single:
            batch.fallback[g] = batch.fallback[g] + flag(greater(matrix[i * (d + 1) * GROUPS], splat(1e37)))
        for j in range(i):
            value = matrix[(j * d + i) * GROUPS]
            if job.standardize:
                value = limited_correlation(value)
            matrix[(i * d + j) * GROUPS] = matrix[(j * d + i) * GROUPS] = value


cdef int covariance_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not tables_use_lanes(job):
        return solve_each(_covariance_item, job, arena)
    cdef Batch batch
    cdef LaneMoments work
    cdef Py_ssize_t g, d = job.stack.item.cols
    take_batch(&batch, arena, job, True)
    take_lane_moments(&work, arena, job)
    cdef Layout matrices = take_layout(arena, d, d, 0, d, 1)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        batch_moments(job, items, &work, &batch)
        for g in range(batch.groups):
            _finish_matrices(job, &batch, g)
        write_lanes(batch.matrix, matrices, items, job.results.matrices, job.results.single)
        status = solve_fallbacks(_covariance_item, job, items, &batch, arena)
        items = next_block(job.items, items)
    return status
