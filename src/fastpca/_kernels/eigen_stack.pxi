# `eigh` on a stack: small matrices a batch at a time across the lanes, and the rest one by one.
#
# Results are ascending, with eigenvectors in columns. An item that the lanes doubt, for its range or because it
# may be invalid, is done again alone, which gives the exact status.

cdef inline double result_eps(const Results* results) noexcept nogil:
    return FLT_EPSILON if results.single else DBL_EPSILON


cdef void fill_nan(char* out, Py_ssize_t item, Py_ssize_t size, bint single) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size if out != NULL else 0):
        put(out, item * size + i, NAN, single)


cdef inline bint uses_lanes(const StackJob* job) noexcept nogil:
    return job.across_lanes and job.method == AUTO and job.stack.item.cols <= LANE_ORDER


cdef inline void _write_eigenpair(
    StackJob* job, Py_ssize_t order, Py_ssize_t item, Py_ssize_t rank, double value, const double* axis,
    Py_ssize_t step, bint single,
) noexcept nogil:
    cdef Py_ssize_t c, count = job.count, place = count - 1 - rank
    cdef char* axes = job.results.axes
    put(job.results.values, item * count + place, value, single)
    if axes != NULL:
        for c in range(order):
            put(axes, (item * order + c) * count + place, axis[c * step], single)


cdef int _solve_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef Table table = item_table(&job.stack, item)
    cdef Py_ssize_t i, order = table.rows
    cdef EigenJob problem
    cdef double* matrix = take_doubles(arena, order * order)
    problem.order, problem.count, problem.matrix = order, job.count, matrix
    problem.values = take_doubles(arena, job.count)
    problem.axes = take_doubles(arena, job.count * order) if job.results.axes != NULL else NULL
    problem.method, problem.eps, problem.semidefinite = job.method, result_eps(&job.results), False
    cdef int status = OK if exhausted(arena) else read_symmetric(&table, job.triangle, matrix)
    if status == OK:
        status = eigen(&problem, arena)
    if status == NOT_FINITE and job.keep_going:
        fill_nan(job.results.values, item, job.count, job.results.single)
        fill_nan(job.results.axes, item, job.count * order, job.results.single)
        return OK
    for i in range(job.count if status == OK else 0):
        _write_eigenpair(job, order, item, i, problem.values[i], problem.axes + i * order, 1, job.results.single)
    return status


cdef inline int alone(
    int (*solve)(StackJob*, Py_ssize_t, Arena*) noexcept nogil, StackJob* job, Py_ssize_t item, Arena* arena
) noexcept nogil:
    """Run `solve` on one item, and give its scratch space back."""
    cdef size_t used = arena.used
    cdef int status = solve(job, item, arena)
    if status == OK:
        arena.used = used
    job.failed = item
    return status


cdef inline void _gather_matrices(int kind, Py_ssize_t order, StackJob* job, Span items, double* lanes) noexcept nogil:
    cdef Py_ssize_t lane, i, j, row_stride = job.stack.item.row_stride, col_stride = job.stack.item.col_stride
    cdef const char* data
    for lane in range(BATCH):
        data = job.stack.item.data + item_offset(&job.stack, items.start + min(lane, items.count - 1))
        for i in range(order):
            for j in range(order):
                lanes[(i * order + j) * BATCH + lane] = element(data + i * row_stride + j * col_stride, kind)


cdef inline void _read_batch(Py_ssize_t order, StackJob* job, Span items, Batch* batch) noexcept nogil:
    cdef int kind = job.stack.item.kind
    if kind == F64:
        _gather_matrices(F64, order, job, items, <double*>batch.matrix)
    elif kind == F32:
        _gather_matrices(F32, order, job, items, <double*>batch.matrix)
    else:
        _gather_matrices(kind, batch.order, job, items, <double*>batch.matrix)
    cdef Py_ssize_t g, i, j
    cdef vec above, below, gap, largest, flaw, allowed = splat(asymmetry_allowed(&job.stack.item))
    for g in range(GROUPS):
        gap = largest = flaw = splat(0)
        for i in range(order):
            for j in range(i, order):
                above = batch.matrix[(j * order + i if job.triangle == LOWER else i * order + j) * GROUPS + g]
                below = batch.matrix[(i * order + j if job.triangle == UPPER else j * order + i) * GROUPS + g]
                gap = larger(gap, magnitude(above - below))
                above = above + splat(0.5) * (below - above)
                largest = larger(largest, magnitude(above))
                flaw = flaw + above * splat(0)
                batch.matrix[(i * order + j) * GROUPS + g] = above
        batch.doubt[g] = flaw + flag(greater(gap, allowed * largest))


cdef inline int _solve_items(Py_ssize_t order, StackJob* job, Span items, Batch* batch, Arena* arena) noexcept nogil:
    cdef Py_ssize_t lane, i, rank
    cdef int status
    cdef const double* axis
    _read_batch(order, job, items, batch)
    solve_batch(batch, result_eps(&job.results))
    rank_batch(batch, batch.values)
    for lane in range(items.count):
        if lane_of(batch.doubt, 0, lane) != 0:
            status = alone(_solve_item, job, items.start + lane, arena)
            if status != OK:
                return status
            continue
        for i in range(order):
            rank = <Py_ssize_t>lane_of(batch.ranks, i, lane)
            axis = <double*>batch.axes + i * order * BATCH + lane
            if rank < job.count:
                _write_eigenpair(
                    job, order, items.start + lane, rank, lane_of(batch.values, i, lane), axis, BATCH,
                    job.results.single,
                )
    return OK


cdef int each_alone(
    int (*solve)(StackJob*, Py_ssize_t, Arena*) noexcept nogil, StackJob* job, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t item
    cdef int status
    for item in range(job.items.start, job.items.start + job.items.count):
        status = alone(solve, job, item, arena)
        if status != OK:
            return status
    return OK


cdef int eigen_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not uses_lanes(job):
        return each_alone(_solve_item, job, arena)
    cdef Batch batch
    take_batch(&batch, arena, job.stack.item.cols, job.results.axes != NULL)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        if batch.order == 3:
            status = _solve_items(3, job, items, &batch, arena)
        else:
            status = _solve_items(batch.order, job, items, &batch, arena)
        items = next_block(job.items, items)
    return status
