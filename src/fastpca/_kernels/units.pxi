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
