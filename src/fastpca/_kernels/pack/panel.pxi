# A panel: a cache-sized block of a table, as a set of lines that are padded with zeros to whole vectors.
#
# Its lines are the block's rows, or its columns if the panel is transposed. Lines are cut into strips of STRIP
# numbers: element e of line l is at
#     data[e // STRIP * strip_step + l * line_step + e % STRIP].
# After Goto and van de Geijn, "Anatomy of high-performance matrix multiplication" (2008).

cdef struct Panel:
    real* data
    Py_ssize_t line_step, strip_step
    bint transposed


cdef inline Panel strip_panel(real* data, Py_ssize_t lines, Py_ssize_t length, bint transposed) noexcept nogil:
    cdef Panel panel
    panel.data = data
    panel.line_step = min(<Py_ssize_t>STRIP, vectors_in(length) * LANES)
    panel.strip_step = lines * panel.line_step
    panel.transposed = transposed
    return panel


cdef inline Py_ssize_t strip_panel_size(Py_ssize_t lines, Py_ssize_t length) noexcept nogil:
    # A tile at the edge reads a little past the last line.
    return lines * (round_up(length, STRIP) if length > STRIP else round_up(length, LANES)) + STRIP


cdef inline Panel plain_panel(real* data, Py_ssize_t line_step, bint transposed) noexcept nogil:
    cdef Panel panel
    panel.data = data
    panel.line_step = line_step
    panel.strip_step = STRIP
    panel.transposed = transposed
    return panel


cdef inline real* panel_at(const Panel* panel, size_t position) noexcept nogil:
    return panel.data + position // STRIP * panel.strip_step + position % STRIP
