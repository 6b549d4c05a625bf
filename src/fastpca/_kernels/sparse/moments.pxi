# The sums and the scatter of the columns of a matrix in compressed rows.

cdef enum:
    SPARSE_BLOCK = 96 * 1024  # entries whose rows stay cached while the rows of the scatter are added to in order
    SPARSE_CACHED = 32 * 1024  # entries of a scatter that stay cached while the rows go by in order

# An entry, and the rest of its row.
cdef struct Tail:
    Py_ssize_t start, stop
    double factor


cdef void _sums(const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    """Add the entries to the COLUMN_SUMS of their columns."""
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Py_ssize_t r, e
    cdef double value, weight
    cdef double* out
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        weight = job.weights[r] if job.weights != NULL else 1
        if weight == 0:
            continue
        for e in range(offsets[r], offsets[r + 1]):
            out = job.out + COLUMN_SUMS * <Py_ssize_t>indices[e]
            value = values[e]
            out[<int>STORED_WEIGHT] += weight
            out[<int>STORED_SUM] += weight * value
            out[<int>STORED_SQUARES] += weight * value * value
            out[<int>STORED_PEAK] = max(out[<int>STORED_PEAK], fabs(value))


cdef void finish_sums(const PartialSums* sums) noexcept nogil:
    """Combine the parts' COLUMN_SUMS in the first."""
    cdef Py_ssize_t part, i
    cdef double* total = sums.data
    cdef const double* other
    for part in range(1, sums.parts):
        other = total + part * sums.part_size
        for i in range(COLUMN_SUMS * sums.d):
            total[i] = max(total[i], other[i]) if i % COLUMN_SUMS == STORED_PEAK else total[i] + other[i]


cdef void moments_from_sums(const double* sums, const MomentsView* moments, double* correction) noexcept nogil:
    """The means, given the weight, and a diagonal scatter. A full one is X.T @ X - outer(correction, correction)."""
    cdef Py_ssize_t c
    cdef double total, weight = moments.weight[0], root = sqrt(1 / weight)
    for c in range(moments.d):
        total = sums[COLUMN_SUMS * c + STORED_SUM]
        moments.mean_hi[c], moments.mean_lo[c], moments.scale[c] = total / weight, 0, 1
        correction[c] = total * root
        if moments.diagonal:
            moments.scatter[c] = sums[COLUMN_SUMS * c + STORED_SQUARES] - total * moments.mean_hi[c]


cdef void _list_tails(
    const SparseJob* job, const index_t* indices, const value_t* values, Span rows, Tail* tails, Py_ssize_t* ends
) noexcept nogil:
    """Sort the entries in these rows and `job.cols` by column; column c's end at ends[c - cols.start]."""
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Py_ssize_t r, e, c, stop, first = job.cols.start
    cdef double weight
    memset(ends, 0, (job.cols.count + 1) * sizeof(Py_ssize_t))
    for e in range(offsets[rows.start], offsets[rows.start + rows.count]):
        if <size_t>(indices[e] - first) < <size_t>job.cols.count:
            ends[indices[e] - first + 1] += 1
    for c in range(job.cols.count):
        ends[c + 1] += ends[c]
    for r in range(rows.start, rows.start + rows.count):
        weight, stop = job.weights[r] if job.weights != NULL else 1, offsets[r + 1]
        for e in range(offsets[r], stop):
            c = indices[e] - first
            if c >= job.cols.count:
                break
            if c >= 0:
                tails[ends[c]].start = e
                tails[ends[c]].stop = stop if weight > 0 else e
                tails[ends[c]].factor = weight * values[e]
                ends[c] += 1


cdef void _scatter_by_rows(const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Py_ssize_t r, e, t, stop, d = job.d
    cdef double weight, factor
    cdef double* row
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        weight, stop = job.weights[r] if job.weights != NULL else 1, offsets[r + 1]
        if weight == 0:
            continue
        for t in range(offsets[r], stop):
            if <size_t>(indices[t] - job.cols.start) < <size_t>job.cols.count:
                row, factor = job.out + indices[t] * d, weight * values[t]
                for e in range(t, stop):
                    row[indices[e]] += factor * values[e]


cdef int _scatter_by_columns(
    const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena
) noexcept nogil:
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Tail* tails = <Tail*>take(arena, (SPARSE_BLOCK + job.d) * sizeof(Tail))
    cdef Py_ssize_t* ends = <Py_ssize_t*>take(arena, (job.cols.count + 1) * sizeof(Py_ssize_t))
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Py_ssize_t c, t, e, start = job.rows.start, stop, end = job.rows.start + job.rows.count
    cdef double* row
    cdef Tail tail
    while start < end:
        stop = start + 1
        while stop < end and offsets[stop] - offsets[start] < SPARSE_BLOCK:
            stop += 1
        _list_tails(job, indices, values, span(start, stop - start), tails, ends)
        for c in range(job.cols.count):
            row = job.out + (job.cols.start + c) * job.d
            for t in range(ends[c - 1] if c else 0, ends[c]):
                tail = tails[t]
                prefetch(indices + tails[min(t + 2, ends[c] - 1)].start)
                prefetch(values + tails[min(t + 2, ends[c] - 1)].start)
                for e in range(tail.start, tail.stop):
                    row[indices[e]] += tail.factor * values[e]
        start = stop
    return OK


cdef int _scatter(const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena) noexcept nogil:
    """Rows `job.cols` of out = X.T @ X - operand @ operand.T, from the diagonal on. Indices must be sorted."""
    cdef Py_ssize_t c, e
    cdef double* row
    cdef double factor
    for c in range(job.cols.start, job.cols.start + job.cols.count):
        row, factor = job.out + c * job.d, job.operand[c]
        for e in range(max(c - 8, 0), job.d):  # merging reads a little left of the diagonal
            row[e] = 0 - factor * job.operand[e]
    if job.d * job.d > 2 * SPARSE_CACHED:
        return _scatter_by_columns(job, indices, values, arena)
    _scatter_by_rows(job, indices, values)
    return OK
