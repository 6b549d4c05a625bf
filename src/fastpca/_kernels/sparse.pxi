# Sums, scatter and products of a matrix in compressed rows, without centring it.
#
# The caller subtracts the mean's share afterwards, which cancels little for a column that is at least half zeros.
# Fuller columns go to the dense kernels instead.

ctypedef fused index_t:
    int32_t
    int64_t

ctypedef fused value_t:
    float
    double

cdef enum:
    SUMS, SCATTER, PRODUCT, TRANSPOSED_PRODUCT, BOTH_PRODUCTS

cdef enum:
    SPARSE_BLOCK = 96 * 1024  # entries whose rows stay cached while each row of the scatter takes its turn
    SPARSE_VECTORS = 8
    SPARSE_SUMS = 4  # at least, or each multiply-add would wait for the last

# An entry, and the rest of its row.
cdef struct Tail:
    Py_ssize_t start, stop
    double factor


cdef void _sums(const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    """Add to out[c]: the weight of column c's entries, their sum, their sum of squares; and keep their peak."""
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Py_ssize_t r, e
    cdef double value, weight
    cdef double* out
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        weight = job.weights[r] if job.weights != NULL else 1
        for e in range(offsets[r], offsets[r + 1] if weight > 0 else 0):
            out = job.out + 4 * <Py_ssize_t>indices[e]
            value = values[e]
            out[0] += weight
            out[1] += weight * value
            out[2] += weight * value * value
            out[3] = max(out[3], fabs(value))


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


cdef int _scatter(const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena) noexcept nogil:
    """Rows `job.cols` of out = X.T @ X - operand @ operand.T, from the diagonal on. Indices must be sorted."""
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
    for c in range(job.cols.start, job.cols.start + job.cols.count):
        row = job.out + c * job.d
        for e in range(c, job.d):
            row[e] -= job.operand[c] * job.operand[e]
    return OK


cdef inline void _gather_entries(
    int vectors, const index_t* indices, const value_t* values, Span entries, const double* operand, Py_ssize_t width,
    vec* held,
) noexcept nogil:
    """held += the entries' rows of `operand`, times their values."""
    cdef vec sums[SPARSE_VECTORS]
    cdef Py_ssize_t i, v, e = entries.start, stop = e + entries.count, chains = max(SPARSE_SUMS // vectors, 1)
    for v in range(chains * vectors):
        sums[v] = held[v] if v < vectors else splat(0)
    while e + chains <= stop:
        for i in range(chains):
            for v in range(vectors):
                sums[i * vectors + v] = (
                    sums[i * vectors + v] + splat(values[e + i]) * load(operand + indices[e + i] * width + v * LANES)
                )
        e += chains
    for e in range(e, stop):
        for v in range(vectors):
            sums[v] = sums[v] + splat(values[e]) * load(operand + indices[e] * width + v * LANES)
    for v in range(vectors):
        held[v] = sums[v]
        for i in range(1, chains):
            held[v] = held[v] + sums[i * vectors + v]


cdef inline void _product_strip(
    int vectors, int task, const SparseJob* job, const index_t* indices, const value_t* values, Py_ssize_t col,
    Py_ssize_t width,
) noexcept nogil:
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef const double* operand = job.operand + col
    cdef const double* weights = job.weights
    cdef double* out = job.out + col
    cdef double* target
    cdef vec held[SPARSE_VECTORS]
    cdef vec value
    cdef Py_ssize_t r, e, v, start, stop, last = job.d * width
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        start, stop = offsets[r], offsets[r + 1]
        for v in range(vectors):
            held[v] = load(operand + (r * width if task == TRANSPOSED_PRODUCT else last) + v * LANES)
        if task != TRANSPOSED_PRODUCT:
            _gather_entries(vectors, indices, values, span(start, stop - start), operand, width, held)
        for v in range(vectors):
            if task == PRODUCT:
                store(out + r * width + v * LANES, held[v])
                continue
            if weights != NULL:
                held[v] = held[v] * splat(weights[r])
            store(out + last + v * LANES, load(out + last + v * LANES) + held[v])
        for e in range(start, start if task == PRODUCT else stop):
            value, target = splat(values[e]), out + indices[e] * width
            for v in range(vectors):
                store(target + v * LANES, load(target + v * LANES) + value * held[v])


cdef inline void _product(int task, const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    """With Y = [X, 1]: out = Y @ operand, or out += Y.T @ operand, or out += Y.T @ diag(weights) @ Y @ operand.

    The column of ones carries the mean. The width is a multiple of 8.
    """
    cdef Py_ssize_t col = 0, width = job.width
    if width == 8:
        _product_strip(8 // LANES, task, job, indices, values, 0, 8)
        return
    while col + SPARSE_VECTORS * LANES <= width:
        _product_strip(SPARSE_VECTORS, task, job, indices, values, col, width)
        col += SPARSE_VECTORS * LANES
    while col + 16 <= width:
        _product_strip(16 // LANES, task, job, indices, values, col, width)
        col += 16
    if col < width:
        _product_strip(8 // LANES, task, job, indices, values, col, width)


cdef int _typed(
    int task, const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena
) noexcept nogil:
    if task == SCATTER:
        return _scatter(job, indices, values, arena)
    if task == SUMS:
        _sums(job, indices, values)
    elif task == PRODUCT:
        _product(PRODUCT, job, indices, values)
    elif task == TRANSPOSED_PRODUCT:
        _product(TRANSPOSED_PRODUCT, job, indices, values)
    else:
        _product(BOTH_PRODUCTS, job, indices, values)
    return OK


cdef int _sparse(int task, const SparseJob* job, Arena* arena) noexcept nogil:
    if job.wide and job.single:
        return _typed(task, job, <const int64_t*>job.indices, <const float*>job.values, arena)
    if job.wide:
        return _typed(task, job, <const int64_t*>job.indices, <const double*>job.values, arena)
    if job.single:
        return _typed(task, job, <const int32_t*>job.indices, <const float*>job.values, arena)
    return _typed(task, job, <const int32_t*>job.indices, <const double*>job.values, arena)


cdef int sparse_sums(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(SUMS, job, arena)


cdef int sparse_scatter(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(SCATTER, job, arena)


cdef int sparse_product(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(PRODUCT, job, arena)


cdef int sparse_transposed_product(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(TRANSPOSED_PRODUCT, job, arena)


cdef int sparse_both_products(SparseJob* job, Arena* arena) noexcept nogil:
    return _sparse(BOTH_PRODUCTS, job, arena)
