# Reading neighbourhoods: the lists of their members, and copies of those points.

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


cdef int gather_members(const StackJob* job, Py_ssize_t item, Table* table, Arena* arena) noexcept nogil:
    """Replace the table of all points with a copy of this neighbourhood's."""
    cdef Py_ssize_t r, c, size = kind_size(table.kind), d = table.cols, most = entries_of(&job.neighbors, item).count
    cdef Py_ssize_t* members = <Py_ssize_t*>take(arena, most * sizeof(Py_ssize_t))
    cdef char* rows = <char*>take(arena, most * d * size)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef size_t largest
    cdef Py_ssize_t count = list_members(job, item, members, &largest)
    if count < 0:
        return BAD_INDEX
    cdef const char* row
    for r in range(count):
        row = table.data + members[r] * table.row_stride
        if table.col_stride == size:
            memcpy(rows + r * d * size, row, d * size)
        else:
            for c in range(d):
                memcpy(rows + (r * d + c) * size, row + c * table.col_stride, size)
    table[0] = strided_table(rows, table.kind, count, d, d * size, size)
    return OK
