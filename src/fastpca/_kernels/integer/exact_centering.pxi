# From the exact sums of exact_syrk.pxi to a scatter or Gram matrix. All that cancels is whole numbers.
#
# With the whole number m nearest to the mean of n terms, and the rest r = sums - n * m,
#
#     scatter = (matrix - m @ sums.T - r @ m.T) - r @ r.T / n.
#
# The bracket is exact. It is the sum of the products of v - m, so its diagonal is at least |r|, and since
# |r| <= n / 2, the last term takes away at most half of it.

cdef int finish_exactly(const FinishJob* job, Arena* arena) noexcept nogil:
    """Add up the parts for some rows. A scatter is centred, and a Gram matrix becomes that of the table as it is."""
    cdef const ExactProducts* products = job.products
    cdef Py_ssize_t i, j, part, order = products.order
    cdef double* sums = take_doubles(arena, order)
    cdef double* shifts = take_doubles(arena, order)
    cdef double* rests = take_doubles(arena, order)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef Encoding encoding = encoding_of(products.kind)
    cdef double n = products.terms, bias = BYTE_BIAS if encoding.product == DOT_BYTES else 0
    memcpy(sums, products.sums, order * sizeof(double))
    for part in range(1, products.parts):
        for j in range(order):
            sums[j] += products.sums[part * order + j]
    for j in range(order):
        shifts[j] = -encoding.offset if products.gram else rint(sums[j] / n)
        rests[j] = sums[j] - n * shifts[j]

    cdef double* row
    cdef const double* other
    cdef double excess, shift, rest, fraction
    for i in range(job.rows.start, job.rows.start + job.rows.count):
        row = products.matrix + i * order
        for part in range(1, products.parts):
            other = part_matrix(products, part) + i * order
            for j in range(i, order):
                row[j] += other[j]
        excess, shift, rest = bias * sums[i], shifts[i], rests[i]
        fraction = 0 if products.gram else rest / n
        for j in range(i, order):
            row[j] = (((row[j] - excess) - shift * sums[j]) - rest * shifts[j]) - fraction * rests[j]
        memset(row + max(i - 8, 0), 0, min(i, 8) * sizeof(double))  # merging reads a little left of the diagonal
        if not products.gram:
            two_sum(shift + encoding.offset, fraction, job.moments.mean_hi + i, job.moments.mean_lo + i)
            job.moments.scale[i], job.moments.rounded[i] = 1, False
    return OK


cdef int center_gram(const ExactProducts* products, Arena* arena) noexcept nogil:
    """Take the means of the rows and columns out of a finished Gram matrix, which centres the table's columns.

    Each mean is split into a whole number and a remainder. An entry times n ** 2 is then a difference of whole
    numbers, which is exact wherever it cancels.
    """
    cdef Py_ssize_t i, j, n = products.order
    cdef int64_t* totals = <int64_t*>take(arena, n * sizeof(int64_t))
    cdef double* wholes = take_doubles(arena, n)
    cdef double* remainders = take_doubles(arena, n)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    cdef double* row
    cdef int64_t total, entry, all_wholes = 0, all_remainders = 0
    memset(totals, 0, n * sizeof(int64_t))
    for i in range(n):
        row = products.matrix + i * n
        total = totals[i] + <int64_t>row[i]
        for j in range(i + 1, n):
            entry = <int64_t>row[j]
            total += entry
            totals[j] += entry
        wholes[i], remainders[i] = total // n, total % n * n
        all_wholes, all_remainders = all_wholes + total // n, all_remainders + total % n

    cdef double whole, remainder, entries = <double>n * n, share = 1 / entries
    for i in range(n):
        row = products.matrix + i * n
        whole, remainder = wholes[i] - all_wholes // n, remainders[i] - (all_wholes % n * n + all_remainders)
        for j in range(i, n):
            row[j] = (((row[j] - whole) - wholes[j]) * entries - (remainder + remainders[j])) * share
    return OK
