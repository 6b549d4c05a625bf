# A batch of consecutive windows over a narrow table, one in each vector lane.
#
# The windows share a core of rows, whose moments rolling.pxi supplies. Each has at most BATCH other rows, and with
# those laid end to end, the next lane's are the same moved on by one. They are summed as a short table is, about the
# window's newest row, and merged with the core. A window that falls back is marked.

# What a window that grows carries from one item to the next, beside its moments.
cdef struct State:
    double rows  # that were read
    double aged  # the sum of their weights times their squared decay
    double weight  # without any decay

cdef struct LaneWindows:
    const StackJob* job
    LanePCA pca
    double* cells  # 2 * BATCH for each column; lane i's newest row is at BATCH + i
    vec* newest
    bint has_marks

# The rows that a batch of windows shares. Their weights are those from before its first window.
cdef struct Core:
    const MomentsView* moments
    const State* state  # NULL for windows of fixed length
    const double* decays  # by age


cdef inline bint windows_use_lanes(const StackJob* job) noexcept nogil:
    if not job.across_lanes or job.items.count < LANES or job.stack.item.cols > LANE_COLUMNS or job.window.step > 1:
        return False
    return job.weights.item.data == NULL and not job.window.pairwise and job.stack.item.kind & ~SWAPPED != LONG_DOUBLE


cdef void take_lane_windows(LaneWindows* work, Arena* arena, const StackJob* job) noexcept nogil:
    take_lane_pca(&work.pca, arena, job)
    work.job, work.newest, work.has_marks = job, take_entries(arena, job.stack.item.cols), False
    work.cells = take_doubles(arena, 2 * BATCH * job.stack.item.cols)
    work.pca.moments.roots = <vec*>take(arena, BATCH * sizeof(vec))


cdef inline void _read_cells(int kind, const Table* table, Span rows, double* cells) noexcept nogil:
    cdef const char* first = table.data + rows.start * table.row_stride
    cdef Py_ssize_t r, c
    for c in range(table.cols):
        for r in range(rows.count):
            cells[2 * BATCH * c + r] = element(first + r * table.row_stride + c * table.col_stride, kind)


cdef void _read_other_rows(const Table* table, Span rows, double* cells) noexcept nogil:
    if table.kind == F64:
        _read_cells(F64, table, rows, cells)
    else:
        _read_cells(table.kind, table, rows, cells)


cdef inline vec _weigh_other_rows(const Core* core, int g, vec* roots, vec* decay, vec* aged) noexcept nogil:
    """For windows that grow, where lane i has i + 1 other rows. Returns their weight, and sets the core's decay."""
    cdef vec weight, total = splat(0), places = lane_indices() + splat(g * LANES + 1)
    cdef Py_ssize_t age
    decay[0] = load(core.decays + g * LANES + 1)
    aged[0] = splat(core.state.aged) * decay[0] * decay[0]
    for age in range((g + 1) * LANES):
        weight = masked(greater(places, splat(age)), splat(core.decays[age]))
        roots[age] = masked(greater(places, splat(age)), splat(sqrt(core.decays[age])))
        total, aged[0] = total + weight, aged[0] + weight * weight
    return total


cdef inline void _window_group(Py_ssize_t d, LaneWindows* work, const Core* core, int g) noexcept nogil:
    cdef const StackJob* job = work.job
    cdef const MomentsView* shared = core.moments
    cdef LaneMoments* lanes = &work.pca.moments
    cdef Batch* batch = &work.pca.results.batch
    cdef bint grows = core.state != NULL, has_core = shared.weight[0] != 0
    cdef Py_ssize_t r, c, j, height = (g + 1) * LANES if grows else min(job.window.length, <Py_ssize_t>BATCH)
    cdef const double* cells = work.cells + BATCH + g * LANES
    cdef vec decay = splat(1), own = splat(height), aged = splat(job.window.length), rows = aged, periods = aged
    if grows:
        own = _weigh_other_rows(core, g, lanes.roots, &decay, &aged)
        rows = lane_indices() + splat(g * LANES + 1 + core.state.rows)
        periods = rows + splat(core.state.weight - core.state.rows)
    for c in range(d):
        lanes.means[c * GROUPS + g] = splat(0)
        for r in range(height):
            lanes.rows[r * d + c] = load(cells + 2 * BATCH * c - r) - load(cells + 2 * BATCH * c)
    cdef Prefetcher no_prefetcher = plan_prefetch(&job.stack.item, span(0, 0), span(0, 0), 1)
    cdef mask falls_back = sum_group(d, job, g, height, grows, own, splat(1), lanes, batch, &no_prefetcher)

    cdef vec* gaps = batch.values
    cdef vec* entry
    cdef vec pivot, offset, older = splat(shared.weight[0]) * decay, weight = older + own, part = older / weight
    cdef vec divisor = weight - splat(job.ddof) * aged / weight, inverse = splat(1) / divisor
    falls_back |= ~greater(divisor, splat(1e-3) * weight) | greater(splat(job.window.min_periods), periods)
    falls_back |= greater(splat(job.ddof + 1), periods)
    for c in range(d):
        pivot, offset, gaps[c] = load(cells + 2 * BATCH * c), lanes.means[c * GROUPS + g], splat(0)
        if has_core:
            gaps[c] = (splat(shared.mean_hi[c]) - pivot) + (splat(shared.mean_lo[c]) - offset)
            falls_back |= ~equal(splat(shared.scale[c]), splat(1))
        offset = offset + gaps[c] * part
        lanes.means[c * GROUPS + g] = pivot + offset
        work.newest[c * GROUPS + g] = splat(0) - offset if job.center else pivot
        falls_back |= column_falls_back(job, magnitude(gaps[c]), pivot)
        if is_wide_integer(job.stack.item.kind):  # such cells were rounded as they were read
            falls_back |= greater(magnitude(pivot), splat(0.25 / DBL_EPSILON))
    for c in range(d):
        for j in range(c, d):
            entry = batch.matrix + (c * d + j) * GROUPS + g
            if has_core:
                entry[0] = splat(shared.scatter[c * d + j]) * decay + (entry[0] + gaps[c] * (part * own) * gaps[j])
            entry[0] = entry[0] * inverse
    batch.fallback[g] = flag(falls_back)
    apply_options(d, job, g, weight, inverse, rows, lanes, batch)
    if job.standardize:
        for c in range(d):
            work.newest[c * GROUPS + g] = work.newest[c * GROUPS + g] / lanes.scales[c * GROUPS + g]


cdef void solve_lane_windows(LaneWindows* work, Span items, Core core) noexcept nogil:
    cdef const StackJob* job = work.job
    cdef Batch* batch = &work.pca.results.batch
    cdef Py_ssize_t lane, d = batch.order, length = max(job.window.length, 1)
    cdef Py_ssize_t before = min(length, <Py_ssize_t>BATCH) - 1
    cdef int g
    if core.state != NULL or items.count < BATCH:
        memset(work.cells, 0, 2 * BATCH * d * sizeof(double))
    _read_other_rows(&job.stack.item, span(items.start, before), work.cells + BATCH - before)
    _read_other_rows(&job.stack.item, span(items.start + length - 1, items.count), work.cells + BATCH)
    batch.groups = vectors_in(items.count)
    for g in range(batch.groups):
        if d == 1:
            _window_group(1, work, &core, g)
        else:
            _window_group(d, work, &core, g)
    write_lanes(work.newest, work.pca.columns, items, job.results.newest, job.results.single)
    write_lane_pca(&work.pca, items, &job.results)
    if any_fallback(batch):
        for lane in range(items.count):
            if needs_fallback(batch, lane):
                mark(job, items.start + lane)
                work.has_marks = True
