# `batch_pca` and `local_pca`: gather, centre, accumulate and solve each item, keeping only its results.
#
# An item that a fit of its own would solve sooner is left marked, and the caller fits it.

cdef enum:
    SVD_PRODUCTS = 100_000  # order * order * d from which a fit refines the weak axes sooner than Jacobi finds them

cdef struct LanePCA:
    LaneMoments moments
    BatchResults results
    Layout columns


cdef inline double item_divisor(const StackJob* job, double weight) noexcept nogil:
    return weight - job.ddof if enough_rows(weight, job.ddof) else 0


cdef int item_moments(const StackJob* job, const ItemRows* rows, MomentsView moments, Arena* arena) noexcept nogil:
    """With `keep_going`, bad rows give a weight of NaN."""
    cdef int status = rows_moments(&rows.table, span(0, rows.table.rows), rows.weights, moments, arena)
    if status == NOT_FINITE and job.keep_going:
        moments.weight[0], status = NAN, OK
    return status


cdef bint is_left_to_a_fit(StackJob* job, const ItemRows* rows, bint unresolved) noexcept nogil:
    cdef double n = rows.table.rows, d = rows.table.cols, order = min(n, d)
    cdef bint slow_svd = unresolved and order * order * d > SVD_PRODUCTS
    if job.largest_item == INFINITY or not (slow_svd or n * d * (order + 16) > job.largest_item):
        return False
    job.left_items = True
    cdef double weight = 0
    cdef Py_ssize_t r
    if rows.weights.data == NULL:
        weight = n
    else:
        for r in range(rows.table.rows):
            weight += weight_at(rows.weights, r)
    return job.count <= rows_with_weight(rows) and enough_rows(weight, job.ddof)


cdef int _enqueue_rows(Queue* queue, StackJob* job, Py_ssize_t item, const ItemRows* rows, Arena* arena) noexcept nogil:
    cdef int status
    if is_left_to_a_fit(job, rows, False):
        mark(job, item)
        return flush(queue, job, arena)
    cdef MomentsView moments = take_moments(arena, rows.table.cols)
    if (status := item_moments(job, rows, moments, arena)) != OK:
        return status
    return enqueue(queue, job, item, &moments, rows_with_weight(rows), item_divisor(job, moments.weight[0]), arena)


cdef int _solve_unresolved(StackJob* job, Py_ssize_t item, const ItemRows* rows, Arena* arena) noexcept nogil:
    cdef int status
    if is_left_to_a_fit(job, rows, True):
        return OK
    cdef MomentsView moments = take_moments(arena, rows.table.cols, True)
    if (status := item_moments(job, rows, moments, arena)) != OK:
        return status
    return solve_triangular(job, item, &moments, item_divisor(job, moments.weight[0]), 0, arena)


cdef int pca_of_rows(StackJob* job, Py_ssize_t item, const ItemRows* rows, Arena* arena) noexcept nogil:
    """The path of one item at a time. The caller gives its scratch space back."""
    if is_left_to_a_fit(job, rows, False):
        mark(job, item)
        return OK
    if suits_gram(rows.table.rows, rows.table.cols):
        return gram_pca(job, item, rows, arena)
    cdef Queue queue
    take_queue(&queue, arena, job, False)
    cdef int status = _enqueue_rows(&queue, job, item, rows, arena)
    return _solve_unresolved(job, item, rows, arena) if status == OK and queue.has_marks else status


cdef int _pca_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef ItemRows rows
    cdef int status = item_rows(job, item, &rows, arena)
    return pca_of_rows(job, item, &rows, arena) if status == OK else status


cdef int _solve_if_marked(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    cdef ItemRows rows
    if not is_marked(job, item):
        return OK
    cdef int status = item_rows(job, item, &rows, arena)
    return _solve_unresolved(job, item, &rows, arena) if status == OK else status


cdef int _pca_by_queue(StackJob* job, Arena* arena) noexcept nogil:
    """The moments of one item at a time, and their eigenproblems across the lanes."""
    cdef Queue queue
    cdef ItemRows rows
    cdef Py_ssize_t item
    cdef int status
    take_queue(&queue, arena, job, True)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef size_t used = arena.used
    for item in range(job.items.start, job.items.start + job.items.count):
        job.failed = item
        if (status := item_rows(job, item, &rows, arena) or _enqueue_rows(&queue, job, item, &rows, arena)) != OK:
            return status
        arena.used = used
    status = flush(&queue, job, arena)
    return solve_each(_solve_if_marked, job, arena) if status == OK and queue.has_marks else status


cdef void take_lane_pca(LanePCA* work, Arena* arena, const StackJob* job) noexcept nogil:
    take_batch_results(&work.results, &work.moments.rounding, arena, job)
    take_lane_moments(&work.moments, arena, job)
    work.columns = take_layout(arena, 1, job.stack.item.cols, 0, 0, 1)


cdef void write_lane_pca(LanePCA* work, Span items, const Results* results) noexcept nogil:
    """Solve a batch whose moments were summed across the lanes."""
    write_lanes(work.moments.means, work.columns, items, results.mean, results.single)
    if results.scale != NULL:
        write_lanes(work.moments.scales, work.columns, items, results.scale, results.single)
    if results.weights != NULL:
        memcpy(results.weights + items.start, work.moments.weights, items.count * sizeof(double))
    write_batch_pca(results, items, &work.results)


cdef int pca_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not job.across_lanes:
        return solve_each(_pca_item, job, arena)
    if job.results.newest != NULL or not tables_use_lanes(job):
        return _pca_by_queue(job, arena)
    cdef LanePCA work
    take_lane_pca(&work, arena, job)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        batch_moments(job, items, &work.moments, &work.results.batch)
        write_lane_pca(&work, items, &job.results)
        status = solve_fallbacks(_pca_item, job, items, &work.results.batch, arena)
        items = next_block(job.items, items)
    return status
