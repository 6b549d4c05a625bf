# Adding rows to the triangular factor R of a scatter, R.T @ R, by Householder reflections (as LAPACK's tpqrt does).
#
# A scatter squares the condition number, and R does not: each of its columns errs by a few ulps of its own length.
# The reflections keep the diagonal positive, so a tall R changes little at each step. That change is formed without
# cancellation and added with compensation, so the error does not grow with the number of rows.
#
# A block of rows passes through the registers one vector of columns at a time, and meets all earlier reflectors there.

cdef enum:
    QR_ROWS = TILE_VECTORS
    FEW_QR_ROWS = 2

cdef struct Reflector:
    double entries[QR_ROWS]
    double growth  # of the diagonal entry of R
    double over_length, over_sum  # the reciprocals of its new value, and of the old plus the new

cdef struct QR:
    Py_ssize_t d, step
    double* triangle  # d x d
    double* compensation  # what the entries of the triangle are too coarse to hold; or NULL
    const double* squares  # about the squared length of each column of the triangle
    double* rows  # QR_ROWS of `step`, to be filled by the caller
    Py_ssize_t count  # of those rows
    Py_ssize_t first  # They are zero left of this column.
    Reflector* reflectors


cdef inline QR take_qr(Arena* arena, const MomentsView* moments, double* compensation) noexcept nogil:
    cdef QR qr
    cdef Py_ssize_t d = moments.d
    qr.squares = moments.scatter
    qr.d, qr.step, qr.triangle, qr.count, qr.first = d, round_up(d, LANES), moments.triangle, 0, d
    qr.compensation = compensation
    qr.rows = take_doubles(arena, QR_ROWS * qr.step + STRIP)
    qr.reflectors = <Reflector*>take(arena, d * sizeof(Reflector))
    return qr


cdef inline void _apply_reflector(
    int height, const QR* qr, Py_ssize_t j, Py_ssize_t col, mask upper, vec* block
) noexcept nogil:
    cdef const Reflector* reflector = qr.reflectors + j
    cdef Py_ssize_t count = min(qr.d - col, <Py_ssize_t>LANES)
    cdef double* line = qr.triangle + j * qr.d + col
    cdef vec old = load_first(line, count), change, new
    cdef vec sums[4]
    cdef int r
    sums[0], sums[1], sums[2], sums[3] = splat(-reflector.growth) * old, splat(0), splat(0), splat(0)
    for r in range(height // 2):
        sums[r % 2] = sums[r % 2] + splat(reflector.entries[r]) * block[r]
    for r in range(height // 2, height):
        sums[2 + r % 2] = sums[2 + r % 2] + splat(reflector.entries[r]) * block[r]
    change = masked(upper, ((sums[0] + sums[1]) + (sums[2] + sums[3])) * splat(reflector.over_length))
    sums[0] = (old + old + change) * splat(reflector.over_sum)
    if qr.compensation != NULL:
        change = change + load_first(qr.compensation + j * qr.d + col, count)
        store_first(qr.compensation + j * qr.d + col, change - ((old + change) - old), count)
    new = old + change
    store_first(line, new, count)
    # Two loops, because GCC unrolls none of more than 16 steps.
    for r in range(height // 2):
        block[r] = block[r] - splat(reflector.entries[r]) * sums[0]
    for r in range(height // 2, height):
        block[r] = block[r] - splat(reflector.entries[r]) * sums[0]


cdef inline void _move_block(int first, int stop, const QR* qr, Py_ssize_t col, vec* block, bint out) noexcept nogil:
    cdef int r
    for r in range(first, stop):
        if out:
            store(qr.rows + r * qr.step + col, block[r])
        else:
            block[r] = load(qr.rows + r * qr.step + col)


cdef void _make_reflector(int height, const QR* qr, Py_ssize_t j) noexcept nogil:
    cdef Reflector* reflector = qr.reflectors + j
    cdef double length, squares = 0, old = qr.triangle[j * (qr.d + 1)]
    cdef int r
    memset(reflector, 0, sizeof(Reflector))
    for r in range(height):
        reflector.entries[r] = qr.rows[r * qr.step + j]
    for r in range(QR_ROWS):
        squares += reflector.entries[r] * reflector.entries[r]
    # Once a block has filled empty rows of R, only its rounding is left. The rounding of that is dropped.
    if squares > max(qr.squares[j] * 1e-42, 1e-300):
        length = sqrt(old * old + squares)
        reflector.over_length, reflector.over_sum = 1 / length, 1 / (old + length)
        reflector.growth = squares * reflector.over_sum


cdef inline void _reflect_block(int height, const QR* qr) noexcept nogil:
    cdef vec block[QR_ROWS]
    cdef Py_ssize_t v, j, col
    for v in range(qr.first // LANES, vectors_in(qr.d)):
        col = v * LANES
        _move_block(0, height // 2, qr, col, block, False)
        _move_block(height // 2, height, qr, col, block, False)
        for j in range(qr.first, col):
            if qr.reflectors[j].over_length != 0:
                prefetch(qr.triangle + (j + 8) * qr.d + col)
                _apply_reflector(height, qr, j, col, first_lanes(LANES), block)
        for j in range(max(qr.first, col), min(col + LANES, qr.d)):
            _move_block(0, height // 2, qr, col, block, True)
            _move_block(height // 2, height, qr, col, block, True)
            _make_reflector(height, qr, j)
            _move_block(0, height // 2, qr, col, block, False)
            _move_block(height // 2, height, qr, col, block, False)
            _apply_reflector(height, qr, j, col, ~first_lanes(j - col), block)


cdef void reflect_rows(QR* qr) noexcept nogil:
    """Add the rows that are waiting to the triangle."""
    cdef QR local = qr[0]
    cdef Py_ssize_t height = FEW_QR_ROWS if qr.count <= FEW_QR_ROWS else QR_ROWS
    memset(qr.rows + qr.count * qr.step, 0, (height - qr.count) * qr.step * sizeof(double))
    if height == FEW_QR_ROWS:
        _reflect_block(FEW_QR_ROWS, &local)
    else:
        _reflect_block(QR_ROWS, &local)
    qr.count, qr.first = 0, qr.d


cdef void queue_row(QR* qr, const double* row, const double* factors) noexcept nogil:
    """Add a row, times any `factors`. It may wait for `reflect_rows`."""
    cdef double* target = qr.rows + qr.count * qr.step
    cdef Py_ssize_t c, first = 0
    while first < qr.d and row[first] == 0:
        first += 1
    if first == qr.d:
        return
    memset(target, 0, qr.step * sizeof(double))
    for c in range(first, qr.d):
        target[c] = row[c] if factors == NULL else row[c] * factors[c]
    qr.count, qr.first = qr.count + 1, min(qr.first, first)
    if qr.count == QR_ROWS:
        reflect_rows(qr)
