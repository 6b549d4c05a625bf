# Sums of products of packed integers v, with no rounding: matrix[i, j] = sum v_i * (v_j + bias), sums[i] = sum v_i.
#
# The tiles sum a block of terms in int32, and add the result to float64, where whole numbers below 2 ** 53 are exact.
# No block of bytes can overflow an int32. A block of 16-bit numbers is first shifted by its rounded means. If each
# position's sum of squares is then below 2 ** 30, so is every sum of products, by the Cauchy-Schwarz inequality.
# Otherwise the right operand is split into two 8-bit digits, which takes twice as long.

cdef enum:
    BYTE_LINES = 512  # in a panel
    SHORT_TERMS = 256  # in a block of 16-bit numbers: 256 * 2 ** 15 * 255 is just below 2 ** 31
    SQUARE_SHIFT = 8  # squares lose this many bits, so that their sums fit in 32

# Some positions of a block: one operand of the tiles.
cdef struct WordBand:
    Span positions
    Panel panel
    int32_t* sums
    uint32_t* squares
    int32_t* shifts

cdef struct ExactBlock:
    Encoding encoding
    WordBand left, right  # the same for a block on the diagonal
    Panel digits
    Output out
    Prefetcher prefetcher
    Py_ssize_t terms, lines


cdef int integer_speedup(int kind) noexcept nogil:
    if is_rounded(kind) or kind_size(kind) > 2:
        return 0
    if encoding_of(kind).product == DOT_BYTES:
        return 8
    return 4 if FAST_PAIRS else 0


cdef Panel _take_word_panel(Arena* arena, Py_ssize_t lines, Py_ssize_t positions) noexcept nogil:
    lines |= 1  # an odd number keeps the strips out of each other's cache sets
    return strip_panel(take_reals(arena, strip_panel_size(lines, positions)), lines, positions, False)


cdef WordBand _take_word_band(Arena* arena, Py_ssize_t lines, Span positions) noexcept nogil:
    cdef WordBand band
    band.positions, band.panel = positions, _take_word_panel(arena, lines, positions.count)
    band.sums = <int32_t*>take_reals(arena, positions.count)
    band.squares = <uint32_t*>take_reals(arena, positions.count)
    band.shifts = <int32_t*>take_reals(arena, positions.count)
    return band


cdef inline void _measure_words(Product product, bint with_squares, WordBand band, Py_ssize_t lines) noexcept nogil:
    cdef uint32_t one = <uint8_t>(1 - BYTE_BIAS) * 0x01010101U if product == DOT_BYTES else 0x00010001U
    cdef vec words, zero = splat(0), ones = from_words(splat_word(one))
    cdef word_vec sums, squares
    cdef const real* source
    cdef Py_ssize_t vector, line
    for vector in range(vectors_in(band.positions.count)):
        source = panel_at(&band.panel, vector * LANES)
        sums = squares = splat_word(0)
        for line in range(lines):
            words = load(source + line * band.panel.line_step)
            sums = sums + as_words(add_product(product, zero, words, ones))
            if with_squares:
                squares = squares + (as_words(add_product(product, zero, words, words)) >> <int>SQUARE_SHIFT)
        store(band.sums + vector * LANES, from_words(sums))
        store(band.squares + vector * LANES, from_words(squares))


cdef void _load_word_band(const ExactBlock* block, const WordBand* band, const Runs* runs, Span terms) noexcept nogil:
    pack_words(runs, &block.encoding, terms, band.positions, band.panel)
    if block.encoding.size == 2:
        _measure_words(PAIRS, True, band[0], block.lines)
    elif block.out.triangle and block.encoding.splits:
        _measure_words(PAIRS, False, band[0], block.lines)
    elif block.out.triangle:
        _measure_words(DOT_BYTES, False, band[0], block.lines)


cdef bint _choose_shifts(const ExactBlock* block, WordBand band) noexcept nogil:
    """Returns whether they make the band small enough."""
    cdef double shift, squares, terms = block.terms, lost = block.lines
    cdef Py_ssize_t i
    cdef int large = 0
    for i in range(band.positions.count):
        band.shifts[i] = <int32_t>(band.sums[i] / terms)
        shift, squares = band.shifts[i], (<int32_t>band.squares[i] + lost) * (1 << SQUARE_SHIFT)
        large |= squares - shift * (2.0 * band.sums[i] - terms * shift) >= 1 << 30
    return not large


cdef void _subtract_shifts(const ExactBlock* block, WordBand band) noexcept nogil:
    cdef word_vec words, shifts, low_half = splat_word(0xffff)
    cdef Py_ssize_t vector, line, lines = block.lines
    cdef real* place
    for vector in range(vectors_in(band.positions.count)):
        shifts, words = as_words(load(band.shifts + vector * LANES)), low_half
        place = panel_at(&band.panel, vector * LANES) - band.panel.line_step
        for line in range(lines):
            place += band.panel.line_step
            words = as_words(load(place))
            words = ((words - shifts) & low_half) | ((words & ~low_half) - (shifts << 16))
            store(place, from_words(words))
        if block.terms % 2:
            store(place, from_words(words & low_half))


cdef void _multiply_digit(ExactBlock* block, int digit) noexcept nogil:
    """The digits are those of the right operand plus 2 ** 15, which has no sign."""
    cdef Py_ssize_t vector, line, lines = block.lines, step = block.digits.line_step
    cdef const real* source
    cdef real* target
    cdef word_vec words
    for vector in range(vectors_in(block.out.cols)):
        source, target = panel_at(&block.right.panel, vector * LANES), panel_at(&block.digits, vector * LANES)
        for line in range(lines):
            words = as_words(load(source + line * step)) ^ splat_word(0x80008000U)
            store(target + line * step, from_words(words >> 8 * digit & splat_word(0x00ff00ff)))
    _multiply_words(block, &block.digits, 1 << 8 * digit)


cdef inline void _multiply_words(ExactBlock* block, const Panel* right, double gain) noexcept nogil:
    syrk_panels(block.encoding.product, &block.left.panel, right, block.lines, gain, &block.out, &block.prefetcher)
    block.out.blank = False


cdef void _undo_shifts(const ExactBlock* block, bint left_is_shifted) noexcept nogil:
    """The tiles added sum (v_i - a_i) * (v_j - b_j) for the shifts a and b; this adds what sum v_i * v_j has more."""
    cdef const int32_t* sums = block.right.sums
    cdef const int32_t* shifts = block.right.shifts
    cdef Py_ssize_t i, j, cols = block.out.cols
    cdef double shift, rest
    cdef double* row
    for i in range(block.out.rows):
        row = block.out.data + i * block.out.row_step
        shift = block.left.shifts[i] if left_is_shifted else 0
        rest = block.left.sums[i] - block.terms * shift
        for j in range(i // LANES * LANES if block.out.triangle else 0, cols):
            row[j] += shift * sums[j] + rest * shifts[j]


cdef void _multiply_shorts(ExactBlock* block) noexcept nogil:
    cdef Py_ssize_t j
    cdef bint small = _choose_shifts(block, block.left) and (block.out.triangle or _choose_shifts(block, block.right))
    if small:
        _subtract_shifts(block, block.left)
        if not block.out.triangle:
            _subtract_shifts(block, block.right)
        _multiply_words(block, &block.right.panel, 1)
    else:
        _multiply_digit(block, 0)
        _multiply_digit(block, 1)
        for j in range(block.out.cols):
            block.right.shifts[j] = -32768
    _undo_shifts(block, small)


cdef int multiply_exactly(const ExactJob* job, Arena* arena) noexcept nogil:
    """One block of one part's matrix, and for a block on the diagonal its sums. It needs at least one term."""
    cdef const ExactProducts* products = job.products
    cdef ExactBlock block
    block.encoding = encoding_of(products.kind)
    cdef Py_ssize_t i, order = products.order
    cdef Py_ssize_t depth = SHORT_TERMS if block.encoding.size == 2 else 4 * BYTE_LINES >> block.encoding.splits
    cdef Span terms = first_block(job.terms, depth), following
    cdef Py_ssize_t lines = lines_for(&block.encoding, terms.count)
    cdef Runs runs = take_runs(arena, products, terms.count, max(job.left.count, job.right.count))
    block.out.triangle = job.left.start == job.right.start
    block.left = block.right = _take_word_band(arena, lines, job.left)
    if not block.out.triangle:
        block.right = _take_word_band(arena, lines, job.right)
    if block.encoding.size == 2:
        block.digits = _take_word_panel(arena, lines, job.right.count)
    if exhausted(arena):
        return NEEDS_WORKSPACE

    cdef double* sums = products.sums + job.part * order + job.left.start
    block.out.data = part_matrix(products, job.part) + job.left.start * order + job.right.start
    block.out.rows, block.out.cols, block.out.row_step, block.out.blank = job.left.count, job.right.count, order, True
    while terms.count:
        block.terms, block.lines = terms.count, lines_for(&block.encoding, terms.count)
        _load_word_band(&block, &block.left, &runs, terms)
        if block.out.triangle:
            for i in range(job.left.count):
                sums[i] += block.left.sums[i]
        else:
            _load_word_band(&block, &block.right, &runs, terms)
        following = next_block(job.terms, terms)
        block.prefetcher = plan_prefetch(
            &products.table, job.right if products.gram else following, following if products.gram else job.right,
            syrk_steps(&block.out, block.lines),
        )
        if block.encoding.size == 2:
            _multiply_shorts(&block)
        else:
            _multiply_words(&block, &block.right.panel, 1)
        terms = following
    return OK


cdef inline double* part_matrix(const ExactProducts* products, Py_ssize_t part) noexcept nogil:
    return products.other_matrices + (part - 1) * products.order * products.order if part else products.matrix
