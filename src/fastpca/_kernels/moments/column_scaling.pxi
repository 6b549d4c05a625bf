# From moments to the matrix a solver works on, and how finely each column is known.
#
# A direction v is rounding noise when its standard deviation is under NOISE_ULPS * eps * |v * rms|, with rms
# each column's root mean square before centring (after, for integers). No threshold is absolute.

cdef enum:
    NOISE_ULPS = 3
    WIDEST_RANGE = 860  # as an exponent, of the standard deviations that one solve can hold; a narrower is constant
    HEADROOM = 480  # the largest exponent a standard deviation may have in solver units


cdef inline vec _norm(vec a, vec b) noexcept nogil:
    """sqrt(a * a + b * b) at any magnitude."""
    cdef vec unit = binade(larger(larger(magnitude(a), magnitude(b)), splat(1e-300))), scale = splat(1) / unit
    a, b = a * scale, b * scale
    return lane_sqrt(a * a + b * b) * unit


cdef void choose_units(const MomentsView* moments, Units* units) noexcept nogil:
    cdef Py_ssize_t c_block, c, count, d = moments.d
    cdef vec spread, level, rms, factor, noise = splat(NOISE_ULPS * units.eps)
    cdef vec share = splat(sqrt(1 / moments.weight[0])), correction = splat(sqrt(moments.weight[0] / units.divisor))
    cdef vec largest = splat(0), negated_smallest = splat(-INFINITY)
    cdef mask varies
    for c in range(d):
        units.variance[c] = diagonal_entry(moments, c)
    for c_block in range(ceil_div(d, LANES)):
        c = c_block * LANES
        count = min(d - c, <Py_ssize_t>LANES)
        spread = lane_sqrt(larger(load_first(units.variance + c, count), splat(0))) * share
        spread = masked(first_lanes(count), spread / load_first(moments.scale + c, count))
        level = _norm(spread, load_first(moments.mean_hi + c, count))
        if not units.center:
            spread = level
        rms = select(greater(load_first(moments.rounded + c, count), splat(0)), level, spread)
        varies = greater(spread, noise * rms)
        largest = larger(largest, masked(varies, spread))
        negated_smallest = select(varies, larger(negated_smallest, -spread), negated_smallest)
        store_first(units.variance + c, masked(varies, spread * correction), count)
        store_first(units.floor + c, noise * rms, count)

    # The widest column comes out near 1, or higher if the narrowest would underflow.
    cdef int top = exponent_of(lane_max(largest)), bottom = exponent_of(lane_max(negated_smallest))
    cdef vec negligible = splat(0 if units.standardize else lane_max(largest) * power_of_two(-WIDEST_RANGE))
    units.exponent = 0
    if lane_max(largest) > 0 and not units.standardize:
        units.exponent = min(max(min(top, bottom + HEADROOM), top - HEADROOM, -1022), 1022)
    for c_block in range(ceil_div(d, LANES)):
        c = c_block * LANES
        count = min(d - c, <Py_ssize_t>LANES)
        spread, level = load_first(units.variance + c, count), load_first(units.floor + c, count)
        factor = splat(1) / larger(spread, splat(1e-308)) if units.standardize else splat(power_of_two(-units.exponent))
        factor = masked(greater(spread, negligible), factor)
        store_first(units.factor + c, factor, count)
        store_first(units.variance + c, (spread * factor) * (spread * factor), count)
        store_first(units.floor + c, (level * factor) * (level * factor), count)
