# `batch_pca` and `local_pca`: gather, centre, accumulate and solve each item, keeping only its results.

cdef int _read_item(Queue* queue, StackJob* job, Py_ssize_t item, bint triangular, Arena* arena) noexcept nogil:
    cdef size_t used = arena.used
    cdef Table table = job.stack.item
    cdef MomentsView moments = take_moments(arena, table.cols, triangular)
    cdef int status = OK
    job.failed = item
    if job.neighbors.indices.data != NULL:
        status = gather_members(job, item, &table, arena)
    else:
        table = item_table(&job.stack, item)
    if status == OK:
        status = rows_moments(&table, span(0, table.rows), no_weights(), moments, arena)
    if status == NOT_FINITE and job.keep_going:
        moments.weight[0], status = NAN, OK
    if status == OK and triangular:
        status = solve_triangular(job, item, &moments, moments.weight[0] - 1, 0, arena)
    elif status == OK:
        status = enqueue(queue, job, item, &moments, table.rows, moments.weight[0] - 1, arena)
    if status == OK:
        arena.used = used
    return status


cdef int _pca_by_queue(StackJob* job, Span items, bint in_lanes, Arena* arena) noexcept nogil:
    cdef Queue queue
    cdef Py_ssize_t item
    take_queue(&queue, arena, job, in_lanes)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    for item in range(items.start, items.start + items.count):
        if status != OK:
            return status
        status = _read_item(&queue, job, item, False, arena)
    if status == OK:
        status = flush(&queue, job, arena)
    if queue.has_marks:
        for item in range(items.start, items.start + items.count):
            if status == OK and is_marked(job, item):
                status = _read_item(&queue, job, item, True, arena)
    return status


cdef int _pca_item(StackJob* job, Py_ssize_t item, Arena* arena) noexcept nogil:
    return _pca_by_queue(job, span(item, 1), False, arena)


cdef int pca_stack(StackJob* job, Arena* arena) noexcept nogil:
    if not tables_use_lanes(job):
        return _pca_by_queue(job, job.items, job.across_lanes, arena)
    cdef BatchResults lanes
    cdef LaneMoments work
    take_batch_results(&lanes, &work.rounding, arena, job)
    take_lane_moments(&work, arena, lanes.batch.order)
    cdef Layout means = take_layout(arena, 1, lanes.batch.order, 0, 0, 1)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        batch_moments(job, items, &work, &lanes.batch)
        write_lanes(work.means, means, items, job.results.mean, job.results.single)
        write_batch_pca(&job.results, items, &lanes)
        status = solve_fallbacks(_pca_item, job, items, &lanes.batch, arena)
        items = next_block(job.items, items)
    return status
