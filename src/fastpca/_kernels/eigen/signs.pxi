# The sign rule: of the entries of an axis whose magnitude ties with the largest, the first is positive.

cdef inline double tie_ratio(double eps) noexcept nogil:
    return 1 - sqrt(eps)


cdef inline void orient_lanes(vec* axis, Py_ssize_t step, Py_ssize_t d, double tie) noexcept nogil:
    """For one axis in each lane, with entries `step` vectors apart."""
    cdef vec threshold = splat(0), leading = splat(0)
    cdef Py_ssize_t c
    for c in range(d):
        threshold = larger(threshold, magnitude(axis[c * step]))
    threshold = threshold * splat(tie)
    for c in range(d - 1, -1, -1):
        leading = select(greater(threshold, magnitude(axis[c * step])), leading, axis[c * step])
    cdef vec sign = select(greater(splat(0), leading), splat(-1), splat(1))
    for c in range(d):
        axis[c * step] = axis[c * step] * sign + splat(0)  # adding zero clears the sign of a zero
