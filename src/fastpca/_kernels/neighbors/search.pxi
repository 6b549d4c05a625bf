# The neighbours of several nearby queries at once, one query in each vector lane.
#
# One walk of the tree, nearer half first, serves all lanes. A point that is within some lane's limit becomes a
# candidate, with a vector of squared distances that is infinite in the other lanes. Now and then the candidates are
# thinned to the nearest, which lowers the limits. The cut-off is found by counting the distances under a guess, so the
# cost is linear in the number of neighbours. Of points that tie for the last place, those met first are kept.

cdef enum:
    RADIUS_CANDIDATES = 256  # a search by radius hands over its candidates when it has this many
    SCANNED_LEAVES = 2  # measuring the points of so few costs less than choosing among their boxes
    FAR_EXPONENT = 480  # distances are measured in units that bring the largest coordinate near 2 ** this
    REACH_EXPONENT = 500  # a point 2 ** this times as far out as a query is no guide to its units, and is out of reach
    INTERPOLATIONS = 10  # after this many guesses, every other one halves the range of exponents

cdef struct Candidate:
    const Point* point
    double weight

ctypedef void (*Consumer)(const Walk*, void* context) noexcept nogil

cdef struct Walk:
    const Tree* tree
    Py_ssize_t nearest
    double radius, largest  # the second of all the coordinates
    vec scale  # powers of two
    vec at[SPACE]  # the queries, times the scale
    vec limit  # a new candidate's squared distance must be less
    vec* distances
    Candidate* candidates
    Py_ssize_t count, due  # of candidates; when the count is due, they are thinned or handed over
    Consumer consume
    void* context

# The cut-off is from `low` to `high`. `under` distances are less than `low`, and `within` are at most `high`.
cdef struct Bracket:
    vec low, high, under, within


cdef inline mask is_member(const Walk* walk, Py_ssize_t candidate) noexcept nogil:
    return greater(splat(INFINITY), walk.distances[candidate])


cdef inline double _largest_coordinate(const Tree* tree) noexcept nogil:
    if not tree.count:
        return 0
    return max(largest_magnitude(tree.boxes.low, SPACE), largest_magnitude(tree.boxes.high, SPACE))


cdef void take_walk(Walk* walk, Arena* arena, const NeighborSearch* search) noexcept nogil:
    walk.largest = max(_largest_coordinate(search.points), _largest_coordinate(search.queries))
    walk.tree, walk.radius = search.points, search.radius
    walk.nearest = search.nearest if search.nearest < walk.tree.count else 0
    cdef Py_ssize_t most = _next_due(walk, LANES * (walk.nearest + _slack(walk))) if walk.nearest else RADIUS_CANDIDATES
    most = min(most, walk.tree.count) + SCANNED_LEAVES * LEAF_POINTS
    walk.distances = <vec*>take(arena, most * sizeof(vec))
    walk.candidates = <Candidate*>take(arena, most * sizeof(Candidate))


cdef inline Py_ssize_t _slack(const Walk* walk) noexcept nogil:
    """How many too many a lane may keep until the end. A rough cut-off takes half the guesses of an exact one."""
    return walk.nearest // 4


cdef inline Py_ssize_t _next_due(const Walk* walk, Py_ssize_t count) noexcept nogil:
    return count + walk.nearest + 2 * LEAF_POINTS


cdef inline void _tighten(const Walk* walk, Bracket* bracket, vec guess, mask lanes) noexcept nogil:
    """Move one end of the bracket to the distance next to the guess."""
    cdef vec distance, count = splat(0), below = splat(0), above = splat(INFINITY)
    cdef mask inside
    cdef Py_ssize_t i
    for i in range(walk.count):
        distance = walk.distances[i]
        inside = ~greater(distance, guess)
        count = count + flag(inside)
        below = larger(below, masked(inside, distance))
        above = smaller(above, distance + masked(inside, splat(INFINITY)))
    cdef mask short = lanes & greater(splat(walk.nearest), count), enough = lanes & ~short
    bracket.low, bracket.under = select(short, above, bracket.low), select(short, count, bracket.under)
    bracket.high, bracket.within = select(enough, below, bracket.high), select(enough, count, bracket.within)


cdef inline Bracket _find_cutoff(const Walk* walk, vec allowed) noexcept nogil:
    """Afterwards at most `allowed` distances are within the bracket's upper end, or both its ends are one tie."""
    cdef Bracket bracket
    cdef vec guess, aim = splat(0.5) * (allowed + splat(walk.nearest - 1))
    cdef mask lanes
    cdef int guesses = 0
    bracket.low = bracket.high = bracket.under = bracket.within = splat(0)
    _tighten(walk, &bracket, splat(DBL_MAX), first_lanes(LANES))
    while True:
        lanes = greater(bracket.within, allowed) & greater(bracket.high, bracket.low)
        if not any_lane(lanes):
            return bracket
        guesses += 1
        if guesses > INTERPOLATIONS and guesses & 1:
            guess = lane_sqrt(bracket.low) * lane_sqrt(bracket.high)
        else:
            guess = (aim - bracket.under) / (bracket.within - bracket.under - splat(1))
            guess = bracket.low + (bracket.high - bracket.low) * guess
        guess = select(greater(bracket.high, guess) & greater(guess, bracket.low), guess, bracket.low)
        _tighten(walk, &bracket, guess, lanes)


cdef void _thin(Walk* walk, Py_ssize_t slack) noexcept nogil:
    """Keep the nearest in each lane, and up to `slack` more."""
    cdef vec distance, allowed = splat(walk.nearest + slack)
    cdef Bracket bracket = _find_cutoff(walk, allowed)
    cdef mask kept, full = greater(bracket.within, splat(0)), tied = greater(bracket.within, allowed)
    cdef vec cutoff = select(full, bracket.high, splat(DBL_MAX))
    cdef vec places = select(tied, splat(walk.nearest) - bracket.under, splat(INFINITY))  # left for ties
    cdef vec* distances = walk.distances
    cdef Candidate* candidates = walk.candidates
    cdef Py_ssize_t i, count = 0
    if any_lane(tied):
        for i in range(walk.count):
            distance = distances[i]
            places = places - flag(equal(distance, cutoff))
            distances[i] = select(equal(distance, cutoff) & greater(splat(0), places), splat(INFINITY), distance)
    for i in range(walk.count):
        distance = distances[i]
        kept = ~greater(distance, cutoff)
        distances[count], candidates[count] = distance + masked(~kept, splat(INFINITY)), candidates[i]
        count += lane_bits(kept) != 0
    walk.limit, walk.count, walk.due = smaller(walk.limit, cutoff), count, _next_due(walk, count)


cdef inline vec _squared_norm(const vec* sides) noexcept nogil:
    """Boxes and points share it, so rounding never puts a box beyond a point inside it."""
    return multiply_add(sides[2], sides[2], multiply_add(sides[1], sides[1], sides[0] * sides[0]))


cdef inline vec _distance_to_box(const Walk* walk, const Box* box) noexcept nogil:
    cdef vec sides[SPACE]
    cdef vec scale = walk.scale
    cdef int c
    for c in range(SPACE):
        sides[c] = larger(splat(box.low[c]) * scale - walk.at[c], walk.at[c] - splat(box.high[c]) * scale)
        sides[c] = larger(sides[c], splat(0))
    return _squared_norm(sides)


cdef inline void _offer(Walk* walk, Span part, double weight) noexcept nogil:
    """Make candidates of these points. A negative weight stands for each point's own."""
    cdef vec at[SPACE]
    cdef vec sides[SPACE]
    cdef vec distance, limit = walk.limit, scale = walk.scale
    cdef const Point* points = walk.tree.points + part.start
    cdef vec* distances = walk.distances
    cdef Candidate* candidates = walk.candidates
    cdef Py_ssize_t i, c, count = walk.count
    for c in range(SPACE):
        at[c] = walk.at[c]
    for i in range(part.count):
        for c in range(SPACE):
            sides[c] = splat(points[i].at[c]) * scale - at[c]
        distance = _squared_norm(sides)
        distances[count] = distance + masked(~greater(limit, distance), splat(INFINITY))
        candidates[count].point, candidates[count].weight = points + i, weight
        count += lane_bits(greater(limit, distance)) != 0
    walk.count = count


cdef inline int _votes(const Walk* walk, vec distance, vec other) noexcept nogil:
    """How many lanes need a box and would rather begin with it than with the other."""
    return bit_count(lane_bits(greater(smaller(walk.limit, other), distance)))


cdef void _visit(Walk* walk, Py_ssize_t first, Py_ssize_t end, const Box* box) noexcept nogil:
    cdef Py_ssize_t middle = (first + end) // 2
    cdef const Box* halves = walk.tree.boxes + 2 * middle
    cdef vec left, right
    if box.weight >= 0 and not walk.nearest:
        # Copies of one point are one heavy candidate, or a cloud of them would take quadratic time.
        _offer(walk, span(first * LEAF_POINTS, 1), box.weight)
    elif end - first <= SCANNED_LEAVES:
        _offer(walk, points_in(walk.tree, first, end), -1)
    else:
        left, right = _distance_to_box(walk, halves), _distance_to_box(walk, halves + 1)
        if walk.nearest and _votes(walk, right, left) > _votes(walk, left, right):
            _visit(walk, middle, end, halves + 1)
            right = splat(INFINITY)
        if any_lane(greater(walk.limit, left)):
            _visit(walk, first, middle, halves)
        if any_lane(greater(walk.limit, right)):
            _visit(walk, middle, end, halves + 1)
        return
    if walk.count >= walk.due and walk.nearest:
        _thin(walk, _slack(walk))
    elif walk.count >= walk.due:
        walk.consume(walk, walk.context)
        walk.count = 0


cdef inline void _place_queries(Walk* walk, const Point* queries, Py_ssize_t count) noexcept nogil:
    """Choose each lane's units. A no-data value such as -1.8e308 must not make the other distances underflow."""
    cdef double numbers[LANES]
    cdef vec size = splat(max(walk.radius, 1.0) if walk.radius < INFINITY else 1)
    cdef Py_ssize_t lane, c
    for c in range(SPACE):
        for lane in range(LANES):
            numbers[lane] = queries[min(lane, count - 1)].at[c]
        walk.at[c] = load(numbers)
        size = larger(size, magnitude(walk.at[c]))
    size = smaller(size * splat(power_of_two(REACH_EXPONENT)), splat(max(walk.largest, power_of_two(-REACH_EXPONENT))))
    walk.scale = splat(power_of_two(FAR_EXPONENT)) / binade(size)
    for c in range(SPACE):
        walk.at[c] = walk.at[c] * walk.scale
    # The radius is inclusive and the limit is not, so it is the number after the radius' square.
    cdef vec reach = splat(walk.radius) * walk.scale, square = in_register(reach * reach)
    walk.limit = square + larger(binade(square) * splat(DBL_EPSILON), splat(DBL_MIN))


cdef void find_neighbors(
    Walk* walk, const Point* queries, Py_ssize_t count, Consumer consume, void* context
) noexcept nogil:
    """Pass the neighbours of up to LANES queries to `consume`, in one call or several. Spare lanes repeat the last."""
    _place_queries(walk, queries, count)
    walk.consume, walk.context = consume, context
    walk.count, walk.due = 0, _next_due(walk, 0) if walk.nearest else RADIUS_CANDIDATES
    _visit(walk, 0, leaf_count(walk.tree.count), walk.tree.boxes)
    if walk.nearest:
        _thin(walk, 0)
    consume(walk, context)
