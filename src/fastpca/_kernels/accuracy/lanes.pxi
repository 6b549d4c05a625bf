# The verdicts of spectrum.pxi with one model in each lane, for eigenpairs that come from a float64 scatter.

# Consecutive entries of each array are `step` vectors apart.
cdef struct LaneSpectrum:
    Py_ssize_t step, count
    vec* values  # all d of them, descending
    const vec* axes  # the first `count`
    const vec* variances
    const vec* floors
    const vec* levels
    vec rows, solver_error


cdef inline mask zero_lane_noise(Py_ssize_t d, const LaneSpectrum* lanes, double tolerance) noexcept nogil:
    """Zero the last variances where they are surely noise. Returns the lanes that are not resolved."""
    cdef Py_ssize_t i, c, at, step = lanes.step
    cdef vec widest = splat(0), floor = splat(0), varying = splat(0), value = lanes.values[(lanes.count - 1) * step]
    for c in range(d):
        widest = larger(widest, lanes.variances[c * step])
        floor = floor + lanes.floors[c * step] + lanes.levels[c * step] * lanes.levels[c * step]
        varying = varying + flag(greater(lanes.variances[c * step], splat(0)))
    cdef vec rival = upper_bound(value, widest, lanes.solver_error), error, entry
    if not any_lane(~(is_resolved(value, splat(0), rival, tolerance) & greater(value, floor))):
        return first_lanes(0)

    cdef vec possible = smaller(lanes.rows - splat(1), varying)
    cdef mask is_last = greater(splat(lanes.count + 1), possible), unresolved = first_lanes(0), noise
    cdef AxisSums sums
    cdef vec least_floor = splat(INFINITY)
    for c in range(d):
        floor = select(greater(lanes.variances[c * step], splat(0)), lanes.floors[c * step], least_floor)
        least_floor = smaller(least_floor, floor)
    rival = splat(0)
    if lanes.count < d:
        rival = upper_bound(lanes.values[lanes.count * step], widest, lanes.solver_error)
    for i in range(lanes.count - 1, -1, -1):
        sums, value = no_axis_sums(), lanes.values[i * step]
        for c in range(d):
            at, entry = c * step, lanes.axes[(i * d + c) * step]
            add_axis_entry(&sums, entry, lanes.variances[at], lanes.floors[at], lanes.levels[at])
        error = sums.width * splat(scatter_error()) + lanes.solver_error
        noise = is_surely_noise(value, error, sums.width, input_floor(&sums), least_floor)
        noise = noise | greater(splat(i + 1), possible)
        if i == lanes.count - 1:
            unresolved = noise & ~is_last  # The verdict depends on axes that were not asked for.
        is_last = is_last & noise
        unresolved = unresolved | (~is_last & ~is_resolved(value, error, rival, tolerance))
        rival = select(is_last, larger(rival, upper_bound(value, sums.width, lanes.solver_error)), rival)
        lanes.values[i * step] = masked(~is_last, value)
    return unresolved
