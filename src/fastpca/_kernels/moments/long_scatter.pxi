# The moments of very many rows. `scatter` rounds once for each block it adds, and on periodic data always the same
# way, so a long run of rows is summed in stretches that are merged with a compensation.

cdef enum:
    STRETCH_ROWS = 1 << 17  # a few hundred blocks; starting a stretch costs about four


cdef int long_scatter(ScatterJob* job, Arena* arena) noexcept nogil:
    """As `scatter`. A matrix that is filled in parts is so large that its callers pass few rows at a time."""
    cdef Py_ssize_t d = job.moments.d
    if job.rows.count <= STRETCH_ROWS or job.left.count < d:
        return scatter(job, arena)
    cdef ScatterJob stretch = job[0]
    cdef bint diagonal = job.moments.diagonal
    stretch.rows = first_block(job.rows, STRETCH_ROWS)
    stretch.moments = moments_at(take_doubles(arena, moments_size(d, diagonal)), d, diagonal)
    cdef double* compensation = take_doubles(arena, compensation_size(&job.moments))
    cdef MergeJob addition = MergeJob(job.moments, stretch.moments, 1, compensation, 0, True)
    cdef size_t used = arena.used
    cdef int status = OK
    if not exhausted(arena):
        job.moments.weight[0] = 0
    while stretch.rows.count:
        if (status := scatter(&stretch, arena)) != OK:
            return status
        arena.used = used  # `merge` needs less than `scatter` did
        if stretch.moments.weight[0] > 0 and merge(&addition, arena) != OK:
            return NOT_FINITE
        arena.used, stretch.rows = used, next_block(job.rows, stretch.rows)
    return OK
