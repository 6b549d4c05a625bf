# Packing integers for the integer tiles: each word of a panel holds two or four terms of one sum.
#
# A number x is held as x - offset, which flipping its top bit gives. Without a byte instruction, each word of four
# bytes is split over two lines of pairs. Terms past the end are zero, and positions past the end hold anything.

cdef struct Encoding:
    Product product
    Py_ssize_t size  # of a number in the table
    uint32_t flip
    int offset
    bint is_bool, splits

# A table whose columns are the runs in which memory is best read.
cdef struct Runs:
    Table table
    bint hold_terms  # a run holds the terms of one position, and not one term of many positions
    char* scratch  # for LANES runs that cannot be read in place
    Py_ssize_t scratch_step


cdef Encoding encoding_of(int kind) noexcept nogil:
    cdef Encoding encoding
    encoding.size, encoding.is_bool = kind_size(kind), kind == BOOL
    encoding.product = DOT_BYTES if encoding.size == 1 and has_dot_instructions else pair_product()
    encoding.splits = encoding.size == 1 and encoding.product != DOT_BYTES
    encoding.flip, encoding.offset = 0, 0
    if kind == I8 and encoding.splits:
        encoding.flip, encoding.offset = 0x80808080U, -128
    elif kind == U8 and not encoding.splits:
        encoding.flip, encoding.offset = 0x80808080U, 128
    elif kind & ~SWAPPED == U16:
        encoding.flip, encoding.offset = 0x80008000U, 32768
    return encoding


cdef inline Py_ssize_t lines_for(const Encoding* encoding, Py_ssize_t terms) noexcept nogil:
    return ceil_div(terms * encoding.size, 4) << encoding.splits


cdef Runs take_runs(Arena* arena, const ExactProducts* products, Py_ssize_t terms, Py_ssize_t positions) noexcept nogil:
    """For blocks of up to this many terms and positions."""
    cdef Runs runs
    cdef const Table* table = &products.table
    cdef Py_ssize_t size = kind_size(products.kind)
    cdef bint by_rows = stored_by_rows(table) if table.col_stride == size else read_by_rows(table)
    runs.table = transposed(table[0]) if by_rows else table[0]
    runs.hold_terms = by_rows == products.gram
    runs.scratch_step = round_up((terms if runs.hold_terms else positions) * size, sizeof(vec))
    runs.scratch = <char*>take(arena, LANES * runs.scratch_step)
    return runs


cdef inline const char* _find_run(
    const Runs* runs, Py_ssize_t which, Span elements, Py_ssize_t reach, Py_ssize_t slot
) noexcept nogil:
    """Adjacent elements in this machine's byte order, from which `reach` bytes may be read."""
    cdef Column run = column_of(&runs.table, which)
    cdef const char* start = run.data + elements.start * run.stride
    cdef const char* end = runs.table.end if runs.table.columns == NULL else run.data + runs.table.rows * run.stride
    if run.stride == kind_size(run.kind) and not run.kind & SWAPPED and start + reach <= end:
        return start
    gather(run.kind, run.stride, start, elements.count, runs.scratch + slot * runs.scratch_step)
    return runs.scratch + slot * runs.scratch_step


cdef inline word_vec _first_bytes(Py_ssize_t count) noexcept nogil:
    return splat_word(0xffffffffU >> 8 * max(4 - count, 0))


cdef inline void _put_words(
    Encoding encoding, word_vec words, word_vec kept, real* target, Py_ssize_t line_step
) noexcept nogil:
    cdef word_vec low_bits = splat_word(0x7f7f7f7f), even_bytes = splat_word(0x00ff00ff)
    if encoding.is_bool:
        words = (((words & low_bits) + low_bits) | words) >> 7 & splat_word(0x01010101)
    words = (words ^ splat_word(encoding.flip)) & kept
    if encoding.splits:
        store(target, from_words(words & even_bytes))
        store(target + line_step, from_words(words >> 8 & even_bytes))
    else:
        store(target, from_words(words))


cdef inline void _interleave_runs(
    int size, Runs runs, Encoding encoding, Span terms, Span positions, Panel panel
) noexcept nogil:
    """Each run holds one term, so two or four of them make a line. `size` is a constant."""
    cdef const char* sources[4]
    cdef int together = 4 // size
    cdef Py_ssize_t r, v, vector, term = 0, vectors = vectors_in(positions.count)
    cdef word_vec words, kept
    cdef real* target
    while term < terms.count:
        for r in range(together):
            sources[r] = _find_run(
                &runs, terms.start + min(term + r, terms.count - 1), positions, vectors * LANES * size, r
            )
        kept, target, v = _first_bytes((terms.count - term) * size), panel.data, 0
        for vector in range(vectors):
            words = splat_word(0)
            for r in range(together):
                words = words | load_words(sources[r] + vector * LANES * size, size) << <int>(8 * size * r)
            _put_words(encoding, words, kept, target + v * LANES, panel.line_step)
            v += 1
            if v == STRIP_VECTORS:
                target, v = target + panel.strip_step, 0
        panel.data += panel.line_step << encoding.splits
        term += together


cdef void _transpose_words(
    const char** sources, Py_ssize_t start, Py_ssize_t length, const Encoding* how, real* target, Py_ssize_t line_step
) noexcept nogil:
    """One square: a vector from byte `start` of each of LANES runs, which are `length` bytes long."""
    cdef vec square[LANES]
    cdef Encoding encoding = how[0]
    cdef int i
    for i in range(LANES):
        square[i] = load(sources[i] + start)
    transpose_square(square)
    for i in range(LANES):
        if start + 4 * i >= length:
            break
        _put_words(encoding, as_words(square[i]), _first_bytes(length - start - 4 * i), target, line_step)
        target += line_step << encoding.splits


cdef inline void _transpose_runs(
    const Runs* runs, const Encoding* encoding, Span terms, Span positions, const Panel* panel
) noexcept nogil:
    """Each run holds the words of one position as they are."""
    cdef const char* sources[LANES]
    cdef Py_ssize_t vector, lane, position, square, length = terms.count * encoding.size
    cdef Py_ssize_t squares = ceil_div(length, sizeof(vec)), step = (LANES * panel.line_step) << encoding.splits
    cdef real* target
    for vector in range(vectors_in(positions.count)):
        for lane in range(LANES):
            position = positions.start + min(vector * LANES + lane, positions.count - 1)
            sources[lane] = _find_run(runs, position, terms, squares * sizeof(vec), lane)
        target = panel_at(panel, vector * LANES)
        for square in range(squares):
            _transpose_words(sources, square * sizeof(vec), length, encoding, target + square * step, panel.line_step)


cdef void pack_words(
    const Runs* runs, const Encoding* encoding, Span terms, Span positions, Panel panel
) noexcept nogil:
    if runs.hold_terms:
        _transpose_runs(runs, encoding, terms, positions, &panel)
    elif encoding.size == 1:
        _interleave_runs(1, runs[0], encoding[0], terms, positions, panel)
    else:
        _interleave_runs(2, runs[0], encoding[0], terms, positions, panel)
