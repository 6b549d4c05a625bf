# A panel of whole rows, centred, with zeros in their gaps and a bit set that says where those are.
#
# Columns that are not in use are zero and have no gaps. A row with no weight or no cells is zero, and has weight 0.

cdef enum:
    MOST_PANEL_ROWS = 256
    PANEL_CELLS = 1 << 16  # a panel of short rows stays in L2
    WIDE_PANEL_CELLS = 1 << 21  # one of long rows is larger, to share the reading of the model among a few rows
    SPARE_ROWS = 8  # tiles read past the last row

cdef struct RowPanel:
    Py_ssize_t d, step, depth, words, used_count
    Span rows
    CellReader reader
    ShiftScale centering
    double* cells
    uint64_t* used
    uint64_t* gaps  # `words` for each row
    int32_t gap_counts[MOST_PANEL_ROWS]
    double weights[MOST_PANEL_ROWS]


cdef void take_row_panel(RowPanel* panel, Arena* arena, const GapJob* job, bint feeds_syrk) noexcept nogil:
    panel.d, panel.step, panel.words = job.table.cols, padded_line(job.table.cols), ceil_div(job.table.cols, 64)
    panel.depth = max(PANEL_CELLS // panel.step, min(WIDE_PANEL_CELLS // panel.step, 32), 1)
    panel.depth = min(<Py_ssize_t>MOST_PANEL_ROWS if feeds_syrk else panel.depth, <Py_ssize_t>MOST_PANEL_ROWS)
    panel.depth = max(min(panel.depth, job.rows.count), 1)
    panel.reader, panel.centering = take_cell_reader(arena, panel.d), take_shift_scale(arena, panel.d)
    panel.cells = take_reals(arena, (panel.depth + SPARE_ROWS) * panel.step + STRIP)
    panel.used = <uint64_t*>take(arena, panel.words * sizeof(uint64_t))
    panel.gaps = <uint64_t*>take(arena, panel.depth * panel.words * sizeof(uint64_t))


cdef void mark_bits(uint64_t* bits, const uint8_t* marks, Py_ssize_t d) noexcept nogil:
    """With no marks, all d bits are set."""
    cdef Py_ssize_t c
    memset(bits, 0, ceil_div(d, 64) * sizeof(uint64_t))
    for c in range(d):
        bits[c >> 6] |= <uint64_t>(marks == NULL or marks[c] != 0) << (c & 63)


cdef void start_row_panel(RowPanel* panel, const GapJob* job, const uint8_t* used) noexcept nogil:
    """A column that is not `used` must have a scale of 0."""
    cdef Py_ssize_t w
    start_cell_reader(panel.reader, job)
    fill_shift_scale(panel.centering, &job.table, &job.centering, span(0, panel.d))
    memset(panel.cells, 0, ((panel.depth + SPARE_ROWS) * panel.step + STRIP) * sizeof(double))
    mark_bits(panel.used, used, panel.d)
    panel.used_count = 0
    for w in range(panel.words):
        panel.used_count += bit_count(panel.used[w])
    panel.rows = span(job.rows.start, 0)


cdef inline Py_ssize_t _center_row(const RowPanel* panel, double* cells, uint64_t* gaps) noexcept nogil:
    """Returns its number of gaps."""
    cdef ShiftScale centering = panel.centering
    cdef const double* sentinels = panel.reader.sentinels
    cdef Py_ssize_t w, v, c, count = 0, vectors = vectors_in(panel.d)
    cdef uint64_t bits
    cdef vec x
    cdef mask seen
    for w in range(panel.words):
        bits = 0
        for v in range(min(<Py_ssize_t>(64 // LANES), vectors - w * (64 // LANES))):
            c = w * 64 + v * LANES
            x = load(cells + c)
            seen = are_seen(x, load(sentinels + c))
            x = ((x - load(centering.high + c)) - load(centering.low + c)) * load(centering.scale + c)
            store(cells + c, masked(seen, x))
            bits |= lane_bits(seen) << (v * LANES)
        gaps[w] = ~bits & panel.used[w]
        count += bit_count(gaps[w])
    return count


cdef inline Span rows_after(const RowPanel* panel, const GapJob* job) noexcept nogil:
    cdef Py_ssize_t start = panel.rows.start + panel.rows.count
    return span(start, min(panel.depth, job.rows.start + job.rows.count - start))


cdef bint read_next_rows(RowPanel* panel, const GapJob* job) noexcept nogil:
    """Returns whether there were any."""
    cdef Py_ssize_t r
    cdef uint64_t* gaps
    panel.rows = rows_after(panel, job)
    if panel.rows.count == 0:
        return False
    read_row_weights(job.weights, panel.rows, panel.weights)
    pack(&job.table, panel.rows, span(0, panel.d), panel.reader.unchanged, plain_panel(panel.cells, panel.step, False))
    for r in range(panel.rows.count):
        gaps = panel.gaps + r * panel.words
        panel.gap_counts[r] = _center_row(panel, panel.cells + r * panel.step, gaps)
        if panel.weights[r] == 0 or panel.gap_counts[r] == panel.used_count:
            panel.weights[r], panel.gap_counts[r] = 0, 0
            memset(panel.cells + r * panel.step, 0, panel.step * sizeof(double))
            memset(gaps, 0, panel.words * sizeof(uint64_t))
    return True


cdef inline Py_ssize_t list_columns(const RowPanel* panel, Py_ssize_t row, bint seen, int32_t* out) noexcept nogil:
    """List the columns of a row's gaps, or of its `seen` cells, and return their number."""
    cdef Py_ssize_t w, count = 0
    cdef uint64_t bits
    for w in range(panel.words):
        bits = panel.gaps[row * panel.words + w]
        if seen:
            bits ^= panel.used[w]
        while bits:
            out[count] = w * 64 + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


cdef inline void write_gap(
    const RowPanel* panel, const GapJob* job, Py_ssize_t row, Py_ssize_t c, double y
) noexcept nogil:
    """Put a centred value into `out`, in the table's own units."""
    cdef ShiftScale centering = panel.centering
    if centering.scale[c] != 0:
        y = centering.high[c] + (centering.low[c] + y / centering.scale[c])
        put(job.out, (panel.rows.start + row) * panel.d + c, y, job.single)


cdef void scale_by_root_weights(RowPanel* panel) noexcept nogil:
    """Multiply each row by the root of its weight, and put that root after its last cell."""
    cdef Py_ssize_t r, v
    cdef double* cells
    cdef double root
    for r in range(panel.rows.count):
        cells, root = panel.cells + r * panel.step, panel.weights[r]
        if root != 1:
            root = sqrt(root)
            for v in range(vectors_in(panel.d)):
                store(cells + v * LANES, load(cells + v * LANES) * splat(root))
        cells[panel.d] = root


cdef void add_panel_scatter(const RowPanel* panel, const GapJob* job, double* scatter) noexcept nogil:
    """Add to the upper triangle of a matrix of order d + 1, whose last column gets the sums and the weight."""
    cdef Panel lines = plain_panel(panel.cells, panel.step, False)
    cdef Output block
    memset(&block, 0, sizeof(Output))
    block.data, block.row_step, block.triangle = scatter, panel.step, True
    block.rows = block.cols = panel.d + 1
    cdef Prefetcher prefetcher = plan_prefetch(
        &job.table, rows_after(panel, job), span(0, panel.d), syrk_steps(&block, panel.rows.count)
    )
    syrk_panels(REALS, &lines, &lines, panel.rows.count, 1, &block, &prefetcher)
