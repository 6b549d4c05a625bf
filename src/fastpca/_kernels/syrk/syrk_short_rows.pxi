# The sums and products of short rows, straight from the table: x[l] * x[l + distance] in lane l, for each distance.
#
# A row of one or two vectors has so few products that packing it would cost more than they do. Multiplying a vector by
# its rotations also meets each pair of lanes once, where the register tile would meet it twice. Adjacent rows that are
# shorter still share a vector. Lanes past a row's end reach only products that are not used.

cdef enum:
    ROTATIONS = LANES // 2 + 1  # of a vector against itself
    MOST_ROTATIONS = 2 * ROTATIONS + LANES  # for two vectors, and the first against the second
    SHORT_ROW = LANES * (1 + (TILE_ROWS > 4) * (1 - SINGLE))  # as many columns as leave the sums in registers
    SHORT_PREFETCH_BYTES = 2048

cdef struct RotatedSums:
    vec products[MOST_ROTATIONS]
    vec sums[2]
    vec extents[2]  # sums of magnitudes

cdef struct Shifts:
    vec high[2]
    vec low[2]
    vec scale[2]


cdef inline int rows_in_a_vector(const Table* table) noexcept nogil:
    cdef unsigned int d = table.cols
    return LANES // d if 2 * d <= LANES and table.row_stride == d * kind_size(table.kind) else 1


cdef inline bint has_short_rows(const Table* table) noexcept nogil:
    if not (table.kind == F32 or (table.kind == F64 and not SINGLE)):
        return False
    if table.cols > SHORT_ROW or table.columns != NULL or table.row_stride <= 0:
        return False
    if table.cols > 1 and table.col_stride != kind_size(table.kind):
        return False
    return table.cols > NARROW or rows_in_a_vector(table) > 1


cdef inline void _add_rotations(int vectors, int rotations, const vec* x, RotatedSums* sums) noexcept nogil:
    cdef vec moved
    cdef int v, distance
    for v in range(vectors):
        sums.sums[v], sums.extents[v] = sums.sums[v] + x[v], sums.extents[v] + magnitude(x[v])
    for distance in range(rotations):
        sums.products[distance] = sums.products[distance] + x[0] * rotated(x[0], distance)
    if vectors == 1:
        return
    for distance in range(LANES):
        moved = rotated(x[1], distance)
        sums.products[2 * ROTATIONS + distance] = sums.products[2 * ROTATIONS + distance] + x[0] * moved
        if distance < ROTATIONS:
            sums.products[ROTATIONS + distance] = sums.products[ROTATIONS + distance] + x[1] * moved


cdef inline void _multiply_rows(
    int vectors, int rotations, int kind, const Table* table, Span rows, const Shifts* shifts, RotatedSums* out
) noexcept nogil:
    cdef real last[2 * LANES]
    cdef vec x[2]
    cdef RotatedSums sums
    cdef Shifts by = shifts[0]
    cdef Py_ssize_t i, count, size = kind_size(kind), together = rows_in_a_vector(table)
    cdef Py_ssize_t step = together * table.row_stride, remaining = rows.count
    cdef const char* row = table.data + rows.start * table.row_stride
    cdef const char* safe = table.end - vectors * LANES * size
    for i in range(MOST_ROTATIONS if vectors == 2 else rotations):
        sums.products[i] = splat(0)
    for i in range(vectors):
        sums.sums[i] = sums.extents[i] = splat(0)
    while remaining >= together and row <= safe:
        for i in range(vectors):
            prefetch(row + SHORT_PREFETCH_BYTES * vectors + i * CACHE_LINE)
            x[i] = (load_minus(row + i * LANES * size, kind, by.high[i]) - by.low[i]) * by.scale[i]
        _add_rotations(vectors, rotations, x, &sums)
        row, remaining = row + step, remaining - together
    while remaining > 0:
        count = min(remaining, together) * table.cols
        for i in range(vectors * LANES):
            last[i] = <real>element(row + i * size, kind) if i < count else 0
        for i in range(vectors):
            x[i] = ((load(last + i * LANES) - by.high[i]) - by.low[i]) * by.scale[i]
            x[i] = masked(first_lanes(count - i * LANES), x[i])
        _add_rotations(vectors, rotations, x, &sums)
        row, remaining = row + step, remaining - together
    for i in range(MOST_ROTATIONS if vectors == 2 else rotations):
        out.products[i] = sums.products[i]
    for i in range(vectors):
        out.sums[i], out.extents[i] = sums.sums[i], sums.extents[i]


cdef inline void _multiply_rows_of(
    int kind, const Table* table, Span rows, const Shifts* by, RotatedSums* out
) noexcept nogil:
    if table.cols > LANES and SHORT_ROW > LANES:
        _multiply_rows(2, ROTATIONS, kind, table, rows, by, out)
    elif table.cols <= 2:
        _multiply_rows(1, 2, kind, table, rows, by, out)
    elif table.cols <= 4 and ROTATIONS > 4:
        _multiply_rows(1, 4, kind, table, rows, by, out)
    else:
        _multiply_rows(1, ROTATIONS, kind, table, rows, by, out)


cdef inline vec _repeated(const real* values, Py_ssize_t d, int together) noexcept nogil:
    """The d values, once for each of the rows that share a vector."""
    cdef vec first = load(values), result = first
    cdef int row
    for row in range(1, together):
        result = select(first_lanes(row * d), result, rotated(first, LANES - row * d))
    return result


cdef inline vec _folded(vec lanes, Py_ssize_t d, int together) noexcept nogil:
    """The sums over the rows that shared the vector."""
    cdef vec total = lanes
    cdef int row
    for row in range(1, together):
        total = total + rotated(lanes, row * d)
    return total


cdef void multiply_short_rows(const Table* table, Span rows, ShiftScale shift_scale, RotatedSums* out) noexcept nogil:
    cdef Shifts by
    cdef Py_ssize_t i, d = table.cols
    cdef int together = rows_in_a_vector(table)
    for i in range(vectors_in(d)):
        by.high[i] = _repeated(shift_scale.high + i * LANES, d, together)
        by.low[i] = _repeated(shift_scale.low + i * LANES, d, together)
        by.scale[i] = _repeated(shift_scale.scale + i * LANES, d, together)
    if table.kind == NATIVE:
        _multiply_rows_of(NATIVE, table, rows, &by, out)
    else:
        _multiply_rows_of(F32, table, rows, &by, out)
    if together > 1:
        for i in range(d):
            out.products[i] = _folded(out.products[i], d, together)
    for i in range(vectors_in(d)):
        out.sums[i] = masked(first_lanes(d - i * LANES), _folded(out.sums[i], d, together))
        out.extents[i] = masked(first_lanes(d - i * LANES), _folded(out.extents[i], d, together))


cdef void add_rotated_sums(const RotatedSums* sums, double gain, const Output* out) noexcept nogil:
    cdef const real* products = <const real*>sums.products
    cdef size_t i, j, lane, distance, d = out.cols
    for i in range(d):
        for j in range(i, d):
            lane, distance = i % LANES, (j - i) % LANES
            if i // LANES != j // LANES:
                distance += 2 * ROTATIONS
            elif distance < ROTATIONS:
                distance += i // LANES * ROTATIONS
            else:
                lane, distance = j % LANES, LANES - distance + i // LANES * ROTATIONS
            out.data[i * out.row_step + j] += gain * products[distance * LANES + lane]
