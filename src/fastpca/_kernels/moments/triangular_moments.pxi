# The moments of some rows in triangular form: two passes for the means and variances, and one for the factor.

cdef void _pack_weighted(
    const ScatterJob* job, Span rows, ShiftScale shift_scale, double* roots, QR* qr
) noexcept nogil:
    """Each centred row is multiplied by the root of its weight, which is left in `roots`."""
    cdef Py_ssize_t r, c
    pack(&job.table, rows, job.left, shift_scale, plain_panel(qr.rows, qr.step, False))
    if job.weights.data == NULL:
        for r in range(rows.count):
            roots[r] = 1
        return
    _load_weights(job.weights, rows, roots)
    for r in range(rows.count):
        for c in range(r * qr.step, (r + 1) * qr.step):
            qr.rows[c] = qr.rows[c] * roots[r] if roots[r] > 0 else 0  # A row of no weight may hold NaN.


cdef void _correct_mean(const ScatterJob* job, ShiftScale shift_scale, double* roots, QR* qr, vec* sums) noexcept nogil:
    """A plain sum of sorted rows errs by several ulps of their spread, which would show as a variance.

    So the centred rows are summed again, with compensation. `shift_scale` is left set to the better mean.
    """
    cdef MomentsView moments = job.moments
    cdef Centering centering = Centering(moments.mean_hi, moments.mean_lo, moments.scale)
    cdef Py_ssize_t r, v, c, vectors = qr.step // LANES
    cdef Span rows = first_block(job.rows, QR_ROWS)
    cdef vec term, total, part
    memset(sums, 0, 2 * qr.step * sizeof(double))
    fill_shift_scale(shift_scale, &job.table, &centering, job.left)
    while rows.count:
        _pack_weighted(job, rows, shift_scale, roots, qr)
        for r in range(rows.count):
            for v in range(vectors):
                term = load(qr.rows + r * qr.step + v * LANES) * splat(roots[r] / moments.weight[0])
                total = sums[v] + term
                part = total - sums[v]
                sums[vectors + v] = sums[vectors + v] + ((sums[v] - (total - part)) + (term - part))
                sums[v] = total
        rows = next_block(job.rows, rows)
    for c in range(moments.d):
        moments.mean_lo[c] += ((<double*>sums)[c] + (<double*>sums)[qr.step + c]) / moments.scale[c]
        two_sum(moments.mean_hi[c], moments.mean_lo[c], moments.mean_hi + c, moments.mean_lo + c)
    fill_shift_scale(shift_scale, &job.table, &centering, job.left)


cdef int triangular_moments(ScatterJob* job, Arena* arena) noexcept nogil:
    """`job.moments` is diagonal and has a triangle. `job.left` and `job.right` are all the columns."""
    cdef MomentsView moments = job.moments
    cdef Py_ssize_t d = moments.d
    cdef double* compensation = take_doubles(arena, d * d) if job.rows.count > 4 * QR_ROWS else NULL
    cdef QR qr = take_qr(arena, &moments, compensation)
    cdef ShiftScale shift_scale = take_shift_scale(arena, d)
    cdef double* roots = take_reals(arena, QR_ROWS)
    cdef vec* sums = <vec*>take_doubles(arena, 2 * qr.step)
    job.moments.triangle = NULL
    cdef int status = long_scatter(job, arena)
    job.moments.triangle = moments.triangle
    if status != OK:
        return status
    memset(qr.triangle, 0, d * d * sizeof(double))
    if qr.compensation != NULL:
        memset(qr.compensation, 0, d * d * sizeof(double))
    if moments.weight[0] == 0 or job.rows.count == 1:
        return OK

    _correct_mean(job, shift_scale, roots, &qr, sums)
    cdef Span rows = first_block(job.rows, QR_ROWS)
    while rows.count:
        _pack_weighted(job, rows, shift_scale, roots, &qr)
        qr.count, qr.first = rows.count, 0
        reflect_rows(&qr)
        rows = next_block(job.rows, rows)
    return OK


cdef void write_factor(const MomentsView* moments, const Units* units, double* rows) noexcept nogil:
    """The d x d rows whose rows.T @ rows is the covariance about the mean, in solver units."""
    cdef Py_ssize_t i, c, d = moments.d
    cdef double share = 1 / sqrt(units.divisor)
    for i in range(d):
        for c in range(d):
            rows[i * d + c] = moments.triangle[i * d + c] * share * (units.factor[c] / moments.scale[c])
