# Rounds a block of float32 terms to int16 multiples of one step for each position.
#
# The step makes the 2-norm of every run of terms at most 2 ** 15.5, so by the Cauchy-Schwarz inequality no run's sum of
# products overflows an int32. Rounding is stochastic: uniform noise is added first. Whatever the data, each error then
# has mean 0 and a variance of step ** 2 / 6 on average, and is independent of the others.

cdef enum:
    LARGEST_ENTRY = 32766
    LARGEST_NORM = 46300  # 2 ** 15.5, less what rounding can add to a run
    NOISE_BITS = 11
    NOISE_SIZE = 1 << NOISE_BITS

cdef real noise_table[NOISE_SIZE + LANES]


cdef void _fill_noise_table() noexcept nogil:
    """An even grid on (-1/2, 1/2), shuffled. Its start is repeated, so that a vector may be read from any place."""
    cdef Py_ssize_t i, other
    for i in range(NOISE_SIZE):
        other = (scrambled(i) >> 32) % (i + 1)
        noise_table[i] = noise_table[other]
        noise_table[other] = <real>((i + 0.5) / NOISE_SIZE - 0.5)
    memcpy(noise_table + NOISE_SIZE, noise_table, sizeof(vec))


_fill_noise_table()


cdef inline void _fill_lines(real* lines, Py_ssize_t start, Py_ssize_t stop, vec value) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(start, stop):
        store(lines + line * STRIP, value)


cdef inline vec _reach(const real* lines, Py_ssize_t count, vec* total) noexcept nogil:
    """The largest magnitude and the sum of `count` lines, a multiple of 4."""
    cdef vec sums[4]
    cdef vec largest[4]
    cdef Py_ssize_t _group, i
    for i in range(4):
        sums[i] = largest[i] = splat(0)
    for _group in range(count // 4):
        for i in range(4):
            sums[i] = sums[i] + load(lines + i * STRIP)
            largest[i] = larger(largest[i], magnitude(load(lines + i * STRIP)))
        lines += 4 * STRIP
    total[0] = (sums[0] + sums[1]) + (sums[2] + sums[3])
    return larger(larger(largest[0], largest[1]), larger(largest[2], largest[3]))


cdef inline vec _normalize(
    real* lines, Py_ssize_t count, Py_ssize_t run, vec mean, vec unit, vec* total
) noexcept nogil:
    """Replace each line by (line - mean) * unit, and sum those. Returns the largest factor that they may then take."""
    cdef vec squares[4]
    cdef vec values[4]
    cdef vec sums = splat(0), largest = splat(0), widest = splat(0)
    cdef Py_ssize_t first, _group, i
    for first in range(ceil_div(count, run)):
        for i in range(4):
            squares[i] = splat(0)
        for _group in range(min(run, count - first * run) // 4):
            for i in range(4):
                values[i] = (load(lines + i * STRIP) - mean) * unit
                store(lines + i * STRIP, values[i])
                squares[i] = squares[i] + values[i] * values[i]
            sums = sums + ((values[0] + values[1]) + (values[2] + values[3]))
            for i in range(4):
                values[i] = magnitude(values[i])
            largest = larger(largest, larger(larger(values[0], values[1]), larger(values[2], values[3])))
            lines += 4 * STRIP
        widest = larger(widest, (squares[0] + squares[1]) + (squares[2] + squares[3]))
    total[0] = sums
    return smaller(splat(LARGEST_ENTRY) / largest, splat(LARGEST_NORM) / lane_sqrt(widest))


cdef inline void _round_lines(
    const real* lines, Py_ssize_t count, vec factor, uint64_t seed, real* words, Prefetcher* prefetcher
) noexcept nogil:
    cdef vec values[4]
    cdef Py_ssize_t group, i
    for group in range(count // 4):
        if group % (PREFETCH_INTERVAL // 4) == 0:
            prefetch_next(prefetcher)
        seed = seed * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's generator; its top bits are the best
        for i in range(4):
            values[i] = load(noise_table + (seed >> (64 - NOISE_BITS * (i + 1)) & (NOISE_SIZE - 1)))
            values[i] = multiply_add(load(lines + i * STRIP), factor, values[i])
        store(words, pair_of(values[0], values[1]))
        store(words + STRIP, pair_of(values[2], values[3]))
        lines += 4 * STRIP
        words += 2 * STRIP


cdef void quantize_vector(
    real* lines, Py_ssize_t terms, Py_ssize_t run, uint64_t seed, Py_ssize_t positions, real* words, double* steps,
    double* means, Prefetcher* prefetcher,
) noexcept nogil:
    """Quantize up to LANES positions, whose `lines` and `words` are STRIP apart. The lines are written over.

    Unless `means` is NULL, the terms are centred first, and their means are added to it.
    """
    cdef Py_ssize_t i, padded = round_up(terms, 4)
    cdef vec total, residual
    _fill_lines(lines, terms, padded, splat(0))
    cdef vec reach = _reach(lines, padded, &total)
    cdef vec mean = splat(0) if means == NULL else total / splat(terms)
    cdef vec unit = splat(1) / smaller(larger(reach, splat(1e-37)), splat(1e37))  # keeps the squares in range
    _fill_lines(lines, terms, padded, mean)
    cdef vec factor = _normalize(lines, padded, run, mean, unit, &residual)
    factor = masked(are_finite(factor), factor)  # it is infinite for constant terms
    _round_lines(lines, padded, factor, seed, words, prefetcher)

    cdef real lanes[4][LANES]
    cdef double gain
    store(lanes[0], unit + residual * splat(0))  # NaN if any term is not finite
    store(lanes[1], factor)
    store(lanes[2], mean)
    store(lanes[3], residual)
    for i in range(positions):
        gain = <double>lanes[0][i] * <double>lanes[1][i]
        steps[i] = 0.0 if gain == 0 else 1 / gain
    if means != NULL:
        for i in range(positions):
            gain = <double>lanes[0][i] * terms
            means[i] += <double>lanes[2][i] + <double>lanes[3][i] / gain
