# Merging the moments of two sets of rows (Chan, Golub and LeVeque, 1979):
#
#     scatter = scatter_a + scatter_b + (w_a * w_b / w) * gap @ gap.T,    gap = mean_b - mean_a
#
# Means are held in two parts, so the gap keeps its digits at any offset.
#
# Every merge rounds the target's entries, and in a long chain of merges that adds up. There the new terms go to a
# small compensation, and folding it in keeps the rounding error as the next compensation (Kahan, 1965).
#
# In triangular form, the source's factor and the gap are added to the target's factor as rows.

cdef inline double diagonal_entry(const MomentsView* moments, Py_ssize_t c) noexcept nogil:
    return moments.scatter[c if moments.diagonal else c * (moments.d + 1)]


cdef inline void copy_moments(const MomentsView* target, const MomentsView* source) noexcept nogil:
    cdef Py_ssize_t d = source.d
    cdef Py_ssize_t size = moments_size(d, source.diagonal) if source.triangle == NULL else triangular_size(d)
    memcpy(target.weight, source.weight, size * sizeof(double))


cdef inline int _spread_exponent(double squares, double scale) noexcept nogil:
    return exponent_of(squares) // 2 - exponent_of(scale) if squares > 0 else -4096


cdef inline double _target_squares(const MergeJob* job, Py_ssize_t c) noexcept nogil:
    cdef Py_ssize_t place = c if job.target.diagonal else c * (job.target.d + 1)
    return job.target.scatter[place] + (0 if job.compensation == NULL else job.compensation[1 + place])


cdef double _merged_scale(const MergeJob* job, Py_ssize_t c, double gap, double reach) noexcept nogil:
    cdef int exponent = max(
        _spread_exponent(_target_squares(job, c) * job.decay, job.target.scale[c]),
        _spread_exponent(diagonal_entry(&job.source, c), job.source.scale[c]),
        exponent_of(gap) + exponent_of(reach) if gap != 0 else -4096,
    )
    return 1 if exponent == -4096 or SMALLEST_SAFE < exponent < LARGEST_SAFE else power_of_two(-exponent)


cdef void _prepare_compensation(const MergeJob* job, const double* rescaling, bint plain) noexcept nogil:
    """Rescale the target's scatter, which is exact. Its decay would round, so that goes to the compensation."""
    cdef Py_ssize_t i, j, d = job.target.d, step = 0 if job.target.diagonal else d
    cdef double share = job.loss / job.decay
    cdef double* row
    cdef double* carried
    for i in range(d):
        row, carried = job.target.scatter + i * step, job.compensation + 1 + i * step
        for j in range(i, d if step else i + 1):
            carried[j] -= row[j] * share
            if not plain:
                row[j] = row[j] * rescaling[i] * rescaling[j]


cdef void fold_compensation(const MomentsView* moments, double* compensation) noexcept nogil:
    cdef Py_ssize_t i, j, d = moments.d, step = 0 if moments.diagonal else d
    cdef double* row
    cdef double* carried
    for i in range(d):
        row, carried = moments.scatter + i * step, compensation + 1 + i * step
        for j in range(i, d if step else i + 1):
            two_sum(row[j], carried[j], &row[j], &carried[j])


cdef void _merge_triangles(
    QR* qr, const MergeJob* job, const double* from_a, const double* source, const double* from_b, const double* gaps
) noexcept nogil:
    """`source` is NULL if it has no rows."""
    cdef Py_ssize_t i, j, d = qr.d
    cdef double fading = sqrt(job.decay), loss = job.loss / (1 + fading), entry, rest
    for i in range(d):
        for j in range(i, d):
            entry = qr.triangle[i * d + j] * from_a[j]
            if qr.compensation == NULL:
                qr.triangle[i * d + j] = entry * fading
            else:
                rest = qr.compensation[i * d + j] * from_a[j] * fading - entry * loss
                two_sum(entry, rest, qr.triangle + i * d + j, qr.compensation + i * d + j)
    if source == NULL:
        return
    queue_row(qr, gaps, NULL)
    for i in range(d):
        queue_row(qr, source + i * d, from_b)
    if qr.count:
        reflect_rows(qr)


cdef int merge(MergeJob* job, Arena* arena) noexcept nogil:
    """Add the source's rows to the target. On failure the target is unchanged."""
    cdef MomentsView a = job.target, b = job.source
    cdef Py_ssize_t i, j, d = a.d
    cdef double* gaps = take_doubles(arena, d)
    cdef double* from_a = take_doubles(arena, d)
    cdef double* from_b = take_doubles(arena, d)
    cdef QR qr
    if a.triangle != NULL:
        qr = take_qr(arena, &a, NULL if job.compensation == NULL else job.compensation + 1 + d)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef double weight_a = a.weight[0] * job.decay, weight_b = b.weight[0], weight = weight_a + weight_b
    if weight_a == 0:
        copy_moments(&a, &b)
        if job.compensation != NULL:
            memset(job.compensation, 0, compensation_size(&a) * sizeof(double))
        return OK
    if weight_b == 0:
        b = a  # only the decay is left to apply; b's other fields are not set
    cdef double flaw = weight * 0
    for i in range(d):
        gaps[i] = (b.mean_hi[i] - a.mean_hi[i]) + (b.mean_lo[i] - a.mean_lo[i])
        flaw += gaps[i] * 0
    if flaw != 0:
        return OVERFLOWED

    # Moving the heavier mean loses the fewest digits.
    cdef MomentsView base = a if weight_a >= weight_b else b
    cdef double share = (weight_b if weight_a >= weight_b else -weight_a) / weight
    cdef double reach = sqrt(weight_a * (weight_b / weight)), fading = sqrt(job.decay), scale, squares
    cdef double smallest = power_of_two(2 * SMALLEST_SAFE), largest = power_of_two(2 * LARGEST_SAFE)
    cdef bint plain = True
    for i in range(d):
        two_sum(base.mean_hi[i], base.mean_lo[i] + gaps[i] * share, &a.mean_hi[i], &a.mean_lo[i])
        a.rounded[i] = max(a.rounded[i], b.rounded[i])
        squares = _target_squares(job, i) * job.decay + diagonal_entry(&b, i) + (gaps[i] * reach) * (gaps[i] * reach)
        scale = from_a[i] = from_b[i] = 1
        if a.scale[i] != 1 or b.scale[i] != 1 or not smallest < squares < largest:
            job.source = b
            scale = _merged_scale(job, i, gaps[i], reach)
            from_a[i] = scale / a.scale[i] if _target_squares(job, i) > 0 else 1
            from_b[i] = scale / b.scale[i] if diagonal_entry(&b, i) > 0 else 1
            plain = plain and from_a[i] == 1 and from_b[i] == 1
            a.scale[i] = scale
        gaps[i] = gaps[i] * scale * reach
    cdef double* sums = a.scatter
    if job.compensation == NULL:
        a.weight[0] = weight
    else:
        weight = job.compensation[0] * job.decay + (weight_b - a.weight[0] * job.loss)
        two_sum(a.weight[0], weight, a.weight, job.compensation)
        sums = job.compensation + 1
        if job.loss != 0 or not plain:
            _prepare_compensation(job, from_a, plain)

    cdef Py_ssize_t step = 0 if a.diagonal else d
    cdef double decay = job.decay, gap, kept = 1 if weight_b > 0 else 0
    cdef double* row
    cdef const double* other
    for i in range(d):
        row, other, gap = sums + i * step, b.scatter + i * step, gaps[i]
        if plain and not a.diagonal and kept:
            # Whole vectors from the row's end; those that spill below the diagonal do no harm. The gap's term goes in
            # first: it differs each time, so the batches of data with few distinct values do not all round alike.
            j = d
            while j > i and j >= LANES:
                j -= LANES
                store(row + j, load(row + j) * splat(decay) + (load(other + j) + load(gaps + j) * splat(gap)))
            for j in range(i, j):
                row[j] = row[j] * decay + (other[j] + gaps[j] * gap)
        else:
            for j in range(i, i + 1 if a.diagonal else d):
                row[j] = (
                    row[j] * (from_a[i] * fading) * (from_a[j] * fading)
                    + (kept * other[j] * from_b[i] * from_b[j] + gaps[j] * gap)
                )
    if job.compensation != NULL and job.fold:
        fold_compensation(&a, job.compensation)
    # This comes last because the reflections tell noise from data by the merged diagonal.
    if a.triangle != NULL:
        _merge_triangles(&qr, job, from_a, b.triangle if weight_b > 0 else NULL, from_b, gaps)
    return OK
