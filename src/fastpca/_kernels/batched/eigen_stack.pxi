# `eigh` on a stack: small matrices a batch at a time across the lanes, and the rest one by one.
#
# Results are ascending, with eigenvectors in columns. An item whose range is too wide for the lanes, or that may be
# invalid, is solved again by itself, which gives the exact status.

cdef void fill_nan(char* out, Py_ssize_t item, Py_ssize_t size, bint single) noexcept nogil:
    cdef Py_ssize_t i
    if out != NULL:
        for i in range(size):
            put(out, item * size + i, NAN, single)


cdef void write_eigenpairs(const EigenJob* problem, const Results* results, Py_ssize_t item) noexcept nogil:
    cdef Py_ssize_t first_block, first, i_block, i, c_block, c, order = problem.order, count = problem.count
    cdef bint single = results.single
    cdef vec square[LANES]
    for i in range(count):
        put(results.values, item * count + i, problem.values[count - 1 - i], single)
    if results.axes == NULL:
        return
    cdef Table out = matrix_at(results.axes + item * order * count * (4 if single else 8), order, count, single)
    if order <= TINY_ORDER:
        for c in range(order):
            for i in range(count):
                put(<char*>out.data, c * count + i, problem.axes[(count - 1 - i) * order + c], single)
        return
    cdef Table ascending = strided_table(problem.axes + (count - 1) * order, F64, count, order, -8 * order, 8)
    for first_block in range(ceil_div(order, BAND_ROWS)):
        first = first_block * BAND_ROWS
        for i_block in range(ceil_div(count, LANES)):
            i = i_block * LANES
            for c_block in range(ceil_div(min(first + BAND_ROWS, order) - first, LANES)):
                c = first + c_block * LANES
                prefetch_square(&ascending, i + LANES, c)
                prefetch_square(&out, c, i + 2 * LANES)
                read_square(&ascending, i, c, square)
                transpose_square(square)
                write_square(square, &out, c, i)


cdef int _solve_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef Table table = item_table(&job.stack, item)
    cdef Py_ssize_t order = table.rows
    cdef EigenJob problem
    cdef double* matrix = take_doubles(arena, order * order)
    problem.order, problem.count, problem.matrix = order, job.count, matrix
    problem.values = take_doubles(arena, job.count)
    problem.axes = take_doubles(arena, job.count * order) if job.results.axes != NULL else NULL
    problem.method, problem.eps, problem.accuracy = job.method, result_eps(&job.results), IF_DEFINITE
    cdef int status = OK if exhausted(arena) else read_symmetric(&table, job.triangle, matrix)
    if status == OK:
        status = eigen(&problem, arena)
    if status == NOT_FINITE and job.keep_going:
        fill_nan(job.results.values, item, job.count, job.results.single)
        fill_nan(job.results.axes, item, job.count * order, job.results.single)
        return OK
    if status == OK:
        write_eigenpairs(&problem, &job.results, item)
    return status


cdef inline int solve_one(
    int (*solve)(StackJob*, Py_ssize_t, Arena*) noexcept nogil, StackJob* job, Py_ssize_t item, Arena* arena
) noexcept nogil:
    """Run `solve` on one item, and give its scratch space back."""
    cdef size_t used = arena.used
    cdef int status = solve(job, item, arena)
    if status == OK:
        arena.used = used
    job.failed = item
    return status


cdef inline int solve_fallbacks(
    int (*solve)(StackJob*, Py_ssize_t, Arena*) noexcept nogil, StackJob* job, Span items, Batch* batch, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t lane
    cdef int status = OK
    if not any_fallback(batch):
        return OK
    for lane in range(items.count):
        if status == OK and needs_fallback(batch, lane):
            status = solve_one(solve, job, items.start + lane, arena)
    return status


cdef inline void _read_batch(Py_ssize_t order, const StackJob* job, Span items, Batch* batch) noexcept nogil:
    cdef Py_ssize_t g, i, j
    cdef int triangle = job.triangle
    cdef vec above, below, gap, largest, flaw, allowed = splat(asymmetry_allowed(&job.stack.item))
    cdef vec* matrix
    batch.groups = vectors_in(items.count)
    for g in range(batch.groups):
        matrix = batch.matrix + g
        read_lanes(&job.stack, items, g, matrix, GROUPS)
        gap = largest = flaw = splat(0)
        for i in range(order):
            for j in range(i, order):
                above = matrix[(j * order + i if triangle == LOWER else i * order + j) * GROUPS]
                below = matrix[(i * order + j if triangle == UPPER else j * order + i) * GROUPS]
                gap = larger(gap, magnitude(above - below))
                above = above + splat(0.5) * (below - above)
                largest = larger(largest, magnitude(above))
                flaw = flaw + above * splat(0)
                matrix[(i * order + j) * GROUPS] = above
        batch.fallback[g] = flaw + flag(greater(gap, allowed * largest))


cdef int solve_each(
    int (*solve)(StackJob*, Py_ssize_t, Arena*) noexcept nogil, StackJob* job, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t item
    cdef int status
    for item in range(job.items.start, job.items.start + job.items.count):
        status = solve_one(solve, job, item, arena)
        if status != OK:
            return status
    return OK


cdef int eigen_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not job.across_lanes:
        return solve_each(_solve_item, job, arena)
    cdef Batch batch
    cdef Py_ssize_t order = job.stack.item.cols, last = job.count - 1
    take_batch(&batch, arena, job, False)
    cdef Layout values = take_layout(arena, 1, job.count, last, 0, -1)
    cdef Layout axes = take_layout(arena, order if batch.axes != NULL else 0, job.count, last * order, 1, -order)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        if order == 3:
            _read_batch(3, job, items, &batch)
        else:
            _read_batch(order, job, items, &batch)
        solve_batch(&batch)
        write_lanes(batch.values, values, items, job.results.values, job.results.single)
        if batch.axes != NULL:
            write_lanes(batch.axes, axes, items, job.results.axes, job.results.single)
        status = solve_fallbacks(_solve_item, job, items, &batch, arena)
        items = next_block(job.items, items)
    return status
