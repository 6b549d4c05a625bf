# Prefetching the next block of a table, a few cache lines at a time, from inside the tile loop.
#
# Without it, packing waits for memory while the multipliers idle, and the tiles then leave memory idle.

cdef enum:
    CACHE_LINE = 64
    PREFETCH_INTERVAL = 16  # tile steps between two rounds of prefetches

# The block as `runs` stretches of memory, `run_stride` apart or one in each of `columns`.
cdef struct Prefetcher:
    const char* position
    const char* stop
    Py_ssize_t interval_bytes, runs, run_bytes, run_stride
    const Column* columns
    Span rows


cdef inline Prefetcher plan_prefetch(const Table* table, Span rows, Span cols, Py_ssize_t steps) noexcept nogil:
    """Plan to fetch the block, which may be empty, over about `steps` tile steps."""
    cdef Prefetcher prefetcher
    cdef Py_ssize_t stride = table.row_stride, length = rows.count
    memset(&prefetcher, 0, sizeof(Prefetcher))
    if rows.count <= 0 or cols.count <= 0:
        return prefetcher
    prefetcher.rows = rows
    prefetcher.runs, prefetcher.run_stride = cols.count, table.col_stride
    if stored_by_rows(table):
        prefetcher.runs, prefetcher.run_stride = rows.count, table.row_stride
        stride, length = table.col_stride, cols.count
    prefetcher.run_bytes = length * stride
    if llabs(stride) > CACHE_LINE:
        prefetcher.runs = 0
    elif table.columns == NULL and 0 < prefetcher.run_stride <= prefetcher.run_bytes + CACHE_LINE:
        prefetcher.run_bytes, prefetcher.runs = prefetcher.runs * prefetcher.run_stride, 1
    prefetcher.columns = table.columns + cols.start if table.columns != NULL else NULL
    prefetcher.position = prefetcher.stop = (
        table.data + rows.start * table.row_stride + cols.start * table.col_stride
        + max(prefetcher.run_bytes, 0) - prefetcher.run_stride
    )
    prefetcher.run_bytes = llabs(prefetcher.run_bytes)
    cdef Py_ssize_t total = prefetcher.runs * prefetcher.run_bytes
    prefetcher.interval_bytes = round_up(total * PREFETCH_INTERVAL // steps + 1, CACHE_LINE)
    return prefetcher


cdef inline void prefetch_next(Prefetcher* prefetcher) noexcept nogil:
    cdef const char* position = prefetcher.position
    cdef const char* stop = prefetcher.stop
    cdef Py_ssize_t wanted = prefetcher.interval_bytes
    while wanted:
        if position >= stop:
            if prefetcher.runs == 0:
                break
            prefetcher.runs -= 1
            if prefetcher.columns != NULL:
                position = prefetcher.columns.data + prefetcher.rows.start * prefetcher.columns.stride
                stop = position + prefetcher.rows.count * prefetcher.columns.stride
                prefetcher.columns += 1
            else:
                stop += prefetcher.run_stride
                position = stop - prefetcher.run_bytes
            prefetcher.stop = stop
        prefetch(position)
        position += CACHE_LINE
        wanted -= CACHE_LINE
    prefetcher.position = position
