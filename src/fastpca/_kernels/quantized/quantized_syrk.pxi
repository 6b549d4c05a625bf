# Sums of products through int16: matrix[i, j] = sum over blocks of steps[i] * steps[j] * (words[:, i] . words[:, j]).
#
# A slab of a few blocks is quantized once, by tasks that each take some positions of one block. Other tasks then each
# add the whole slab to one square of the matrix, and meanwhile prefetch the next slab. As in BLIS, the threads share
# the packed operands, so nothing is packed twice and no matrices need merging.

cdef extern from * nogil:
    Py_ssize_t fetch_and_add "__sync_fetch_and_add"(Py_ssize_t* place, Py_ssize_t amount)

cdef enum:
    BLOCK_LINES = QUANTIZED_TERMS // 2
    SLAB_BYTES = 6 * 1024 * 1024  # of words; with the next slab's terms they should stay in L3
    FEWEST_SLAB_BLOCKS = 4  # so that a large matrix is not read and written too often
    STAGED_POSITIONS = 96  # their float32 terms stay in L2
    SQUARE_SIDE = 144  # its sums and both operands stay in L2
    PACKING_TASKS = 16
    HOPELESS_BLOCKS = 4  # If this many are all rejected, the rest are not tried.

cdef struct Slab:
    const QuantizedJob* job
    Span terms, following
    Py_ssize_t block_size  # the words of one block
    Py_ssize_t chunks, packers, sides
    Py_ssize_t next_piece  # A piece is one chunk of the positions of one block.
    real* words
    real* stages  # one for each packing task
    bint blank


cdef inline Py_ssize_t _stage_size() noexcept nogil:
    return (STAGED_POSITIONS + 3) * QUANTIZED_TERMS


cdef inline Panel _words_of(const Slab* slab, Py_ssize_t block) noexcept nogil:
    return strip_panel(slab.words + block * slab.block_size, BLOCK_LINES, STRIP, False)


cdef inline Span _terms_of(const Slab* slab, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t first = block * QUANTIZED_TERMS
    return span(slab.terms.start + first, min(slab.terms.count - first, <Py_ssize_t>QUANTIZED_TERMS))


cdef inline Span _positions_of(const Slab* slab, Py_ssize_t piece) noexcept nogil:
    return share(slab.job.order, slab.chunks, piece % slab.chunks, STRIP)


cdef inline Prefetcher _plan_terms(
    const QuantizedJob* job, Span terms, Span positions, Py_ssize_t steps
) noexcept nogil:
    return plan_prefetch(&job.table, positions if job.gram else terms, terms if job.gram else positions, steps)


cdef void _quantize_piece(const Slab* slab, Py_ssize_t piece, real* stage, Prefetcher* prefetcher) noexcept nogil:
    cdef Py_ssize_t block = piece // slab.chunks
    cdef const QuantizedJob* job = slab.job
    cdef Span terms = _terms_of(slab, block), positions = _positions_of(slab, piece)
    cdef Py_ssize_t i, vector, position, number = terms.start // QUANTIZED_TERMS
    cdef double* steps = job.steps + number * job.order
    cdef double* means = NULL if job.gram else job.means + number * job.order
    cdef ShiftScale shift_scale = ShiftScale(stage, stage + QUANTIZED_TERMS, stage + 2 * QUANTIZED_TERMS)
    cdef Panel lines = strip_panel(stage + 3 * QUANTIZED_TERMS, QUANTIZED_TERMS, STRIP, job.gram)
    cdef Panel words = _words_of(slab, block)
    cdef Centering none = no_centering()
    if job.gram:
        fill_shift_scale(shift_scale, &job.table, &job.centering, terms)
        pack(&job.table, positions, terms, shift_scale, lines)
    else:
        # Shifting by the first row makes a constant column exactly zero.
        fill_shift_scale(shift_scale, &job.table, &none, positions)
        pack(&job.table, span(terms.start, 1), positions, shift_scale, plain_panel(lines.data, 0, False))
        for i in range(positions.count):
            means[positions.start + i] = shift_scale.high[i] = lines.data[i]
        pack(&job.table, terms, positions, shift_scale, lines)
    for vector in range(vectors_in(positions.count)):
        position = positions.start + vector * LANES
        quantize_vector(
            panel_at(&lines, vector * LANES), terms.count, job.run,
            scrambled(scrambled(job.first_term + terms.start) + position),
            min(job.order - position, <Py_ssize_t>LANES), panel_at(&words, position), steps + position,
            NULL if job.gram else means + position, prefetcher,
        )
    for i in range(positions.start, positions.start + positions.count):
        if not steps[i] <= job.limits[i]:
            job.rejected[number] = True


cdef int _quantize_task(void* plan, Py_ssize_t task) noexcept nogil:
    """A task takes pieces until none is left, so each thread keeps to one stage, which stays in its cache."""
    cdef Slab* slab = <Slab*>plan
    cdef Py_ssize_t pieces = ceil_div(slab.terms.count, QUANTIZED_TERMS) * slab.chunks
    cdef Py_ssize_t piece, following = fetch_and_add(&slab.next_piece, 1)
    cdef Span ahead
    cdef Prefetcher prefetcher
    while following < pieces:
        piece, following = following, fetch_and_add(&slab.next_piece, 1)
        # Without threads, the slab is one block, and the tiles have fetched it all.
        ahead = _terms_of(slab, following // slab.chunks) if slab.job.threaded else span(0, 0)
        prefetcher = _plan_terms(
            slab.job, ahead, _positions_of(slab, following),
            vectors_in(_positions_of(slab, piece).count) * QUANTIZED_TERMS,
        )
        _quantize_piece(slab, piece, slab.stages + task * _stage_size(), &prefetcher)
    return OK


cdef inline void _sum_runs(
    Product product, int vectors, Operands at, Py_ssize_t run_lines, Prefetcher* prefetcher, vec* totals
) noexcept nogil:
    cdef vec sums[TILE_VECTORS]
    cdef Py_ssize_t remaining = at.depth
    cdef int r, v
    clear_tile(TILE_ROWS, vectors, totals)
    while remaining:
        at.depth = min(remaining, run_lines)
        if product == PAIRS:  # Inlined here, its additions would keep the sums in memory.
            spill_tile(PAIRS, vectors, &at, prefetcher, <real*>sums)
        else:
            tile_of(product, TILE_ROWS, vectors, at, prefetcher, sums)
        for r in range(TILE_ROWS):
            for v in range(vectors):
                totals[r * vectors + v] = totals[r * vectors + v] + words_to_reals(sums[r * vectors + v])
        at.left += at.depth * STRIP
        at.right += at.depth * STRIP
        remaining -= at.depth


cdef inline void _add_scaled(
    int width, bint blank, const real* sums, const double* row_steps, const double* col_steps, Output tile
) noexcept nogil:
    cdef Py_ssize_t r, c
    cdef double* row
    cdef double step, term
    for r in range(tile.rows):
        row, step = tile.data + r * tile.row_step, row_steps[r]
        for c in range(tile.cols):
            term = step * (col_steps[c] * sums[r * width + c])
            row[c] = term if blank else row[c] + term


cdef inline void _add_quantized_tile(
    int vectors, const Operands* operands, Py_ssize_t run, Prefetcher* prefetcher, const double* row_steps,
    const double* col_steps, Output tile,
) noexcept nogil:
    cdef vec totals[TILE_VECTORS]
    cdef double steps[STRIP]  # a copy, which the compiler knows to be apart from the matrix
    cdef Py_ssize_t r, c
    for r in range(TILE_ROWS):
        for c in range(0, vectors * LANES, 8):
            prefetch(tile.data + r * tile.row_step + c)
    _spill_runs(vectors, operands, run // 2, prefetcher, totals)
    if tile.blank or tile.cols < vectors * LANES:
        _add_scaled(vectors * LANES, tile.blank, <real*>totals, row_steps, col_steps, tile)
    else:
        tile.cols = vectors * LANES
        memcpy(steps, col_steps, vectors * LANES * sizeof(double))
        _add_scaled(vectors * LANES, False, <real*>totals, row_steps, steps, tile)


cdef inline void _sum_runs_of(
    Product product, int vectors, const Operands* operands, Py_ssize_t run_lines, Prefetcher* prefetcher, vec* totals
) noexcept nogil:
    cdef Operands at = Operands(operands.left, operands.right, 1, STRIP, STRIP, operands.depth)
    if vectors == 3:
        _sum_runs(product, 3, at, run_lines, prefetcher, totals)
    elif vectors == 2:
        _sum_runs(product, 2, at, run_lines, prefetcher, totals)
    else:
        _sum_runs(product, 1, at, run_lines, prefetcher, totals)


cdef void _spill_runs(
    int vectors, const Operands* at, Py_ssize_t run_lines, Prefetcher* prefetcher, vec* totals
) noexcept nogil:
    """A function of its own, so that nothing competes for the registers."""
    if pair_product() == DOT_PAIRS:
        _sum_runs_of(DOT_PAIRS, vectors, at, run_lines, prefetcher, totals)
    else:
        _sum_runs_of(PAIRS, vectors, at, run_lines, prefetcher, totals)


cdef void _add_block_to_square(
    const Slab* slab, Py_ssize_t block, Span left, Span right, bint blank, Prefetcher* prefetcher
) noexcept nogil:
    cdef const QuantizedJob* job = slab.job
    cdef Span terms = _terms_of(slab, block)
    cdef const double* steps = job.steps + terms.start // QUANTIZED_TERMS * job.order
    cdef Panel words = _words_of(slab, block)
    cdef Py_ssize_t i = left.start, j, vectors, stop = right.start + right.count
    cdef Operands at
    cdef Output tile
    at.depth, tile.row_step, tile.blank = round_up(terms.count, 4) // 2, job.order, blank
    while i < left.start + left.count:
        at.left, tile.rows = panel_at(&words, i), min(left.start + left.count - i, <Py_ssize_t>TILE_ROWS)
        j = max(right.start, i // LANES * LANES)
        while j < stop:
            at.right, tile.data, tile.cols = panel_at(&words, j), job.matrix + i * job.order + j, stop - j
            vectors = vectors_in(min(round_up(j + 1, STRIP), stop) - j)
            if vectors == 3:
                _add_quantized_tile(3, &at, job.run, prefetcher, steps + i, steps + j, tile)
            elif vectors == 2:
                _add_quantized_tile(2, &at, job.run, prefetcher, steps + i, steps + j, tile)
            else:
                _add_quantized_tile(1, &at, job.run, prefetcher, steps + i, steps + j, tile)
            j += vectors * LANES
        i += TILE_ROWS


cdef int _multiply_task(void* plan, Py_ssize_t task) noexcept nogil:
    cdef const Slab* slab = <Slab*>plan
    cdef const QuantizedJob* job = slab.job
    cdef Span left, right
    locate_square(job.order, slab.sides, task, &left, &right)
    cdef Py_ssize_t block, blocks = ceil_div(slab.terms.count, QUANTIZED_TERMS)
    cdef Output square = Output(NULL, left.count, right.count, job.order, left.start == right.start, slab.blank)
    cdef Span ahead = share(slab.following.count, triangle_size(slab.sides), task, 1)
    ahead.start += slab.following.start
    cdef Prefetcher prefetcher = _plan_terms(job, ahead, span(0, job.order), syrk_steps(&square, blocks * BLOCK_LINES))
    for block in range(blocks):
        if not job.rejected[slab.terms.start // QUANTIZED_TERMS + block]:
            _add_block_to_square(slab, block, left, right, square.blank, &prefetcher)
            square.blank = False
    return OK


cdef int multiply_quantized(const QuantizedJob* job, Arena* arena) noexcept nogil:
    """The order must be at least STRIP_MULTIPLE."""
    cdef Slab slab
    cdef Py_ssize_t i, number, blocks = 1
    slab.job, slab.blank = job, True
    slab.block_size = strip_panel_size(BLOCK_LINES, max(job.order, <Py_ssize_t>STRIP + 1))
    slab.chunks, slab.packers, slab.sides = ceil_div(job.order, STAGED_POSITIONS), 1, 1
    if job.threaded:
        blocks = max(<Py_ssize_t>(SLAB_BYTES // sizeof(real)) // slab.block_size, <Py_ssize_t>FEWEST_SLAB_BLOCKS)
        slab.packers, slab.sides = PACKING_TASKS, ceil_div(job.order, SQUARE_SIDE)
    slab.following = first_block(job.terms, even_share(job.terms.count, blocks * QUANTIZED_TERMS, QUANTIZED_TERMS))
    slab.words = take_reals(arena, ceil_div(slab.following.count, QUANTIZED_TERMS) * slab.block_size)
    slab.stages = take_reals(arena, slab.packers * _stage_size())
    if exhausted(arena):
        return NEEDS_WORKSPACE

    clear_left_of_diagonal(job.matrix, job.order, span(0, job.order))
    while slab.following.count:
        slab.terms, slab.following = slab.following, next_block(job.terms, slab.following)
        slab.next_piece = 0
        share_out(arena, _quantize_task, &slab, slab.packers)
        share_out(arena, _multiply_task, &slab, triangle_size(slab.sides))
        number = slab.terms.start // QUANTIZED_TERMS
        for i in range(ceil_div(slab.terms.count, QUANTIZED_TERMS)):
            slab.blank = slab.blank and job.rejected[number + i]
        if slab.blank and slab.following.start - job.terms.start >= HOPELESS_BLOCKS * QUANTIZED_TERMS:
            break
    if slab.blank:
        memset(job.rejected + job.terms.start // QUANTIZED_TERMS, True, ceil_div(job.terms.count, QUANTIZED_TERMS))
        memset(job.matrix, 0, job.order * job.order * sizeof(double))
    return OK
