# The sums from which pairwise moments follow. With y the centred cells, 0 in gaps, and s 1 where a cell was seen:
#
#     sum w y_i y_j,    and over the rows listed for column j:    sum w y_i,    sum w y_i^2,    sum w s_i.
#
# The rows listed for a column are its gaps, or, if it has a mark, its cells. The caller marks columns so that lists
# are short, and the three products then cost a share of one. Line d of each matrix is the sum over all rows.

cdef enum:
    LIST_VECTORS = 4  # times three sums, which stay in registers

cdef struct ListedRows:
    const uint8_t* rows
    Py_ssize_t count


cdef inline void _add_listed_rows(
    int vectors, const RowPanel* panel, const double* seen, ListedRows listed, Py_ssize_t c, double* out,
    Py_ssize_t matrix,
) noexcept nogil:
    cdef vec sums[LIST_VECTORS]
    cdef vec squares[LIST_VECTORS]
    cdef vec weights[LIST_VECTORS]
    cdef vec y, root
    cdef Py_ssize_t i, v, place, step = panel.step, d = panel.d
    cdef const double* cells = panel.cells
    for v in range(vectors):
        sums[v] = squares[v] = weights[v] = splat(0)
    for i in range(listed.count):
        place = listed.rows[i] * step
        root = splat(cells[place + d])
        for v in range(vectors):
            y = in_register(load(cells + place + c + v * LANES))
            sums[v] = sums[v] + root * y
            squares[v] = squares[v] + y * y
            weights[v] = weights[v] + load(seen + place + c + v * LANES)
    for v in range(vectors):
        store(out + v * LANES, load(out + v * LANES) + sums[v])
        store(out + matrix + v * LANES, load(out + matrix + v * LANES) + squares[v])
        store(out + 2 * matrix + v * LANES, load(out + 2 * matrix + v * LANES) + weights[v])


cdef void _list_rows(
    const RowPanel* panel, const uint64_t* marked, uint8_t* lists, int32_t* counts, double* seen
) noexcept nogil:
    """Also fills `seen` with each row's weight where it has cells."""
    cdef Py_ssize_t r, v, w, c, d = panel.d, step = panel.step
    cdef uint64_t bits
    memset(counts, 0, d * sizeof(int32_t))
    counts[d] = panel.rows.count
    for r in range(panel.rows.count):
        lists[d * MOST_PANEL_ROWS + r] = r
        for v in range(vectors_in(d)):
            store(seen + r * step + v * LANES, splat(panel.weights[r]))
        for w in range(panel.words):
            bits = panel.gaps[r * panel.words + w]
            while bits:
                seen[r * step + w * 64 + lowest_bit(bits)] = 0
                bits &= bits - 1
            bits = panel.gaps[r * panel.words + w] ^ marked[w]
            while bits:
                c = w * 64 + lowest_bit(bits)
                lists[c * MOST_PANEL_ROWS + counts[c]] = r
                counts[c] += 1
                bits &= bits - 1


cdef int pair_sums(GapJob* job, Arena* arena) noexcept nogil:
    cdef RowPanel panel
    take_row_panel(&panel, arena, job, True)
    cdef Py_ssize_t j, c, vectors, d = panel.d, matrix = (d + 1) * panel.step
    cdef double* seen = take_reals(arena, panel.depth * panel.step)
    cdef uint8_t* lists = <uint8_t*>take(arena, (d + 1) * MOST_PANEL_ROWS)
    cdef int32_t* counts = <int32_t*>take(arena, (d + 1) * sizeof(int32_t))
    cdef uint64_t* marked = <uint64_t*>take(arena, panel.words * sizeof(uint64_t))
    if exhausted(arena):
        return NEEDS_WORKSPACE
    start_row_panel(&panel, job, NULL)
    mark_bits(marked, job.marks, d)

    cdef ListedRows listed
    cdef double* out
    while read_next_rows(&panel, job):
        _list_rows(&panel, marked, lists, counts, seen)
        scale_by_root_weights(&panel)
        c = 0
        while c < d:
            vectors = vectors_in(d - c)
            vectors = LIST_VECTORS if vectors >= LIST_VECTORS else min(vectors, 2)
            for j in range(d + 1):
                listed, out = ListedRows(lists + j * MOST_PANEL_ROWS, counts[j]), job.sums + matrix + j * panel.step + c
                if listed.count == 0:
                    continue
                if vectors == LIST_VECTORS:
                    _add_listed_rows(LIST_VECTORS, &panel, seen, listed, c, out, matrix)
                elif vectors == 2:
                    _add_listed_rows(2, &panel, seen, listed, c, out, matrix)
                else:
                    _add_listed_rows(1, &panel, seen, listed, c, out, matrix)
            c += vectors * LANES
        add_panel_scatter(&panel, job, job.sums)
    return OK
