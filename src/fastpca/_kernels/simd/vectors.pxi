# Small operations on vectors and padded runs of them.

cdef enum:
    STRIP_VECTORS = 3  # the register tile's width; see TILE_ROWS
    STRIP = 3 * LANES
    NATIVE = F64 + SINGLE * (F32 - F64)  # the Kind of `real`
    HALF_NATIVE = F32 + SINGLE * (F16 - F32)  # of half its width


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t vectors_in(Py_ssize_t count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline Py_ssize_t even_share(Py_ssize_t total, Py_ssize_t most, Py_ssize_t multiple) noexcept nogil:
    """The size of the fewest equal blocks that hold about `most` each."""
    if total <= most:
        return total
    return round_up((total - 1) // ((total - 1) // most + 1) + 1, multiple)


cdef inline Span first_block(Span whole, Py_ssize_t size) noexcept nogil:
    return span(whole.start, min(size, whole.count))


cdef inline Span next_block(Span whole, Span block) noexcept nogil:
    """The block after this one: as long, or shorter at the end, or empty after it."""
    cdef Py_ssize_t start = block.start + block.count
    return span(start, min(block.count, whole.start + whole.count - start))


cdef inline real* take_reals(Arena* arena, Py_ssize_t count) noexcept nogil:
    return <real*>take(arena, vectors_in(count) * sizeof(vec))


cdef inline double* take_doubles(Arena* arena, Py_ssize_t count) noexcept nogil:
    return <double*>take(arena, count * sizeof(double))


cdef inline real lane_sum(vec value) noexcept nogil:
    if LANES > 8:
        value = value + partner(value, 8)
    if LANES > 4:
        value = value + partner(value, 4)
    if LANES > 2:
        value = value + partner(value, 2)
    return first_lane(value + partner(value, 1))


cdef inline real lane_max(vec value) noexcept nogil:
    if LANES > 8:
        value = larger(value, partner(value, 8))
    if LANES > 4:
        value = larger(value, partner(value, 4))
    if LANES > 2:
        value = larger(value, partner(value, 2))
    return first_lane(larger(value, partner(value, 1)))


cdef inline vec flag(mask where) noexcept nogil:
    return masked(where, splat(1))


cdef inline mask are_finite(vec value) noexcept nogil:
    return greater(splat(INFINITY), magnitude(value))


cdef inline mask has_rank(vec ranks, Py_ssize_t rank) noexcept nogil:
    return equal(ranks, splat(rank))


cdef inline vec with_sign_of(vec size, vec sign) noexcept nogil:
    return select(greater(splat(0), sign), -size, size)


cdef inline vec pair_of(vec low, vec high) noexcept nogil:
    """Two float32 numbers, each rounded to the nearest int16, in each word."""
    cdef vec carrier = splat(12582912)  # 1.5 * 2 ** 23: adding it leaves the integer in the last bits
    return from_words((as_words(low + carrier) & splat_word(0xffff)) | as_words(high + carrier) << 16)


cdef inline void _exchange_runs(vec* square, int run) noexcept nogil:
    cdef int i
    if run < LANES:
        for i in range(LANES):
            if not i & run:
                exchange(&square[i], &square[i + run], run)


cdef inline void transpose_square(vec* square) noexcept nogil:
    """Longest runs first, so that most of the work is dropped when only the first few results are used."""
    _exchange_runs(square, 8)
    _exchange_runs(square, 4)
    _exchange_runs(square, 2)
    _exchange_runs(square, 1)


cdef inline int _fold_pairs(vec* sums, int count, int run) noexcept nogil:
    cdef int i
    if run >= LANES:
        return count
    sums[count] = splat(0)
    for i in range((count + 1) // 2):
        exchange(&sums[2 * i], &sums[2 * i + 1], run)
        sums[i] = sums[2 * i] + sums[2 * i + 1]
    return (count + 1) // 2


cdef inline void sum_lanes_of_each(vec* sums, int count) noexcept nogil:
    """Leave `count` numbers at the start of `sums`, which has room for one vector more. `count` is a constant."""
    _fold_pairs(sums, _fold_pairs(sums, _fold_pairs(sums, _fold_pairs(sums, count, 1), 2), 4), 8)


cdef inline real dot(const real* a, const real* b, Py_ssize_t vectors) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, v = 0
    for i in range(4):
        sums[i] = splat(0)
    while v + 4 <= vectors:
        for i in range(4):
            sums[i] = sums[i] + load(a + (v + i) * LANES) * load(b + (v + i) * LANES)
        v += 4
    for i in range(v, vectors):
        sums[0] = sums[0] + load(a + i * LANES) * load(b + i * LANES)
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline int exponent_of(double value) noexcept nogil:
    """The e with 2 ** e <= |value| < 2 ** (e + 1); -1023 for zero and subnormals, 1024 if not finite."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return <int>(bits >> 52 & 0x7ff) - 1023


cdef inline double power_of_two(int exponent) noexcept nogil:
    """2 ** exponent, held within the normal numbers."""
    cdef uint64_t bits = <uint64_t>(min(max(exponent, -1022), 1022) + 1023) << 52
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline void two_sum(double a, double b, double* total, double* error) noexcept nogil:
    """total + error is exactly a + b (Knuth)."""
    cdef double rounded = a + b, part = rounded - a
    total[0] = rounded
    error[0] = (a - (rounded - part)) + (b - part)
