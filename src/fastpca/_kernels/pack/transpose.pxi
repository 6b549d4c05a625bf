# Copies that transpose, a square of vectors at a time: element e of each line goes to line e of the target.

cdef inline void _copy_square(
    int kept, const Lines* lines, const ShiftScale* shift_scale, const Panel* panel, Py_ssize_t line, Py_ssize_t start,
    bint whole,
) noexcept nogil:
    """`kept`, a constant, is at least the number of elements that are left; shuffles for the others are dropped."""
    cdef vec square[LANES]
    cdef Py_ssize_t i, stride = lines.line_stride, length = min(lines.length - start, <Py_ssize_t>LANES)
    cdef Py_ssize_t count = LANES if whole else min(lines.count - line, <Py_ssize_t>LANES)
    cdef const char* source = lines.data + line * stride + start * sizeof(real)
    for i in range(LANES):
        square[i] = load(source) if whole else load_first(<const real*>source, length) if i < count else splat(0)
        source += stride
    transpose_square(square)

    cdef real* target = panel_at(panel, line) + start * panel.line_step
    cdef vec value
    for i in range(kept):
        if i == length:
            break
        value = square[i]
        if shift_scale != NULL and lines.along_row:
            value = load_centered(&value, NATIVE, shifts_of(shift_scale[0], start + i))
        elif shift_scale != NULL:
            value = load_centered(&value, NATIVE, shifts_from(shift_scale[0], line))
        store(target, value if whole else masked(first_lanes(count), value))
        target += panel.line_step


cdef inline bint _is_whole(const Lines* lines, Py_ssize_t line, Py_ssize_t start) noexcept nogil:
    """Whether a square has all its lines, and may read a full vector of each."""
    cdef Py_ssize_t top = max(line * lines.line_stride, (line + LANES - 1) * lines.line_stride)
    return line + LANES <= lines.count and lines.data + top + (start + LANES) * sizeof(real) <= lines.end


cdef void _copy_any_square(
    const Lines* lines, const ShiftScale* shift_scale, const Panel* panel, Py_ssize_t line, Py_ssize_t start
) noexcept nogil:
    """Inside two loops, each of a square's addresses would get a counter of its own."""
    cdef Lines source = lines[0]
    cdef Panel target = panel[0]
    if _is_whole(&source, line, start):
        _copy_square(LANES, &source, shift_scale, &target, line, start, True)
    else:
        _copy_square(LANES, &source, shift_scale, &target, line, start, False)


cdef inline Py_ssize_t _copy_short_lines(
    int kept, Lines lines, const ShiftScale* shift_scale, Panel panel
) noexcept nogil:
    """Returns how many are done."""
    cdef Py_ssize_t line = 0
    while _is_whole(&lines, line, 0):
        _copy_square(kept, &lines, shift_scale, &panel, line, 0, True)
        line += LANES
    return line


cdef void transpose_lines(const Lines* lines, const ShiftScale* shift_scale, Panel panel) noexcept nogil:
    """For adjacent elements of the kernel's own type. `shift_scale` is NULL if they are centred already."""
    cdef Py_ssize_t line_block, line, start_block, start, done = 0
    if lines.length <= LANES // 4:
        done = _copy_short_lines(LANES // 4, lines[0], shift_scale, panel)
    elif lines.length <= LANES // 2:
        done = _copy_short_lines(LANES // 2, lines[0], shift_scale, panel)
    for line_block in range(ceil_div(lines.count - done, LANES)):
        line = done + line_block * LANES
        for start_block in range(ceil_div(lines.length, LANES)):
            start = start_block * LANES
            _copy_any_square(lines, shift_scale, &panel, line, start)


cdef inline void _write_squares(
    int kept, const real* lines, Py_ssize_t step, Py_ssize_t count, Py_ssize_t length, real* out, Py_ssize_t out_step
) noexcept nogil:
    cdef vec square[LANES]
    cdef Py_ssize_t i, start_block, start
    for start_block in range(ceil_div(length, LANES)):
        start = start_block * LANES
        for i in range(LANES):
            square[i] = load(lines + min(i, count - 1) * step + start) if i < kept else square[i - kept]
        transpose_square(square)
        for i in range(LANES):
            if start + i == length:
                break
            store_first(out, square[i], count)
            out += out_step


cdef void write_transposed(
    const real* lines, Py_ssize_t step, Py_ssize_t count, Py_ssize_t length, real* out, Py_ssize_t out_step
) noexcept nogil:
    """The other way: `count` padded lines, `step` apart, become the columns of `out`."""
    cdef Py_ssize_t line_block, line, rest
    for line_block in range(ceil_div(count, LANES)):
        line = line_block * LANES
        rest = min(count - line, <Py_ssize_t>LANES)
        if rest <= LANES // 2:
            _write_squares(LANES // 2, lines + line * step, step, rest, length, out + line, out_step)
        else:
            _write_squares(LANES, lines + line * step, step, rest, length, out + line, out_step)
