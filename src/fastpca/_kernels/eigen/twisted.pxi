# Eigenvectors of a tridiagonal matrix from its eigenvalues, one in each lane, in time linear in the order.
#
# T - value * I is factored from the top and from the bottom, and the two meet at the row where the pivot is smallest
# (Parlett and Dhillon, "Fernando's solution to Wilkinson's problem", 1997). Two such vectors overlap by up to their
# residuals over the gap between their values, so close ones are then made orthogonal.

cdef enum:
    APART = 100  # residuals; closer values may have given the same vector twice
    OVERLAP_ULPS = 2  # times the order, or twice that of a float32 result; a pair that may overlap more is corrected
    CROWDED = 36  # with more such neighbours than this + order / this for each axis, divide and conquer is faster


cdef inline vec _quotient(double entry, vec pivot) noexcept nogil:
    return splat(entry) / (pivot + splat(1e-40))  # a pivot can be exactly zero


cdef inline void twisted_vectors(
    int vectors, const Tridiagonal* work, const vec* values, vec* rows, vec* upward, vec* residuals
) noexcept nogil:
    """Entry i of the unit vectors goes to rows[i * vectors]. `upward` is scratch of the same size."""
    cdef vec pivot[STRIP_VECTORS]
    cdef vec least[STRIP_VECTORS]
    cdef vec twist[STRIP_VECTORS]
    cdef vec carried[STRIP_VECTORS]
    cdef vec squares[STRIP_VECTORS]
    cdef vec rounding[STRIP_VECTORS]
    cdef vec entry, row = splat(0)
    cdef const double* diagonal = work.diagonal
    cdef const double* off_diagonal = work.off_diagonal
    cdef Py_ssize_t i, j, last = work.order - 1
    for j in range(vectors):
        pivot[j] = splat(diagonal[0]) - values[j]
    for i in range(last):
        for j in range(vectors):
            rows[i * vectors + j] = entry = _quotient(off_diagonal[i], pivot[j])
            pivot[j] = (splat(diagonal[i + 1]) - values[j]) - splat(off_diagonal[i]) * entry
    for j in range(vectors):
        pivot[j], least[j], twist[j] = splat(diagonal[last]) - values[j], splat(INFINITY), splat(0)
        rows[last * vectors + j] = upward[last * vectors + j] = carried[j] = splat(0)
    for i in range(last, -1, -1):
        for j in range(vectors):
            entry = magnitude(pivot[j] - splat(off_diagonal[i - 1]) * rows[(i - 1) * vectors + j] if i else pivot[j])
            twist[j], least[j] = select(greater(least[j], entry), splat(i), twist[j]), smaller(entry, least[j])
            if i:
                upward[(i - 1) * vectors + j] = entry = _quotient(off_diagonal[i - 1], pivot[j])
                pivot[j] = (splat(diagonal[i - 1]) - values[j]) - splat(off_diagonal[i - 1]) * entry

    # From a one at the twist, up and then down.
    for i in range(last, -1, -1):
        for j in range(vectors):
            entry = flag(has_rank(twist[j], i))
            rows[i * vectors + j] = carried[j] = entry - rows[i * vectors + j] * carried[j]
    for j in range(vectors):
        carried[j] = squares[j] = rounding[j] = splat(0)
    for i in range(last + 1):
        for j in range(vectors):
            entry = rows[i * vectors + j] + carried[j]
            carried[j] = masked(~greater(twist[j], row), -upward[i * vectors + j]) * entry
            rows[i * vectors + j] = entry = masked(greater(magnitude(entry), splat(1e-100)), entry)  # no subnormals
            squares[j] = squares[j] + entry * entry
            rounding[j] = rounding[j] + entry * entry * splat(work.product[i])
        row = row + splat(1)
    for j in range(vectors):
        carried[j] = splat(1) / lane_sqrt(squares[j])
        residuals[j] = (least[j] + rounding[j] * carried[j] * splat(DBL_EPSILON)) * carried[j] + splat(1e-30)
    for i in range(last + 1):
        for j in range(vectors):
            rows[i * vectors + j] = rows[i * vectors + j] * carried[j]


cdef inline Py_ssize_t _last_close(
    const EigenJob* job, const double* values, const double* residuals, Py_ssize_t i, Py_ssize_t* reaching
) noexcept nogil:
    """The last axis that axis i may overlap. i must descend; `reaching` is the last whose own residual is to blame."""
    cdef double reach = 2 / (OVERLAP_ULPS * max(DBL_EPSILON * job.order, 2 * job.eps))
    while values[i] - values[reaching[0]] > reach * residuals[reaching[0]]:
        reaching[0] -= 1
    cdef Py_ssize_t last = reaching[0]
    while last + 1 < job.count and values[i] - values[last + 1] < reach * residuals[i]:
        last += 1
    return last


cdef void subtract_multiple(double* axis, double multiple, const double* other, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(order):
        axis[c] -= multiple * other[c]


cdef bint orthogonalise(const EigenJob* job, const double* values, const double* residuals) noexcept nogil:
    """Gram and Schmidt, on each axis and the later ones that are close. False if they are too close, or too many.

    A residual grows by no more than the other axis' residual.
    """
    cdef Py_ssize_t i, j, c, pairs = 0, reaching = job.count - 1, order = job.order
    for i in range(job.count - 1, -1, -1):
        if not residuals[i] < 1 or (i and not values[i - 1] - values[i] > APART * (residuals[i - 1] + residuals[i])):
            return False
        pairs += _last_close(job, values, residuals, i, &reaching) - i
    if pairs > order * (CROWDED + order // CROWDED):
        return False
    cdef double overlap, removed
    cdef double* axis
    cdef const double* other
    reaching = job.count - 1
    for i in range(job.count - 1, -1, -1):
        axis, removed = job.axes + i * order, 0
        for j in range(i + 1, _last_close(job, values, residuals, i, &reaching) + 1):
            other = job.axes + j * order
            overlap = inner_product(axis, other, order)
            if fabs(overlap) > DBL_EPSILON:
                removed += overlap * overlap
                subtract_multiple(axis, overlap, other, order)
        if removed > DBL_EPSILON * DBL_EPSILON * 1e8:
            overlap = 1 / sqrt(inner_product(axis, axis, order))
            for c in range(order):
                axis[c] *= overlap
    return True
