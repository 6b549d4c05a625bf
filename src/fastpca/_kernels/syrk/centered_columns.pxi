# A band of columns while their scatter is accumulated: their shift, their scale and their running sums.
#
# The shift stays close to the mean so far, so that subtracting sums @ sums.T / weight at the end cancels
# little. The scale is 1 unless squares would overflow or underflow, and then a power of two.

cdef enum:
    # Magnitudes, as powers of two, between which a block's squares are safe to sum.
    LARGEST_SAFE = 400 - 350 * SINGLE
    SMALLEST_SAFE = -400 + 365 * SINGLE
    UNCUT_COLUMNS = 4 * STRIP  # a panel this narrow is not cut into strips, so that tiles can start at the diagonal
    SCALE_LIMIT = 1020 - 900 * SINGLE

cdef enum ScatterMethod:
    BY_ROWS  # syrk.pxi
    BY_COLUMNS  # syrk_column_major.pxi
    BY_ROTATIONS  # syrk_short_rows.pxi

cdef struct Band:
    Span cols
    ShiftScale shift_scale
    Panel panel
    RotatedSums* rotated_sums  # takes the panel's place if not NULL
    real* dithered  # the scale, times this block's dither
    real* block_sums
    real* block_extent  # sums of magnitudes
    real* extent  # the largest block_extent so far
    double* sums  # of weight * (x - shift) * scale
    double* factors  # scratch


cdef void take_band(Band* band, Arena* arena, Span cols, Py_ssize_t depth, int method) noexcept nogil:
    band.cols = cols
    band.shift_scale = take_shift_scale(arena, cols.count)
    cdef Py_ssize_t line_step = (vectors_in(depth) | 1) * LANES  # odd, to spread the lines over the cache sets
    band.rotated_sums = <RotatedSums*>take(arena, sizeof(RotatedSums)) if method == BY_ROTATIONS else NULL
    if method == BY_COLUMNS:
        band.panel = plain_panel(take_reals(arena, cols.count * line_step), line_step, True)
    elif method == BY_ROWS and cols.count <= UNCUT_COLUMNS:
        line_step = (vectors_in(cols.count) | 1) * LANES
        band.panel = plain_panel(take_reals(arena, depth * line_step + STRIP), line_step, False)
    elif method == BY_ROWS:
        band.panel = strip_panel(take_reals(arena, strip_panel_size(depth, cols.count)), depth, cols.count, False)
    band.dithered = take_reals(arena, cols.count)
    band.block_sums = take_reals(arena, cols.count)
    band.block_extent = take_reals(arena, cols.count)
    band.extent = take_reals(arena, cols.count)
    band.sums = take_doubles(arena, cols.count)
    band.factors = take_doubles(arena, cols.count)


cdef void start_band(Band* band, const Table* table, Py_ssize_t row) noexcept nogil:
    """Shift by one of the rows, which makes a constant column exactly zero."""
    cdef Centering none = no_centering()
    cdef Column column
    cdef Py_ssize_t c_block, c
    cdef const char* source
    fill_shift_scale(band.shift_scale, table, &none, band.cols)
    for c_block in range(ceil_div(band.cols.count, LANES)):
        c = c_block * LANES
        store(band.extent + c, splat(0))
        store(band.block_extent + c, splat(0))
    memset(band.sums, 0, band.cols.count * sizeof(double))
    if not needs_whole_shifts(table) and table.kind & ~SWAPPED != LONG_DOUBLE and read_by_rows(table):
        pack(table, span(row, 1), band.cols, band.shift_scale, plain_panel(band.shift_scale.high, 0, False))
        return
    for c in range(band.cols.count):
        column = column_of(table, band.cols.start + c)
        source = column.data + row * column.stride
        band.shift_scale.high[c] = <real>element(source, column.kind)
        band.shift_scale.low[c] = <real>element_minus(source, column.kind, band.shift_scale.high[c])


cdef inline void _measure_vector(bint weighted, real* place, vec roots, vec* sums, vec* extents) noexcept nogil:
    cdef vec value = load(place)
    if weighted:
        value = masked(greater(roots, splat(0)), value * roots)  # a row of weight zero may hold NaN
        store(place, value)
    sums[0] = sums[0] + (value * roots if weighted else value)
    extents[0] = extents[0] + magnitude(value)


cdef inline void _measure_line(
    bint weighted, Band* band, Py_ssize_t col, Py_ssize_t rows, const real* roots
) noexcept nogil:
    cdef vec sums[4]
    cdef real* line = band.panel.data + col * band.panel.line_step
    cdef Py_ssize_t r_block, r, half, place
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    for r_block in range(ceil_div(rows, 2 * LANES)):
        r = r_block * 2 * LANES
        for half in range(2):
            place = r + half * LANES
            if place < rows:
                _measure_vector(
                    weighted, line + place, load(roots + place) if weighted else splat(1), &sums[half], &sums[2 + half]
                )
    band.block_sums[col], band.block_extent[col] = lane_sum(sums[0] + sums[1]), lane_sum(sums[2] + sums[3])


cdef inline void _measure_strip(
    int vectors, bint weighted, Band* band, Py_ssize_t col, Py_ssize_t rows, const real* roots
) noexcept nogil:
    cdef vec sums[2 * STRIP_VECTORS]
    cdef vec extents[2 * STRIP_VECTORS]
    cdef real* line = panel_at(&band.panel, col)
    cdef Py_ssize_t r = 0, v, half, step = band.panel.line_step
    for v in range(2 * vectors):
        sums[v] = splat(0)
        extents[v] = splat(0)
    while r < rows:
        for half in range(2):
            if r < rows:
                for v in range(vectors):
                    _measure_vector(
                        weighted, line + v * LANES, splat(roots[r] if weighted else 1), &sums[half * vectors + v],
                        &extents[half * vectors + v],
                    )
                line += step
                r += 1
    for v in range(vectors):
        store(band.block_sums + col + v * LANES, sums[v] + sums[vectors + v])
        store(band.block_extent + col + v * LANES, extents[v] + extents[vectors + v])


cdef inline void _measure(bint weighted, Band* band, Py_ssize_t rows, const real* roots) noexcept nogil:
    cdef Py_ssize_t col_block, col, vectors
    if band.panel.transposed:
        for col in range(band.cols.count):
            _measure_line(weighted, band, col, rows, roots)
        return
    for col_block in range(ceil_div(band.cols.count, STRIP)):
        col = col_block * STRIP
        vectors = vectors_in(band.cols.count - col)
        if vectors >= 3:
            _measure_strip(3, weighted, band, col, rows, roots)
        elif vectors == 2:
            _measure_strip(2, weighted, band, col, rows, roots)
        else:
            _measure_strip(1, weighted, band, col, rows, roots)


cdef void load_band(Band* band, const Table* table, Span rows, const real* roots, real factor) noexcept nogil:
    """Pack a block, each row times the root of its weight and `factor`, and take its column sums."""
    cdef ShiftScale shift_scale = band.shift_scale
    cdef Py_ssize_t c_block, c
    if SINGLE:
        shift_scale.scale = band.dithered
        for c_block in range(ceil_div(band.cols.count, LANES)):
            c = c_block * LANES
            store(shift_scale.scale + c, load(band.shift_scale.scale + c) * splat(factor))
    if band.rotated_sums != NULL:
        multiply_short_rows(table, rows, shift_scale, band.rotated_sums)
        for c in range(vectors_in(band.cols.count)):
            store(band.block_sums + c * LANES, band.rotated_sums.sums[c])
            store(band.block_extent + c * LANES, band.rotated_sums.extents[c])
        return
    pack(table, rows, band.cols, shift_scale, band.panel)
    if roots == NULL:
        _measure(False, band, rows.count, roots)
    else:
        _measure(True, band, rows.count, roots)


cdef bint in_safe_range(const Band* band) noexcept nogil:
    cdef vec largest = splat(<real>power_of_two(LARGEST_SAFE)), smallest = splat(<real>power_of_two(SMALLEST_SAFE))
    cdef vec unsafe = splat(0), one = splat(1), extent
    cdef Py_ssize_t c_block, c
    for c_block in range(ceil_div(band.cols.count, LANES)):
        c = c_block * LANES
        extent = larger(load(band.extent + c), load(band.block_extent + c))
        unsafe = unsafe + select(
            greater(largest, load(band.block_extent + c)),
            masked(greater(smallest, extent) & greater(extent, splat(0)), one),
            one,
        )
    return lane_sum(unsafe) == 0


cdef int rescale_band(Band* band, bint* changed) noexcept nogil:
    """Bring unsafe columns near 1, and leave in `factors` what the scatter must be multiplied by."""
    cdef Py_ssize_t c
    cdef int exponent, old, new
    cdef real extent
    changed[0] = False
    for c in range(band.cols.count):
        extent = band.block_extent[c]
        if isnan(extent):
            return NOT_FINITE
        exponent = min(exponent_of(max(extent, band.extent[c])), <int>SCALE_LIMIT // 2)
        old = new = exponent_of(band.shift_scale.scale[c])
        if exponent >= LARGEST_SAFE or (exponent < SMALLEST_SAFE and extent > 0):
            new = min(max(old - max(exponent, -<int>SCALE_LIMIT), -<int>SCALE_LIMIT), <int>SCALE_LIMIT)
            if new == old and exponent > 0:
                return NOT_FINITE
        changed[0] = changed[0] or new != old
        band.factors[c] = power_of_two(new - old)
        band.shift_scale.scale[c] = <real>power_of_two(new)
        band.extent[c] = <real>(band.extent[c] * band.factors[c])
        band.sums[c] *= band.factors[c]
    return OK


cdef void keep_block(Band* band, double gain) noexcept nogil:
    cdef Py_ssize_t c_block, c
    for c in range(band.cols.count):
        band.sums[c] += gain * band.block_sums[c]
    for c_block in range(ceil_div(band.cols.count, LANES)):
        c = c_block * LANES
        store(band.extent + c, larger(load(band.extent + c), load(band.block_extent + c)))


cdef bint sums_are_negligible(const Band* band, double weight) noexcept nogil:
    """Whether sums ** 2 / weight is far below the rounding of each sum of squares, as after a move of the shift."""
    cdef Py_ssize_t c
    cdef double limit = sqrt(weight * (FLT_EPSILON if SINGLE else DBL_EPSILON)) / 1024
    cdef bint negligible = True
    for c in range(band.cols.count):
        negligible &= fabs(band.sums[c]) <= limit * band.extent[c]
    return negligible


cdef inline void _move_shifts(
    Band* band, const Table* kinds, double weight, double inverse_weight, double gain
) noexcept nogil:
    cdef Py_ssize_t c
    cdef ShiftScale shift_scale = band.shift_scale
    cdef double* sums = band.sums
    cdef const real* block_sums = band.block_sums
    cdef double high, low, step
    cdef int kind
    for c in range(band.cols.count):
        high, low = shift_scale.high[c], shift_scale.low[c]
        step = (sums[c] + gain * block_sums[c]) * inverse_weight / shift_scale.scale[c]
        kind = NATIVE if kinds == NULL else column_of(kinds, band.cols.start + c).kind
        set_shift(shift_scale, c, high, low + step, kind)
        sums[c] -= weight * (((shift_scale.high[c] - high) + (shift_scale.low[c] - low)) * shift_scale.scale[c])


cdef void move_shift(Band* band, const Table* table, double weight, double block_weight, double gain) noexcept nogil:
    """Move it to the mean of the rows so far and the packed block."""
    if needs_whole_shifts(table):
        _move_shifts(band, table, weight, 1 / (weight + block_weight), gain)
    else:
        _move_shifts(band, NULL, weight, 1 / (weight + block_weight), gain)


cdef void write_means(const Band* band, const Table* table, double weight, const MomentsView* moments) noexcept nogil:
    cdef Py_ssize_t c, start = band.cols.start
    cdef ShiftScale shift_scale = band.shift_scale
    cdef MomentsView out = moments[0]
    cdef double inverse_weight = 1 / weight
    for c in range(band.cols.count):
        out.mean_lo[start + c] = shift_scale.low[c] + band.sums[c] * inverse_weight / shift_scale.scale[c]
    for c in range(band.cols.count):
        two_sum(shift_scale.high[c], out.mean_lo[start + c], &out.mean_hi[start + c], &out.mean_lo[start + c])
    for c in range(band.cols.count):
        out.scale[start + c] = shift_scale.scale[c]
    for c in range(start, start + band.cols.count):
        out.rounded[c] = is_rounded(table.kind if table.columns == NULL else table.columns[c].kind)
