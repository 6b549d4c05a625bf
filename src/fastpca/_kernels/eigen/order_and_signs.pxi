# What the eigensolvers share: scaling on the way in, order and signs on the way out.
#
# Sign rule: of the entries of an axis whose magnitude ties with the largest, the first is positive.

cdef inline double tie_ratio(double eps) noexcept nogil:
    return 1 - sqrt(eps)


cdef inline void copy_scaled(const real* source, Py_ssize_t count, double scale, real* padded) noexcept nogil:
    cdef Py_ssize_t c_block, c, whole = (count - 1) // LANES * LANES
    for c_block in range(ceil_div(whole, LANES)):
        c = c_block * LANES
        store(padded + c, load(source + c) * splat(scale))
    store(padded + whole, load_first(source + whole, count - whole) * splat(scale))


cdef double largest_magnitude(const real* values, Py_ssize_t count) noexcept nogil:
    cdef vec peaks[2]
    cdef Py_ssize_t i_block, i, whole = count // (2 * LANES) * (2 * LANES)
    peaks[0] = peaks[1] = splat(0)
    for i_block in range(ceil_div(whole, 2 * LANES)):
        i = i_block * 2 * LANES
        peaks[0] = larger(peaks[0], magnitude(load(values + i)))
        peaks[1] = larger(peaks[1], magnitude(load(values + i + LANES)))
    cdef double largest = lane_max(larger(peaks[0], peaks[1]))
    for i in range(whole, count):
        largest = max(largest, fabs(values[i]))
    return largest


cdef inline void rank_descending(const double* values, Py_ssize_t count, Py_ssize_t* ranks) noexcept nogil:
    """Counting has no branches to mispredict, and costs little beside the solve."""
    cdef Py_ssize_t i, j, rank
    cdef double value
    for i in range(count):
        value, rank = values[i], 0
        for j in range(count):
            rank += (values[j] > value) | ((values[j] == value) & (j < i))
        ranks[i] = rank


cdef inline double leading_entry(const real* axis, Py_ssize_t d, double eps) noexcept nogil:
    """The one that the sign rule makes positive."""
    cdef Py_ssize_t c
    cdef double threshold = 0, leading = 0
    if d > LANES:
        threshold = largest_magnitude(axis, d)
    else:
        for c in range(d):
            threshold = max(threshold, fabs(axis[c]))
    threshold *= tie_ratio(eps)
    for c in range(d):
        leading = axis[c] if leading == 0 and fabs(axis[c]) >= threshold else leading
        if d > LANES and leading:
            break
    return leading


cdef void orient(real* axis, Py_ssize_t d, double eps) noexcept nogil:
    cdef Py_ssize_t c
    if leading_entry(axis, d, eps) < 0:
        for c in range(d):
            axis[c] = 0 - axis[c]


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
