# The Gram matrix of centred rows, gram += C @ C.T with C = (X - mean) * scale, over some of the columns.
#
# It is the scatter of the transposed table, so the same tiles run on transposed panels.

cdef int gram(GramJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t n = job.table.rows, depth = min(<Py_ssize_t>SYRK_DEPTH, job.cols.count)
    cdef ShiftScale shift_scale = take_shift_scale(arena, depth)
    cdef Output out
    out.data = job.gram + job.left.start * n + job.right.start
    out.rows, out.cols, out.row_step = job.left.count, job.right.count, n
    out.triangle, out.blank = job.left.start == job.right.start, False
    cdef Panel left = strip_panel(take_reals(arena, strip_panel_size(depth, out.rows)), depth, out.rows, True)
    cdef Panel right = left
    if not out.triangle:
        right = strip_panel(take_reals(arena, strip_panel_size(depth, out.cols)), depth, out.cols, True)
    cdef ErrorMeter meter = take_meter(arena, job.errors, n, job.left, out.triangle)
    if exhausted(arena):
        return NEEDS_WORKSPACE

    cdef Py_ssize_t c
    cdef Span cols = first_block(job.cols, depth), following
    cdef real factor
    cdef Terms terms
    cdef Prefetcher prefetcher
    while cols.count > 0:
        following = next_block(job.cols, cols)
        fill_shift_scale(shift_scale, &job.table, &job.centering, cols)
        factor = dither(job.first_term + cols.start) if SINGLE else 1
        for c in range(cols.count):
            shift_scale.scale[c] *= factor
        pack(&job.table, job.left, cols, shift_scale, left)
        if not out.triangle:
            pack(&job.table, job.right, cols, shift_scale, right)
        prefetcher = plan_prefetch(&job.table, job.right, following, syrk_steps(&out, cols.count))
        note_diagonal(&meter, &out)
        syrk_panels(REALS, &left, &right, cols.count, 1 / (<double>factor * factor), &out, &prefetcher)
        if SINGLE and meter.errors != NULL:
            terms = Terms(&job.table, cols, job.left.start, shift_scale, True, NULL, NULL)
            record_errors(&meter, &out, &terms, &left, cols.count, factor)
        cols = following
    return OK
