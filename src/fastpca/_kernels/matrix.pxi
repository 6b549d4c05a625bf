# Writing moments out as a covariance or correlation matrix, a square of LANES x LANES entries at a time.

cdef inline vec limited_correlation(vec value) noexcept nogil:
    return choose(greater(magnitude(value), splat(1 - 4 * DBL_EPSILON)), with_sign_of(splat(1), value), value)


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
    for first from 0 <= first < d by BAND_ROWS:
        for j from first <= j < d by LANES:
            cols = min(d - j, <Py_ssize_t>LANES)
            gains = factors = splat(1) if factor_of == NULL else load_first(factor_of + j, cols)
            levels = load_first(moments.anchor + j, cols) * factors
            if scaled:
                gains = factors / load_first(moments.scale + j, cols)
            for i from first <= i < min(first + BAND_ROWS, j + 1) by LANES:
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
                write_mirrored(square, out, d, i, j, single)
    for i in range(d):
        if element(out + i * (d + 1) * (4 if single else 8), F32 if single else F64) == INFINITY:
            return OVERFLOWED
    return OK
