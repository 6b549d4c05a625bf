# The Gram matrix of centred rows, gram += C @ C.T with C = (X - mean) * scale, over some of the columns.
#
# It is the scatter of the transposed table, so the same tiles run on transposed panels.

cdef int gram(GramJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t n = job.table.rows, depth = min(<Py_ssize_t>OUTER_DEPTH, job.cols.count)
    cdef Frame frame = take_frame(arena, depth)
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
    cdef Ahead ahead
    while cols.count > 0:
        following = next_block(job.cols, cols)
        fill_frame(frame, &job.table, &job.centering, cols)
        factor = dither(cols.start // depth)
        for c in range(cols.count):
            frame.scale[c] *= factor
        pack(&job.table, job.left, cols, frame, left)
        if not block.triangle:
            pack(&job.table, job.right, cols, frame, right)
        ahead = look_ahead(&job.table, job.right, following, outer_steps(&block, cols.count))
        note_diagonal(&block, before)
        add_outer_products(&left, &right, cols.count, 1 / (<double>factor * factor), &block, &ahead)
        add_lumps(&block, before, NULL, depth, job.lumps + job.left.start)
        cols = following
    return OK
