# The verdicts on one model's variances.
#
# A variance is resolved if product_error * width + solver_error is within the tolerance of it. It is zero if it is the
# noise of our own arithmetic, or if it and every smaller one are under the floors that the input's rounding sets.

cdef struct Axis:
    double width, floor
    double error  # of the variance along it
    double reach  # (sum of |v| * column deviations)**2, which bounds errors that all add up


cdef inline vec _axis_entries(const Spectrum* spectrum, Py_ssize_t i, Py_ssize_t c) noexcept nogil:
    cdef double widened[LANES]
    cdef Py_ssize_t lane, count = min(spectrum.d - c, <Py_ssize_t>LANES)
    if not spectrum.single:
        return load_first(<const double*>spectrum.axes + i * spectrum.d + c, count)
    for lane in range(count):
        widened[lane] = (<const float*>spectrum.axes)[i * spectrum.d + c + lane]
    return load_first(widened, count)


cdef Axis _measure_axis(const Spectrum* spectrum, Py_ssize_t i, bint with_reach) noexcept nogil:
    cdef const Units* units = spectrum.units
    cdef AxisSums sums = no_axis_sums()
    cdef vec entry, variance, reach = splat(0)
    cdef Py_ssize_t block, c, count
    for block in range(vectors_in(spectrum.d)):
        c = block * LANES
        count = min(spectrum.d - c, <Py_ssize_t>LANES)
        entry, variance = _axis_entries(spectrum, i, c), load_first(units.variance + c, count)
        add_axis_entry(&sums, entry, variance, load_first(units.floor + c, count), load_first(units.level + c, count))
        if with_reach:
            reach = reach + magnitude(entry) * lane_sqrt(variance)
    sums.floor, sums.level = splat(lane_sum(sums.floor)), splat(lane_sum(sums.level))
    sums.level_squares = splat(lane_sum(sums.level_squares))
    cdef double width = lane_sum(sums.width), error = spectrum.product_error * width + spectrum.solver_error
    return Axis(width, first_lane(input_floor(&sums)), error, lane_sum(reach) * lane_sum(reach))


cdef Axis _worst_axis(const Spectrum* spectrum) noexcept nogil:
    """Bounds that hold along any axis. Most variances are far above them, so their own axes need not be read."""
    cdef const Units* units = spectrum.units
    cdef double width = 0, floor = 0, levels = 0
    cdef Py_ssize_t c
    for c in range(spectrum.d):
        width, floor = max(width, units.variance[c]), max(floor, units.floor[c])
        levels += units.level[c] * units.level[c]
    return Axis(width, floor + levels, spectrum.product_error * width + spectrum.solver_error, INFINITY)


cdef double width_outside(const Spectrum* spectrum) noexcept nogil:
    """The summed widths of all the axes that were not found."""
    cdef vec outside, entry, total = splat(0)
    cdef Py_ssize_t block, i, c
    for block in range(vectors_in(spectrum.d)):
        c, outside = block * LANES, splat(1)
        for i in range(spectrum.count):
            entry = _axis_entries(spectrum, i, c)
            outside = outside - entry * entry
        outside = larger(outside, splat(FLT_EPSILON if spectrum.single else DBL_EPSILON))
        total = total + outside * load_first(spectrum.units.variance + c, min(spectrum.d - c, <Py_ssize_t>LANES))
    return lane_sum(total)


cdef inline double _upper_bound(const Spectrum* spectrum, double value, double width) noexcept nogil:
    return first_lane(upper_bound(splat(value), splat(width), splat(spectrum.solver_error)))


cdef inline bint _is_resolved(double value, double error, double rival, double tolerance) noexcept nogil:
    return any_lane(is_resolved(splat(value), splat(error), splat(rival), tolerance))


cdef Py_ssize_t first_unresolved(const Spectrum* spectrum, Py_ssize_t kept, double tolerance) noexcept nogil:
    """The first of the `kept` variances that is neither resolved nor surely zero, or else `kept`."""
    cdef const double* values = spectrum.values
    cdef Py_ssize_t i, count = spectrum.count, real = min(count, spectrum.possible)
    cdef Axis axis, worst = _worst_axis(spectrum)
    if real == 0 or kept == 0:
        return kept
    cdef double least = values[min(kept, real) - 1], rival = 0
    if _is_resolved(least, worst.error, _upper_bound(spectrum, least, worst.width), tolerance):
        return kept

    cdef double least_floor = INFINITY
    for i in range(spectrum.d):
        if spectrum.units.variance[i] > 0:
            least_floor = min(least_floor, spectrum.units.floor[i])
    while count >= spectrum.possible and real > 0:
        axis = _measure_axis(spectrum, real - 1, False)
        if not any_lane(is_surely_noise(
            splat(values[real - 1]), splat(axis.error), splat(axis.width), splat(axis.floor), splat(least_floor)
        )):
            break
        real -= 1
    real = min(real, kept)
    if count < spectrum.d:
        rival = values[count - 1] if count < spectrum.possible else 0
        rival = _upper_bound(spectrum, rival, min(width_outside(spectrum), worst.width))
    for i in range(real, count):
        if _upper_bound(spectrum, values[i], worst.width) > least or real < kept:
            rival = max(rival, _upper_bound(spectrum, values[i], _measure_axis(spectrum, i, False).width))
    for i in range(real):
        if not _is_resolved(values[i], worst.error, rival, tolerance):
            if not _is_resolved(values[i], _measure_axis(spectrum, i, False).error, rival, tolerance):
                return i
    return kept


cdef void zero_own_noise(const Spectrum* spectrum, double shared_error) noexcept nogil:
    """Zero each variance that is under its error, wherever it stands in the order.

    Columns that move together round alike. For those, `shared_error` of the axis' reach is allowed as well.
    """
    cdef Spectrum noise = spectrum[0]
    noise.product_error = max(noise.product_error, (SCORE_ULPS * DBL_EPSILON) * (SCORE_ULPS * DBL_EPSILON))
    cdef double largest = noise.values[0] if noise.count else 0
    cdef double clear = _worst_axis(&noise).error + shared_error * largest
    cdef Axis axis
    cdef Py_ssize_t i
    for i in range(noise.count):
        if noise.values[i] > clear:
            continue
        axis = _measure_axis(&noise, i, True)
        # A variance above its axis' reach is more than those columns hold, so it came from the solver.
        if not axis.error + shared_error * min(axis.reach, largest) < noise.values[i] <= 2 * axis.reach:
            noise.values[i] = 0


cdef bint _leaves_signal(const Spectrum* spectrum) noexcept nogil:
    """Whether some column has more variance outside the axes than its rounding and the tolerance explain."""
    cdef const Units* units = spectrum.units
    cdef vec variance, left, entry
    cdef Py_ssize_t block, i, c, count
    for block in range(vectors_in(spectrum.d)):
        c = block * LANES
        count = min(spectrum.d - c, <Py_ssize_t>LANES)
        left = variance = load_first(units.variance + c, count)
        for i in range(spectrum.count):
            entry = _axis_entries(spectrum, i, c)
            left = left - entry * entry * splat(spectrum.values[i])
        if any_lane(greater(left, load_first(units.floor + c, count) + variance * splat(sqrt(units.eps)))):
            return True
    return False


cdef bint _holds_a_column(const Spectrum* spectrum, Py_ssize_t i) noexcept nogil:
    """Whether a quarter of some column's variance, beyond its own rounding, lies along this axis.

    Such an axis is real even if a slight tilt towards much coarser columns gives it a high floor.
    """
    cdef const Units* units = spectrum.units
    cdef vec entry, level, rounding
    cdef Py_ssize_t block, c, count
    for block in range(vectors_in(spectrum.d)):
        c = block * LANES
        count = min(spectrum.d - c, <Py_ssize_t>LANES)
        entry, level = _axis_entries(spectrum, i, c), load_first(units.level + c, count)
        rounding = load_first(units.floor + c, count) + level * level
        if any_lane(greater(
            entry * entry * splat(spectrum.values[i]), rounding + load_first(units.variance + c, count) * splat(0.25)
        ) & greater(rounding, splat(0))):
            return True
    return False


cdef void zero_input_noise(const Spectrum* spectrum) noexcept nogil:
    """Zero the last variances, for as long as the rounding of the input explains them."""
    cdef Py_ssize_t i
    cdef double clear = _worst_axis(spectrum).floor
    cdef bint is_last = spectrum.count >= spectrum.possible
    for i in range(spectrum.count - 1, -1, -1):
        if spectrum.values[i] <= 0 or i >= spectrum.possible:
            spectrum.values[i] = 0
            continue
        if spectrum.values[i] > clear or spectrum.values[i] > _measure_axis(spectrum, i, False).floor:
            return
        if _holds_a_column(spectrum, i) or (not is_last and _leaves_signal(spectrum)):
            return
        spectrum.values[i], is_last = 0, True
