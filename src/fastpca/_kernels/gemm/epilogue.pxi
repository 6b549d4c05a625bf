# What every product does with its sums: add the old results if asked, restore the mean, and store them.

cdef inline vec add_mean(vec sums, vec low, vec high) noexcept nogil:
    """The low part goes first, or the high part would round it away."""
    return (sums + low) + high


cdef inline vec write_results(
    vec sums, bint accumulate, ShiftScale restore, Py_ssize_t col, real* row, Py_ssize_t count
) noexcept nogil:
    """Write `count` results to a row, from column `col`. Returns them, for a check that they are finite."""
    if accumulate:
        sums = sums + load_first(row + col, count)
    sums = add_mean(sums, load(restore.low + col), load(restore.high + col))
    store_first(row + col, sums, count)
    return sums


cdef inline void fill_restore(const ProductJob* job, Span cols, ShiftScale restore) noexcept nogil:
    cdef Table plain
    plain.kind, plain.columns = NATIVE, NULL
    fill_shift_scale(restore, &plain, &job.restore, cols)


cdef inline bint changes_right(const ProductJob* job) noexcept nogil:
    """Whether the right table is shifted or scaled as it is read."""
    return job.right_centering.mean_hi != NULL or job.right_centering.scale != NULL or job.restore.scale != NULL


cdef void fill_right_and_restore(const ProductJob* job, Span cols, ShiftScale right, ShiftScale restore) noexcept nogil:
    """The scale of the results is applied to the right table, which has fewer numbers."""
    cdef Py_ssize_t v
    fill_shift_scale(right, &job.right, &job.right_centering, cols)
    fill_restore(job, cols, restore)
    if job.restore.scale != NULL:
        for v in range(vectors_in(cols.count)):
            store(right.scale + v * LANES, load(right.scale + v * LANES) * load(restore.scale + v * LANES))
