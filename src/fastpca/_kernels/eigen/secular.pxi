# The eigenpairs of diag(poles) + z @ z.T, one in each lane.
#
# The eigenvalues are the roots of f(x) = 1 + sum(z**2 / (poles - x)), one above each pole. A root is kept as an offset
# from the nearer pole, and found by fitting f with the two poles around it (Li's "middle way", LAPACK Working Note 89).
# The vectors come from the z for which the roots found are exact, so they are orthogonal (Gu and Eisenstat, 1995).

cdef enum:
    SECULAR_STEPS = 200  # five is usual

# Each array has room for STRIP entries after the last.
cdef struct Secular:
    Py_ssize_t count
    double* poles  # strictly ascending
    double* z
    double* gaps  # from each pole to the next, or to well past the last root
    double* origins
    double* offsets


cdef void take_secular(Secular* secular, Arena* arena, Py_ssize_t order) noexcept nogil:
    cdef Py_ssize_t size = round_up(order + STRIP, LANES)
    secular.poles = take_doubles(arena, 5 * size)
    secular.z, secular.gaps = secular.poles + size, secular.poles + 2 * size
    secular.origins, secular.offsets = secular.poles + 3 * size, secular.poles + 4 * size


cdef void start_secular(Secular* secular) noexcept nogil:
    """Once the poles and z are set."""
    cdef Py_ssize_t j, count = secular.count
    cdef double total = 0
    for j in range(count):
        total += secular.z[j] * secular.z[j]
        secular.gaps[j] = secular.poles[j + 1] - secular.poles[j] if j + 1 < count else 2.5 * total
    for j in range(count, count + STRIP):
        secular.poles[j], secular.gaps[j] = secular.poles[count - 1], secular.gaps[count - 1]
        secular.origins[j], secular.offsets[j], secular.z[j] = secular.poles[0], -1, 1


cdef bint find_secular_roots(Secular* secular, Py_ssize_t first) noexcept nogil:
    """LANES roots from this one. Seen from the upper pole, everything is mirrored, so that x is positive."""
    cdef vec gap = load(secular.gaps + first), origin = load(secular.poles + first), side = splat(1)
    cdef vec x = splat(0.5) * gap, low = splat(0), high = x
    cdef vec value, size, below, above, ratio, term, near, far, constant, middle, root, guess
    cdef mask upper = first_lanes(0), found = first_lanes(0), is_below, inside, at_root
    cdef Py_ssize_t step, j
    for step in range(SECULAR_STEPS):
        value = size = below = above = splat(0)
        for j in range(secular.count):
            term = (splat(secular.poles[j]) - origin) - side * x
            ratio, is_below = splat(secular.z[j]) / term, greater(splat(0), term)
            term = ratio * splat(secular.z[j])
            value, size = value + term, size + magnitude(term)
            below, above = below + masked(is_below, ratio * ratio), above + masked(~is_below, ratio * ratio)
        value = value + splat(1)
        if step == 0:
            upper = greater(splat(0), value)
            origin, side = select(upper, load(secular.poles + first + 1), origin), select(upper, -side, side)
        value, near, far = side * value, select(upper, above, below) * x, select(upper, below, above) * (gap - x)
        is_below = greater(splat(0), value)
        low, high = select(is_below, x, low), select(is_below, high, x)

        # The root of constant - near / x + far / (gap - x).
        constant, near, far = value + near - far, near * x, far * (gap - x)
        middle, term = constant * gap + near + far, constant * gap - near + far
        root = lane_sqrt(term * term + splat(4) * near * far)
        guess = select(
            greater(middle, splat(0)), splat(2) * near * gap / (middle + root), (middle - root) / (constant + constant)
        )
        inside = greater(guess, low) & greater(high, guess)
        at_root = greater(splat(4 * DBL_EPSILON) * (size + splat(1)), magnitude(value))
        at_root = at_root | greater(splat(2 * DBL_EPSILON) * x, smaller(magnitude(guess - x), high - low))
        at_root = at_root | (inside & greater(splat(1e-9) * x, magnitude(guess - x)))  # the next error is its square
        x = select(found, x, select(inside, guess, select(at_root, x, splat(0.5) * (low + high))))
        found = found | at_root
        if not any_lane(~found):
            store(secular.origins + first, origin)
            store(secular.offsets + first, side * x)
            return True
    return False


cdef void fit_z_to_roots(Secular* secular, Py_ssize_t first) noexcept nogil:
    """LANES entries from this one, by Loewner's formula."""
    cdef vec poles = load(secular.poles + first), product = splat(1), gap
    cdef Py_ssize_t i
    for i in range(secular.count):
        gap = splat(secular.poles[i]) - poles
        product = product * (
            ((splat(secular.origins[i]) - poles) + splat(secular.offsets[i])) / (gap + flag(equal(gap, splat(0))))
        )
    store(secular.z + first, with_sign_of(lane_sqrt(product), load(secular.z + first)))


cdef void secular_vectors(const Secular* secular, Py_ssize_t first, const Py_ssize_t* places, vec* rows) noexcept nogil:
    """STRIP unit vectors from this one, with entry j in row places[j]."""
    cdef vec origins, offsets, squares, entry
    cdef Py_ssize_t v, j
    for v in range(STRIP_VECTORS):
        origins, offsets = load(secular.origins + first + v * LANES), load(secular.offsets + first + v * LANES)
        squares = splat(0)
        for j in range(secular.count):
            entry = splat(secular.z[j]) / ((splat(secular.poles[j]) - origins) - offsets)
            rows[places[j] * STRIP_VECTORS + v], squares = entry, squares + entry * entry
        entry = splat(1) / lane_sqrt(squares)
        for j in range(secular.count):
            rows[j * STRIP_VECTORS + v] = rows[j * STRIP_VECTORS + v] * entry
