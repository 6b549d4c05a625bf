# From moments to the units that a solver works in, and how finely each column is known in them.

cdef enum:
    WIDEST_RANGE = 860  # as an exponent, of the standard deviations that one solve can hold; a narrower is constant
    HEADROOM = 480  # the largest exponent a standard deviation may have in solver units


cdef inline vec _norm(vec a, vec b) noexcept nogil:
    """sqrt(a * a + b * b) at any magnitude."""
    cdef vec unit = binade(larger(larger(magnitude(a), magnitude(b)), splat(1e-300))), scale = splat(1) / unit
    a, b = a * scale, b * scale
    return lane_sqrt(a * a + b * b) * unit


cdef inline void choose_units(const MomentsView* moments, Units* units) noexcept nogil:
    choose_units_about(moments, NULL, units)


cdef void choose_units_about(const MomentsView* moments, const double* offset, Units* units) noexcept nogil:
    """`offset` is NULL; or, without `units.center`, how far each mean is from a centre that was given."""
    cdef Py_ssize_t block, c, count, d = moments.d
    cdef vec spread, mean, rounding, factor
    cdef vec share = splat(sqrt(1 / moments.weight[0])), correction = splat(sqrt(moments.weight[0] / units.divisor))
    cdef vec largest = splat(0), negated_smallest = splat(-INFINITY)
    cdef mask varies
    for c in range(d):
        units.variance[c] = diagonal_entry(moments, c)
    for block in range(vectors_in(d)):
        c = block * LANES
        count = min(d - c, <Py_ssize_t>LANES)
        spread = lane_sqrt(larger(load_first(units.variance + c, count), splat(0))) * share
        spread = masked(first_lanes(count), spread / load_first(moments.scale + c, count))
        mean = load_first(moments.mean_hi + c, count)
        if offset != NULL:
            spread = _norm(spread, load_first(offset + c, count))
        elif not units.center:
            spread, mean = _norm(spread, mean), splat(0)
        mean = masked(greater(load_first(moments.rounded + c, count), splat(0)), mean)
        rounding = column_rounding(mean, spread, units.eps)
        # Standardising would blow a column's rounding up into a variance of 1. Otherwise it can be judged later.
        varies = greater(spread, rounding if units.standardize else rounding * splat(DBL_EPSILON))
        largest = larger(largest, masked(varies, spread))
        negated_smallest = select(varies, larger(negated_smallest, -spread), negated_smallest)
        store_first(units.variance + c, masked(varies, spread * correction), count)
        store_first(units.floor + c, rounding, count)
        store_first(units.level + c, column_level(mean, units.eps), count)

    # The widest column comes out near 1, or higher if the narrowest would underflow.
    cdef int top = exponent_of(lane_max(largest)), bottom = exponent_of(lane_max(negated_smallest))
    cdef vec vanishing = splat(0), negligible = splat(0)
    units.exponent = 0
    if lane_max(largest) > 0 and not units.standardize:
        units.exponent = min(max(min(top, bottom + HEADROOM), top - HEADROOM, -1022), 1022)
        vanishing = splat(vanishing_spread(lane_max(largest), units.eps))
        negligible = larger(vanishing, splat(lane_max(largest) * power_of_two(-WIDEST_RANGE)))
    for block in range(vectors_in(d)):
        c = block * LANES
        count = min(d - c, <Py_ssize_t>LANES)
        spread = load_first(units.variance + c, count)
        factor = splat(1) / larger(spread, splat(1e-308)) if units.standardize else splat(power_of_two(-units.exponent))
        factor = masked(greater(spread, negligible), factor)
        rounding = larger(load_first(units.floor + c, count), vanishing) * factor
        store_first(units.factor + c, factor, count)
        store_first(units.variance + c, (spread * factor) * (spread * factor), count)
        store_first(units.floor + c, rounding * rounding, count)
        store_first(units.level + c, load_first(units.level + c, count) * factor, count)
