# `local_pca` with a search: find the neighbours of a batch of queries, sum their moments and solve them.
#
# Items are the queries in the order of their tree, so that a vector of them lies close together. A batch's results are
# staged, and then copied to the rows that its queries came from.

# The neighbours of some lanes, as rows of the table.
cdef struct MemberLists:
    Py_ssize_t* rows[LANES]  # NULL for a lane that is not wanted
    double* weights[LANES]
    Py_ssize_t counts[LANES]

cdef struct SearchWork:
    Walk walk
    LanePCA lanes
    vec members[GROUPS]
    Results staged


cdef void _list_neighbors(const Walk* walk, void* context) noexcept nogil:
    cdef MemberLists* lists = <MemberLists*>context
    cdef Py_ssize_t lane, i
    for lane in range(LANES):
        if lists.rows[lane] == NULL:
            continue
        for i in range(walk.count):
            if (<const double*>(walk.distances + i))[lane] < INFINITY:
                lists.rows[lane][lists.counts[lane]] = walk.candidates[i].point.row
                lists.weights[lane][lists.counts[lane]] = candidate_weight(walk, i)
                lists.counts[lane] += 1


cdef int _solve_group_fallbacks(
    StackJob* job, const Point* queries, Span group, SearchWork* work, Arena* arena
) noexcept nogil:
    """Search again, which finds the same neighbours, and solve each lane that falls back from a copy of its rows."""
    cdef MemberLists lists
    cdef Py_ssize_t lane, count
    cdef size_t used = arena.used
    for lane in range(LANES):
        lists.rows[lane], lists.counts[lane] = NULL, 0
        if lane < group.count and needs_fallback(&work.lanes.results.batch, group.start + lane):
            count = <Py_ssize_t>lane_of(work.members, 0, group.start + lane)
            lists.rows[lane] = <Py_ssize_t*>take(arena, (count + 1) * sizeof(Py_ssize_t))
            lists.weights[lane] = take_doubles(arena, count)
    if arena.used == used:
        return OK
    if exhausted(arena):
        return NEEDS_WORKSPACE
    find_neighbors(&work.walk, queries + group.start, group.count, _list_neighbors, &lists)

    cdef StackJob one = job[0]
    cdef ItemRows rows
    cdef size_t listed = arena.used
    cdef int status
    one.results = work.staged
    for lane in range(group.count):
        if lists.rows[lane] != NULL:
            job.failed = queries[group.start + lane].row
            rows.weights = Column(<char*>lists.weights[lane], sizeof(double), F64)
            status = copy_members(&job.stack.item, lists.rows[lane], lists.counts[lane], &rows.table, arena)
            if (status := status or pca_of_rows(&one, group.start + lane, &rows, arena)) != OK:
                return status
            arena.used = listed
    arena.used, job.overflowed = used, one.overflowed
    return OK


cdef void _search_group(const StackJob* job, const Point* queries, Span group, SearchWork* work) noexcept nogil:
    cdef LocalMoments moments
    cdef Batch* batch = &work.lanes.results.batch
    cdef Py_ssize_t c, j, d = batch.order, g = group.start // LANES
    memset(&moments, 0, sizeof(LocalMoments))
    find_neighbors(&work.walk, queries + group.start, group.count, add_neighbors, &moments)
    cdef vec mean, inverse = splat(1) / (moments.weight - splat(job.ddof))
    cdef mask falls_back = weight_falls_back(job, moments.weight)
    for c in range(d):
        mean = moments.shift[c] + moments.offset[c]
        if is_wide_integer(job.stack.item.kind):  # the tree has rounded those that are far from its origin
            falls_back |= greater(magnitude(mean), splat(0.25 / DBL_EPSILON))
        work.lanes.moments.means[c * GROUPS + g] = mean = mean + splat(work.walk.tree.origin[c])
        falls_back |= column_falls_back(job, moments.extent[c] / moments.weight, mean)
        for j in range(c, d):
            batch.matrix[(c * d + j) * GROUPS + g] = moments.scatter[c][j] * inverse
    work.members[g], batch.fallback[g] = moments.members, flag(falls_back)
    apply_options(d, job, g, moments.weight, inverse, moments.members, &work.lanes.moments, batch)


cdef inline void _prefetch_rows(
    const char* target, const Point* queries, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        prefetch(target + queries[i].row * size)
        prefetch(target + (queries[i].row + 1) * size - 1)


cdef inline void _copy_to_rows(
    const char* staged, char* target, const Point* queries, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """The sizes of 3-D results are spelt out to spare a call of `memcpy`."""
    cdef Py_ssize_t i
    cdef char* row
    for i in range(count):
        row = target + queries[i].row * size
        if size == 72:
            memcpy(row, staged, 72)
        elif size == 36:
            memcpy(row, staged, 36)
        elif size == 24:
            memcpy(row, staged, 24)
        elif size == 12:
            memcpy(row, staged, 12)
        else:
            memcpy(row, staged, size)
        staged += size


cdef int _search_batch(
    StackJob* job, const Point* queries, Py_ssize_t count, SearchWork* work, Arena* arena
) noexcept nogil:
    cdef const Results* results = &job.results
    cdef Py_ssize_t width = 4 if results.single else 8, row = job.stack.item.cols * width
    cdef Span items = span(0, count), group = first_block(items, LANES)
    cdef int status = OK
    work.lanes.results.batch.groups = vectors_in(count)
    while group.count:
        _prefetch_rows(results.mean, queries + group.start, group.count, row)
        _prefetch_rows(results.axes, queries + group.start, group.count, job.count * row)
        _prefetch_rows(results.values, queries + group.start, group.count, job.count * width)
        _prefetch_rows(results.ratios, queries + group.start, group.count, job.count * width)
        _search_group(job, queries, group, work)
        group = next_block(items, group)
    write_lane_pca(&work.lanes, items, &work.staged)
    group = first_block(items, LANES)
    while group.count and status == OK:
        status = _solve_group_fallbacks(job, queries, group, work, arena)
        group = next_block(items, group)
    _copy_to_rows(work.staged.mean, results.mean, queries, count, row)
    _copy_to_rows(work.staged.axes, results.axes, queries, count, job.count * row)
    _copy_to_rows(work.staged.values, results.values, queries, count, job.count * width)
    _copy_to_rows(work.staged.ratios, results.ratios, queries, count, job.count * width)
    if results.scale != NULL:
        _copy_to_rows(work.staged.scale, results.scale, queries, count, row)
    if results.weights != NULL:
        _copy_to_rows(<char*>work.staged.weights, <char*>results.weights, queries, count, sizeof(double))
    return status


cdef int search_pca(StackJob* job, Arena* arena) noexcept nogil:
    """On failure, `job.failed` is a row of the queries."""
    cdef SearchWork work
    cdef Py_ssize_t d = job.stack.item.cols
    take_walk(&work.walk, arena, job.search)
    take_lane_pca(&work.lanes, arena, job)
    work.staged = job.results
    work.staged.mean, work.staged.axes = <char*>take_entries(arena, d), <char*>take_entries(arena, d * d)
    work.staged.values, work.staged.ratios = <char*>take_entries(arena, d), <char*>take_entries(arena, d)
    work.staged.scale = <char*>take_entries(arena, d) if job.standardize else NULL
    work.staged.weights = <double*>take_entries(arena, 1)
    cdef int status = NEEDS_WORKSPACE if exhausted(arena) else OK
    cdef Span items = first_block(job.items, BATCH)
    while items.count and status == OK:
        status = _search_batch(job, job.search.queries.points + items.start, items.count, &work, arena)
        items = next_block(job.items, items)
    return status
