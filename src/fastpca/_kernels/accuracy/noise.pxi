# Which variances are rounding noise. With width = sum(v**2 * column variances), that along an axis v is if it is under
#
#     the data's own rounding (column_scaling.pxi) + own * width + the solver's error.
#
# Columns that move together round alike, so their errors add up: the limit rises to shared * group * width, where the
# size of the largest such group is a lower bound on the norm of the correlations. That part stops at shared * the
# largest variance, so no digit that is promised is lost.

cdef double noise_variance(const double* axis, const Units* units, Py_ssize_t d, double products) noexcept nogil:
    """The variance along `axis` that the data's rounding explains, plus `products` of the columns' variances."""
    cdef Py_ssize_t c_block, c, whole = d // LANES * LANES
    cdef vec sums = splat(0), entries
    for c_block in range(ceil_div(whole, LANES)):
        c = c_block * LANES
        entries = load(axis + c)
        sums = sums + entries * entries * (load(units.floor + c) + load(units.variance + c) * splat(products))
    cdef double total = lane_sum(sums)
    for c in range(whole, d):
        total += axis[c] * axis[c] * (units.floor[c] + units.variance[c] * products)
    return total


cdef double _largest_group(const NoiseRule* rule) noexcept nogil:
    """How many columns move with one: the largest sum of its squared correlations."""
    cdef const double* variances = rule.units.variance
    cdef Py_ssize_t i, j, d = rule.d
    cdef double entry, group, largest = 1
    for i in range(d):
        group = 0
        for j in range(d if variances[i] > 0 else 0):
            entry = rule.matrix[i * d + j]
            group += (entry / variances[i]) * (entry / variances[j]) if variances[j] > 0 else 0
        largest = max(largest, group)
    return largest


cdef Verdict judge_variance(NoiseRule* rule, double variance, const double* axis) noexcept nogil:
    """A model's variances must come in descending order."""
    if variance <= noise_variance(axis, rule.units, rule.d, rule.own) + rule.error:
        return NOISE
    rule.largest = max(rule.largest, variance)
    if not variance <= rule.shared * rule.largest:
        return REAL
    if variance > noise_variance(axis, rule.units, rule.d, 2 * rule.d):
        return NOISE  # more than its columns hold, so they are constant and it is the solver's
    if variance > noise_variance(axis, rule.units, rule.d, rule.shared * rule.d):
        return REAL
    if rule.matrix == NULL:
        return NEEDS_MATRIX
    rule.group = rule.group or _largest_group(rule)
    return NOISE if variance <= noise_variance(axis, rule.units, rule.d, rule.shared * rule.group) else REAL
