# Reducing a symmetric matrix to a band by blocks of Householder reflections (Bischof, Lang and Sun, 2000).
#
# A reduction straight to tridiagonal form reads the matrix once for each row, so past the cache it waits for memory.
# This one reads it once for each panel of BAND rows. Panels go from the last up. A panel's reflectors V, with
# Q = I - V T V.T, change the leading block A to Q.T A Q = A - V W.T - W V.T, where
#
#     X = A V,    W = X T - V S,    S = T.T (V.T X) T / 2.
#
# One pass over the lower triangle subtracts these terms and takes the X of the next panel.

cdef enum:
    BAND_SQUARE = BAND * BAND
    BAND_BLOCK = 4 * BAND  # the side of a block of the matrix that stays in cache for its three products
    BAND_SHARES = 8

cdef struct BandReduction:
    const Tridiagonal* work
    const double* source
    double scale
    Py_ssize_t padded  # the order, in whole panels
    Py_ssize_t m  # the first row of the panel
    Py_ssize_t shares
    double* reflectors  # V
    double* products  # each share's part of X; then X, and then W, in the first
    double* pairs  # V.T, W.T and V.T again, for each BAND rows
    double* grams  # each share's parts of V.T V and V.T X
    double* factors  # T, S and scratch


cdef void take_band_reduction(BandReduction* band, Arena* arena, Py_ssize_t order) noexcept nogil:
    band.padded = round_up(order, BAND)
    band.reflectors = take_doubles(arena, band.padded * BAND)
    band.products = take_doubles(arena, BAND_SHARES * band.padded * BAND)
    band.pairs = take_doubles(arena, 3 * band.padded * BAND)
    band.grams = take_doubles(arena, BAND_SHARES * 2 * BAND_SQUARE)
    band.factors = take_doubles(arena, 3 * BAND_SQUARE)


cdef inline View _narrow_rows(const double* data) noexcept nogil:
    return by_rows(data, BAND)


cdef void _multiply_band(
    Update update, View out, View left, const double* right, Py_ssize_t rows, Py_ssize_t depth,
    Prefetcher* prefetcher=NULL,
) noexcept nogil:
    """`right` and `out` have BAND columns."""
    cdef int strip
    for strip in range(BAND // STRIP):
        multiply_strip(update, out, left, _narrow_rows(right + strip * STRIP), rows, depth, prefetcher)
        out.data += STRIP


cdef void _transpose_band_square(const double* source, Py_ssize_t step, double* target) noexcept nogil:
    load_axes(BAND // LANES, source, step, BAND, BAND, <vec*>target)


cdef inline Span _triangle_share(Py_ssize_t rows, Py_ssize_t shares, Py_ssize_t index) noexcept nogil:
    """Whole panels, with equal areas of a triangle."""
    cdef Py_ssize_t start = <Py_ssize_t>rint(rows // BAND * sqrt(<double>index / shares)) * BAND
    return span(start, <Py_ssize_t>rint(rows // BAND * sqrt((index + 1.0) / shares)) * BAND - start)


cdef int _copy_lower(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const BandReduction* band = <BandReduction*>argument
    cdef Span rows = _triangle_share(band.padded, BAND_SHARES, task)
    cdef Py_ssize_t i, order = band.work.order, step = band.work.step
    cdef double* row
    for i in range(rows.start, rows.start + rows.count):
        row = band.work.matrix + i * step
        if i < order:
            memset(row + i // BAND * BAND, 0, BAND * sizeof(double))
            copy_scaled(band.source + i * order, min(round_up(i + 1, BAND), order), band.scale, row)
        else:
            memset(row, 0, step * sizeof(double))
    return OK


cdef void _factor_panel(const BandReduction* band, Chase* chase) noexcept nogil:
    """Row i hands its band to `chase`, and becomes the reflector of its first i - BAND + 1 entries."""
    cdef Py_ssize_t i, k, c, size, m = band.m, step = band.work.step, vectors = m // LANES
    cdef double* row
    cdef double* other
    cdef double last, length, tau
    cdef vec multiple
    for i in range(m + BAND - 1, m - 1, -1):
        row, size = band.work.matrix + i * step, i - BAND + 1
        if i < band.work.order:
            set_band_row(chase, i, row)
        last = row[size - 1]
        memset(row + size - 1, 0, (m + BAND - size + 1) * sizeof(double))
        length = reflector_length(dot(row, row, vectors), last)
        row[size - 1] = last + length
        band.work.tau[size] = tau = 1 / (length * (last + length)) if length else 0
        if not length:
            continue
        band_entry(chase, i, size - 1)[0] = -length
        for k in range(m, i):
            other = band.work.matrix + k * step
            multiple = splat(tau * dot(other, row, vectors))
            for c in range(vectors):
                store(other + c * LANES, load(other + c * LANES) - multiple * load(row + c * LANES))
    for k in range(m // BAND):
        _transpose_band_square(band.work.matrix + m * step + k * BAND, step, band.reflectors + k * BAND_SQUARE)


cdef inline void _update_square(
    const BandReduction* band, Py_ssize_t i, Py_ssize_t j, Prefetcher* prefetcher
) noexcept nogil:
    cdef View square = by_rows(band.work.matrix + i * band.work.step + j, band.work.step)
    cdef View left = by_columns(band.pairs + 3 * i * BAND, BAND)
    _multiply_band(SUBTRACT, square, left, band.pairs + 3 * j * BAND + BAND_SQUARE, BAND, 2 * BAND, prefetcher)


cdef void _pass_block(
    const BandReduction* band, Span rows, Span cols, double* sums, Prefetcher* prefetcher
) noexcept nogil:
    """Update a block, and add to the sums its product with V and, if it is off the diagonal, its mirror image's."""
    cdef Py_ssize_t i, j, col, step = band.work.step
    cdef const double* block = band.work.matrix + rows.start * step
    for j in range(cols.count // BAND):
        col = cols.start + j * BAND
        if band.m + BAND < band.padded:
            for i in range(rows.count // BAND):
                _update_square(band, rows.start + i * BAND, col, prefetcher)
        if col < rows.start:
            _multiply_band(
                ADD, _narrow_rows(sums + col * BAND), by_columns(block + col, step),
                band.reflectors + rows.start * BAND, BAND, rows.count, prefetcher,
            )
    _multiply_band(
        ADD, _narrow_rows(sums + rows.start * BAND), by_rows(block + cols.start, step),
        band.reflectors + cols.start * BAND, rows.count, cols.count, prefetcher,
    )


cdef int _pass_share(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const BandReduction* band = <BandReduction*>argument
    cdef Span whole = _triangle_share(band.m, band.shares, task), rows = first_block(whole, BAND_BLOCK)
    cdef Span before, cols, following, panel
    cdef Table table = strided_table(band.work.matrix, F64, band.m, band.m, band.work.step * sizeof(double), 8)
    cdef double* sums = band.products + task * band.padded * BAND
    cdef Py_ssize_t row_steps = 3 * BAND * BAND_BLOCK // STRIP  # of the tiles, in most of a block's time
    cdef Prefetcher prefetcher
    memset(sums, 0, (whole.start + whole.count) * BAND * sizeof(double))
    while rows.count:
        before = span(0, rows.start)
        cols = first_block(before, BAND_BLOCK)
        while cols.count:
            following = span(cols.start + cols.count, BAND_BLOCK)
            prefetcher = plan_prefetch(&table, rows, following, rows.count // TILE_ROWS * row_steps)
            _pass_block(band, rows, cols, sums, &prefetcher)
            cols = next_block(before, cols)
        panel = first_block(rows, BAND)
        while panel.count:
            if panel.start > rows.start:
                _pass_block(band, panel, span(rows.start, panel.start - rows.start), sums, NULL)
            _pass_block(band, panel, panel, sums, NULL)
            panel = next_block(rows, panel)
        rows = next_block(whole, rows)
    return OK


cdef int _sum_products(void* argument, Py_ssize_t task) noexcept nogil:
    """Finish these rows of X, and take their parts of V.T V and V.T X."""
    cdef const BandReduction* band = <BandReduction*>argument
    cdef Span rows = share(band.m, band.shares, task, BAND), covered
    cdef Py_ssize_t part, i, first = rows.start * BAND // LANES, stop = (rows.start + rows.count) * BAND // LANES
    cdef vec* total = <vec*>band.products
    cdef const vec* sums
    for part in range(band.shares):
        covered, sums = _triangle_share(band.m, band.shares, part), <vec*>(band.products + part * band.padded * BAND)
        if part == 0:
            for i in range(max(first, covered.count * BAND // LANES), stop):
                total[i] = splat(0)
        else:
            for i in range(first, min(stop, (covered.start + covered.count) * BAND // LANES)):
                total[i] = total[i] + sums[i]
    cdef double* grams = band.grams + task * 2 * BAND_SQUARE
    cdef Span some = first_block(rows, 2 * BAND)  # in longer sums, equal terms would round alike
    cdef View left
    memset(grams, 0, 2 * BAND_SQUARE * sizeof(double))
    while some.count:
        left = by_columns(band.reflectors + some.start * BAND, BAND)
        _multiply_band(ADD, _narrow_rows(grams), left, left.data, BAND, some.count)
        _multiply_band(
            ADD, _narrow_rows(grams + BAND_SQUARE), left, band.products + some.start * BAND, BAND, some.count
        )
        some = next_block(rows, some)
    return OK


cdef void _find_factors(const BandReduction* band) noexcept nogil:
    """T, which is lower triangular because the last reflector acts first, and S."""
    cdef double* grams = band.grams
    cdef double* triangle = band.factors
    cdef double* scratch = band.factors + 2 * BAND_SQUARE
    cdef const double* tau = band.work.tau + band.m - BAND + 1
    cdef Py_ssize_t part, i, a, b
    for part in range(1, band.shares):
        for i in range(2 * BAND_SQUARE):
            grams[i] += grams[part * 2 * BAND_SQUARE + i]
    memset(triangle, 0, BAND_SQUARE * sizeof(double))
    for a in range(BAND):
        triangle[a * (BAND + 1)] = 1
        for b in range(a):
            for i in range(BAND):
                triangle[a * BAND + i] -= grams[a * BAND + b] * triangle[b * BAND + i]
        for i in range(BAND):
            triangle[a * BAND + i] *= tau[a]
    for i in range(BAND_SQUARE):
        grams[BAND_SQUARE + i] *= 0.5
    _multiply_band(OVERWRITE, _narrow_rows(scratch), _narrow_rows(grams + BAND_SQUARE), triangle, BAND, BAND)
    _multiply_band(OVERWRITE, _narrow_rows(triangle + BAND_SQUARE), by_columns(triangle, BAND), scratch, BAND, BAND)


cdef void _make_pair(const BandReduction* band, Py_ssize_t i) noexcept nogil:
    """For the BAND rows from i."""
    cdef double* pair = band.pairs + 3 * i * BAND
    cdef View update = _narrow_rows(pair)
    _multiply_band(OVERWRITE, update, _narrow_rows(band.products + i * BAND), band.factors, BAND, BAND)
    _multiply_band(SUBTRACT, update, _narrow_rows(band.reflectors + i * BAND), band.factors + BAND_SQUARE, BAND, BAND)
    _transpose_band_square(pair, BAND, pair + BAND_SQUARE)
    _transpose_band_square(band.reflectors + i * BAND, BAND, pair)
    memcpy(pair + 2 * BAND_SQUARE, pair, BAND_SQUARE * sizeof(double))


cdef int _update_next_panel(void* argument, Py_ssize_t task) noexcept nogil:
    """The panel's own pair has been made."""
    cdef const BandReduction* band = <BandReduction*>argument
    cdef Span squares = share(band.m // BAND, band.shares, task, 1)
    cdef Py_ssize_t j, panel = band.m - BAND
    for j in range(squares.start, squares.start + squares.count):
        if j * BAND < panel:
            _make_pair(band, j * BAND)
        _update_square(band, panel, j * BAND, NULL)
    return OK


cdef void reduce_to_band(
    BandReduction* band, Tridiagonal* work, Chase* chase, const double* matrix, double scale, const Arena* arena
) noexcept nogil:
    """Row i of `work` ends up holding reflector i - BAND + 1."""
    cdef Py_ssize_t i
    band.work, band.source, band.scale, band.padded = work, matrix, scale, round_up(work.order, BAND)
    share_out(arena, _copy_lower, band, BAND_SHARES)
    memset(work.matrix + band.padded * work.step, 0, 2 * REFLECTIONS * work.step * sizeof(double))
    band.m = band.padded - BAND
    while band.m:
        band.shares = 1 if band.m < 6 * BAND else 2 if band.m < 1600 else 4 if band.m < 4800 else BAND_SHARES
        _factor_panel(band, chase)
        share_out(arena, _pass_share, band, band.shares)
        share_out(arena, _sum_products, band, band.shares)
        _find_factors(band)
        _make_pair(band, band.m - BAND)
        share_out(arena, _update_next_panel, band, band.shares)
        band.m -= BAND
    for i in range(BAND):
        set_band_row(chase, i, work.matrix + i * work.step)
