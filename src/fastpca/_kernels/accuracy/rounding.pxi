# How much rounding there is along an axis v. The same formulas serve one model and a model in each lane.
#
#     width = sum(v**2 * column variances)                     the scale of the errors of our own sums
#     floor = sum(v**2 * column roundings**2) + shared part    the variance that storing the input may have caused
#
# A row that was divided by its own sum or length has one rounding error in all its cells. That error moves the row
# along the mean, so it adds (v @ levels)**2, less the terms that each column's own rounding already counts.

cdef enum:
    SPREAD_ULPS = 2  # a computed column has been rounded a few times
    SHARED_ULPS = 2  # the error of a sum of a hundred terms

cdef struct AxisSums:
    vec width, floor
    vec level, level_squares


cdef inline vec column_rounding(vec mean, vec spread, double eps) noexcept nogil:
    """One unit in the last place of the mean, or more for values that spread widely. Integers pass a mean of 0."""
    return larger(binade(mean), spread * splat(SPREAD_ULPS)) * splat(eps)


cdef inline vec column_level(vec mean, double eps) noexcept nogil:
    return mean * splat(SHARED_ULPS * eps)


cdef inline double vanishing_spread(double widest, double eps) noexcept nogil:
    """A standard deviation whose variance is zero in the result type, and is negligible beside the widest too."""
    return min(1.6e-162 if eps < 1e-10 else 2.7e-23, eps * widest)


cdef inline AxisSums no_axis_sums() noexcept nogil:
    return AxisSums(splat(0), splat(0), splat(0), splat(0))


cdef inline void add_axis_entry(AxisSums* sums, vec entry, vec variance, vec floor, vec level) noexcept nogil:
    sums.width = sums.width + entry * entry * variance
    sums.floor = sums.floor + entry * entry * floor
    sums.level = sums.level + entry * level
    sums.level_squares = sums.level_squares + (entry * level) * (entry * level)


cdef inline vec input_floor(const AxisSums* sums) noexcept nogil:
    return sums.floor + larger(sums.level * sums.level - sums.level_squares, splat(0))


cdef inline vec upper_bound(vec value, vec width, vec solver_error) noexcept nogil:
    """The most that a variance found in a float64 scatter may really be."""
    return value + width * splat(zero_variance_error(scatter_error())) + solver_error


cdef inline mask is_resolved(vec value, vec error, vec rival, double tolerance) noexcept nogil:
    """`rival` bounds the variances that are left out or zeroed. None of them may really be the larger."""
    return ~greater(error, value * splat(tolerance)) & ~greater(rival, value * splat(1 + tolerance))


cdef inline bint gram_is_resolved(double value, double longest, double solver_error, double tolerance) noexcept nogil:
    """For an eigenvalue of a Gram matrix whose largest diagonal entry is `longest`."""
    cdef double error = ALIKE_ROWS * scatter_error() * longest + solver_error
    return value > 0 and any_lane(is_resolved(splat(value), splat(error), splat(0), tolerance))


cdef inline bint gram_axis_is_skewed(double value, double largest, Py_ssize_t d, double eps) noexcept nogil:
    """Axes from a Gram matrix are off from orthonormal by about an ulp times the range of their variances."""
    return largest * DBL_EPSILON > value * min(<Py_ssize_t>SKEWED_RANGE, 10 * d) * eps


cdef inline mask is_surely_noise(vec value, vec error, vec width, vec floor, vec least_floor) noexcept nogil:
    """Whether the input's rounding explains a variance from a scatter, whatever its error.

    The scatter's own noise along a wide axis can blend it with a real narrow one, which then shows a high floor.
    """
    cdef vec own_noise = upper_bound(splat(0), width, splat(0))
    return ~greater(value + error, floor) & ~greater(own_noise, least_floor * splat(EVEN_COLUMNS))
