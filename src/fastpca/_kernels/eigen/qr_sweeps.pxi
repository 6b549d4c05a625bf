# Diagonalising a tridiagonal matrix by QR sweeps with Wilkinson's shift, whatever its eigenvalues.
#
# Golub and Van Loan, "Matrix Computations", section 8.3.3. The rotations are recorded, then played backwards on unit
# vectors.

cdef enum:
    SWEEPS_PER_VALUE = 6  # two is usual

cdef struct Sweeps:
    Span* blocks  # from a sweep's first row; the count is that of its rotations
    Py_ssize_t count
    double* rotations  # (cosine, sine) pairs; after the sweeps, just past the last


cdef inline Sweeps take_sweeps(Arena* arena, Py_ssize_t order, Py_ssize_t lanes, bint record) noexcept nogil:
    cdef Sweeps sweeps
    sweeps.blocks, sweeps.count = <Span*>take(arena, SWEEPS_PER_VALUE * order * sizeof(Span)), 0
    sweeps.rotations = take_doubles(arena, 2 * order * lanes * (SWEEPS_PER_VALUE * order if record else 1))
    return sweeps


cdef inline void _sweep(double* diagonal, double* off_diagonal, Span block, double* rotations) noexcept nogil:
    """One QR step on rows block.start to block.start + block.count.

    The shift is explicit and the root and the quotient are independent, which halves the chain of dependent
    instructions from one rotation to the next.
    """
    cdef Py_ssize_t i, last = block.start + block.count
    cdef double half = 0.5 * (diagonal[last - 1] - diagonal[last]), off = off_diagonal[last - 1]
    cdef double shift = diagonal[last] - off * off / (half + copysign(sqrt(half * half + off * off), half))
    cdef double pivot = diagonal[block.start] - shift, corner = pivot, cosine = 1, sine = 0
    cdef double squares, length, inverse, numerator, following
    for i in range(block.start, last):
        off = off_diagonal[i]
        squares = pivot * pivot + off * off
        numerator = pivot * (diagonal[i + 1] - shift) - cosine * (off * off)
        length, inverse = sqrt(squares), 1 / squares
        if i > block.start:
            off_diagonal[i - 1] = sine * length
        cosine, sine = pivot * inverse * length, off * inverse * length
        pivot = numerator * inverse * length
        following = cosine * pivot
        diagonal[i] = corner + (diagonal[i + 1] - following)
        corner = following
        rotations[0], rotations[1] = cosine, sine
        rotations += 2
    off_diagonal[last - 1] = sine * pivot
    diagonal[last] = corner + shift


cdef bint diagonalise(
    double* diagonal, double* off_diagonal, Py_ssize_t order, Sweeps* sweeps, bint record
) noexcept nogil:
    """False if the sweeps did not converge."""
    cdef Py_ssize_t first, last = order - 1
    while last > 0:
        first = last
        # An entry under the rounding of the diagonal would never move the shift.
        while first > 0 and fabs(off_diagonal[first - 1]) > 0.5 * DBL_EPSILON * max(fabs(diagonal[first]), 1.0):
            first -= 1
        if first == last:
            last -= 1
            continue
        if sweeps.count == SWEEPS_PER_VALUE * order:
            return False
        sweeps.blocks[sweeps.count] = span(first, last - first)
        _sweep(diagonal, off_diagonal, sweeps.blocks[sweeps.count], sweeps.rotations)
        sweeps.count += 1
        if record:
            sweeps.rotations += 2 * (last - first)
    return True


cdef inline void rotate_back(
    int vectors, bint per_lane, const Sweeps* sweeps, Span reach, vec* rows
) noexcept nogil:
    """From unit vectors, with their ones in the block `reach`, to eigenvectors of the tridiagonal matrix."""
    cdef const double* rotation = sweeps.rotations
    cdef Py_ssize_t s, i, j, width = LANES if per_lane else 1, lowest = reach.start, highest = reach.start + reach.count
    cdef vec carried[VECTOR_GROUP]
    cdef vec cosine, sine, entry
    cdef Span block
    for s in range(sweeps.count - 1, -1, -1):
        block = sweeps.blocks[s]
        if block.start + block.count < lowest or block.start > highest:
            rotation -= 2 * width * block.count  # these rows are still zero
            continue
        lowest, highest = min(lowest, block.start), max(highest, block.start + block.count)
        for j in range(vectors):
            carried[j] = rows[(block.start + block.count) * vectors + j]
        for i in range(block.start + block.count - 1, block.start - 1, -1):
            rotation -= 2 * width
            cosine, sine = coefficient(rotation, 0, per_lane), coefficient(rotation, 1, per_lane)
            for j in range(vectors):
                entry = rows[i * vectors + j]
                rows[(i + 1) * vectors + j] = cosine * carried[j] + sine * entry
                carried[j] = cosine * entry - sine * carried[j]
        for j in range(vectors):
            rows[block.start * vectors + j] = carried[j]
