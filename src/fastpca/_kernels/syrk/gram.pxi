# The Gram matrix of centred rows, gram += C @ C.T with C = (X - mean) * scale, over some of the columns.
#
# It is the scatter of the transposed table, so the same tiles run on transposed panels.

cdef int gram(GramJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t n = job.table.rows, depth = min(<Py_ssize_t>OUTER_DEPTH, job.cols.count)
    cdef ShiftScale shift_scale = take_shift_scale(arena, depth)
    cdef Block block
    block.data = job.gram + job.left.start * n + job.right.start
    block.rows, block.cols, block.row_step = job.left.count, job.right.count, n
    block.triangle, block.blank = job.left.start == job.right.start, False
    cdef Panel left = strip_panel(take_reals(arena, strip_panel_size(depth, block.rows)), depth, block.rows, True)
    cdef Panel right = left
    if not block.triangle:
        right = strip_panel(take_reals(arena, strip_panel_size(depth, block.cols)), depth, block.cols, True)
    cdef double* before = take_doubles(arena, block.rows)
    if exhausted(arena):
        return NEEDS_WORKSPACE

    cdef Py_ssize_t c
    cdef Span cols = first_block(job.cols, depth), following
    cdef real factor
    cdef Prefetcher prefetcher
    while cols.count > 0:
        following = next_block(job.cols, cols)
        fill_shift_scale(shift_scale, &job.table, &job.centering, cols)
        factor = dither(cols.start // depth)
        for c in range(cols.count):
            shift_scale.scale[c] *= factor
        pack(&job.table, job.left, cols, shift_scale, left)
        if not block.triangle:
            pack(&job.table, job.right, cols, shift_scale, right)
        prefetcher = plan_prefetch(&job.table, job.right, following, outer_steps(&block, cols.count))
        note_diagonal(&block, before)
        syrk_panels(&left, &right, cols.count, 1 / (<double>factor * factor), &block, &prefetcher)
        add_block_squares(&block, before, NULL, depth, job.block_squares + job.left.start)
        cols = following
    return OK
