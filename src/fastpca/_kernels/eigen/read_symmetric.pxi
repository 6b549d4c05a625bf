# Reading a symmetric matrix: one triangle, or the mean of both if they differ only by rounding.

cdef enum:
    ASYMMETRY_ULPS = 100  # times sqrt(order) * the largest entry

# An inverse is asymmetric by up to eps * cond. These allow a cond of 1e10 in float64, and 1e5 in float32.
cdef double DOUBLE_INVERSE_ASYMMETRY = 2e-6, SINGLE_INVERSE_ASYMMETRY = 1e-2


cdef inline double asymmetry_allowed(const Table* table) noexcept nogil:
    cdef int kind = table.kind & ~SWAPPED
    if kind == F16 or kind == BF16:
        return power_of_two(2 - kind_digits(kind))  # two units in the last place
    return ASYMMETRY_ULPS * sqrt(<double>table.rows) * (FLT_EPSILON if kind == F32 else DBL_EPSILON)


cdef inline double _entry(const Table* table, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const char* place = table.data + i * table.row_stride + j * table.col_stride
    return element(place, F64) if table.kind == F64 else element(place, table.kind)


cdef bint _may_be_an_inverse(const Table* table, const double* mean) noexcept nogil:
    """Each entry is judged in the units of its row and column, where a positive diagonal gives them."""
    cdef Py_ssize_t i, j, order = table.rows
    cdef double allowed = SINGLE_INVERSE_ASYMMETRY if is_narrow_float(table.kind) else DOUBLE_INVERSE_ASYMMETRY
    cdef double size = largest_magnitude(mean, order * order)
    cdef bint positive = True
    for i in range(order):
        positive &= mean[i * (order + 1)] > 0
    for i in range(order):
        for j in range(i):
            if positive:
                size = max(sqrt(mean[i * (order + 1)]) * sqrt(mean[j * (order + 1)]), fabs(mean[i * order + j]))
            if 2 * fabs(_entry(table, i, j) - mean[i * order + j]) > allowed * size:
                return False
    return True


cdef inline bint _copy_if_symmetric(const Table* table, double* matrix) noexcept nogil:
    """And finite. For so few entries that a square of vectors would be mostly padding."""
    cdef Py_ssize_t i, j, order = table.rows
    cdef double entry
    for i in range(order):
        for j in range(i + 1):
            matrix[i * order + j] = matrix[j * order + i] = entry = _entry(table, i, j)
            if entry - _entry(table, j, i) != 0:
                return False
    return True


cdef int read_symmetric(const Table* source, int triangle, double* matrix) noexcept nogil:
    if source.rows <= DIRECT_ORDER and _copy_if_symmetric(source, matrix):
        return OK
    cdef Table table = source[0]
    if llabs(table.row_stride) < llabs(table.col_stride):
        table, triangle = transposed(table), BOTH if triangle == BOTH else LOWER + UPPER - triangle
    cdef Py_ssize_t first_block, first, i_block, i, j_block, j, r, order = table.rows
    cdef Table out = matrix_at(matrix, order, order, False)
    cdef vec above[LANES]
    cdef vec below[LANES]
    cdef vec gap = splat(0), half = splat(0.5)
    cdef mask flaws = first_lanes(0)
    for first_block in range(ceil_div(order, BAND_ROWS)):
        first = first_block * BAND_ROWS
        for j_block in range(ceil_div(order - first, LANES)):
            j = first + j_block * LANES
            for i_block in range(ceil_div(min(first + BAND_ROWS, j + 1) - first, LANES)):
                i = first + i_block * LANES
                prefetch_square(&table, j + LANES, i)
                prefetch_square(&table, i, j + 2 * LANES)
                prefetch_square(&out, i, j + 2 * LANES)
                read_square(&table, i, j, above)
                if i == j:
                    for r in range(LANES):
                        below[r] = above[r]
                else:
                    read_square(&table, j, i, below)
                transpose_square(below)
                for r in range(LANES):
                    if triangle != BOTH:
                        above[r] = masked(~first_lanes(i + r - j), below[r] if triangle == LOWER else above[r])
                    else:
                        gap = larger(gap, magnitude(above[r] - below[r]))
                        above[r] = select(equal(above[r], below[r]), above[r], half * above[r] + half * below[r])
                    flaws = flaws | ~are_finite(above[r])
                write_mirrored(above, &out, i, j)
    if any_lane(flaws):
        return NOT_FINITE
    if any_lane(greater(gap, splat(0))):
        if lane_max(gap) > asymmetry_allowed(&table) * largest_magnitude(matrix, order * order):
            return OK if _may_be_an_inverse(&table, matrix) else NOT_SYMMETRIC
    return OK
