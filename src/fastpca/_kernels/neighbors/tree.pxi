# Building a k-d tree (Friedman, Bentley and Finkel, 1977): each node is cut at the median of its widest side.
#
# The cuts go by count, so the depth is log2(leaves) whatever the points are, and no links need to be stored.

cdef enum:
    SHARED_POINTS = 4096  # a part with more points is worth another thread

cdef struct Halves:
    Tree* tree
    const Arena* arena
    Py_ssize_t borders[3]  # in leaves


cdef inline Span points_in(const Tree* tree, Py_ssize_t first_leaf, Py_ssize_t end_leaf) noexcept nogil:
    return span(first_leaf * LEAF_POINTS, min(end_leaf * LEAF_POINTS, tree.count) - first_leaf * LEAF_POINTS)


cdef inline bint _is_finite(const Point* point) noexcept nogil:
    return point.at[0] * 0 + point.at[1] * 0 + point.at[2] * 0 == 0


cdef inline Py_ssize_t _reading_tasks(const Tree* tree) noexcept nogil:
    return min(tree.table.rows // (4 * SHARED_POINTS) + 1, 64)


cdef int _read_points(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const Tree* tree = <Tree*>argument
    cdef Table table = tree.table
    cdef Span rows = share(table.rows, _reading_tasks(tree), task, 1)
    cdef Py_ssize_t row, c
    cdef Point* point
    cdef const char* source
    cdef bint finite = True
    for row in range(rows.start, rows.start + rows.count):
        point, source = tree.points + row, table.data + row * table.row_stride
        point.row = row
        for c in range(SPACE):
            point.at[c] = 0
            if c < table.cols:
                point.at[c] = element_minus(source + c * table.col_stride, table.kind, tree.origin[c])
        finite &= _is_finite(point)
    return OK if finite else NOT_FINITE


cdef inline Py_ssize_t _partition(Point* points, Py_ssize_t count, int axis, double pivot, bint ties) noexcept nogil:
    """Move the points below the pivot, and with `ties` those at it, to the front. Returns their number."""
    cdef Py_ssize_t j, front = 0
    cdef Point point
    cdef double value
    for j in range(count):
        # Swapping every point costs less than a branch that cannot be predicted.
        value = points[j].at[axis]
        memcpy(&point, points + j, sizeof(Point))
        memmove(points + j, points + front, sizeof(Point))
        memcpy(points + front, &point, sizeof(Point))
        front += value <= pivot if ties else value < pivot
    return front


cdef void _cut(Point* points, Py_ssize_t count, Py_ssize_t wanted, int axis) noexcept nogil:
    """Move the `wanted` lowest points to the front, by quickselect. Scattered pivots keep it linear in any order."""
    cdef uint64_t state = count
    cdef double samples[3]
    cdef double pivot, low, high
    cdef Py_ssize_t i, front
    while 0 < wanted < count:
        for i in range(3):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            samples[i] = points[(state >> 40) * <uint64_t>count >> 24].at[axis]
        low, high = min(samples[0], samples[1]), max(samples[0], samples[1])
        if 4 * wanted < count:
            pivot = min(low, samples[2])
        elif 4 * wanted > 3 * count:
            pivot = max(high, samples[2])
        else:
            pivot = max(low, min(high, samples[2]))
        front = _partition(points, count, axis, pivot, False)
        if front == 0:
            front = _partition(points, count, axis, pivot, True)
            if front >= wanted:
                return
        if front >= wanted:
            count = front
        else:
            points, count, wanted = points + front, count - front, wanted - front


cdef inline int _fit_box(const Tree* tree, Span part, Box* out) noexcept nogil:
    """Returns the axis of its widest side."""
    cdef const Point* points = tree.points + part.start
    cdef Box box
    cdef Py_ssize_t i
    cdef int c, widest = 0
    for c in range(SPACE):
        box.low[c], box.high[c] = DBL_MAX, -DBL_MAX
    for i in range(part.count):
        for c in range(SPACE):
            box.low[c], box.high[c] = min(box.low[c], points[i].at[c]), max(box.high[c], points[i].at[c])
    for c in range(1, SPACE):
        if box.high[c] - box.low[c] > box.high[widest] - box.low[widest]:
            widest = c
    box.weight = -1
    if box.high[widest] == box.low[widest]:
        box.weight = 0
        for i in range(part.count):
            box.weight += weight_at(tree.weights, points[i].row)
    out[0] = box
    return widest


cdef void _build_node(Tree* tree, const Arena* arena, Py_ssize_t first, Py_ssize_t end, Box* box) noexcept nogil:
    cdef Span part = points_in(tree, first, end)
    cdef int axis = _fit_box(tree, part, box)
    if end - first == 1:
        return
    cdef Halves halves
    halves.tree, halves.arena = tree, arena
    halves.borders[0], halves.borders[1], halves.borders[2] = first, (first + end) // 2, end
    _cut(tree.points + part.start, part.count, (halves.borders[1] - first) * LEAF_POINTS, axis)
    if part.count > SHARED_POINTS:
        share_out(arena, _build_half, &halves, 2)
    else:
        _build_half(&halves, 0)
        _build_half(&halves, 1)


cdef int _build_half(void* argument, Py_ssize_t side) noexcept nogil:
    cdef const Halves* halves = <Halves*>argument
    cdef Box* box = halves.tree.boxes + 2 * halves.borders[1] + side
    _build_node(halves.tree, halves.arena, halves.borders[side], halves.borders[side + 1], box)
    return OK


cdef int build_tree(Tree* tree, Arena* arena) noexcept nogil:
    """Fill the points, boxes and count. It takes no workspace."""
    cdef Py_ssize_t i
    tree.count = tree.table.rows
    if share_out(arena, _read_points, tree, _reading_tasks(tree)) != OK:
        tree.count = 0
        for i in range(tree.table.rows):
            if _is_finite(tree.points + i):
                tree.points[i], tree.points[tree.count] = tree.points[tree.count], tree.points[i]
                tree.count += 1
    _build_node(tree, arena, 0, leaf_count(tree.count), tree.boxes)
    return OK
