# The moments of some rows in triangular form: one pass for the means and variances, and one for the factor.

cdef int triangular_moments(ScatterJob* job, Arena* arena) noexcept nogil:
    """`job.moments` is diagonal and has a triangle. `job.left` and `job.right` are all the columns."""
    cdef MomentsView moments = job.moments
    cdef Py_ssize_t r, c, d = moments.d
    cdef double* compensation = take_doubles(arena, d * d) if job.rows.count > 4 * QR_ROWS else NULL
    cdef QR qr = take_qr(arena, &moments, compensation)
    cdef ShiftScale shift_scale = take_shift_scale(arena, d)
    cdef double* roots = take_reals(arena, QR_ROWS)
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

    cdef Centering centering = Centering(moments.mean_hi, moments.mean_lo, moments.scale)
    cdef Span rows = first_block(job.rows, QR_ROWS)
    fill_shift_scale(shift_scale, &job.table, &centering, job.left)
    while rows.count:
        pack(&job.table, rows, job.left, shift_scale, plain_panel(qr.rows, qr.step, False))
        if job.weights.data != NULL:
            _load_weights(job.weights, rows, roots)
            for r in range(rows.count):
                for c in range(r * qr.step, r * qr.step + d):
                    qr.rows[c] = qr.rows[c] * roots[r] if roots[r] > 0 else 0  # A row of no weight may hold NaN.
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
