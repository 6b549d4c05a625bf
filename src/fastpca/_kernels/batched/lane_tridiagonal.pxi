# The tridiagonal solver with one matrix in each lane; every number in its `Tridiagonal` is a vector.
#
# All lanes sweep the same rows. Where a lane's matrix has split, it gets the identity and no shift, exactly.

cdef enum:
    SIDE_BY_SIDE = 2  # groups swept together, so that one's root overlaps the other's


cdef void take_lane_tridiagonal(Tridiagonal* work, Arena* arena, Py_ssize_t order) noexcept nogil:
    work.order = work.step = order
    work.matrix = take_doubles(arena, (order + 1) * order * LANES)
    work.tau = take_doubles(arena, order * LANES)
    work.diagonal = take_doubles(arena, order * LANES)
    work.off_diagonal = take_doubles(arena, order * LANES)
    work.product = take_doubles(arena, order * LANES)
    work.update = take_doubles(arena, order * LANES)


cdef inline vec _make_lane_reflector(Tridiagonal* work, vec* row, Py_ssize_t m) noexcept nogil:
    cdef vec rest = splat(0), last = row[m - 1]
    cdef Py_ssize_t c
    for c in range(m - 1):
        rest = rest + row[c] * row[c]
    cdef mask reflects = greater(rest, splat(1e-100))
    cdef vec length = with_sign_of(lane_sqrt(rest + last * last), last)
    (<vec*>work.off_diagonal)[m - 1] = select(reflects, -length, last)
    row[m - 1] = last + length
    return masked(reflects, splat(1) / (length * row[m - 1]))


cdef inline void _reflect_rows(int count, Tridiagonal* work, const vec* reflector, Py_ssize_t first) noexcept nogil:
    """Apply the reflection before this one to `count` rows of the lower triangle, and multiply by this reflector."""
    cdef Py_ssize_t r, j, order = work.order
    cdef const vec* previous = reflector + order
    cdef const vec* update = <vec*>work.update
    cdef vec* product = <vec*>work.product
    cdef vec* line = <vec*>work.matrix + first * order
    cdef vec v[2]
    cdef vec w[2]
    cdef vec x[2]
    cdef vec sums[2]
    cdef vec entry, across, v_j, w_j, x_j
    for r in range(count):
        v[r], w[r], x[r], sums[r] = previous[first + r], update[first + r], reflector[first + r], splat(0)
    for j in range(first):
        across, v_j, w_j, x_j = product[j], previous[j], update[j], reflector[j]
        for r in range(count):
            entry = line[r * order + j] - v[r] * w_j - w[r] * v_j
            line[r * order + j] = entry
            across = across + entry * x[r]
            sums[r] = sums[r] + entry * x_j
        product[j] = across
    for r in range(count):
        for j in range(r + 1):
            entry = line[r * order + first + j] - v[r] * w[j] - w[r] * v[j]
            line[r * order + first + j] = entry
            sums[r] = sums[r] + entry * x[j]
            if j < r:
                sums[j] = sums[j] + entry * x[r]
    for r in range(count):
        product[first + r] = sums[r]


cdef void tridiagonalise_lanes(Tridiagonal* work, const vec* upper) noexcept nogil:
    """`upper` is one group of a batch's matrices."""
    cdef Py_ssize_t i, m, order = work.order
    cdef vec* matrix = <vec*>work.matrix
    cdef vec* update = <vec*>work.update
    cdef vec* product = <vec*>work.product
    cdef vec* row
    cdef vec gain, along, v_m, w_m
    for i in range(order):
        matrix[order * order + i] = update[i] = splat(0)
        for m in range(i, order):
            matrix[m * order + i] = upper[(i * order + m) * GROUPS]
    for m in range(order - 1, -1, -1):
        row = matrix + m * order
        v_m, w_m = row[order + m], update[m]
        for i in range(m + 1):
            row[i] = row[i] - v_m * update[i] - w_m * row[order + i]
        (<vec*>work.diagonal)[m], row[m] = row[m], splat(0)
        if m == 0:
            (<vec*>work.tau)[0] = splat(0)
            break
        (<vec*>work.tau)[m] = gain = _make_lane_reflector(work, row, m)
        if m % 2:
            _reflect_rows(1, work, row, 0)
        for i in range(m % 2, m, 2):
            _reflect_rows(2, work, row, i)
        along = splat(0)
        for i in range(m):
            along = along + product[i] * row[i]
        along = splat(0.5) * gain * gain * along
        for i in range(m):
            update[i] = gain * product[i] - along * row[i]


# The state of one group's sweep. `last` is each lane's last row that has not converged, or 0.
cdef struct Sweep:
    vec* diagonal
    vec* off_diagonal
    vec* rotations
    vec last, shift, pivot, corner, cosine, sine


cdef inline void _start_sweep(Sweep* sweep, Py_ssize_t rows) noexcept nogil:
    """Drop what is negligible, and choose Wilkinson's shift."""
    cdef vec above = splat(0), below = splat(0), off = splat(0), last = splat(0), row = splat(0)
    cdef mask coupled
    cdef Py_ssize_t i
    for i in range(rows):
        row = row + splat(1)
        coupled = greater(magnitude(sweep.off_diagonal[i]), splat(0.5 * DBL_EPSILON))
        above, below = select(coupled, sweep.diagonal[i], above), select(coupled, sweep.diagonal[i + 1], below)
        off, last = select(coupled, sweep.off_diagonal[i], off), select(coupled, row, last)
    cdef vec half = splat(0.5) * (above - below)
    cdef vec shift = below - off * off / (half + with_sign_of(lane_sqrt(half * half + off * off), half))
    sweep.last, sweep.shift = last, masked(greater(last, splat(0)), shift)
    sweep.pivot = sweep.corner = sweep.diagonal[0] - sweep.shift
    sweep.cosine, sweep.sine = splat(1), splat(0)


cdef inline void _sweep_row(Sweep* sweep, Py_ssize_t i, vec row) noexcept nogil:
    """As a step of `_sweep`, but a negligible entry ends one block and starts the next."""
    cdef vec off = sweep.off_diagonal[i], pivot = sweep.pivot, below = sweep.diagonal[i + 1], shift = sweep.shift
    cdef mask coupled = greater(magnitude(off), splat(0.5 * DBL_EPSILON))
    sweep.shift = masked(greater(sweep.last, row), shift)
    cdef vec shifted = below - sweep.shift, squares = pivot * pivot + off * off
    cdef vec numerator = pivot * shifted - sweep.cosine * (off * off)
    cdef vec length = lane_sqrt(squares), inverse = length * (splat(1) / squares)
    if i:
        sweep.off_diagonal[i - 1] = sweep.sine * select(coupled, length, pivot)
    sweep.rotations[0] = sweep.cosine = select(coupled, pivot * inverse, splat(1))
    sweep.rotations[1] = sweep.sine = masked(coupled, off * inverse)
    sweep.rotations += 2
    sweep.pivot = select(coupled, numerator * inverse, shifted)
    cdef vec following = sweep.cosine * sweep.pivot
    sweep.diagonal[i] = sweep.corner + select(coupled, below - following, shift)
    sweep.corner = following


cdef void diagonalise_lanes(Tridiagonal* work, Sweeps* records, bint record, vec* fallback) noexcept nogil:
    """SIDE_BY_SIDE groups. Leaves `rotations` past the last recorded, and adds unconverged lanes to `fallback`."""
    cdef Sweep sweeps[SIDE_BY_SIDE]
    cdef Py_ssize_t g, i, count = 0, rows = work.order - 1
    cdef vec last, row
    for g in range(SIDE_BY_SIDE):
        sweeps[g].diagonal, sweeps[g].off_diagonal = <vec*>work[g].diagonal, <vec*>work[g].off_diagonal
        sweeps[g].rotations = <vec*>records[g].rotations
    while True:
        last = row = splat(0)
        for g in range(SIDE_BY_SIDE):
            _start_sweep(&sweeps[g], rows)
            last = larger(last, sweeps[g].last)
        rows = <Py_ssize_t>lane_max(last)
        if rows == 0 or count == SWEEPS_PER_VALUE * work.order:
            break
        for i in range(rows):
            for g in range(SIDE_BY_SIDE):
                _sweep_row(&sweeps[g], i, row)
            row = row + splat(1)
        for g in range(SIDE_BY_SIDE):
            sweeps[g].off_diagonal[rows - 1] = sweeps[g].sine * sweeps[g].pivot
            sweeps[g].diagonal[rows] = sweeps[g].corner + sweeps[g].shift
            records[g].blocks[count] = span(0, rows)
            if not record:
                sweeps[g].rotations = <vec*>records[g].rotations
        count += 1
    for g in range(SIDE_BY_SIDE):
        records[g].count, records[g].rotations = count, <double*>sweeps[g].rotations
        fallback[g] = fallback[g] + sweeps[g].last


cdef inline void _write_lane_axes(
    int width, const Tridiagonal* work, const Sweeps* sweeps, const vec* ranks, Py_ssize_t first, vec* axes
) noexcept nogil:
    cdef vec rows[LANE_ORDER * VECTOR_GROUP]
    cdef Py_ssize_t i, j, order = work.order
    for i in range(order):
        for j in range(width):
            rows[i * width + j] = flag(has_rank(ranks[i], first + j))
    rotate_back(width, True, sweeps, span(0, order), rows)
    reflect_back(width, True, Reflectors(order, order, work.matrix, work.tau, NULL), rows)
    for j in range(width):
        for i in range(order):
            axes[((first + j) * order + i) * GROUPS] = rows[i * width + j]


cdef void write_lane_axes(
    const Tridiagonal* work, const Sweeps* sweeps, const vec* ranks, Py_ssize_t count, vec* axes
) noexcept nogil:
    """The eigenvectors of the first `count` ranks, to one group of a batch."""
    cdef Py_ssize_t first_block, first
    for first_block in range(ceil_div(count, VECTOR_GROUP)):
        first = first_block * VECTOR_GROUP
        if count - first == 1:
            _write_lane_axes(1, work, sweeps, ranks, first, axes)
        elif count - first == 2:
            _write_lane_axes(2, work, sweeps, ranks, first, axes)
        elif count - first == 3:
            _write_lane_axes(3, work, sweeps, ranks, first, axes)
        else:
            _write_lane_axes(VECTOR_GROUP, work, sweeps, ranks, first, axes)
