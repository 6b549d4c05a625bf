# Reducing a symmetric matrix to tridiagonal form by Householder reflections.
#
# Golub and Van Loan, "Matrix Computations", section 8.3.1. Rows go from the last up, so what remains always starts at
# column 0. One pass over it applies a reflection and multiplies by the next reflector. It is kept as a full leading
# square and, below that, rows that end with the vector holding their diagonal entry.

cdef enum:
    FULL_ORDER = 48  # of the leading square; in a smaller triangle, summing lanes costs more than it saves
    REFLECTED_ROWS = 2 + 2 * (LANES > 4)  # side by side
    SHARED_ORDER = 480  # from here, half of a pass outlasts handing it to another core
    MOST_SHARES = 8

cdef struct Tridiagonal:
    Py_ssize_t order, step
    double* matrix  # rows of `step`; row m ends up holding reflector m, and the rows after the last are zero
    double* tau  # reflection m is I - tau[m] * v @ v.T
    double* diagonal
    double* off_diagonal
    double* product  # sums along the rows, then each share's sums down the columns
    double* update

cdef struct Reflection:
    const Tridiagonal* work
    Py_ssize_t m, shares


cdef inline Py_ssize_t _shares_of(Py_ssize_t m) noexcept nogil:
    return 1 if m < SHARED_ORDER else 2 if m < 2 * SHARED_ORDER else 4 if m < 4 * SHARED_ORDER else MOST_SHARES


cdef void take_tridiagonal(Tridiagonal* work, Arena* arena, Py_ssize_t order, bint in_panels) noexcept nogil:
    cdef Py_ssize_t padded = round_up(order, BAND if in_panels else LANES)
    work.order, work.step = order, padded
    if in_panels or padded % 64 == 0:
        work.step |= 8  # keeps a column out of a few cache sets
    work.matrix = take_doubles(arena, (padded + 2 * REFLECTIONS) * work.step + LANES)
    work.tau = take_doubles(arena, order)
    work.diagonal = take_reals(arena, order)
    work.off_diagonal = take_doubles(arena, order)
    work.product = take_doubles(arena, (1 + _shares_of(order)) * work.step)
    work.update = take_reals(arena, order)


cdef inline double reflector_length(double rest, double last) noexcept nogil:
    """What a row's last entry gains to make it a reflector, given the sum of the other squares. 0 if none is needed."""
    return copysign(sqrt(rest + last * last), last) if rest > 1e-100 else 0  # the largest entry is near 1


cdef inline double _start_reflection(Tridiagonal* work, Py_ssize_t m) noexcept nogil:
    """Row m, left of the diagonal, becomes reflector m once the result is added to its last entry."""
    cdef const double* row = work.matrix + m * work.step
    cdef Py_ssize_t c_block, c, top = (m - 1) // LANES * LANES
    cdef double last = row[m - 1]
    cdef vec inner = masked(first_lanes(m - 1 - top), load(row + top)), squares = inner * inner
    for c_block in range(ceil_div(top, LANES)):
        c = c_block * LANES
        squares = squares + load(row + c) * load(row + c)
    cdef double length = reflector_length(lane_sum(squares), last)
    work.diagonal[m], work.off_diagonal[m - 1], work.tau[m] = row[m], last, 0
    if length:
        work.off_diagonal[m - 1], work.tau[m] = -length, 1 / (length * (last + length))
    return length


cdef inline void _finish_reflection(Tridiagonal* work, Py_ssize_t m, double length) noexcept nogil:
    """Add `length` to the reflector and its product, which spares the product a wait for the root; set the update."""
    cdef double* row = work.matrix + m * work.step
    cdef double* product = work.product + work.step
    cdef Py_ssize_t c_block, c, top = (m - 1) // LANES * LANES
    cdef vec entries = masked(first_lanes(m - top), load(row + top)), along = splat(0), gain = splat(work.tau[m])
    store(row + top, entries + masked(has_rank(lane_indices(), m - 1 - top), splat(length)))
    if top + LANES < work.step:
        store(row + top + LANES, splat(0))
    for c_block in range(ceil_div(m, LANES)):
        c = c_block * LANES
        entries = load(product + c) + splat(length) * load(row - work.step + c)
        store(product + c, entries)
        along = along + entries * load(row + c)
    along = splat(0.5) * gain * gain * splat(lane_sum(along))
    for c_block in range(ceil_div(m, LANES)):
        c = c_block * LANES
        store(work.update + c, masked(first_lanes(m - c), gain * load(product + c) - along * load(row + c)))


cdef inline void _reflect_strip(int vectors, const Tridiagonal* work, Py_ssize_t m, Py_ssize_t col) noexcept nogil:
    """Apply reflection m + 1 to these columns of the leading square, and multiply them by row m."""
    cdef const double* previous = work.matrix + (m + 1) * work.step
    cdef const double* current = work.matrix + m * work.step
    cdef const double* update = work.update
    cdef double* row = work.matrix + col
    cdef vec v[STRIP_VECTORS]
    cdef vec w[STRIP_VECTORS]
    cdef vec sums[STRIP_VECTORS]
    cdef vec entries, v_i, w_i, x_i
    cdef Py_ssize_t i, j, step = work.step
    for j in range(vectors):
        v[j] = load(previous + col + j * LANES)
        w[j] = load(update + col + j * LANES)
        sums[j] = splat(0)
    for i in range(min(m, <Py_ssize_t>FULL_ORDER)):
        v_i, w_i, x_i = splat(previous[i]), splat(update[i]), splat(current[i])
        for j in range(vectors):
            entries = load(row + j * LANES) - v_i * w[j] - w_i * v[j]
            store(row + j * LANES, entries)
            sums[j] = sums[j] + x_i * entries
        row += step
    for j in range(vectors):
        store(work.product + step + col + j * LANES, sums[j])


cdef inline void _reflect_square(const Tridiagonal* work, Py_ssize_t m) noexcept nogil:
    cdef Py_ssize_t c_block, c, vectors, side = min(m, <Py_ssize_t>FULL_ORDER)
    for c_block in range(ceil_div(side, STRIP)):
        c = c_block * STRIP
        vectors = vectors_in(side - c)
        if vectors >= 3:
            _reflect_strip(3, work, m, c)
        elif vectors == 2:
            _reflect_strip(2, work, m, c)
        else:
            _reflect_strip(1, work, m, c)


cdef inline void _reflect_short_rows(
    int rows, const Tridiagonal* work, Py_ssize_t m, Py_ssize_t first, double* down
) noexcept nogil:
    """The same below the square, where an entry left of the diagonal's vector stands for its mirror image too."""
    cdef Py_ssize_t r, c_block, c, step = work.step, corner = first // LANES * LANES
    cdef const double* current = work.matrix + m * step
    cdef const double* previous = current + step
    cdef const double* update = work.update
    cdef double* line = work.matrix + first * step
    cdef vec v[REFLECTED_ROWS]
    cdef vec w[REFLECTED_ROWS]
    cdef vec x[REFLECTED_ROWS]
    cdef vec sums[REFLECTED_ROWS + 1]
    cdef vec entries, column, v_c, w_c, x_c
    for r in range(rows):
        v[r], w[r], x[r] = splat(previous[first + r]), splat(update[first + r]), splat(current[first + r])
        sums[r] = splat(0)
    for c_block in range(ceil_div(corner + 1, LANES)):
        c = c_block * LANES
        column, v_c, w_c = load(down + c), load(previous + c), load(update + c)
        x_c = load(current + c) if c < corner else splat(0)
        for r in range(rows):
            entries = load(line + r * step + c) - v[r] * w_c - w[r] * v_c
            store(line + r * step + c, entries)
            column = column + x[r] * entries
            sums[r] = sums[r] + x_c * entries
        store(down + c, column)
    sum_lanes_of_each(sums, rows)
    store_first(work.product + first, sums[0], rows)


cdef inline Py_ssize_t _share_start(const Reflection* plan, Py_ssize_t share) noexcept nogil:
    """Shares have equal areas."""
    return max(<Py_ssize_t>(plan.m * sqrt(<double>share / plan.shares)) // LANES * LANES, FULL_ORDER)


cdef int _reflect_share(void* argument, Py_ssize_t share) noexcept nogil:
    cdef const Reflection* plan = <Reflection*>argument
    cdef Tridiagonal work = plan.work[0]
    cdef Py_ssize_t c_block, c, m = plan.m, first = _share_start(plan, share) if share else FULL_ORDER
    cdef Py_ssize_t stop = _share_start(plan, share + 1) if share + 1 < plan.shares else m
    cdef double* down = work.product + (1 + share) * work.step
    for c_block in range(ceil_div(m, LANES)):
        c = c_block * LANES
        store(down + c, splat(0))
    if share == 0:
        _reflect_square(&work, m)
    # Up and down in turns, so that a pass starts on the rows that are still in cache.
    cdef Py_ssize_t groups = (stop - first) // REFLECTED_ROWS
    for c in range(groups):
        _reflect_short_rows(REFLECTED_ROWS, &work, m, first + (c if m % 2 else groups - 1 - c) * REFLECTED_ROWS, down)
    for c in range(first + groups * REFLECTED_ROWS, stop):
        _reflect_short_rows(1, &work, m, c, down)
    return OK


cdef inline void _reflect(Tridiagonal* work, Py_ssize_t m, const Arena* arena) noexcept nogil:
    """Leaves the product with row m in the first share's sums."""
    if m <= FULL_ORDER:
        _reflect_square(work, m)
        return
    cdef Reflection plan = Reflection(work, m, _shares_of(m))
    cdef Py_ssize_t c_block, c, share
    cdef vec total
    share_out(arena, _reflect_share, &plan, plan.shares)
    for c_block in range(ceil_div(m, LANES)):
        c = c_block * LANES
        total = masked(first_lanes(m - c if c >= FULL_ORDER else 0), load(work.product + c))
        for share in range(1, plan.shares + 1):
            total = total + load(work.product + share * work.step + c)
        store(work.product + work.step + c, total)


cdef void tridiagonalise(Tridiagonal* work, const double* matrix, double scale, const Arena* arena) noexcept nogil:
    cdef Py_ssize_t m, c_block, c, order = work.order
    cdef double* row
    cdef const double* previous
    cdef double length
    cdef vec v_m, w_m
    for m in range(order):
        row = work.matrix + m * work.step
        copy_scaled(matrix + m * order, min(max(round_up(m + 1, LANES), <Py_ssize_t>FULL_ORDER), order), scale, row)
    for c_block in range(ceil_div(order, LANES)):
        c = c_block * LANES
        store(work.update + c, splat(0))
        for m in range(2 * REFLECTIONS):
            store(work.matrix + (order + m) * work.step + c, splat(0))
    for m in range(order - 1, -1, -1):
        row = work.matrix + m * work.step
        previous = row + work.step
        v_m, w_m = splat(previous[m]), splat(work.update[m])
        for c_block in range(ceil_div(m + 1, LANES)):
            c = c_block * LANES
            store(row + c, load(row + c) - v_m * load(work.update + c) - w_m * load(previous + c))
        if m == 0:
            break
        length = _start_reflection(work, m)
        _reflect(work, m, arena)
        _finish_reflection(work, m, length)
    work.diagonal[0] = work.matrix[0]
