# Means and covariances of many short tables at once, one in each vector lane.
#
# A table is an item of a stack or the points of a neighbourhood. Its rows are gathered, minus the first, into
# rows[(r * d + c) * LANES + lane]; their mean is then taken off in a second pass, which is inside the cache.

cdef enum:
    LANE_ROWS = 128  # longer tables repay the set-up of the general kernel

cdef struct LaneMoments:
    vec* rows
    Py_ssize_t* members  # LANE_ROWS for each lane
    vec* means  # entry c at c * GROUPS, as in a Batch
    vec* floors  # the variance that rounding a column's values could cause
    double eps


cdef void take_lane_moments(LaneMoments* work, Arena* arena, Py_ssize_t d) noexcept nogil:
    work.rows = <vec*>take_doubles(arena, LANE_ROWS * d * LANES)
    work.members = <Py_ssize_t*>take(arena, LANE_ROWS * LANES * sizeof(Py_ssize_t))
    work.means = <vec*>take_doubles(arena, d * BATCH)
    work.floors = <vec*>take_doubles(arena, d * BATCH)


cdef inline Py_ssize_t _index_at(const char* source, int kind) noexcept nogil:
    cdef int64_t index
    if kind != I64:
        return <Py_ssize_t>min(element(source, kind), 9e18)
    memcpy(&index, source, 8)
    return index


cdef inline Span entries_of(const Neighbors* neighbors, Py_ssize_t item) noexcept nogil:
    if neighbors.offsets.data == NULL:
        return span(0, neighbors.indices.cols)
    cdef const char* offset = neighbors.offsets.data + item * neighbors.offsets.stride
    cdef Py_ssize_t start = _index_at(offset, neighbors.offsets.kind)
    return span(start, _index_at(offset + neighbors.offsets.stride, neighbors.offsets.kind) - start)


cdef inline Py_ssize_t list_members(const StackJob* job, Py_ssize_t item, Py_ssize_t* members) noexcept nogil:
    """The rows in a neighbourhood, without its padding. Returns their number, or -1 if one is out of range."""
    cdef Table indices = job.neighbors.indices
    cdef Span entries = entries_of(&job.neighbors, item)
    cdef Py_ssize_t e, index, count = 0, points = job.stack.item.rows, stride = job.stack.item.row_stride
    cdef const char* data = job.stack.item.data
    for e in range(entries.start, entries.start + entries.count):
        index = _index_at(indices.data + item * indices.row_stride + e * indices.col_stride, indices.kind)
        if <size_t>index < <size_t>points:
            members[count] = index
            count += 1
            prefetch(data + index * stride)
        elif index != -1 and index != points:
            return -1
    return count


cdef inline void _gather_rows(
    int kind, Py_ssize_t d, Table table, const Py_ssize_t* members, Py_ssize_t count, Py_ssize_t height,
    double* rows, double* first,
) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef double shift[LANE_ORDER]
    cdef const char* row = table.data + (members[0] if members != NULL and count else 0) * table.row_stride
    for c in range(d):
        shift[c] = element(row + c * table.col_stride, kind) if count else 0
        first[c * BATCH] = shift[c]
    for r in range(count):
        row = table.data + (members[r] if members != NULL else r) * table.row_stride
        for c in range(d):
            rows[(r * d + c) * LANES] = element_minus(row + c * table.col_stride, kind, shift[c])
    for r in range(count * d, height * d):
        rows[r * LANES] = 0


cdef inline Py_ssize_t _gather_group(
    Py_ssize_t d, const StackJob* job, Span items, int g, LaneMoments* work, double* counts
) noexcept nogil:
    """Returns the most rows in any lane. A lane that cannot be filled gets a count of 0."""
    cdef Py_ssize_t lane, item, count, height = 0
    cdef bint local = job.neighbors.indices.data != NULL
    cdef Table table = job.stack.item
    for lane in range(LANES):
        item = items.start + g * LANES + lane
        count = table.rows
        if g * LANES + lane >= items.count or (local and entries_of(&job.neighbors, item).count > LANE_ROWS):
            count = 0
        elif local:
            count = max(list_members(job, item, work.members + lane * LANE_ROWS), 0)
        counts[lane] = count
        height = max(height, count)

    cdef const Py_ssize_t* members
    cdef double* rows
    cdef double* first
    for lane in range(LANES):
        count = <Py_ssize_t>counts[lane]
        if not local and count:
            table = item_table(&job.stack, items.start + g * LANES + lane)
        members = work.members + lane * LANE_ROWS if local else NULL
        rows, first = <double*>work.rows + lane, <double*>work.means + g * LANES + lane
        if table.kind == F64:
            _gather_rows(F64, d, table, members, count, height, rows, first)
        elif table.kind == F32:
            _gather_rows(F32, d, table, members, count, height, rows, first)
        else:
            _gather_rows(table.kind, table.cols, table, members, count, height, rows, first)
    return height


cdef inline void _lane_products(int width, const vec* left, const vec* right, Py_ssize_t d, Py_ssize_t height,
                                vec share, vec* out) noexcept nogil:
    cdef vec sums[3]
    cdef Py_ssize_t r, j
    for j in range(width):
        sums[j] = splat(0)
    for r in range(height):
        for j in range(width):
            sums[j] = sums[j] + left[r * d] * right[r * d + j]
    for j in range(width):
        out[j * GROUPS] = sums[j] * share


cdef inline void _group_moments(
    Py_ssize_t d, const StackJob* job, Span items, int g, LaneMoments* work, Batch* batch
) noexcept nogil:
    cdef double lane_counts[LANES]
    cdef Py_ssize_t r, c, j, height = _gather_group(d, job, items, g, work, lane_counts)
    cdef vec counts = load(lane_counts), share = splat(1) / counts, divided = splat(1) / (counts - splat(job.ddof))
    cdef vec total, extent, position, entry, doubt = flag(greater(splat(max(2, job.ddof + 1)), counts))
    cdef vec* rows = work.rows
    for c in range(d):
        total = extent = position = splat(0)
        for r in range(height):
            total = total + rows[r * d + c]
        total = total * share
        for r in range(height):
            entry = keep(greater(counts, position), rows[r * d + c] - total)
            rows[r * d + c] = entry
            extent = extent + magnitude(entry)
            position = position + splat(1)
        total = total + work.means[c * GROUPS + g]
        work.means[c * GROUPS + g] = total
        doubt = doubt + flag(
            ~greater(splat(1e100), extent + magnitude(total))
            | (greater(extent, splat(0)) & greater(splat(1e-100), extent))
        )
    batch.doubt[g] = doubt

    cdef vec* out
    cdef double noise = NOISE_ULPS * result_eps(&job.results), rounded = job.stack.item.kind & ~SWAPPED < I8
    for c in range(d):
        out = batch.matrix + c * d * GROUPS + g
        for j in range(c, d, 3):
            if d - j >= 3:
                _lane_products(3, rows + c, rows + j, d, height, divided, out + j * GROUPS)
            elif d - j == 2:
                _lane_products(2, rows + c, rows + j, d, height, divided, out + j * GROUPS)
            else:
                _lane_products(1, rows + c, rows + j, d, height, divided, out + j * GROUPS)
        entry = work.means[c * GROUPS + g] * splat(rounded)
        work.floors[c * GROUPS + g] = (out[c * GROUPS] + entry * entry) * splat(noise * noise)


cdef inline bint tables_use_lanes(const StackJob* job) noexcept nogil:
    if job.neighbors.indices.data != NULL:
        return uses_lanes(job) and job.stack.item.rows > 0
    return uses_lanes(job) and job.weights.item.data == NULL and job.stack.item.rows <= LANE_ROWS


cdef void batch_moments(const StackJob* job, Span items, LaneMoments* work, Batch* batch) noexcept nogil:
    """Fill the batch's matrices with covariances, and mark the lanes that must be done alone."""
    cdef int g
    for g in range(GROUPS):
        if batch.order == 3:
            _group_moments(3, job, items, g, work, batch)
        else:
            _group_moments(batch.order, job, items, g, work, batch)
