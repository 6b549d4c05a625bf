# The moments of the neighbours that a search hands over, one neighbourhood in each vector lane.
#
# Points are taken relative to a member of the lane, so a constant coordinate gives exact zeros. Each run of candidates
# is centred on its own mean in a second pass, and merged with the runs before it as in moments/merge.pxi.

cdef enum:
    MOMENT_RUN = 128  # candidates summed in one chain

cdef struct LocalMoments:
    vec members, weight  # the candidates in the lane, and their weight
    vec shift[SPACE]
    vec offset[SPACE]  # from the shift to the mean
    vec extent[SPACE]  # the sum of absolute deviations, which shows whether their squares may have underflowed
    vec scatter[SPACE][SPACE]  # the upper triangle


cdef inline double candidate_weight(const Walk* walk, Py_ssize_t i) noexcept nogil:
    cdef const Candidate* candidate = walk.candidates + i
    return candidate.weight if candidate.weight >= 0 else weight_at(walk.tree.weights, candidate.point.row)


cdef inline void _choose_shifts(const Walk* walk, Span run, LocalMoments* moments) noexcept nogil:
    cdef mask found, waiting = equal(moments.weight, splat(0))
    cdef Py_ssize_t c, i = run.start
    while i < run.start + run.count and any_lane(waiting):
        found = waiting & is_member(walk, i) & greater(splat(candidate_weight(walk, i)), splat(0))
        for c in range(SPACE):
            moments.shift[c] = select(found, splat(walk.candidates[i].point.at[c]), moments.shift[c])
        waiting = waiting & ~found
        i += 1


cdef inline void _add_run(const Walk* walk, Span run, LocalMoments* moments) noexcept nogil:
    cdef vec weights[MOMENT_RUN]
    cdef vec center[SPACE]
    cdef vec gap[SPACE]
    cdef vec deviation[SPACE]
    cdef LocalMoments sums = moments[0]
    cdef const Candidate* candidates = walk.candidates + run.start
    cdef vec weighted, weight = splat(0)
    cdef Py_ssize_t i, c, j
    for c in range(SPACE):
        center[c] = splat(0)
    for i in range(run.count):
        weights[i] = masked(is_member(walk, run.start + i), splat(candidate_weight(walk, run.start + i)))
        weight, sums.members = weight + weights[i], sums.members + flag(is_member(walk, run.start + i))
        for c in range(SPACE):
            center[c] = center[c] + weights[i] * (splat(candidates[i].point.at[c]) - sums.shift[c])

    cdef mask filled = greater(weight, splat(0))
    cdef vec part = masked(filled, weight / (sums.weight + weight)), inverse = masked(filled, splat(1) / weight)
    for c in range(SPACE):
        center[c] = center[c] * inverse
        gap[c] = center[c] - sums.offset[c]
        sums.offset[c] = sums.offset[c] + gap[c] * part
        sums.extent[c] = sums.extent[c] + magnitude(gap[c]) * part * sums.weight
    for c in range(SPACE):
        for j in range(c, SPACE):
            sums.scatter[c][j] = gap[c] * part * sums.weight * gap[j]
    for i in range(run.count):
        for c in range(SPACE):
            deviation[c] = (splat(candidates[i].point.at[c]) - sums.shift[c]) - center[c]
        for c in range(SPACE):
            weighted = weights[i] * deviation[c]
            sums.extent[c] = sums.extent[c] + magnitude(weighted)
            for j in range(c, SPACE):
                sums.scatter[c][j] = sums.scatter[c][j] + weighted * deviation[j]
    for c in range(SPACE):
        for j in range(c, SPACE):
            sums.scatter[c][j] = sums.scatter[c][j] + moments.scatter[c][j]
    sums.weight = sums.weight + weight
    moments[0] = sums


cdef void add_neighbors(const Walk* walk, void* moments) noexcept nogil:
    cdef Span everything = span(0, walk.count), run = first_block(everything, MOMENT_RUN)
    while run.count:
        _choose_shifts(walk, run, <LocalMoments*>moments)
        _add_run(walk, run, <LocalMoments*>moments)
        run = next_block(everything, run)
