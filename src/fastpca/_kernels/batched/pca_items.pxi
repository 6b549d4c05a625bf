# From the moments of consecutive items to their PCAs. Items wait in a queue until they fill a batch.
#
# An item whose scatter cannot resolve its variances is marked in the results. The caller then reads its rows again in
# triangular form, and passes them to `solve_triangular`.

# An item's covariance in solver units. A divisor that is not positive marks bad or too few rows.
cdef struct Pending:
    double* matrix
    Units units
    Py_ssize_t rows

# What is needed to write a batch's results.
cdef struct BatchResults:
    Batch batch
    LaneRounding* rounding
    vec* variances
    vec* ratios
    vec unit[GROUPS]  # of a standard deviation
    Layout values, axes

cdef struct Queue:
    Pending pending[BATCH]
    Py_ssize_t capacity
    Span items
    BatchResults lanes
    LaneRounding rounding
    bint has_marks


cdef int _solve_pending(Queue* queue, StackJob* job, Py_ssize_t lane, Arena* arena) noexcept nogil:
    cdef const Pending* pending = &queue.pending[lane]
    cdef Py_ssize_t item = queue.items.start + lane, d = job.stack.item.cols
    if not pending.units.divisor > 0:
        write_no_spectrum(job, item)
        return OK
    cdef size_t used = arena.used
    cdef Spectrum spectrum = take_spectrum(&pending.units, d, d, pending.rows, arena)
    cdef EigenJob problem
    problem.order, problem.count, problem.matrix = d, job.count, pending.matrix
    problem.values, problem.axes = spectrum.values, <double*>spectrum.axes
    problem.method, problem.eps = AUTO, pending.units.eps
    problem.accuracy = IF_DEFINITE if job.window.pairwise else COVARIANCE
    job.failed = item
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else eigen(&problem, arena)
    if status != OK:
        return status
    spectrum.count, spectrum.solver_error = job.count, problem.error
    if job.window.pairwise:  # such a matrix has no rows to go back to
        zero_own_noise(&spectrum, 0)
        write_spectrum(job, item, &spectrum)
    elif first_unresolved(&spectrum, job.count, one_pass_tolerance(problem.eps)) == job.count:
        write_spectrum(job, item, &spectrum)
    else:
        mark(job, item)
        queue.has_marks = True
    arena.used = used
    return OK


cdef void take_batch_results(
    BatchResults* lanes, LaneRounding* rounding, Arena* arena, const StackJob* job
) noexcept nogil:
    cdef Py_ssize_t g, d = job.stack.item.cols
    take_batch(&lanes.batch, arena, job, not job.window.pairwise)
    lanes.rounding, lanes.variances, lanes.ratios = rounding, take_entries(arena, d), take_entries(arena, d)
    lanes.values, lanes.axes = take_layout(arena, 1, job.count, 0, 0, 1), take_layout(arena, job.count, d, 0, d, 1)
    for g in range(GROUPS):
        lanes.unit[g] = splat(1)


cdef inline void _finish_group(Py_ssize_t d, BatchResults* lanes, int g) noexcept nogil:
    """Zero the noise, and find the shares. A lane falls back if it is not resolved, or if it overflows."""
    cdef Batch* batch = &lanes.batch
    cdef LaneSpectrum spectrum = LaneSpectrum(
        GROUPS, batch.count, batch.values + g, batch.axes + g, lanes.variances + g, lanes.rounding.floors + g,
        lanes.rounding.levels + g, lanes.rounding.rows[g], batch.error[g],
    )
    cdef mask falls_back = zero_lane_noise(d, &spectrum, one_pass_tolerance(batch.eps))
    cdef vec variance, total = splat(0), limit = splat(1e38 if batch.eps > 1e-10 else 1e308)
    cdef Py_ssize_t i
    for i in range(d):
        total = total + lanes.variances[i * GROUPS + g]
    cdef vec share = masked(greater(total, splat(0)), splat(1) / total)
    for i in range(batch.count):
        variance = batch.values[i * GROUPS + g]
        lanes.ratios[i * GROUPS + g] = smaller(variance * share, splat(1))
        batch.values[i * GROUPS + g] = variance * lanes.unit[g] * lanes.unit[g]
    batch.fallback[g] = batch.fallback[g] + flag(falls_back | greater(batch.values[g], limit))


cdef inline void _solve_lanes(Py_ssize_t d, BatchResults* lanes) noexcept nogil:
    cdef Py_ssize_t g, c
    for g in range(lanes.batch.groups):
        for c in range(d):
            lanes.variances[c * GROUPS + g] = lanes.batch.matrix[c * (d + 1) * GROUPS + g]
    solve_batch(&lanes.batch)
    for g in range(lanes.batch.groups):
        _finish_group(d, lanes, g)


cdef void write_batch_pca(const Results* results, Span items, BatchResults* lanes) noexcept nogil:
    """Solve a batch of covariances. The results of lanes that fall back mean nothing."""
    if lanes.batch.order == 3:
        _solve_lanes(3, lanes)
    else:
        _solve_lanes(lanes.batch.order, lanes)
    write_lanes(lanes.batch.values, lanes.values, items, results.values, results.single)
    write_lanes(lanes.ratios, lanes.values, items, results.ratios, results.single)
    write_lanes(lanes.batch.axes, lanes.axes, items, results.axes, results.single)


cdef void take_queue(Queue* queue, Arena* arena, const StackJob* job, bint in_lanes) noexcept nogil:
    cdef Py_ssize_t i, d = job.stack.item.cols
    queue.capacity, queue.items, queue.has_marks = BATCH if in_lanes else 1, span(0, 0), False
    cdef double* matrices = take_doubles(arena, queue.capacity * d * d)
    for i in range(queue.capacity):
        queue.pending[i].matrix, queue.pending[i].units = matrices + i * d * d, take_units(arena, job, 0)
    if in_lanes:
        take_lane_rounding(&queue.rounding, arena, d)
        take_batch_results(&queue.lanes, &queue.rounding, arena, job)


cdef void _fill_lanes(Queue* queue) noexcept nogil:
    cdef Batch* batch = &queue.lanes.batch
    cdef Py_ssize_t g, lane, c, d = batch.order
    cdef const Pending* pending
    cdef const Units* units
    cdef Stack stack
    stack.item = strided_table(queue.pending[0].matrix, F64, d, d, d * sizeof(double), sizeof(double))
    stack.ndim, stack.strides[0] = 1, d * d * sizeof(double)
    batch.groups = vectors_in(queue.items.count)
    for g in range(batch.groups):
        read_lanes(&stack, span(0, queue.items.count), g, batch.matrix + g, GROUPS)
    for lane in range(batch.groups * LANES):
        pending = &queue.pending[min(lane, queue.items.count - 1)]
        units, (<double*>queue.rounding.rows)[lane] = &pending.units, pending.rows + (not pending.units.center)
        (<double*>batch.fallback)[lane] = not units.divisor > 0
        (<double*>queue.lanes.unit)[lane] = power_of_two(units.exponent)
        for c in range(d):
            (<double*>queue.rounding.floors)[c * BATCH + lane] = units.floor[c]
            (<double*>queue.rounding.levels)[c * BATCH + lane] = units.level[c]


cdef int flush(Queue* queue, StackJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t lane
    cdef int status = OK
    if queue.capacity > 1 and queue.items.count:
        _fill_lanes(queue)
        write_batch_pca(&job.results, queue.items, &queue.lanes)
    for lane in range(queue.items.count):
        if status == OK and (queue.capacity == 1 or needs_fallback(&queue.lanes.batch, lane)):
            status = _solve_pending(queue, job, lane, arena)
    queue.items.count = 0
    return status


cdef int enqueue(
    Queue* queue, StackJob* job, Py_ssize_t item, const MomentsView* moments, Py_ssize_t rows, double divisor,
    Arena* arena,
) noexcept nogil:
    """Items must be consecutive, and the last followed by `flush`. A weight of NaN marks bad rows."""
    cdef Py_ssize_t d = moments.d
    cdef Pending* pending = &queue.pending[queue.items.count]
    cdef MatrixJob matrix = MatrixJob(moments, &pending.units, False, <char*>pending.matrix, False)
    queue.items = span(item - queue.items.count, queue.items.count + 1)
    pending.units.divisor, pending.rows = divisor, rows
    describe_columns(job, item, moments, &pending.units)
    if divisor > 0:
        write_matrix(&matrix, arena)
    else:
        memset(pending.matrix, 0, d * d * sizeof(double))
        memset(pending.units.floor, 0, d * sizeof(double))
        memset(pending.units.level, 0, d * sizeof(double))
    return flush(queue, job, arena) if queue.items.count == queue.capacity else OK
