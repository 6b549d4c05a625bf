# Prefetching the next block of a table, a few cache lines at a time, from inside the tile loop.
#
# Without it, packing waits for memory while the multipliers idle, and the tiles then leave memory idle.

cdef enum:
    CACHE_LINE = 64
    BEAT = 16  # tile steps between two rounds of prefetches

# The block as `runs` stretches of memory, `run_stride` apart or one in each of `columns`.
cdef struct Ahead:
    const char* position
    const char* stop
    Py_ssize_t beat_bytes, runs, run_bytes, run_stride
    const Column* columns
    Span rows


cdef inline Ahead look_ahead(const Table* table, Span rows, Span cols, Py_ssize_t steps) noexcept nogil:
    """Plan to fetch the block, which may be empty, over about `steps` tile steps."""
    cdef Ahead ahead
    cdef Py_ssize_t stride = table.row_stride, length = rows.count
    memset(&ahead, 0, sizeof(Ahead))
    if rows.count <= 0 or cols.count <= 0:
        return ahead
    ahead.rows = rows
    ahead.runs, ahead.run_stride = cols.count, table.col_stride
    if stored_by_rows(table):
        ahead.runs, ahead.run_stride = rows.count, table.row_stride
        stride, length = table.col_stride, cols.count
    ahead.run_bytes = length * stride
    if llabs(stride) > CACHE_LINE:
        ahead.runs = 0
    elif table.columns == NULL and 0 < ahead.run_stride <= ahead.run_bytes + CACHE_LINE:
        ahead.run_bytes, ahead.runs = ahead.runs * ahead.run_stride, 1
    ahead.columns = table.columns + cols.start if table.columns != NULL else NULL
    ahead.position = ahead.stop = (
        table.data + rows.start * table.row_stride + cols.start * table.col_stride
        + max(ahead.run_bytes, 0) - ahead.run_stride
    )
    ahead.run_bytes = llabs(ahead.run_bytes)
    ahead.beat_bytes = round_up(ahead.runs * ahead.run_bytes * BEAT // steps + 1, CACHE_LINE)
    return ahead


cdef inline void fetch_ahead(Ahead* ahead) noexcept nogil:
    cdef const char* position = ahead.position
    cdef const char* stop = ahead.stop
    cdef Py_ssize_t wanted = ahead.beat_bytes
    while wanted:
        if position >= stop:
            if ahead.runs == 0:
                break
            ahead.runs -= 1
            if ahead.columns != NULL:
                position = ahead.columns.data + ahead.rows.start * ahead.columns.stride
                stop = position + ahead.rows.count * ahead.columns.stride
                ahead.columns += 1
            else:
                stop += ahead.run_stride
                position = stop - ahead.run_bytes
            ahead.stop = stop
        prefetch(position)
        position += CACHE_LINE
        wanted -= CACHE_LINE
    ahead.position = position
