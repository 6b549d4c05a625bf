# Writing moments out as a covariance or correlation matrix, a square of LANES x LANES entries at a time.

cdef enum:
    SHARED_MATRIX = 256  # from this order, writing repays more cores


cdef inline vec limited_correlation(vec value) noexcept nogil:
    return select(greater(magnitude(value), splat(1 - 4 * DBL_EPSILON)), with_sign_of(splat(1), value), value)


cdef inline Py_ssize_t _matrix_tasks(Py_ssize_t d) noexcept nogil:
    return 1 if d < SHARED_MATRIX else min(d // BAND_ROWS, 16)


cdef int _write_bands(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const MatrixJob* job = <MatrixJob*>argument
    cdef const MomentsView* moments = job.moments
    cdef const Units* units = job.units
    cdef bint correlation = job.correlation
    cdef Py_ssize_t first_block, first, i_block, i, j_block, j, r, row, cols, d = moments.d
    cdef Table scatter = matrix_at(moments.scatter, d, d, False), out = matrix_at(job.out, d, d, job.single)
    cdef vec square[LANES]
    cdef vec value, factors, gains, levels, divisor = splat(units.divisor)
    cdef double factor, share = moments.weight[0] / units.divisor
    cdef const double* factor_of = units.factor
    cdef bint center = units.center, scaled = False
    for i in range(d):
        scaled |= moments.scale[i] != 1
    for first_block in range(ceil_div(d - task * BAND_ROWS, _matrix_tasks(d) * BAND_ROWS)):
        first = task * BAND_ROWS + first_block * _matrix_tasks(d) * BAND_ROWS
        for j_block in range(ceil_div(d - first, LANES)):
            j = first + j_block * LANES
            cols = min(d - j, <Py_ssize_t>LANES)
            gains = factors = splat(1) if factor_of == NULL else load_first(factor_of + j, cols)
            levels = load_first(moments.mean_hi + j, cols) * factors
            if scaled:
                gains = factors / load_first(moments.scale + j, cols)
            for i_block in range(ceil_div(min(first + BAND_ROWS, j + 1) - first, LANES)):
                i = first + i_block * LANES
                prefetch_square(&scatter, i, j + 2 * LANES)
                if job.out != scatter.data:
                    prefetch_square(&out, i, j + 2 * LANES)
                for r in range(LANES):
                    row = min(i + r, d - 1)
                    factor = 1 if factor_of == NULL else factor_of[row]
                    value = load_first(moments.scatter + row * d + j, cols) / divisor
                    value = value * splat(factor / moments.scale[row] if scaled else factor) * gains
                    if not center:
                        value = value + splat(moments.mean_hi[row] * factor) * levels * splat(share)
                    if correlation:
                        value = select(first_lanes(row - j + 1), splat(1), limited_correlation(value))
                        value = select(greater(factors, splat(0 if factor else INFINITY)), value, splat(NAN))
                    square[r] = value
                write_mirrored(square, &out, i, j)
    return OK


cdef int write_matrix(MatrixJob* job, Arena* arena) noexcept nogil:
    """Exactly symmetric. It may overwrite the scatter, and takes no workspace."""
    cdef Py_ssize_t i, d = job.moments.d
    share_out(arena, _write_bands, job, _matrix_tasks(d))
    for i in range(d):
        if element(job.out + i * (d + 1) * (4 if job.single else 8), F32 if job.single else F64) == INFINITY:
            return OVERFLOWED
    return OK
