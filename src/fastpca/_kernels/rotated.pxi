# The sums and products of short rows, straight from the table: x[l] * x[l + turn] in lane l, for each turn.
#
# A row of one or two vectors has so few products that packing it would cost more than they do. Turning a vector
# against itself also meets each pair of its lanes once, where the register tile would meet it twice.

cdef enum:
    TURNS = LANES // 2 + 1  # of a vector against itself
    MOST_TURNS = 2 * TURNS + LANES  # for two vectors, and the first against the second
    SHORT_ROW = LANES * (1 + (TILE_ROWS > 4) * (1 - SINGLE))  # as many columns as leave the sums in registers
    SHORT_AHEAD = 2048  # bytes

cdef struct Turned:
    vec products[MOST_TURNS]
    vec sums[2]
    vec extents[2]  # sums of magnitudes


cdef inline bint has_short_rows(const Table* table) noexcept nogil:
    return (
        NARROW < table.cols <= SHORT_ROW and table.columns == NULL and table.row_stride > 0
        and NATIVE <= table.kind <= F32 and table.col_stride == kind_size(table.kind)
    )


cdef inline void _add_row(int vectors, int kind, const char* row, Frame frame, Turned* sums) noexcept nogil:
    cdef vec x[2]
    cdef vec turned
    cdef int v, turn
    for v in range(vectors):
        x[v] = load_minus(row + v * LANES * kind_size(kind), kind, load(frame.high + v * LANES))
        x[v] = (x[v] - load(frame.low + v * LANES)) * load(frame.scale + v * LANES)
        sums.sums[v], sums.extents[v] = sums.sums[v] + x[v], sums.extents[v] + magnitude(x[v])
    for turn in range(TURNS):
        sums.products[turn] = sums.products[turn] + x[0] * rotated(x[0], turn)
    for turn in range(LANES if vectors == 2 else 0):
        turned = rotated(x[1], turn)
        sums.products[2 * TURNS + turn] = sums.products[2 * TURNS + turn] + x[0] * turned
        if turn < TURNS:
            sums.products[TURNS + turn] = sums.products[TURNS + turn] + x[1] * turned


cdef inline void _turn_rows(int vectors, int kind, const Table* table, Span rows, Frame frame, Turned* out) noexcept nogil:
    """A row's last vector takes in what follows it, which reaches only products that are not used."""
    cdef real last[2 * LANES]
    cdef Turned sums
    cdef Py_ssize_t i, stride = table.row_stride, reach = vectors * LANES * kind_size(kind)
    cdef const char* row = table.data + rows.start * stride
    cdef const char* stop = row + rows.count * stride
    cdef const char* safe = min(stop, table.end - reach + 1)
    for i in range(MOST_TURNS if vectors == 2 else TURNS):
        sums.products[i] = splat(0)
    for i in range(vectors):
        sums.sums[i] = sums.extents[i] = splat(0)
    while row < safe:
        for i in range(vectors):
            prefetch(row + SHORT_AHEAD * vectors + i * CACHE_LINE)
        _add_row(vectors, kind, row, frame, &sums)
        row += stride
    while row < stop:
        for i in range(vectors * LANES):
            last[i] = <real>element(row + i * kind_size(kind), kind) if i < table.cols else 0
        _add_row(vectors, NATIVE, <char*>last, frame, &sums)
        row += stride
    for i in range(MOST_TURNS if vectors == 2 else TURNS):
        out.products[i] = sums.products[i]
    for i in range(vectors):
        out.sums[i] = keep(first_lanes(table.cols - i * LANES), sums.sums[i])
        out.extents[i] = keep(first_lanes(table.cols - i * LANES), sums.extents[i])


cdef void turn_rows(const Table* table, Span rows, Frame frame, Turned* out) noexcept nogil:
    if table.cols > LANES and SHORT_ROW > LANES and table.kind == NATIVE:
        _turn_rows(2, NATIVE, table, rows, frame, out)
    elif table.cols > LANES and SHORT_ROW > LANES:
        _turn_rows(2, F32, table, rows, frame, out)
    elif table.kind == NATIVE:
        _turn_rows(1, NATIVE, table, rows, frame, out)
    else:
        _turn_rows(1, F32, table, rows, frame, out)


cdef void add_turned_products(const Turned* turned, double gain, const Block* block) noexcept nogil:
    cdef const real* products = <const real*>turned.products
    cdef size_t i, j, lane, turn, d = block.cols
    for i in range(d):
        for j in range(i, d):
            lane, turn = i % LANES, (j - i) % LANES
            if i // LANES != j // LANES:
                turn += 2 * TURNS
            elif turn < TURNS:
                turn += i // LANES * TURNS
            else:
                lane, turn = j % LANES, LANES - turn + i // LANES * TURNS
            block.data[i * block.row_step + j] += gain * products[turn * LANES + lane]
