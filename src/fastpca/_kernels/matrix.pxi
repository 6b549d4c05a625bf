# Writing moments out as a covariance or correlation matrix, a square of LANES x LANES entries at a time.

cdef inline vec limited_correlation(vec value) noexcept nogil:
    return choose(greater(magnitude(value), splat(1 - 4 * DBL_EPSILON)), with_sign_of(splat(1), value), value)


cdef inline void _write_square(
    const vec* square, char* out, Py_ssize_t d, Py_ssize_t i, Py_ssize_t j, bint single
) noexcept nogil:
    cdef Py_ssize_t r, c, cols = min(d - j, <Py_ssize_t>LANES)
    cdef vec row
    for r in range(LANES):
        row = square[r]
        if i + r >= d:
            break
        if not single:
            store_first(<double*>out + (i + r) * d + j, row, cols)
        elif cols == LANES:
            store_f32(<float*>out + (i + r) * d + j, row)
        else:
            for c in range(cols):
                put(out, (i + r) * d + j + c, (<double*>&row)[c], True)


cdef inline void _write_mirrored(
    vec* square, char* out, Py_ssize_t d, Py_ssize_t i, Py_ssize_t j, bint single
) noexcept nogil:
    cdef vec mirror[LANES]
    cdef Py_ssize_t r
    for r in range(LANES):
        mirror[r] = square[r]
    transpose_square(mirror)
    if i == j:
        for r in range(LANES):
            mirror[r] = choose(first_lanes(r), mirror[r], square[r])
    else:
        _write_square(square, out, d, i, j, single)
    _write_square(mirror, out, d, j, i, single)


cdef int write_matrix(
    const Moments* moments, const Units* units, bint correlation, char* out, bint single
) noexcept nogil:
    """The covariance of the columns times `units.factor` (NULL for 1), exactly symmetric."""
    cdef Py_ssize_t first, i, j, r, row, cols, d = moments.d
    cdef vec square[LANES]
    cdef vec value, factors, gains, levels, divisor = splat(units.divisor)
    cdef double factor, share = moments.weight[0] / units.divisor
    cdef const double* factor_of = units.factor
    cdef bint center = units.center, scaled = False
    for i in range(d):
        scaled |= moments.scale[i] != 1
    # Bands of rows, so that the mirror images are written in runs of several cache lines.
    for first from 0 <= first < d by 4 * LANES:
        for j from first <= j < d by LANES:
            cols = min(d - j, <Py_ssize_t>LANES)
            gains = factors = splat(1) if factor_of == NULL else load_first(factor_of + j, cols)
            levels = load_first(moments.anchor + j, cols) * factors
            if scaled:
                gains = factors / load_first(moments.scale + j, cols)
            for i from first <= i < min(first + 4 * LANES, j + 1) by LANES:
                for r in range(LANES):
                    row = min(i + r, d - 1)
                    factor = 1 if factor_of == NULL else factor_of[row]
                    value = load_first(moments.scatter + row * d + j, cols) / divisor
                    value = value * splat(factor / moments.scale[row] if scaled else factor) * gains
                    if not center:
                        value = value + splat(moments.anchor[row] * factor) * levels * splat(share)
                    if correlation:
                        value = choose(first_lanes(row - j + 1), splat(1), limited_correlation(value))
                        value = choose(greater(factors, splat(0 if factor else INFINITY)), value, splat(NAN))
                    square[r] = value
                _write_mirrored(square, out, d, i, j, single)
    for i in range(d):
        if element(out + i * (d + 1) * (4 if single else 8), F32 if single else F64) == INFINITY:
            return OVERFLOWED
    return OK
