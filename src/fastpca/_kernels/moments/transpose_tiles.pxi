# Reading and writing a matrix a square of LANES x LANES entries at a time, so that it can be transposed in registers.

cdef enum:
    BAND_ROWS = 64  # taken together, so that their mirror images are runs of several cache lines
    CACHED_ORDER = 128
    TINY_ORDER = 4  # a square is then mostly padding


cdef inline void prefetch_square(const Table* table, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """A band is more streams than the processor follows by itself."""
    cdef Py_ssize_t r
    if table.cols > CACHED_ORDER:
        for r in range(LANES):
            prefetch(table.data + (i + r) * table.row_stride + j * table.col_stride)


cdef inline Table matrix_at(const void* data, Py_ssize_t rows, Py_ssize_t cols, bint single) noexcept nogil:
    cdef Py_ssize_t size = 4 if single else 8
    return strided_table(data, F32 if single else F64, rows, cols, cols * size, size)


cdef void _read_elements(const Table* table, Py_ssize_t i, Py_ssize_t j, double* square) noexcept nogil:
    cdef Py_ssize_t r, c
    for r in range(LANES):
        store(square + r * LANES, splat(0))
    for r in range(min(table.rows - i, <Py_ssize_t>LANES)):
        for c in range(min(table.cols - j, <Py_ssize_t>LANES)):
            square[r * LANES + c] = element(
                table.data + (i + r) * table.row_stride + (j + c) * table.col_stride, table.kind
            )


cdef inline void read_square(const Table* table, Py_ssize_t i, Py_ssize_t j, vec* square) noexcept nogil:
    """Entries past the table's edge are zero."""
    cdef vec spilled[LANES]
    cdef Py_ssize_t r, rows = table.rows - i, cols = min(table.cols - j, <Py_ssize_t>LANES), stride = table.row_stride
    cdef const char* source = table.data + i * stride + j * table.col_stride
    if table.kind == F64 and table.col_stride == 8:
        for r in range(LANES):
            square[r] = load_first(<const double*>(source + r * stride), cols) if r < rows else splat(0)
    elif table.kind == F32 and table.col_stride == 4 and cols == LANES:
        for r in range(LANES):
            square[r] = load_f32(source + r * stride) if r < rows else splat(0)
    else:
        _read_elements(table, i, j, <double*>spilled)
        for r in range(LANES):
            square[r] = spilled[r]


cdef inline void write_square(const vec* square, const Table* out, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """To a `matrix_at`."""
    cdef Py_ssize_t r, cols = min(out.cols - j, <Py_ssize_t>LANES)
    for r in range(LANES):
        if i + r >= out.rows:
            break
        if out.kind == F32:
            store_first_f32(<float*>out.data + (i + r) * out.cols + j, square[r], cols)
        else:
            store_first(<double*>out.data + (i + r) * out.cols + j, square[r], cols)


cdef inline void write_mirrored(const vec* square, const Table* out, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """A square on or above the diagonal, and its mirror image. Entries below the diagonal are ignored."""
    cdef vec mirror[LANES]
    cdef Py_ssize_t r
    for r in range(LANES):
        mirror[r] = square[r]
    transpose_square(mirror)
    if i == j:
        for r in range(LANES):
            mirror[r] = select(first_lanes(r), mirror[r], square[r])
    else:
        write_square(square, out, i, j)
    prefetch_square(out, j + LANES, i)
    write_square(mirror, out, j, i)
