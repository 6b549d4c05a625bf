# Measures the error of float32 products while they are summed. The rows that it fills are described in abi/syrk.pxd.
#
# A sum of squares only grows, so it loses more to rounding than any other entry of its column. In some blocks that sum
# is formed again, keeping what each addition rounds away. The loss, as a share of the sum, then stands for every block.

cdef enum:
    USUAL_LOSS_ULPS = 2  # the root mean square loss of a sum of 256 squares that round independently
    WORST_LOSS_ULPS = 11  # the same over dithered blocks, if all the terms of a block round alike
    MEASURED_FIRST = 3  # blocks at the start of a task that are all measured
    MEASURED_ORDER = 1024  # later ones are spaced by this over the order, so that measuring costs about 1%
    SMALL_ULPS = 512  # of a block's sum; an outlier can pull the shift so far that all the other squares are this large
    ALIKE_ULPS = 16  # of a block's sum; small squares that differ by less are not added without bias

# The terms of one block, as the rows of a table whose columns are the positions in the matrix.
cdef struct Terms:
    const Table* table
    Span rows
    Py_ssize_t first_position
    ShiftScale shift_scale
    bint transposed  # the table's columns are the terms, and `shift_scale` follows them
    const real* roots  # of their weights, or NULL
    const real* extents  # each position's sum of magnitudes, or NULL

cdef struct ErrorMeter:
    double* errors  # at the band's first position; NULL if there is nothing to measure
    Py_ssize_t order, blocks
    double* before  # the diagonal before this block
    double* losses  # the sum of the squared shares that the measured blocks lost
    double* measured  # how many blocks those are
    real* lost


cdef inline real dither(Py_ssize_t term) noexcept nogil:
    """A factor in [1, 2) for the block of float32 products that starts here. It is divided out again in float64.

    Data with few distinct values rounds the same way in every block. Scaled differently each time, its errors
    average out like those of any other data.
    """
    return <real>(1 + (scrambled(term) >> 41) / 8388608.0)


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    number *= 0x9E3779B97F4A7C15ULL
    return (number ^ number >> 31) * 0x9E3779B97F4A7C15ULL


cdef inline ErrorMeter take_meter(
    Arena* arena, double* errors, Py_ssize_t order, Span band, bint triangle
) noexcept nogil:
    cdef ErrorMeter meter = ErrorMeter(NULL, order, 0, NULL, NULL, NULL, NULL)
    if SINGLE and triangle:
        meter.errors = errors + band.start
        meter.before, meter.lost = take_doubles(arena, 3 * band.count), take_reals(arena, band.count)
        meter.losses, meter.measured = meter.before + band.count, meter.before + 2 * band.count
    return meter


cdef inline void note_diagonal(ErrorMeter* meter, const Output* out) noexcept nogil:
    cdef Py_ssize_t i
    if meter.errors == NULL:
        return
    if meter.blocks == 0:
        memset(meter.before, 0, 3 * out.rows * sizeof(double))
    if not out.blank:
        for i in range(out.rows):
            meter.before[i] = out.data[i * (out.row_step + 1)]


cdef void _measure_losses(const Panel* panel, Py_ssize_t lines, Py_ssize_t positions, real* out) noexcept nogil:
    cdef Py_ssize_t vector, line
    cdef const real* source
    cdef vec value, total, previous, lost
    for vector in range(vectors_in(positions)):
        source, total, lost = panel_at(panel, vector * LANES), splat(0), splat(0)
        for line in range(lines):
            value, previous = load(source + line * panel.line_step), total
            total = multiply_add(value, value, previous)
            lost = lost + multiply_add(value, value, previous - total)
        store(out + vector * LANES, lost)


cdef inline double _term(const Terms* terms, Py_ssize_t row, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t i = terms.rows.start + row, j = terms.first_position + position
    cdef Py_ssize_t c = row if terms.transposed else position
    cdef Column column = column_of(terms.table, i if terms.transposed else j)
    cdef const char* source = column.data + (j if terms.transposed else i) * column.stride
    cdef double value = element_minus(source, column.kind, terms.shift_scale.high[c]) * terms.shift_scale.scale[c]
    return value if terms.roots == NULL else value * terms.roots[row]


cdef bint _is_swallowing(const Terms* terms, Py_ssize_t position, double ulp) noexcept nogil:
    """Whether three of four late terms are too small and alike for the sum to tell apart. Zeros are passed over."""
    cdef Py_ssize_t probe, row = terms.rows.count, alike = 0
    cdef double squares[4]
    cdef double value, least = SMALL_ULPS * ulp
    for probe in range(4):
        row, value = min(row, terms.rows.count - probe * (terms.rows.count - 1) // 8), 0
        while row > 0 and not fabs(value) > 0:
            row -= 1
            value = _term(terms, row, position)
        squares[probe] = value * value if fabs(value) > 0 else INFINITY
        least = min(least, squares[probe])
        if probe == 1 and least == SMALL_ULPS * ulp:
            return False
    for probe in range(4):
        alike += squares[probe] < least + ALIKE_ULPS * ulp
    return alike >= 3


cdef void record_errors(
    ErrorMeter* meter, const Output* out, const Terms* terms, const Panel* panel, Py_ssize_t chain, double factor
) noexcept nogil:
    """Account for the block that was just added to `out`, dithered by `factor`, in sums of `chain` terms each.

    `panel` holds one term in each line. If it is NULL, a bound takes the place of the measured loss.
    """
    cdef Py_ssize_t i, order = meter.order
    cdef bint measures = panel != NULL and (
        meter.blocks < MEASURED_FIRST or meter.blocks % (1 + MEASURED_ORDER // order) == 0
    )
    if measures:
        _measure_losses(panel, terms.rows.count, out.rows, meter.lost)
    cdef double longest = <double>chain / SYRK_DEPTH * FLT_EPSILON
    cdef double usual = USUAL_LOSS_ULPS * FLT_EPSILON, worst = WORST_LOSS_ULPS * longest
    cdef double gained, dithered, loss, scale, extent
    for i in range(out.rows):
        gained = out.data[i * (out.row_step + 1)] - meter.before[i]
        if not gained > 0:
            continue
        dithered = gained * factor * factor
        if measures:
            loss = meter.lost[i] / dithered
            meter.losses[i] += loss * loss
            meter.measured[i] += 1
        # A few blocks show whether the terms round alike, but not how badly they can.
        loss = meter.losses[i] / meter.measured[i] if meter.measured[i] else 0
        if not meter.measured[i] or loss > 4 * usual * usual:
            loss = max(loss, worst * worst)
        loss = max(loss, usual * usual)
        scale = 1 if terms.transposed else terms.shift_scale.scale[i]
        gained /= scale * scale
        meter.errors[RANDOM * order + i] += loss * gained * gained
        meter.errors[BIAS * order + i] += gained * (FLT_EPSILON / 4)
        meter.errors[PEAK * order + i] = max(meter.errors[PEAK * order + i], gained * longest)
        # If most terms are small, their sum of magnitudes is far below that of equal terms.
        extent = 0 if terms.extents == NULL else terms.extents[i]
        if extent * extent < 0.4 * terms.rows.count * dithered:
            if _is_swallowing(terms, i, FLT_EPSILON * (dithered if terms.transposed else gained * scale * scale)):
                meter.errors[SWALLOWED * order + i] += gained * chain * (FLT_EPSILON / 2)
    meter.blocks += 1
