# The moments of a window with gaps: each pair of columns over the rows that have both, one pair in each vector lane.
#
# They merge as in moments/merge.pxi, but every pair has its own weight and means. In memory come the weight of all the
# rows, then that of each column's cells without any decay, and then the pairs (i, j) of each i, from j's vector on.
# Cells are multiplied by `job.window.gains`, which keep their squares in range.

cdef struct Pairs:
    vec weight, aged  # the second has the square of each row's decay
    vec cross
    vec squares[2]
    vec mean_hi[2]
    vec mean_lo[2]


cdef inline Py_ssize_t _pair_vectors(Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t whole = d // LANES
    return d * vectors_in(d) - LANES * whole * (whole - 1) // 2 - d % LANES * whole


cdef inline Py_ssize_t pair_moments_size(Py_ssize_t d) noexcept nogil:
    return LANES + round_up(d, LANES) + _pair_vectors(d) * (sizeof(Pairs) // sizeof(double))


cdef inline Pairs* _pairs_in(const double* moments, Py_ssize_t d) noexcept nogil:
    return <Pairs*>(moments + LANES + round_up(d, LANES))


cdef inline void _merge_pairs(Pairs* a, const Pairs* b, vec decay) noexcept nogil:
    cdef vec gaps[2]
    cdef vec high, low, total, part, weight_a = a.weight * decay, weight = weight_a + b.weight
    cdef mask from_b = greater(b.weight, weight_a)  # moving the heavier mean loses the fewest digits
    cdef vec inverse = splat(1) / larger(weight, splat(1e-300)), step = select(from_b, -weight_a, b.weight) * inverse
    cdef vec reach = weight_a * (b.weight * inverse)
    cdef int s
    for s in range(2):
        gaps[s] = (b.mean_hi[s] - a.mean_hi[s]) + (b.mean_lo[s] - a.mean_lo[s])
        high = select(from_b, b.mean_hi[s], a.mean_hi[s])
        low = select(from_b, b.mean_lo[s], a.mean_lo[s]) + gaps[s] * step
        total = high + low
        part = total - high
        a.mean_hi[s], a.mean_lo[s] = total, (high - (total - part)) + (low - part)
        a.squares[s] = a.squares[s] * decay + (b.squares[s] + gaps[s] * reach * gaps[s])
    a.cross = a.cross * decay + (b.cross + gaps[0] * reach * gaps[1])
    a.weight, a.aged = weight, a.aged * (decay * decay) + b.aged


cdef void merge_pair_moments(double* target, const double* source, Py_ssize_t d) noexcept nogil:
    cdef Pairs* pairs = _pairs_in(target, d)
    cdef const Pairs* others = _pairs_in(source, d)
    cdef Py_ssize_t i
    if target[0] == 0:
        memcpy(target, source, pair_moments_size(d) * sizeof(double))
        return
    for i in range(LANES + d):
        target[i] += source[i]
    for i in range(_pair_vectors(d)):
        _merge_pairs(pairs + i, others + i, splat(1))


cdef bint add_pair_row(
    const StackJob* job, double* moments, Py_ssize_t row, double decay, double* cells
) noexcept nogil:
    """Age the moments and add a row. One that holds infinity is left out, and gives False. `cells` is workspace."""
    cdef const Table* table = &job.stack.item
    cdef Py_ssize_t i, v, d = table.cols
    cdef double weight = weight_at(weights_of(job, 0), row)
    cdef bint finite = True, empty = True
    for i in range(d):
        cells[i] = element(table.data + row * table.row_stride + i * table.col_stride, table.kind) * job.window.gains[i]
        finite &= fabs(cells[i]) != INFINITY
        empty &= isnan(cells[i]) != 0
    finite = finite or weight == 0
    if empty or not finite:
        weight = 0
    for i in range(d if weight > 0 else 0, round_up(d, LANES)):
        cells[i] = NAN
    if moments[0] == 0:
        memset(moments, 0, pair_moments_size(d) * sizeof(double))
    moments[0] = moments[0] * decay + weight

    cdef Pairs* pairs = _pairs_in(moments, d)
    cdef Pairs fresh
    cdef vec others
    cdef mask both
    fresh.cross = fresh.squares[0] = fresh.squares[1] = fresh.mean_lo[0] = fresh.mean_lo[1] = splat(0)
    for i in range(d):
        if not isnan(cells[i]):
            moments[LANES + i] += weight
        for v in range(i // LANES, vectors_in(d)):
            others = load(cells + v * LANES)
            both = are_finite(others + splat(cells[i]))
            fresh.weight = fresh.aged = masked(both, splat(weight))
            fresh.mean_hi[0], fresh.mean_hi[1] = masked(both, splat(cells[i])), masked(both, others)
            _merge_pairs(pairs, &fresh, splat(decay))
            pairs += 1
    return finite


cdef inline vec _pair_covariance(const StackJob* job, const Pairs* pairs, bint normalised) noexcept nogil:
    """NaN for a pair with too few rows."""
    cdef vec divisor = pairs.weight - splat(job.ddof) * pairs.aged / pairs.weight
    cdef vec cross = pairs.cross, first = pairs.squares[0], second = pairs.squares[1], norms
    if not job.center:
        cross = cross + pairs.weight * pairs.mean_hi[0] * pairs.mean_hi[1]
        first = first + pairs.weight * pairs.mean_hi[0] * pairs.mean_hi[0]
        second = second + pairs.weight * pairs.mean_hi[1] * pairs.mean_hi[1]
    if normalised:
        norms = lane_sqrt(first) * lane_sqrt(second)
        cross = masked(greater(norms, splat(0)), cross / norms)
    else:
        cross = cross / divisor
    return select(greater(divisor, pairs.weight * splat(1e-13)), cross, splat(NAN))


cdef Py_ssize_t assemble_pairs(
    const StackJob* job, const double* moments, MomentsView out, double* deviations
) noexcept nogil:
    """Fill `out` with the moments whose scatter over their weight is the pairwise covariance.

    A column with too few cells is left out: it is made constant, and its entry of the padded `deviations` is NaN. So is
    the sparser of two columns that share too few rows. Returns the number of columns that are kept.
    """
    cdef Py_ssize_t i, j, v, kept = 0, d = out.d
    cdef const double* cells = moments + LANES
    cdef const Pairs* pairs = _pairs_in(moments, d)
    cdef double lanes[LANES]
    cdef vec value
    cdef uint64_t undefined
    out.weight[0] = moments[0]
    for i in range(d, round_up(d, LANES)):
        deviations[i] = NAN
    for i in range(d):
        store(lanes, _pair_covariance(job, pairs, False))
        deviations[i] = sqrt(lanes[i % LANES]) if cells[i] >= job.window.min_periods else NAN
        out.scale[i], out.rounded[i] = job.window.gains[i], 1
        out.mean_hi[i] = (<const double*>pairs.mean_hi)[i % LANES] * job.center / out.scale[i]
        out.mean_lo[i] = (<const double*>pairs.mean_lo)[i % LANES] * job.center / out.scale[i]
        pairs += vectors_in(d) - i // LANES

    pairs = _pairs_in(moments, d)
    for i in range(d):
        for v in range(i // LANES, vectors_in(d)):
            value = _pair_covariance(job, pairs, job.standardize)
            undefined = lane_bits(~equal(value, value) & are_finite(load(deviations + v * LANES)))
            while undefined and not isnan(deviations[i]):
                j = v * LANES + lowest_bit(undefined)
                deviations[j if cells[j] <= cells[i] else i] = NAN
                undefined &= undefined - 1
            if job.standardize:
                value = value * splat(deviations[i]) * load(deviations + v * LANES)
            value = masked(equal(value, value), value * splat(moments[0]))
            store_first(out.scatter + i * d + v * LANES, value, min(d - v * LANES, <Py_ssize_t>LANES))
            pairs += 1
    for i in range(d):
        if isnan(deviations[i]):
            out.scatter[i * (d + 1)] = 0
        else:
            kept += 1
    return kept
