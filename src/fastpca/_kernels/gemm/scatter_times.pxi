# out = axes @ C.T @ diag(weights) @ C for a few axes and centred rows C, which are read in place from memory once.
#
# A chunk of rows gives its scores, and is then multiplied by them while it is still in L2. Both steps prefetch the
# next chunk, so that memory never idles. Axes and sums are held by vectors of columns: vector v of axis j is at
# v * FUSED_AXES + j. The last vectors overlap those before them, and the axes are zero in the lanes that repeat.
# The loops subtract only the high part of the mean. Its low part and the scale are applied to the axes and the sums.

cdef enum:
    AXES_AT_ONCE = 2 + 2 * (TILE_ROWS >= 4) + 4 * (TILE_ROWS >= 8)  # the register tile is this by STRIP_VECTORS
    FUSED_SEGMENT = 32  # vectors of the axes that stay in L1 while a chunk's rows go by
    FUSED_ROWS = 24  # in a chunk
    LONG_FUSED_ROWS = 6  # in a chunk of rows that are longer than LONG_ROW_BYTES
    LONG_ROW_BYTES = 32 * 1024

cdef struct Fused:
    const char* rows[FUSED_ROWS]
    const char* upcoming  # the next byte to prefetch
    Py_ssize_t height, vectors, last  # `last` is the column at which the last whole vector starts
    vec* shifts
    real offsets[FUSED_AXES]  # what the low part of the mean adds to each score
    real totals[FUSED_AXES]  # of the weighted scores
    vec* axes
    vec* sums
    vec* scores  # for each row and axis: a vector of partial sums, which then gives way to one number


cdef inline vec _shifted_vector(int kind, const Fused* at, const char* row, Py_ssize_t v) noexcept nogil:
    return load_minus(row + min(v * LANES, at.last) * kind_size(kind), kind, at.shifts[v])


cdef inline const char* _prefetch_share(int kind, const char* upcoming) noexcept nogil:
    """Each of the two steps fetches half as many bytes as it reads."""
    cdef Py_ssize_t size = STRIP * kind_size(kind) * AXES_AT_ONCE // (2 * FUSED_AXES)
    prefetch(upcoming)
    if size > CACHE_LINE:
        prefetch(upcoming + size // 2)
    return upcoming + size


cdef inline void _add_scores(int kind, Fused* at, Py_ssize_t first, Py_ssize_t axis, Span segment) noexcept nogil:
    """Of STRIP_VECTORS rows from `first`."""
    cdef vec sums[STRIP_VECTORS * AXES_AT_ONCE]
    cdef vec shifted[STRIP_VECTORS]
    cdef vec entries
    cdef vec* scores = at.scores + first * FUSED_AXES + axis
    cdef Py_ssize_t r, j, v = segment.start
    cdef const char* upcoming = at.upcoming
    for r in range(STRIP_VECTORS):
        for j in range(AXES_AT_ONCE):
            sums[r * AXES_AT_ONCE + j] = scores[r * FUSED_AXES + j]
    while True:  # if the loop could take no step, GCC would pass the sums through memory
        upcoming = _prefetch_share(kind, upcoming)
        for r in range(STRIP_VECTORS):
            shifted[r] = _shifted_vector(kind, at, at.rows[first + r], v)
        for j in range(AXES_AT_ONCE):
            entries = in_register(at.axes[v * FUSED_AXES + axis + j])
            for r in range(STRIP_VECTORS):
                sums[r * AXES_AT_ONCE + j] = sums[r * AXES_AT_ONCE + j] + shifted[r] * entries
        v += 1
        if v == segment.start + segment.count:
            break
    at.upcoming = upcoming
    for r in range(STRIP_VECTORS):
        for j in range(AXES_AT_ONCE):
            scores[r * FUSED_AXES + j] = sums[r * AXES_AT_ONCE + j]


cdef inline void _add_scored_rows(int kind, Fused* at, Py_ssize_t first, Py_ssize_t axis) noexcept nogil:
    """The chunk's rows times their scores, in STRIP_VECTORS vectors from `first`."""
    cdef vec sums[STRIP_VECTORS * AXES_AT_ONCE]
    cdef vec shifted[STRIP_VECTORS]
    cdef vec score
    cdef vec* target = at.sums + first * FUSED_AXES + axis
    cdef Py_ssize_t v, j, r = 0
    cdef const char* upcoming = at.upcoming
    for v in range(STRIP_VECTORS):
        for j in range(AXES_AT_ONCE):
            sums[v * AXES_AT_ONCE + j] = target[v * FUSED_AXES + j]
    while True:
        upcoming = _prefetch_share(kind, upcoming)
        for v in range(STRIP_VECTORS):
            shifted[v] = _shifted_vector(kind, at, at.rows[r], first + v)
        for j in range(AXES_AT_ONCE):
            score = splat((<real*>at.scores)[r * FUSED_AXES + axis + j])
            for v in range(STRIP_VECTORS):
                sums[v * AXES_AT_ONCE + j] = sums[v * AXES_AT_ONCE + j] + shifted[v] * score
        r += 1
        if r == at.height:
            break
    at.upcoming = upcoming
    for v in range(STRIP_VECTORS):
        for j in range(AXES_AT_ONCE):
            target[v * FUSED_AXES + j] = sums[v * AXES_AT_ONCE + j]


cdef inline void _fuse_chunk(int kind, Fused* shared, const double* weights, Span rows) noexcept nogil:
    """If there are too few rows, the last is repeated with a weight of zero."""
    cdef Fused at = shared[0]
    cdef Py_ssize_t i, j
    cdef Span whole = span(0, at.vectors), segment = first_block(whole, FUSED_SEGMENT)
    cdef double weight, score
    memset(at.scores, 0, at.height * FUSED_AXES * sizeof(vec))
    while segment.count:
        for i in range(at.height // STRIP_VECTORS):
            for j in range(FUSED_AXES // AXES_AT_ONCE):
                _add_scores(kind, &at, i * STRIP_VECTORS, j * AXES_AT_ONCE, segment)
        segment = next_block(whole, segment)
    for i in range(at.height):
        weight = 0 if i >= rows.count else 1 if weights == NULL else weights[rows.start + i]
        for j in range(FUSED_AXES):
            score = (lane_sum(at.scores[i * FUSED_AXES + j]) - at.offsets[j]) * weight
            (<real*>at.scores)[i * FUSED_AXES + j] = score
            shared.totals[j] += score
    for i in range(at.vectors // STRIP_VECTORS):
        for j in range(FUSED_AXES // AXES_AT_ONCE):
            _add_scored_rows(kind, &at, i * STRIP_VECTORS, j * AXES_AT_ONCE)


cdef void _pack_fused(const ScatterTimesJob* job, Fused* at, ShiftScale columns) noexcept nogil:
    cdef Py_ssize_t v, j, start, d = job.table.cols
    cdef LaneShifts shifts
    cdef vec scale
    cdef vec offsets[FUSED_AXES]
    memset(offsets, 0, sizeof(offsets))
    fill_shift_scale(columns, &job.table, &job.centering, span(0, d))
    for v in range(at.vectors):
        start = min(v * LANES, at.last)
        shifts = shifts_from(columns, start)
        at.shifts[v], scale = shifts.high, masked(~first_lanes(v * LANES - start), shifts.scale)
        for j in range(FUSED_AXES):
            at.axes[v * FUSED_AXES + j] = load(job.axes + j * d + start) * scale if j < job.count else splat(0)
            at.sums[v * FUSED_AXES + j] = splat(0)
            offsets[j] = offsets[j] + at.axes[v * FUSED_AXES + j] * shifts.low
    for j in range(FUSED_AXES):
        at.offsets[j], at.totals[j] = lane_sum(offsets[j]), 0


cdef int scatter_times(const ScatterTimesJob* job, Arena* arena) noexcept nogil:
    if SINGLE:
        return OK  # only the float64 build is called
    cdef Fused at
    cdef Py_ssize_t r, v, j, start, d = job.table.cols
    at.vectors, at.last = round_up(vectors_in(d), STRIP_VECTORS), d - LANES
    at.height = FUSED_ROWS if d * kind_size(job.table.kind) <= LONG_ROW_BYTES else LONG_FUSED_ROWS
    at.shifts = <vec*>take(arena, at.vectors * sizeof(vec))
    at.axes = <vec*>take(arena, FUSED_AXES * at.vectors * sizeof(vec))
    at.sums = <vec*>take(arena, FUSED_AXES * at.vectors * sizeof(vec))
    at.scores = <vec*>take(arena, FUSED_AXES * at.height * sizeof(vec))
    cdef ShiftScale columns = take_shift_scale(arena, d)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    _pack_fused(job, &at, columns)

    cdef LaneShifts shifts
    cdef vec total
    cdef Span chunk = first_block(job.rows, at.height)
    while chunk.count:
        for r in range(at.height):
            at.rows[r] = job.table.data + (chunk.start + min(r, chunk.count - 1)) * job.table.row_stride
        at.upcoming = at.rows[at.height - 1] + job.table.row_stride
        if job.table.kind == NATIVE:
            _fuse_chunk(NATIVE, &at, job.weights, chunk)
        else:
            _fuse_chunk(HALF_NATIVE, &at, job.weights, chunk)
        chunk = next_block(job.rows, chunk)
    for v in range(at.vectors):
        start = min(v * LANES, at.last)
        shifts = shifts_from(columns, start)
        for j in range(job.count):
            total = at.sums[v * FUSED_AXES + j] - shifts.low * splat(at.totals[j])
            store(job.out + j * d + start, total * shifts.scale)
    return OK
