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

<<<<<<< src/fastpca/_kernels/sparse.pxi
cdef enum:
    SPARSE_BLOCK = 96 * 1024  # entries whose rows stay cached while each row of the scatter takes its turn
    SPARSE_CACHED = 32 * 1024  # entries of a scatter that stay cached while the rows go by in order
    SPARSE_VECTORS = 8
    SPARSE_ROWS = 128  # of scores that stay cached while their strips are written
    SPARSE_SUMS = 4  # at least, or each multiply-add would wait for the last
    SPARSE_AHEAD = 512  # entries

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


cdef void _scatter_by_rows(const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef Py_ssize_t r, e, t, stop, d = job.d
    cdef double weight, factor
    cdef double* row
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        weight, stop = job.weights[r] if job.weights != NULL else 1, offsets[r + 1]
        for t in range(offsets[r], stop if weight > 0 else 0):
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
        prefetch(indices + e + SPARSE_AHEAD)
        prefetch(values + e + SPARSE_AHEAD)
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


cdef inline void _spread_entries(
    int vectors, int count, const index_t* indices, const value_t* values, const vec* held, Py_ssize_t width,
    double* out,
) noexcept nogil:
    """The entries' rows of `out` += their values * held. The rows differ, so all are loaded before any is stored."""
    cdef vec sums[SPARSE_VECTORS]
    cdef double* targets[SPARSE_SUMS]
    cdef Py_ssize_t i, v
    for i in range(count):
        targets[i] = out + indices[i] * width
        for v in range(vectors):
            sums[i * vectors + v] = load(targets[i] + v * LANES) + splat(values[i]) * held[v]
    for i in range(count):
        for v in range(vectors):
            store(targets[i] + v * LANES, sums[i * vectors + v])


cdef inline void _store_scores(double* out, bint single, Py_ssize_t place, Py_ssize_t end, vec scores) noexcept nogil:
    """A whole vector may spill into the next row, which is written later, but not past `end`."""
    cdef double lanes[LANES]
    cdef Py_ssize_t i
    if place + LANES > end:
        store(lanes, scores)
        for i in range(place, end):
            if single:
                (<float*>out)[i] = <float>lanes[i - place]
            else:
                out[i] = lanes[i - place]
    elif single:
        store_first_f32(<float*>out + place, scores, LANES)
    else:
        store(out + place, scores)


cdef inline double _product_strip(
    int vectors, int task, const SparseJob* job, const index_t* indices, const value_t* values, Span rows,
    Py_ssize_t col, Py_ssize_t width,
) noexcept nogil:
    """Returns 0, or NaN if a score is not finite in the type of `out`."""
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef const double* operand = job.operand + col
    cdef const double* weights = job.weights
    cdef double* out = job.out if task == PRODUCT else job.out + col
    cdef int chains = max(SPARSE_SUMS // vectors, 1)
    cdef bint single = job.single_out
    cdef vec held[SPARSE_VECTORS]
    cdef vec value, faults = splat(0), reach = splat(DBL_MAX / FLT_MAX if single else 1.0)
    cdef Py_ssize_t r, e, v, start, stop, last = job.d * width, outputs = job.cols.count
    cdef Py_ssize_t end = (job.rows.start + job.rows.count) * outputs
    for r in range(rows.start, rows.start + rows.count):
        start, stop = offsets[r], offsets[r + 1]
        for v in range(vectors):
            held[v] = load(operand + (r * width if task == TRANSPOSED_PRODUCT else last) + v * LANES)
        if task != TRANSPOSED_PRODUCT:
            _gather_entries(vectors, indices, values, span(start, stop - start), operand, width, held)
        if task == PRODUCT:
            for v in range(vectors):
                held[v] = held[v] * load(operand + last + width + v * LANES)
                _store_scores(out, single, r * outputs + col + v * LANES, end, held[v])
                value = held[v] * reach * splat(0) if v == 0 else value + held[v] * reach * splat(0)
            faults = faults + value
            continue
        for v in range(vectors):
            if weights != NULL:
                held[v] = held[v] * splat(weights[r])
            store(out + last + v * LANES, load(out + last + v * LANES) + held[v])
        while start + chains <= stop:
            _spread_entries(vectors, chains, indices + start, values + start, held, width, out)
            start += chains
        for e in range(start, stop):
            _spread_entries(vectors, 1, indices + e, values + e, held, width, out)
    return lane_sum(faults)


cdef inline double _product_column(
    int task, const SparseJob* job, const index_t* indices, const value_t* values
) noexcept nogil:
    """`_product_strip` for a width of 1, where vectors would be mostly padding."""
    cdef const index_t* offsets = <const index_t*>job.offsets
    cdef const double* operand = job.operand
    cdef double* out = job.out
    cdef bint single = job.single_out, finite = True
    cdef Py_ssize_t r, e, d = job.d
    cdef double held, total = 0, limit = FLT_MAX if single else DBL_MAX
    for r in range(job.rows.start, job.rows.start + job.rows.count):
        held = operand[r if task == TRANSPOSED_PRODUCT else d]
        for e in range(offsets[r], 0 if task == TRANSPOSED_PRODUCT else offsets[r + 1]):
            held += values[e] * operand[indices[e]]
        if task == PRODUCT:
            held *= operand[d + 1]
            finite &= fabs(held) <= limit
            put(<char*>out, r, held, single)
            continue
        if job.weights != NULL:
            held *= job.weights[r]
        total += held
        for e in range(offsets[r], offsets[r + 1]):
            out[indices[e]] += values[e] * held
    if task != PRODUCT:
        out[d] += total
    return 0 if finite else NAN


cdef inline int _product(int task, const SparseJob* job, const index_t* indices, const value_t* values) noexcept nogil:
    """With Y = [X, 1]: out = Y @ operand * gains, or out += Y.T @ operand, or out += Y.T @ diag(weights) @ Y @ operand.

    The column of ones carries the mean, and the gains are one more row of `operand`. The width is 1 or a multiple
    of 8. Strips go from right to left, so that what the last one spills is overwritten.
    """
    cdef Py_ssize_t col, width = job.width, start = job.rows.start, end = job.rows.start + job.rows.count
    cdef double faults = 0
    cdef Span rows
    if width == 1:
        faults, start = _product_column(task, job, indices, values), end
    elif width == 8:
        faults, start = _product_strip(8 // LANES, task, job, indices, values, job.rows, 0, 8), end
    while start < end:
        rows, col = span(start, min(end - start, <Py_ssize_t>SPARSE_ROWS) if task == PRODUCT else end - start), width
        while col >= SPARSE_VECTORS * LANES:
            col -= SPARSE_VECTORS * LANES
            faults += _product_strip(SPARSE_VECTORS, task, job, indices, values, rows, col, width)
        while SPARSE_VECTORS * LANES > 24 and col >= 24:
            col -= 24
            faults += _product_strip(24 // LANES, task, job, indices, values, rows, col, width)
        if col == 16:
            faults += _product_strip(16 // LANES, task, job, indices, values, rows, 0, width)
        elif col == 8:
            faults += _product_strip(8 // LANES, task, job, indices, values, rows, 0, width)
        start += rows.count
    return OK if faults == 0 else NOT_FINITE
=======
include "sparse_moments.pxi"
include "sparse_products.pxi"
>>>>>>> /tmp/tmp.HdMnBPZUHJ/sparse.pxi.theirs


cdef int _typed(
    int task, const SparseJob* job, const index_t* indices, const value_t* values, Arena* arena
) noexcept nogil:
    if task == SCATTER:
        return _scatter(job, indices, values, arena)
    if task == PRODUCT:
        return _product(PRODUCT, job, indices, values)
    if task == TRANSPOSED_PRODUCT:
        return _product(TRANSPOSED_PRODUCT, job, indices, values)
    if task == BOTH_PRODUCTS:
        return _product(BOTH_PRODUCTS, job, indices, values)
    _sums(job, indices, values)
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
