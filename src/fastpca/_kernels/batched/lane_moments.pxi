# Means and covariances of many short tables at once, one in each vector lane.
#
# A table is an item of a stack, a group or a neighbourhood. Its rows are gathered, minus the first, into
# rows[(r * d + c) * LANES + lane]; their mean is then taken off in a second pass, which is inside the cache.

cdef enum:
    # Longer or wider tables repay the set-up of the general kernel.
    LANE_ROWS = 128
    LANE_ELEMENTS = 1536  # a narrow table of a stack may have more rows, up to this size
    LANE_RUN = 32  # rows summed in one chain; short chains overlap, and round less
    LANE_COLUMNS = 2 * LANES + 4
    FIRST_ROW_REACH = 1024  # in mean deviations. A light first row that lies farther out costs the others their digits.

# What the accuracy policy needs to know of each lane's table; see `Units`.
cdef struct LaneRounding:
    vec* floors
    vec* levels
    vec rows[GROUPS]

cdef struct LaneMoments:
    vec* rows
    Py_ssize_t* members  # LANE_ROWS for each lane
    vec* roots  # of the rows' weights
    vec* means  # entry c at c * GROUPS, as in a Batch
    vec* scales  # the standard deviations that were divided by
    vec weights[GROUPS]
    LaneRounding rounding


cdef void take_lane_rounding(LaneRounding* rounding, Arena* arena, Py_ssize_t d) noexcept nogil:
    rounding.floors, rounding.levels = take_entries(arena, d), take_entries(arena, d)


cdef void take_lane_moments(LaneMoments* work, Arena* arena, const StackJob* job) noexcept nogil:
    cdef Py_ssize_t d = job.stack.item.cols
    work.rows = <vec*>take_doubles(arena, max(LANE_ROWS * d, <Py_ssize_t>LANE_ELEMENTS) * LANES)
    work.members = <Py_ssize_t*>take(arena, LANE_ROWS * LANES * sizeof(Py_ssize_t))
    work.roots = <vec*>take_doubles(arena, LANE_ELEMENTS * LANES if job.weights.item.data != NULL else 0)
    work.means, work.scales = take_entries(arena, d), take_entries(arena, d)
    take_lane_rounding(&work.rounding, arena, d)


cdef void _gather_rows(
    const Table* points, const Py_ssize_t* members, Py_ssize_t height, double* rows, double* first
) noexcept nogil:
    """One lane, of any element type. Subtracting as they are read keeps the differences of large integers."""
    cdef Table table = points[0]
    cdef Py_ssize_t r, c, d = table.cols
    cdef const char* source
    cdef double shift = 0, rest = 0
    for c in range(d):
        for r in range(height):
            source = table.data + c * table.col_stride + (members[r] if members != NULL else r) * table.row_stride
            if r == 0:
                first[c * BATCH] = shift = element(source, table.kind)
                rest = element_minus(source, table.kind, shift)
            rows[(r * d + c) * LANES] = element_minus(source, table.kind, shift) - rest


cdef inline void _subtract_first_row(Py_ssize_t d, Py_ssize_t height, vec* rows, vec* first) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef vec shift
    for c in range(d):
        first[c * GROUPS] = shift = rows[c]
        for r in range(height):
            rows[r * d + c] = rows[r * d + c] - shift


cdef inline void _transpose_points(
    int kind, Py_ssize_t d, const Table* points, Py_ssize_t height, LaneMoments* work
) noexcept nogil:
    """Reads whole vectors, and so past the end of each point."""
    cdef vec square[LANES]
    cdef const Py_ssize_t* members = work.members
    cdef const char* data = points.data
    cdef Py_ssize_t r, block, first, lane, stride = points.row_stride
    cdef vec* rows = work.rows
    for r in range(height):
        for block in range(vectors_in(d)):
            first = block * LANES
            for lane in range(LANES):
                square[lane] = load_minus(
                    data + members[lane * LANE_ROWS + r] * stride + first * kind_size(kind), kind, splat(0)
                )
            transpose_square(square)
            for lane in range(LANES):
                if first + lane < d:
                    rows[r * d + first + lane] = square[lane]


cdef inline Py_ssize_t _list_group(
    const StackJob* job, Span items, int g, LaneMoments* work, double* counts, size_t* last
) noexcept nogil:
    """Returns the most members in any lane; a shorter list is filled up with its first."""
    cdef Py_ssize_t lane, item, r, height = 0
    cdef size_t largest
    cdef Py_ssize_t* members
    last[0] = 0
    for lane in range(LANES):
        item, members, counts[lane] = items.start + g * LANES + lane, work.members + lane * LANE_ROWS, 0
        if g * LANES + lane < items.count and entries_of(&job.neighbors, item).count <= LANE_ROWS:
            counts[lane] = max(list_members(job, item, members, &largest), 0)
            last[0] = max(last[0], largest)
        height = max(height, <Py_ssize_t>counts[lane])
    for lane in range(LANES):
        members = work.members + lane * LANE_ROWS
        for r in range(<Py_ssize_t>counts[lane], height):
            members[r] = members[0] if counts[lane] else 0
    return height


cdef inline Py_ssize_t _gather_group(
    Py_ssize_t d, const StackJob* job, Span items, int g, LaneMoments* work, double* counts
) noexcept nogil:
    """Returns the most rows in any lane. A lane that cannot be filled gets a count of 0."""
    cdef Table table = job.stack.item
    cdef Py_ssize_t lane, height = table.rows, size = kind_size(table.kind)
    cdef size_t last
    cdef bint local = job.neighbors.indices.data != NULL, floats = table.kind == F64 or table.kind == F32
    if local:
        height = _list_group(job, items, g, work, counts, &last)
        floats = floats and table.col_stride == size and table.row_stride > 0 and (
            table.data + last * table.row_stride + round_up(d, LANES) * size <= table.end
        )
    else:
        for lane in range(LANES):
            counts[lane] = height if g * LANES + lane < items.count else 0

    if floats and not local:
        read_lanes(&job.stack, items, g, work.rows, 1)
    elif floats and table.kind == F64:
        _transpose_points(F64, d, &table, height, work)
    elif floats:
        _transpose_points(F32, d, &table, height, work)
    if floats:
        _subtract_first_row(d, height, work.rows, work.means + g)
        return height
    for lane in range(LANES):
        if not local and counts[lane]:
            table = item_table(&job.stack, items.start + g * LANES + lane)
        _gather_rows(
            &table, work.members + lane * LANE_ROWS if local else NULL, height, <double*>work.rows + lane,
            <double*>work.means + g * LANES + lane,
        )
    return height


cdef inline void _lane_products(
    int width, const vec* left, const vec* right, Py_ssize_t d, Py_ssize_t height, vec gain, vec* out,
    Prefetcher* prefetcher,
) noexcept nogil:
    cdef vec sums[3]
    cdef vec totals[3]
    cdef Py_ssize_t run, r, j
    for j in range(width):
        totals[j] = splat(0)
    for run in range(ceil_div(height, LANE_RUN)):
        prefetch_next(prefetcher)
        for j in range(width):
            sums[j] = splat(0)
        for r in range(run * LANE_RUN, min((run + 1) * LANE_RUN, height)):
            for j in range(width):
                sums[j] = sums[j] + left[r * d] * right[r * d + j]
        for j in range(width):
            totals[j] = totals[j] + sums[j]
    for j in range(width):
        out[j * GROUPS] = totals[j] * gain


cdef inline Prefetcher _look_at_group(const StackJob* job, Py_ssize_t first, Py_ssize_t rounds) noexcept nogil:
    """Plan to fetch a group's tables, or its lists of neighbours, if they are evenly spaced."""
    cdef Table items = job.neighbors.indices
    cdef bint even = job.neighbors.offsets.data == NULL
    if items.data == NULL:
        items = job.stack.item
        even = job.stack.ndim == 1 and items.row_stride == items.cols * items.col_stride
        items.cols, items.row_stride = items.rows * items.cols, job.stack.strides[0]
    return plan_prefetch(&items, span(first, LANES if even else 0), span(0, items.cols), rounds * PREFETCH_INTERVAL)


cdef inline mask weight_falls_back(const StackJob* job, vec weight) noexcept nogil:
    """Where there are too few rows, or their weight is out of range."""
    return ~greater(splat(1e100), weight) | greater(splat(job.ddof + 1 if job.ddof else 1e-100), weight)


cdef inline mask column_falls_back(const StackJob* job, vec deviation, vec mean) noexcept nogil:
    """Where a column's squares may overflow or underflow, given its mean absolute deviation."""
    cdef vec size = deviation if job.center else deviation + magnitude(mean)
    cdef mask tiny = greater(size, splat(0)) & greater(splat(1e-100), size)
    return tiny | ~greater(splat(1e100), deviation + magnitude(mean))


cdef inline void apply_options(
    Py_ssize_t d, const StackJob* job, int g, vec weight, vec inverse, vec rows, LaneMoments* work, Batch* batch
) noexcept nogil:
    """From a group's means and covariances to the matrices that the job asks for, and their rounding.

    `inverse` is 1 over the divisor of the covariances.
    """
    cdef vec* matrix = batch.matrix + g
    cdef vec* means = work.means + g
    cdef vec* gains = batch.values
    cdef vec mean, spread, rounding
    cdef Py_ssize_t c, j
    work.weights[g], work.rounding.rows[g] = weight, rows + splat(not job.center)
    if not job.center:
        for c in range(d):
            mean = means[c * GROUPS] * (weight * inverse)
            for j in range(c, d):
                matrix[(c * d + j) * GROUPS] = matrix[(c * d + j) * GROUPS] + mean * means[j * GROUPS]
            means[c * GROUPS] = splat(0)
    for c in range(d):
        mean = means[c * GROUPS] * splat(is_rounded(job.stack.item.kind))
        spread = lane_sqrt(matrix[c * (d + 1) * GROUPS])
        rounding = column_rounding(mean, spread, batch.eps)
        if job.standardize:
            # Whether a column so near its rounding is constant is for the one-item path to say.
            batch.fallback[g] = batch.fallback[g] + flag(~greater(spread, splat(4) * rounding))
            work.scales[c * GROUPS + g], gains[c] = spread, splat(1) / spread
            mean, rounding = mean * gains[c], rounding * gains[c]
            for j in range(c):
                matrix[(j * d + c) * GROUPS] = matrix[(j * d + c) * GROUPS] * (gains[c] * gains[j])
            matrix[c * (d + 1) * GROUPS] = splat(1)
        work.rounding.floors[c * GROUPS + g] = rounding * rounding
        work.rounding.levels[c * GROUPS + g] = column_level(mean, batch.eps)


cdef vec _read_roots(
    const StackJob* job, Span items, int g, Py_ssize_t height, double* counts, LaneMoments* work
) noexcept nogil:
    """Returns the lanes' weights, which are NaN if one is negative. `counts` loses the rows of no weight."""
    cdef Py_ssize_t r, lane
    cdef Column weights = weights_of(job, 0)
    cdef vec weight, total = splat(0), filled = load(counts), positive = splat(0)
    if job.neighbors.indices.data == NULL:
        read_lanes(&job.weights, items, g, work.roots, 1)
    else:
        for lane in range(LANES):
            for r in range(height):
                (<double*>work.roots)[r * LANES + lane] = weight_at(weights, work.members[lane * LANE_ROWS + r])
    for r in range(height):
        weight = masked(greater(filled, splat(r)), work.roots[r])
        work.roots[r] = lane_sqrt(weight)
        total, positive = total + (weight + work.roots[r] * splat(0)), positive + flag(greater(weight, splat(0)))
    store(counts, positive)
    return total


cdef inline mask _center_column(
    bint weighted, const StackJob* job, vec* cells, Py_ssize_t d, Py_ssize_t height, const vec* roots, vec weight,
    vec* mean,
) noexcept nogil:
    """Take the mean off the cells, weigh them, and add it to `mean`. Returns the lanes that fall back."""
    cdef vec entry, other = splat(0), offset = splat(0), deviation = splat(0), inverse = splat(1) / weight
    cdef vec position = splat(0)
    cdef Py_ssize_t r
    for r in range(height):
        entry = masked(greater(roots[r], splat(0)), cells[r * d] * roots[r] * roots[r]) if weighted else cells[r * d]
        offset, other = other, offset + entry  # two chains of sums overlap
    offset = (offset + other) * inverse
    for r in range(height):
        entry = cells[r * d] - offset
        if weighted:
            entry = masked(greater(roots[r], splat(0)), entry * roots[r])
        else:
            entry = masked(greater(weight, position), entry)
        cells[r * d], position = entry, position + splat(1)
        deviation = deviation + (magnitude(entry) * roots[r] if weighted else magnitude(entry))
    deviation, mean[0] = deviation * inverse, mean[0] + offset
    return column_falls_back(job, deviation, mean[0]) | greater(magnitude(offset), deviation * splat(FIRST_ROW_REACH))


cdef inline mask sum_group(
    Py_ssize_t d, const StackJob* job, int g, Py_ssize_t height, bint weighted, vec weight, vec gain, LaneMoments* work,
    Batch* batch, Prefetcher* prefetcher,
) noexcept nogil:
    """From a group's rows to their means, and their scatters times `gain`. Returns the lanes that fall back."""
    cdef mask falls_back = first_lanes(0)
    cdef vec* rows = work.rows
    cdef vec* means = work.means + g
    cdef vec* out
    cdef Py_ssize_t c, j
    for c in range(d):
        if weighted:
            falls_back |= _center_column(True, job, rows + c, d, height, work.roots, weight, means + c * GROUPS)
        else:
            falls_back |= _center_column(False, job, rows + c, d, height, NULL, weight, means + c * GROUPS)
    for c in range(d):
        out = batch.matrix + c * d * GROUPS + g
        for j in range(c, d, 3):
            if d - j >= 3:
                _lane_products(3, rows + c, rows + j, d, height, gain, out + j * GROUPS, prefetcher)
            elif d - j == 2:
                _lane_products(2, rows + c, rows + j, d, height, gain, out + j * GROUPS, prefetcher)
            else:
                _lane_products(1, rows + c, rows + j, d, height, gain, out + j * GROUPS, prefetcher)
    return falls_back


cdef inline void _group_moments(
    Py_ssize_t d, const StackJob* job, Span items, int g, LaneMoments* work, Batch* batch
) noexcept nogil:
    cdef double counts[LANES]
    cdef Py_ssize_t height = _gather_group(d, job, items, g, work, counts)
    cdef bint weighted = job.weights.item.data != NULL
    cdef vec weight = _read_roots(job, items, g, height, counts, work) if weighted else load(counts)
    cdef vec inverse = splat(1) / (weight - splat(job.ddof))
    cdef Py_ssize_t rounds = (d * (d + 3) // 6 + 1) * (height // LANE_RUN + 1)
    cdef Prefetcher prefetcher = _look_at_group(job, items.start + (g + 1) * LANES, rounds)
    cdef mask falls_back = sum_group(d, job, g, height, weighted, weight, inverse, work, batch, &prefetcher)
    batch.fallback[g] = flag(falls_back | weight_falls_back(job, weight))
    apply_options(d, job, g, weight, inverse, load(counts), work, batch)


cdef inline bint tables_use_lanes(const StackJob* job) noexcept nogil:
    if not job.across_lanes or job.stack.item.cols > LANE_COLUMNS or job.stack.item.rows == 0:
        return False
    cdef Py_ssize_t rows = job.usual_rows, d = job.stack.item.cols
    return rows <= LANE_ROWS or (job.neighbors.indices.data == NULL and d <= 4 and rows * d <= LANE_ELEMENTS)


cdef void batch_moments(const StackJob* job, Span items, LaneMoments* work, Batch* batch) noexcept nogil:
    """Fill the batch's matrices with covariances, and mark the lanes that fall back."""
    cdef int g
    batch.groups = vectors_in(items.count)
    for g in range(batch.groups, GROUPS):
        batch.fallback[g] = splat(0)
    for g in range(batch.groups):
        if batch.order == 1:
            _group_moments(1, job, items, g, work, batch)
        elif batch.order == 3:
            _group_moments(3, job, items, g, work, batch)
        else:
            _group_moments(batch.order, job, items, g, work, batch)
