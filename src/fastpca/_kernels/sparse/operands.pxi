# The dense side of a sparse product: laying out its operand, and finishing its sums.

cdef enum:
    OPERAND_STRIP = 8
    FINISHED_COLUMNS = 64  # whose sums stay in L1 while they are transposed


cdef inline void _pad_rows(const OperandJob* job, const value_t* data) noexcept nogil:
    """It goes by strips, which suits either layout of the table."""
    cdef Py_ssize_t i, r, j, strip, first, count, width = job.width
    cdef Py_ssize_t row_step = job.table.row_stride // <Py_ssize_t>sizeof(value_t)
    cdef Py_ssize_t step = job.table.col_stride // <Py_ssize_t>sizeof(value_t)
    cdef const value_t* source
    cdef double* target
    cdef double factor
    for strip in range(ceil_div(job.table.cols, OPERAND_STRIP)):
        first = strip * OPERAND_STRIP
        count = job.table.cols - first
        for i in range(job.rows.start, job.rows.start + job.rows.count):
            r = i if job.chosen == NULL else index_at(job.chosen, job.wide, i)
            source, target = data + r * row_step + first * step, job.out + r * width + first
            factor = 1 if job.scale == NULL else job.scale[r]
            if count >= OPERAND_STRIP:
                for j in range(OPERAND_STRIP):
                    target[j] = source[j * step] * factor
            elif width == 1:
                target[0] = source[0] * factor
            else:
                for j in range(OPERAND_STRIP):
                    target[j] = source[j * step] * factor if j < count else 0


cdef void sparse_operand(const OperandJob* job) noexcept nogil:
    if job.table.kind == F32:
        _pad_rows(job, <const float*>job.table.data)
    else:
        _pad_rows(job, <const double*>job.table.data)


cdef void add_parts(const PartialSums* sums, Span rows) noexcept nogil:
    """Add these rows of the later parts to those of the first."""
    cdef Py_ssize_t part, i, size = rows.count * sums.width
    cdef double* total = sums.data + rows.start * sums.width
    cdef const double* other
    for part in range(1, sums.parts):
        other = total + part * sums.part_size
        for i in range(size):
            total[i] += other[i]


cdef void finish_product(const PartialSums* sums, Span cols) noexcept nogil:
    """Centre these columns and write them transposed. Row d, the sums of the scores, must be added up already."""
    cdef Py_ssize_t c, j, d = sums.d, width = sums.width
    cdef const double* mean = sums.centering.mean_hi
    cdef const double* scale = sums.centering.scale
    cdef double total, value
    cdef Span some = first_block(cols, FINISHED_COLUMNS)
    while some.count:
        add_parts(sums, some)
        for j in range(sums.outputs):
            total = sums.data[d * width + j]
            for c in range(some.start, some.start + some.count):
                value = sums.data[c * width + j] - (0 if mean == NULL else mean[c] * total)
                sums.out[j * d + c] = value if scale == NULL else value * scale[c]
        some = next_block(cols, some)
