# Products of a matrix in compressed rows with dense vectors, which lie along the lanes.

cdef enum:
    SPARSE_VECTORS = 8
    SPARSE_ROWS = 128  # of scores that stay cached while their strips are written
    SPARSE_SUMS = 4  # at least, or each multiply-add would wait for the last
    SPARSE_AHEAD = 512  # entries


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
    cdef double* scores = job.scores
    cdef double* out = job.out if task == PRODUCT else job.out + col
    cdef int chains = max(SPARSE_SUMS // vectors, 1)
    cdef bint single = job.single_out
    cdef vec held[SPARSE_VECTORS]
    cdef vec value, faults = splat(0), reach = splat(DBL_MAX / FLT_MAX if single else 1.0)
    cdef Py_ssize_t r, e, v, start, stop, shared, last = job.d * width, outputs = job.cols.count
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
            shared = min(outputs - col - v * LANES, <Py_ssize_t>LANES) if scores != NULL else 0
            if shared > 0:
                held[v] = held[v] + load_first(scores + r * outputs + col + v * LANES, shared)
            if weights != NULL:
                held[v] = held[v] * splat(weights[r])
            if shared > 0:
                store_first(scores + r * outputs + col + v * LANES, held[v], shared)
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
        if task != TRANSPOSED_PRODUCT:
            for e in range(offsets[r], offsets[r + 1]):
                held += values[e] * operand[indices[e]]
        if task == PRODUCT:
            held *= operand[d + 1]
            finite &= fabs(held) <= limit
            put(<char*>out, r, held, single)
            continue
        if job.scores != NULL:
            held += job.scores[r]
        if job.weights != NULL:
            held *= job.weights[r]
        if job.scores != NULL:
            job.scores[r] = held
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
