# Packing: copy a block of a table into a panel, as ((x - high) - low) * scale.
#
# Every element type, stride and dataframe column is absorbed here, so the tiles know nothing of them.

cdef enum:
    NARROW = 2 + (LANES > 2) + (LANES > 4)  # a table of no more columns is read one column at a time
    NARROW_GATHERED = 10  # likewise, if its rows would have to be gathered one by one
    ROW_GROUP = 16  # rows read side by side, a strip at a time
    STAGE_VECTORS = 16 * 12  # held on the stack while they are transposed; a caller's thread may have little of it
    STAGE = STAGE_VECTORS  # the longest line among them

# Evenly spaced lines of the source. Their elements are columns if `along_row`, else rows of one column.
cdef struct Lines:
    const char* data
    const char* end  # a column's last vector may read up to here
    Py_ssize_t count, length, line_stride, stride
    int kind
    bint along_row


cdef void _copy_elements(
    const Lines* lines, ShiftScale shift_scale, Panel panel, Span which, Py_ssize_t start
) noexcept nogil:
    """One element at a time, from `start`, a multiple of LANES, to the end of the lines."""
    cdef Lines source = lines[0]
    cdef Py_ssize_t line, e, c, first
    cdef const char* data
    cdef real* target
    cdef real value
    for line in range(which.start, which.start + which.count):
        data = source.data + line * source.line_stride
        store(panel_at(&panel, (vectors_in(source.length) - 1) * LANES) + line * panel.line_step, splat(0))
        first = start
        while first < source.length:
            target = panel_at(&panel, first) + line * panel.line_step - first
            for e in range(first, min(round_up(first + 1, STRIP), source.length)):
                c = e if source.along_row else line
                value = <real>element_minus(data + e * source.stride, source.kind, shift_scale.high[c])
                target[e] = (value - shift_scale.low[c]) * shift_scale.scale[c]
            first = round_up(first + 1, STRIP)


cdef inline void _copy_column(
    int kind, const Lines* lines, ShiftScale shift_scale, Panel panel, Py_ssize_t line
) noexcept nogil:
    cdef LaneShifts shifts = shifts_of(shift_scale, line)
    cdef const char* source = lines.data + line * lines.line_stride
    cdef real* target = panel.data + line * panel.line_step
    cdef Py_ssize_t v, done = 0, whole = lines.length // LANES, rest = lines.length % LANES
    while done < whole:
        for v in range(STRIP_VECTORS):
            if done + v < whole:
                store(target + v * LANES, load_centered(source, kind, shifts))
                source += LANES * kind_size(kind)
        target += panel.strip_step
        done += STRIP_VECTORS
    target = panel_at(&panel, whole * LANES) + line * panel.line_step
    if rest and source + LANES * kind_size(kind) <= lines.end:
        store(target, masked(first_lanes(rest), load_centered(source, kind, shifts)))
    elif rest:
        _copy_elements(lines, shift_scale, panel, span(line, 1), whole * LANES)


cdef inline void _copy_strip(
    int kind, int vectors, const Lines* lines, ShiftScale shift_scale, const Panel* panel, Span rows, Py_ssize_t col
) noexcept nogil:
    cdef LaneShifts shifts[STRIP_VECTORS]
    cdef vec value
    cdef Py_ssize_t _row, v, stride = lines.line_stride, step = panel.line_step
    cdef mask inside = first_lanes(min(lines.length - col - (vectors - 1) * LANES, <Py_ssize_t>LANES))
    cdef const char* source = lines.data + rows.start * stride + col * kind_size(kind)
    cdef real* target = panel_at(panel, col) + rows.start * step
    for v in range(vectors):
        shifts[v] = shifts_from(shift_scale, col + v * LANES)
    for _row in range(rows.count):
        for v in range(vectors):
            value = load_centered(source + v * LANES * kind_size(kind), kind, shifts[v])
            store(target + v * LANES, masked(inside, value) if v == vectors - 1 else value)
        source += stride
        target += step


cdef inline void _copy_rows(int kind, const Lines* lines, ShiftScale shift_scale, const Panel* panel) noexcept nogil:
    cdef Py_ssize_t col_block, col, length = lines.length
    cdef Span whole = span(0, lines.count), rows = first_block(whole, ROW_GROUP if length > STRIP else whole.count)
    while rows.count:
        for col_block in range(ceil_div(length, STRIP)):
            col = col_block * STRIP
            if length - col > 2 * LANES:
                _copy_strip(kind, 3, lines, shift_scale, panel, rows, col)
            elif length - col > LANES:
                _copy_strip(kind, 2, lines, shift_scale, panel, rows, col)
            else:
                _copy_strip(kind, 1, lines, shift_scale, panel, rows, col)
        rows = next_block(whole, rows)


cdef inline void _copy_vectors(int kind, const Lines* lines, ShiftScale shift_scale, Panel panel) noexcept nogil:
    cdef Py_ssize_t line
    if has_vector_load(kind) and lines.along_row:
        _copy_rows(kind, lines, shift_scale, &panel)
    elif has_vector_load(kind):
        for line in range(lines.count):
            _copy_column(kind, lines, shift_scale, panel, line)


cdef void _copy_gathered(const Lines* lines, ShiftScale shift_scale, Panel panel) noexcept nogil:
    cdef double run[STAGE + LANES]
    cdef Lines part = lines[0]
    cdef Panel target = panel
    cdef const char* source
    cdef Py_ssize_t start_block, start, line
    cdef Span some, whole = span(0, lines.count)
    part.data, part.kind, part.stride = <char*>run, lines.kind & ~SWAPPED, kind_size(lines.kind)
    part.end = <char*>run + sizeof(run)
    for start_block in range(ceil_div(lines.length, STAGE)):
        start = start_block * STAGE
        part.length = min(lines.length - start, <Py_ssize_t>STAGE)
        part.line_stride = part.length * part.stride
        some = first_block(whole, STAGE // part.length if lines.count > 1 else 1)
        while some.count:
            for line in range(some.count):
                source = lines.data + (some.start + line) * lines.line_stride + start * lines.stride
                gather(lines.kind, lines.stride, source, part.length, <char*>run + line * part.line_stride)
            part.count, target.data = some.count, panel_at(&panel, start) + some.start * panel.line_step
            copy_lines(&part, shift_scale_from(shift_scale, start if lines.along_row else some.start), target)
            some = next_block(whole, some)


cdef void copy_lines(const Lines* lines, ShiftScale shift_scale, Panel panel) noexcept nogil:
    """Each branch is a copy of the loops with the element type fixed."""
    cdef int kind = lines.kind
    if not has_vector_load(kind & ~SWAPPED):
        _copy_elements(lines, shift_scale, panel, span(0, lines.count), 0)
    elif kind & SWAPPED or lines.stride != kind_size(kind):
        _copy_gathered(lines, shift_scale, panel)
    elif kind == F64:
        _copy_vectors(F64, lines, shift_scale, panel)
    elif kind == F32:
        _copy_vectors(F32, lines, shift_scale, panel)
    elif kind == F16:
        _copy_vectors(F16, lines, shift_scale, panel)
    elif kind == BF16:
        _copy_vectors(BF16, lines, shift_scale, panel)
    elif kind == BOOL:
        _copy_vectors(BOOL, lines, shift_scale, panel)
    elif kind == I8:
        _copy_vectors(I8, lines, shift_scale, panel)
    elif kind == U8:
        _copy_vectors(U8, lines, shift_scale, panel)
    elif kind == I16:
        _copy_vectors(I16, lines, shift_scale, panel)
    elif kind == U16:
        _copy_vectors(U16, lines, shift_scale, panel)
    elif kind == I32:
        _copy_vectors(I32, lines, shift_scale, panel)
    elif kind == U32:
        _copy_vectors(U32, lines, shift_scale, panel)
    elif kind == I64:
        _copy_vectors(I64, lines, shift_scale, panel)
    else:
        _copy_vectors(U64, lines, shift_scale, panel)


cdef void copy_column(Column column, Span rows, ShiftScale shift_scale, Panel panel) noexcept nogil:
    cdef Lines lines
    lines.data = column.data + rows.start * column.stride
    lines.end = lines.data + rows.count * column.stride
    lines.count = 1
    lines.length = rows.count
    lines.line_stride = 0
    lines.stride = column.stride
    lines.kind = column.kind
    lines.along_row = False
    copy_lines(&lines, shift_scale, panel)


cdef inline bint stored_by_rows(const Table* table) noexcept nogil:
    if table.columns != NULL:
        return False
    return table.rows == 1 or table.cols == 1 or llabs(table.col_stride) <= llabs(table.row_stride)


cdef inline bint read_by_rows(const Table* table) noexcept nogil:
    """Short lines are not worth following: a narrow table is read by columns, and a short one by rows."""
    cdef Py_ssize_t most
    if stored_by_rows(table):
        most = NARROW if table.col_stride == kind_size(table.kind) else NARROW_GATHERED
        return table.cols > most or table.rows < 4 * LANES
    return table.columns == NULL and table.rows < LANES


cdef inline void _copy_some_rows(
    Lines lines, Span rows, Py_ssize_t length, ShiftScale shift_scale, Panel panel
) noexcept nogil:
    lines.data += rows.start * lines.line_stride
    panel.data += rows.start * panel.line_step
    lines.count, lines.length = rows.count, length
    if rows.count and length:
        copy_lines(&lines, shift_scale, panel)


cdef inline Lines _lines_of(const Table* table, Span rows, Span cols, bint by_rows) noexcept nogil:
    cdef Lines lines
    lines.data = table.data + rows.start * table.row_stride + cols.start * table.col_stride
    lines.end, lines.kind, lines.along_row = table.end, table.kind, by_rows
    if by_rows:
        lines.count, lines.line_stride = rows.count, table.row_stride
        lines.length, lines.stride = cols.count, table.col_stride if table.cols > 1 else kind_size(table.kind)
    else:
        lines.count, lines.line_stride = cols.count, table.col_stride
        lines.length, lines.stride = rows.count, table.row_stride
    return lines


cdef void _copy_block(const Table* table, Span rows, Span cols, ShiftScale shift_scale, Panel panel) noexcept nogil:
    """Reads the table the way that the panel's lines run."""
    cdef Lines lines = _lines_of(table, rows, cols, not panel.transposed)
    cdef Py_ssize_t c
    if table.columns != NULL:
        for c in range(cols.count):
            copy_column(column_of(table, cols.start + c), rows, shift_scale_from(shift_scale, c), panel)
            panel.data += panel.line_step
        return
    if not lines.along_row:
        copy_lines(&lines, shift_scale, panel)
        return
    # A row's last vector takes in what follows it in memory, and masks that off. At the table's end nothing does.
    cdef Py_ssize_t reach = vectors_in(cols.count) * LANES * lines.stride, unsafe = 0
    cdef const char* top = lines.data + max((rows.count - 1) * lines.line_stride, 0)
    while unsafe < rows.count and cols.count % LANES and top - unsafe * llabs(lines.line_stride) + reach > table.end:
        unsafe += 1
    if unsafe == 0 or lines.stride != kind_size(table.kind) or table.kind & SWAPPED:
        copy_lines(&lines, shift_scale, panel)
        return
    cdef Span last = span(rows.count - unsafe if lines.line_stride > 0 else 0, unsafe)
    cdef Py_ssize_t skipped = 0 if lines.line_stride > 0 else unsafe
    _copy_some_rows(lines, span(skipped, rows.count - unsafe), cols.count, shift_scale, panel)
    _copy_some_rows(lines, last, cols.count // LANES * LANES, shift_scale, panel)
    _copy_elements(&lines, shift_scale, panel, last, cols.count // LANES * LANES)


cdef inline bint _packs_by_rows(const Table* table) noexcept nogil:
    """Even a few adjacent elements are worth following, unless the compiler gathers them with shuffles."""
    cdef Py_ssize_t size = kind_size(table.kind)
    if table.columns != NULL or not has_vector_load(table.kind) or gathers_quickly(size, table.row_stride):
        return read_by_rows(table)
    cdef bint across = table.col_stride == size and table.cols > 1
    cdef bint down = table.row_stride == size and table.rows >= (2 if table.kind == NATIVE else LANES)
    return across if across != down else read_by_rows(table)


cdef void pack(const Table* table, Span rows, Span cols, ShiftScale shift_scale, Panel panel) noexcept nogil:
    cdef bint by_rows = _packs_by_rows(table)
    if by_rows != panel.transposed:
        _copy_block(table, rows, cols, shift_scale, panel)
        return
    cdef Lines lines = _lines_of(table, rows, cols, by_rows)
    if table.columns == NULL and lines.kind == NATIVE and lines.stride == sizeof(real):
        transpose_lines(&lines, &shift_scale, panel)
        return

    cdef vec stage[STAGE_VECTORS]
    cdef Span across = rows if by_rows else cols, along = cols if by_rows else rows
    cdef Py_ssize_t i_block, i, j_block, j, step = round_up(min(along.count, <Py_ssize_t>STAGE), LANES)
    cdef Py_ssize_t height = STAGE_VECTORS * LANES // max(step, 1)
    height = height // STRIP * STRIP if height >= STRIP else LANES
    cdef Panel target = panel, staged = plain_panel(<real*>stage, step, not by_rows)
    cdef Span group, run
    lines.data, lines.end, lines.line_stride = <char*>stage, <char*>(stage + STAGE_VECTORS), step * sizeof(real)
    for i_block in range(ceil_div(across.count, height)):
        i = i_block * height
        group = span(across.start + i, min(height, across.count - i))
        for j_block in range(ceil_div(along.count, STAGE)):
            j = j_block * STAGE
            run = span(along.start + j, min(<Py_ssize_t>STAGE, along.count - j))
            if by_rows:
                _copy_block(table, group, run, shift_scale_from(shift_scale, j), staged)
            else:
                _copy_block(table, run, group, shift_scale_from(shift_scale, i), staged)
            lines.count, lines.length, target.data = group.count, run.count, panel_at(&panel, i) + j * panel.line_step
            transpose_lines(&lines, NULL, target)
