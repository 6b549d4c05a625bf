# What filling the gaps adds to the Gram matrix of a table that still holds its sentinels.
#
# Filling adds E, which is e_j = mean_j - sentinel in the gaps and 0 elsewhere. With D the centred cells, and -e_j / 2
# in the gaps, the sum is K = E @ D.T, and the filled and centred rows have the Gram matrix of the centred raw ones plus
# K + K.T, centred on both sides. Each gap costs one line of K. Here `rows` are columns of the table.

cdef enum:
    CORRECTED_COLUMNS = 2 * STRIP


cdef inline void _correct_for_column(
    double* line, Py_ssize_t n, double sentinel, double mean, int32_t* gaps, double* sums, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t v, i, count = 0, vectors = vectors_in(n)
    cdef uint64_t bits
    cdef vec x
    cdef mask is_gap
    for v in range(vectors):
        x = load(line + v * LANES)
        is_gap = equal(x, splat(sentinel))
        store(line + v * LANES, select(is_gap, splat(0.5 * (sentinel - mean)), x - splat(mean)))
        bits = lane_bits(is_gap)
        while bits:
            gaps[count] = v * LANES + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    for i in range(count):
        if gaps[i] < n:
            add_multiple(sums + gaps[i] * step, line, mean - sentinel, vectors)


cdef int gram_correction(GapJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t c, n = job.table.rows, step = padded_line(n)
    cdef ShiftScale unchanged = take_shift_scale(arena, CORRECTED_COLUMNS)
    cdef double* cells = take_reals(arena, CORRECTED_COLUMNS * step + STRIP)
    cdef int32_t* gaps = <int32_t*>take(arena, step * sizeof(int32_t))
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Centering none = no_centering()
    fill_shift_scale(unchanged, &job.table, &none, span(0, min(job.table.cols, <Py_ssize_t>CORRECTED_COLUMNS)))
    cdef Span cols = first_block(job.rows, CORRECTED_COLUMNS)
    while cols.count:
        pack(&job.table, span(0, n), cols, unchanged, plain_panel(cells, step, True))
        for c in range(cols.count):
            _correct_for_column(
                cells + c * step, n, job.sentinels[cols.start + c], job.centering.mean_hi[cols.start + c], gaps,
                job.sums, step,
            )
        cols = next_block(job.rows, cols)
    return OK


cdef void add_gram_correction(const double* sums, Py_ssize_t n, double* means, double* gram) noexcept nogil:
    """Add K + K.T, centred on both sides, to the upper triangle of `gram`. `means` is room for n zeros."""
    cdef Py_ssize_t i, j, block, step = padded_line(n)
    cdef double overall = 0, total
    for i in range(n):
        total = 0
        for j in range(n):
            means[j] += sums[i * step + j]
            total += sums[i * step + j]
        means[i] += total
        overall += total
    for i in range(n):
        means[i] = means[i] / n - overall / n / n
    for block in range(ceil_div(n, 32)):
        for i in range(min(32 * block + 32, n)):
            for j in range(max(i, 32 * block), min(32 * block + 32, n)):
                gram[i * n + j] += (sums[i * step + j] + sums[j * step + i]) - (means[i] + means[j])
