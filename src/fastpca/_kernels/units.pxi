# From moments to the matrix a solver works on, and the rule for what counts as zero.
#
# A direction v is rounding noise when its standard deviation is under NOISE_ULPS * eps * |v * rms|, with rms
# each column's root mean square before centring (after, for integers). No threshold is absolute.

cdef enum:
    NOISE_ULPS = 3
    HEADROOM = 480  # the largest exponent a standard deviation may have in solver units


cdef inline double _norm(double a, double b) noexcept nogil:
    """sqrt(a * a + b * b), which is slower through hypot."""
    cdef double large = max(fabs(a), fabs(b)), ratio
    if 1e-140 < large < 1e140 or large == 0:
        return sqrt(a * a + b * b)
    ratio = min(fabs(a), fabs(b)) / large
    return large * sqrt(1 + ratio * ratio)


cdef void choose_units(const Moments* moments, Units* units) noexcept nogil:
    cdef Py_ssize_t c, d = moments.d
    cdef double spread, level, rms, noise = NOISE_ULPS * units.eps, smallest = INFINITY, largest = 0
    cdef double share = 1 / moments.weight[0], correction = sqrt(moments.weight[0] / units.divisor)
    for c in range(d):
        spread = sqrt(max(diagonal_entry(moments, c), 0.0)) * sqrt(share) / moments.scale[c]
        level = _norm(spread, moments.anchor[c])
        if not units.center:
            spread = level
        rms = level if moments.rounded[c] else spread
        if spread <= noise * rms:
            spread = 0
        else:
            smallest, largest = min(smallest, spread), max(largest, spread)
        units.variance[c] = spread * correction
        units.floor[c] = noise * rms

    # The widest column comes out near 1, or higher if the narrowest would underflow.
    units.exponent = 0
    if largest > 0 and not units.standardize:
        units.exponent = max(
            min(exponent_of(largest), exponent_of(smallest) + HEADROOM), exponent_of(largest) - HEADROOM, -1022
        )
        units.exponent = min(units.exponent, 1022)
    cdef double factor, common = power_of_two(-units.exponent)
    for c in range(d):
        spread = units.variance[c]
        factor = 0 if spread == 0 else min(1 / spread, 1e308) if units.standardize else common
        units.factor[c] = factor
        units.variance[c] = (spread * factor) * (spread * factor)
        units.floor[c] = (units.floor[c] * factor) * (units.floor[c] * factor)


cdef double noise_variance(const double* axis, const Units* units, Py_ssize_t d, double products) noexcept nogil:
    """The variance along `axis` that the data's rounding explains, plus `products` of the columns' variances."""
    cdef Py_ssize_t c, whole = d // LANES * LANES
    cdef vec sums = splat(0), entries
    for c from 0 <= c < whole by LANES:
        entries = load(axis + c)
        sums = sums + entries * entries * (load(units.floor + c) + load(units.variance + c) * splat(products))
    cdef double total = lane_sum(sums)
    for c in range(whole, d):
        total += axis[c] * axis[c] * (units.floor[c] + units.variance[c] * products)
    return total


cdef inline vec limited_correlation(vec value) noexcept nogil:
    return choose(greater(magnitude(value), splat(1 - 4 * DBL_EPSILON)), with_sign_of(splat(1), value), value)


cdef inline void _mirror(char* out, Py_ssize_t d, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t first, i, j
    for first in range(0, d, 16):
        for i in range(first + 1, d):
            for j in range(first, min(first + 16, i)):
                memcpy(out + (i * d + j) * size, out + (j * d + i) * size, size)


cdef inline void _write_rows(const Moments* moments, const Units* units, char* out, bint single) noexcept nogil:
    """The usual case, in which the scale and the factor may simply be multiplied."""
    cdef Py_ssize_t i, j, d = moments.d
    cdef const double* row
    cdef const double* factor = units.factor
    cdef double share = 1 / units.divisor
    for i in range(d):
        row = moments.scatter + i * d
        if factor == NULL:
            for j in range(i, d):
                put(out, i * d + j, row[j] / units.divisor, single)
        else:
            for j in range(i, d):
                put(out, i * d + j, row[j] * share * factor[j] * factor[i], single)


cdef int write_matrix(
    const Moments* moments, const Units* units, bint correlation, char* out, bint single
) noexcept nogil:
    """The covariance of the columns times `units.factor` (NULL for 1), exactly symmetric."""
    cdef Py_ssize_t i, j, d = moments.d
    cdef bint plain = units.center and not correlation
    cdef double value, left, right, share = moments.weight[0] / units.divisor
    for i in range(d):
        plain = plain and moments.scale[i] == 1
    if plain and single:
        _write_rows(moments, units, out, True)
    elif plain:
        _write_rows(moments, units, out, False)
    else:
        for i in range(d):
            left = 1 if units.factor == NULL else units.factor[i]
            for j in range(i, d):
                right = 1 if units.factor == NULL else units.factor[j]
                value = moments.scatter[i * d + j] / units.divisor * (left / moments.scale[i])
                value *= right / moments.scale[j]
                if not units.center:
                    value += (moments.anchor[i] * left) * (moments.anchor[j] * right) * share
                if correlation:
                    value = 1 if i == j else first_lane(limited_correlation(splat(value)))
                    value = NAN if left == 0 or right == 0 else value
                put(out, i * d + j, value, single)
    if single:
        _mirror(out, d, 4)
    else:
        _mirror(out, d, 8)
    for i in range(d):
        if element(out + i * (d + 1) * (4 if single else 8), F32 if single else F64) == INFINITY:
            return OVERFLOWED
    return OK
