# Chosen eigenvalues of a tridiagonal matrix T, one in each lane, as roots of p(x) = det(x I - T).
#
# The recurrence for p changes sign once for each eigenvalue above x (Wilkinson, "The Algebraic Eigenvalue Problem",
# chapter 5), so every pass narrows a bracket. Once a bracket holds one root, the next x fits
# p'(x) / p(x) = 1 / (x - root) + constant to the last two passes. Plain Newton steps would crawl, because the other
# roots make that constant large.

cdef enum:
    RESCALE_STEPS = 8  # no step shrinks p by more than about 1e-20
    MOST_PASSES = 200  # ten is usual, and halving alone takes about 90

cdef extern from *:
    const double WHOLE_ULP "0x1p52"  # where the next number is one more

cdef double TIED = 1e-12  # roots this close, beside entries near 1, seldom give distinct vectors

cdef struct Bounds:
    double low, high

cdef struct Search:
    vec rank  # of the wanted root; 0 for the largest
    vec low, high, above_low, above_high  # the bracket, and how many roots are above its ends
    vec alone_from, alone_to  # the first bracket that held no other root
    vec x, above, pull  # the point to try, and what was found there: the count, and p' / p
    vec last_x, last_pull
    vec root
    mask found


cdef inline void _evaluate(int vectors, const Tridiagonal* work, Search* searches) noexcept nogil:
    cdef vec x[STRIP_VECTORS]
    cdef vec value[STRIP_VECTORS]
    cdef vec last_value[STRIP_VECTORS]
    cdef vec slope[STRIP_VECTORS]
    cdef vec last_slope[STRIP_VECTORS]
    cdef vec changes[STRIP_VECTORS]
    cdef vec entry, coupling, shifted, scale
    cdef const double* diagonal = work.diagonal
    cdef const double* couplings = work.update
    cdef Py_ssize_t first_block, first, i, j, order = work.order
    for j in range(vectors):
        x[j], value[j], changes[j] = searches[j].x, splat(1), splat(WHOLE_ULP)
        last_value[j] = slope[j] = last_slope[j] = splat(0)
    for first_block in range(ceil_div(order, RESCALE_STEPS)):
        first = first_block * RESCALE_STEPS
        if first:
            for j in range(vectors):
                scale = inverse_binade(larger(magnitude(value[j]), magnitude(last_value[j])))
                value[j], last_value[j] = value[j] * scale, last_value[j] * scale
                slope[j], last_slope[j] = slope[j] * scale, last_slope[j] * scale
        for i in range(first, min(first + RESCALE_STEPS, order)):
            entry, coupling = splat(diagonal[i]), splat(couplings[i])
            for j in range(vectors):
                shifted = x[j] - entry
                last_slope[j], slope[j] = slope[j], multiply_add(shifted, slope[j], value[j] - coupling * last_slope[j])
                last_value[j], value[j] = value[j], multiply_add(shifted, value[j], -coupling * last_value[j])
                changes[j] = step_if_signs_differ(changes[j], value[j], last_value[j])
    for j in range(vectors):
        searches[j].above, searches[j].pull = changes[j] - splat(WHOLE_ULP), slope[j] / value[j]


cdef inline mask _is_alone(const Search* search) noexcept nogil:
    return greater(splat(1.5), search.above_low - search.above_high)


cdef inline void _narrow(Search* search, vec x, vec above) noexcept nogil:
    cdef mask is_below = greater(above, search.rank)
    search.low = select(is_below, larger(search.low, x), search.low)
    search.above_low = select(is_below, smaller(search.above_low, above), search.above_low)
    search.high = select(is_below, search.high, smaller(search.high, x))
    search.above_high = select(is_below, search.above_high, larger(search.above_high, above))


cdef inline void _narrow_by_all(int vectors, Search* searches) noexcept nogil:
    cdef Search narrowed[STRIP_VECTORS]
    cdef Py_ssize_t j, other, lane
    cdef mask was_alone
    for j in range(vectors):
        narrowed[j] = searches[j]
    for other in range(vectors):
        for lane in range(LANES):
            for j in range(vectors):
                _narrow(
                    &narrowed[j], splat((<double*>&searches[other].x)[lane]),
                    splat((<double*>&searches[other].above)[lane]),
                )
    for j in range(vectors):
        was_alone = _is_alone(&searches[j])
        searches[j].low, searches[j].above_low = narrowed[j].low, narrowed[j].above_low
        searches[j].high, searches[j].above_high = narrowed[j].high, narrowed[j].above_high
        searches[j].alone_from = select(was_alone, searches[j].alone_from, narrowed[j].low)
        searches[j].alone_to = select(was_alone, searches[j].alone_to, narrowed[j].high)


cdef inline vec _even_point(const Search* search, Span ranks) noexcept nogil:
    """Lanes with the same bracket spread evenly over it; one that is alone takes the middle."""
    cdef vec first = larger(search.above_high, splat(ranks.start))
    cdef vec stop = smaller(search.above_low, splat(ranks.start + ranks.count))
    return search.high - (search.high - search.low) * ((search.rank - first + splat(1)) / (stop - first + splat(1)))


cdef inline void _advance(Search* search, Span ranks, Py_ssize_t order) noexcept nogil:
    cdef vec x = search.x, pull = search.pull, stride = search.last_x - x, change = pull - search.last_pull
    cdef vec step = splat(2) / (change + with_sign_of(lane_sqrt(change * (change + splat(4) / stride)), change))
    cdef vec newton = splat(1) / pull, middle = _even_point(search, ranks)
    # The floor keeps a root at zero from being refined for ever.
    cdef vec ulp = (magnitude(middle) + splat(1e-9)) * splat(DBL_EPSILON)
    cdef mask alone = _is_alone(search), inwards = ~greater(splat(0), (search.rank + splat(0.5) - search.above) * pull)
    # The other roots pull by at most order / room, which bounds the error of a last Newton step.
    cdef vec room = smaller(x - search.alone_from, search.alone_to - x)
    cdef vec allowed = (magnitude(x) + splat(1e-9)) * room * splat(DBL_EPSILON / 2)
    cdef mask settled = alone & inwards & greater(allowed, newton * newton * splat(order))
    search.root = select(search.found, search.root, select(settled, x - newton, middle))
    search.found = search.found | settled | greater(ulp + ulp, search.high - search.low)
    cdef mask fits = (
        alone & greater(magnitude(pull), magnitude(search.last_pull))
        & greater(magnitude(stride), magnitude(step + step))
        & ~greater(search.low, x - step) & ~greater(x - step, search.high)
    )
    search.last_x, search.last_pull = x, pull
    search.x = select(search.found, search.root, select(fits, x - step, middle))


cdef Bounds prepare_roots(Tridiagonal* work) noexcept nogil:
    """Leaves the squared entries beside the diagonal in `update`, and each row's sum of magnitudes in `product`.

    Returns Gershgorin's bounds.
    """
    cdef Py_ssize_t i
    cdef double before = 0, after, low = INFINITY, high = -INFINITY
    for i in range(work.order):
        after = fabs(work.off_diagonal[i]) if i + 1 < work.order else 0
        work.update[i] = max(before * before, 1e-40)  # at zero, p could stay zero
        work.product[i] = fabs(work.diagonal[i]) + (before + after)
        low, high = min(low, work.diagonal[i] - (before + after)), max(high, work.diagonal[i] + (before + after))
        before = after
    cdef double margin = 1e-12 * max(high, -low) + 1e-19
    return Bounds(low - margin, high + margin)


cdef inline bint find_roots(
    int vectors, const Tridiagonal* work, Span ranks, Py_ssize_t wanted, Bounds bounds, bint if_apart, vec* roots
) noexcept nogil:
    """The eigenvalues of the first `wanted` of these ranks. False if any was not found or, with `if_apart`, ties."""
    cdef Search searches[STRIP_VECTORS]
    cdef Search* search
    cdef Py_ssize_t _pass, j
    cdef mask sharing = first_lanes(1), searching, missing
    for j in range(vectors):
        search = &searches[j]
        search.rank = smaller(lane_indices() + splat(ranks.start + j * LANES), splat(ranks.start + ranks.count - 1))
        search.low = search.alone_from = search.last_x = search.root = splat(bounds.low)
        search.high = search.alone_to = splat(bounds.high)
        search.above_low, search.above_high = splat(work.order), splat(0)
        search.x, search.last_pull, search.found = _even_point(search, ranks), splat(INFINITY), first_lanes(0)
    for _pass in range(MOST_PASSES):
        _evaluate(vectors, work, searches)
        if any_lane(sharing):
            _narrow_by_all(vectors, searches)
        else:
            for j in range(vectors):
                _narrow(&searches[j], searches[j].x, searches[j].above)
        sharing = searching = first_lanes(0)
        for j in range(vectors):
            _advance(&searches[j], ranks, work.order)
            # A root at zero comes no nearer to it than this.
            roots[j] = masked(greater(magnitude(searches[j].root), splat(1e-24)), searches[j].root)
            missing = first_lanes(wanted - j * LANES) & ~searches[j].found
            searching, missing = searching | missing, missing & ~_is_alone(&searches[j])
            sharing = sharing | missing
            if if_apart and any_lane(missing & greater(splat(TIED), searches[j].high - searches[j].low)):
                return False
        if not any_lane(searching):
            return True
    return False
