# The rows of an item, and their weights: a table of a stack, or a copy of the members of a neighbourhood or group.

cdef struct ItemRows:
    Table table
    Column weights


cdef inline Column weights_of(const StackJob* job, Py_ssize_t item) noexcept nogil:
    """Of a stack's item, or of all the rows that neighbourhoods and windows are taken from."""
    cdef const Table* row = &job.weights.item
    if row.data == NULL:
        return no_weights()
    return Column(row.data + item_offset(&job.weights, item), row.col_stride, row.kind)


cdef inline double weight_at(Column weights, Py_ssize_t row) noexcept nogil:
    return 1 if weights.data == NULL else element(weights.data + row * weights.stride, weights.kind)


cdef inline Py_ssize_t rows_with_weight(const ItemRows* rows) noexcept nogil:
    cdef Py_ssize_t r, count = rows.table.rows
    if rows.weights.data != NULL:
        for r in range(rows.table.rows):
            count -= weight_at(rows.weights, r) == 0
    return count


cdef inline Py_ssize_t _index_at(const char* source, int kind) noexcept nogil:
    cdef Element index
    if kind == I64:
        memcpy(&index.i64, source, 8)
        return index.i64
    if kind == I32:
        memcpy(&index.i32, source, 4)
        return index.i32
    return <Py_ssize_t>min(element(source, kind), 9e18)


cdef inline Span entries_of(const Neighbors* neighbors, Py_ssize_t item) noexcept nogil:
    if neighbors.offsets.data == NULL:
        return span(0, neighbors.indices.cols)
    cdef const char* offset = neighbors.offsets.data + item * neighbors.offsets.stride
    cdef Py_ssize_t start = _index_at(offset, neighbors.offsets.kind)
    return span(start, _index_at(offset + neighbors.offsets.stride, neighbors.offsets.kind) - start)


cdef inline size_t _copy_indices(
    int kind, const char* source, Py_ssize_t stride, Py_ssize_t count, Py_ssize_t* members
) noexcept nogil:
    """Returns the largest, with negative ones counting as huge."""
    cdef size_t largest = 0
    cdef Py_ssize_t e
    for e in range(count):
        members[e] = _index_at(source + e * stride, kind)
        largest = max(largest, <size_t>members[e])
    return largest


cdef inline Py_ssize_t list_members(
    const StackJob* job, Py_ssize_t item, Py_ssize_t* members, size_t* largest
) noexcept nogil:
    """The rows in a neighbourhood, without its padding. Returns their number, or -1 if one is out of range."""
    cdef const Table* indices = &job.neighbors.indices
    cdef Span entries = entries_of(&job.neighbors, item)
    cdef Py_ssize_t e, count = 0, points = job.stack.item.rows
    cdef const char* source = indices.data + item * indices.row_stride + entries.start * indices.col_stride
    if indices.kind == I64 and indices.col_stride == 8:
        largest[0] = _copy_indices(I64, source, 8, entries.count, members)
    elif indices.kind == I32 and indices.col_stride == 4:
        largest[0] = _copy_indices(I32, source, 4, entries.count, members)
    else:
        largest[0] = _copy_indices(indices.kind, source, indices.col_stride, entries.count, members)
    if largest[0] < <size_t>points:
        return entries.count
    largest[0] = 0
    for e in range(entries.count):
        if <size_t>members[e] < <size_t>points:
            members[count] = members[e]
            largest[0] = max(largest[0], <size_t>members[e])
            count += 1
        elif members[e] != -1 and members[e] != points:
            return -1
    return count


cdef int copy_members(
    const Table* table, const Py_ssize_t* members, Py_ssize_t count, Table* copy, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t r, c, size = kind_size(table.kind), d = table.cols
    cdef char* rows = <char*>take(arena, count * d * size)
    cdef const char* row
    if exhausted(arena):
        return NEEDS_WORKSPACE
    for r in range(count):
        row = table.data + members[r] * table.row_stride
        if table.col_stride == size:
            memcpy(rows + r * d * size, row, d * size)
        else:
            for c in range(d):
                memcpy(rows + (r * d + c) * size, row + c * table.col_stride, size)
    copy[0] = strided_table(rows, table.kind, count, d, d * size, size)
    return OK


cdef int item_rows(const StackJob* job, Py_ssize_t item, ItemRows* rows, Arena* arena) noexcept nogil:
    rows.weights = weights_of(job, item)
    if job.neighbors.indices.data == NULL:
        rows.table = item_table(&job.stack, item)
        return OK
    cdef Py_ssize_t r, count = entries_of(&job.neighbors, item).count
    cdef Py_ssize_t* members = <Py_ssize_t*>take(arena, count * sizeof(Py_ssize_t))
    cdef double* weights = take_doubles(arena, 0 if rows.weights.data == NULL else count)
    cdef size_t largest
    if exhausted(arena):
        return NEEDS_WORKSPACE
    if (count := list_members(job, item, members, &largest)) < 0:
        return BAD_INDEX
    if rows.weights.data != NULL:
        for r in range(count):
            weights[r] = weight_at(rows.weights, members[r])
        rows.weights = Column(<char*>weights, sizeof(double), F64)
    return copy_members(&job.stack.item, members, count, &rows.table, arena)
