# Singular values and right singular vectors, each to its own precision however the columns are scaled.
#
# A QR factorisation with column pivoting grades the rows, and Jacobi rotations then make them orthogonal (Drmac and
# Veselic, "New fast and accurate Jacobi SVD algorithm", 2008). Once all that is left of a column is its rounding, it
# counts as an exact combination of the pivots so far. So the rounding of a repeated wide column never reaches the
# axes of narrow ones.

cdef struct Pivoting:
    Py_ssize_t rows, d, step
    double* matrix
    double* squares  # of what is left of each column; 0 once it is a pivot or dependent
    double* noise  # the part of `squares` that may be rounding
    double* active  # 1 while a column is neither
    double* reflector
    double* products  # of the reflector and each column


cdef Py_ssize_t _next_pivot(Pivoting* work) noexcept nogil:
    """The longest column left, or -1. Columns that have become noise drop out."""
    cdef Py_ssize_t c, pivot = -1
    for c in range(work.d):
        if not work.squares[c] > work.noise[c]:
            work.active[c] = 0
        if work.active[c] and (pivot < 0 or work.squares[c] > work.squares[pivot]):
            pivot = c
    return pivot


cdef void _eliminate(Pivoting* work, Py_ssize_t k, Py_ssize_t pivot) noexcept nogil:
    """Reflect rows k and on, so that only row k has an entry in the pivot's column."""
    cdef Py_ssize_t r, v, step = work.step, vectors = work.step // LANES
    cdef vec* rows = <vec*>work.matrix
    cdef vec* products = <vec*>work.products
    cdef vec* squares = <vec*>work.squares
    cdef const vec* active = <vec*>work.active
    cdef double length = copysign(sqrt(work.squares[pivot]), work.matrix[k * step + pivot])
    cdef vec entry
    for r in range(k, work.rows):
        work.reflector[r] = work.matrix[r * step + pivot] / length + (r == k)
    work.active[pivot] = 0
    for v in range(vectors):
        products[v] = squares[v] = splat(0)
    for r in range(k, work.rows):
        for v in range(vectors):
            products[v] = products[v] + splat(work.reflector[r] / work.reflector[k]) * rows[r * vectors + v]
    for r in range(k, work.rows):
        for v in range(vectors):
            rows[r * vectors + v] = entry = (rows[r * vectors + v] - splat(work.reflector[r]) * products[v]) * active[v]
            if r > k:
                squares[v] = squares[v] + entry * entry
    # What is taken from a column brings the pivot's rounding with it.
    cdef vec share = splat(work.noise[pivot] / (length * length))
    for v in range(vectors):
        entry = rows[k * vectors + v]
        store(work.noise + v * LANES, load(work.noise + v * LANES) + entry * entry * share)
    work.matrix[k * step + pivot] = -length


cdef int jacobi_svd(SvdJob* job, Arena* arena) noexcept nogil:
    cdef Py_ssize_t r, c, rank = 0, d = job.d, step = round_up(job.d, LANES)
    cdef Pivoting work = Pivoting(
        job.rows, d, step, take_doubles(arena, max(job.rows, job.count) * step), take_doubles(arena, step),
        take_doubles(arena, step), take_doubles(arena, step), take_doubles(arena, job.rows), take_doubles(arena, step),
    )
    cdef Factor factor
    factor.order, factor.step, factor.rows = job.count, step, work.matrix
    factor.remaining, factor.lengths = take_doubles(arena, job.count), take_doubles(arena, job.count)
    cdef double* unused = take_doubles(arena, d)
    cdef Py_ssize_t* ranks = <Py_ssize_t*>take(arena, job.count * sizeof(Py_ssize_t))
    if exhausted(arena):
        return NEEDS_WORKSPACE
    memset(work.squares, 0, step * sizeof(double))
    for r in range(job.rows):
        copy_scaled(job.matrix + r * d, d, 1, work.matrix + r * step)
        for c in range(d):
            work.squares[c] += job.matrix[r * d + c] * job.matrix[r * d + c]
    for c in range(step):
        work.active[c], work.noise[c] = c < d, max(work.squares[c] * job.column_error * job.column_error, 1e-290)
    for c in range(d):
        unused[c] = 1

    cdef double shortest = 1
    while rank < job.rows and (c := _next_pivot(&work)) >= 0:
        shortest, unused[c] = work.squares[c], 0
        _eliminate(&work, rank, c)
        rank += 1
    # Tiny rows along the columns that were not pivots turn into the axes of no variance.
    c = 0
    for r in range(rank, job.count):
        while not unused[c]:
            c += 1
        memset(work.matrix + r * step, 0, step * sizeof(double))
        work.matrix[r * step + c], unused[c] = max(sqrt(shortest) * 1e-15, 1e-150), 0
    if not rotate_rows_apart(&factor, span(0, job.count), job.count):
        return NOT_CONVERGED

    rank_descending(factor.remaining, job.count, ranks)
    for r in range(job.count):
        job.values[ranks[r]] = factor.remaining[r] if ranks[r] < rank else 0
        for c in range(d):
            job.axes[ranks[r] * d + c] = work.matrix[r * step + c] / factor.lengths[r]
    for r in range(job.count):
        orient(job.axes + r * d, d, job.eps)
    return OK
