# Eigenvectors of a tridiagonal matrix from its eigenvalues, one in each lane, in time linear in the order.
#
# T - value * I is factored from the top and from the bottom, and the two meet at the row where the pivot is smallest
# (Parlett and Dhillon, "Fernando's solution to Wilkinson's problem", 1997). Two such vectors overlap by up to their
# residuals over the gap between their values, so close ones are then made orthogonal.

cdef enum:
    APART = 100  # residuals; closer values may have given the same vector twice
    OVERLAP_ULPS = 2  # times the order; a pair whose bound is higher is made orthogonal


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


cdef inline Py_ssize_t count_apart(const double* values, const double* residuals, Py_ssize_t count) noexcept nogil:
    """How many of the first vectors can be trusted."""
    cdef Py_ssize_t i
    for i in range(count):
        if not residuals[i] < 1:
            return i
        if i and not values[i - 1] - values[i] > APART * (residuals[i - 1] + residuals[i]):
            return i - 1
    return count


cdef inline double _inner_product(const double* a, const double* b, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t whole = (order - 1) // LANES * LANES
    cdef vec rest = load_first(a + whole, order - whole) * load_first(b + whole, order - whole)
    return dot(a, b, whole // LANES) + lane_sum(rest)


cdef void orthogonalise(
    const EigenJob* job, const double* values, const double* residuals, Py_ssize_t twisted
) noexcept nogil:
    """Gram and Schmidt, on each of the first `twisted` axes and the later ones that are close.

    A residual grows by no more than the other axis' residual.
    """
    cdef Py_ssize_t i, j, c, last, reaching = job.count - 1, order = job.order
    cdef double overlap, removed, reach = 2 / (OVERLAP_ULPS * DBL_EPSILON * order)
    cdef double* axis
    cdef const double* other
    for i in range(twisted - 1, -1, -1):
        while values[i] - values[reaching] > reach * residuals[reaching]:
            reaching -= 1
        last, axis, removed = reaching, job.axes + i * order, 0
        while last + 1 < job.count and values[i] - values[last + 1] < reach * residuals[i]:
            last += 1
        for j in range(i + 1, last + 1):
            other = job.axes + j * order
            overlap = _inner_product(axis, other, order)
            if fabs(overlap) > DBL_EPSILON:
                removed += overlap * overlap
                for c in range(order):
                    axis[c] -= overlap * other[c]
        if removed > DBL_EPSILON * DBL_EPSILON * 1e8:
            overlap = 1 / sqrt(_inner_product(axis, axis, order))
            for c in range(order):
                axis[c] *= overlap
            orient(axis, order, job.eps)
