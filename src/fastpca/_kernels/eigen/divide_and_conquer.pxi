# Eigenpairs of a tridiagonal matrix by divide and conquer (Cuppen, 1981), however close its eigenvalues are.
#
# The matrix is two halves plus a term of rank one. In the basis of the halves' eigenvectors that is the problem of
# secular.pxi. A vector that the term hardly touches is already finished, and so is one of two with equal values, once
# they are rotated. So the more the values tie, the less there is to do.

cdef enum:
    LEAF_ORDER = 32  # up to here QR sweeps are faster
    SHARED_MERGE = 64  # roots; fewer do not repay another core
    UPPER_HALF = 1
    LOWER_HALF = 2

cdef struct Conquest:
    Py_ssize_t order, step
    double tolerance  # what may be dropped in one deflation
    double* values
    double* off_diagonal
    double* vectors  # in rows, in the order of `values`
    Strips strips
    Sweeps sweeps
    # The rest describes one merge.
    Span halves[2]
    Secular secular
    double* z
    double* packed[2]  # each half of the vectors that are left, in tiles of TILE_ROWS entries
    Span members[2]  # the places of the vectors that reach into each half
    Py_ssize_t* ranks
    Py_ssize_t* left  # the rows that are not deflated, by ascending value
    Py_ssize_t* reach  # of each row: UPPER_HALF, LOWER_HALF, or their sum
    Py_ssize_t* places  # of those rows, once they are sorted by their reach
    Py_ssize_t first_wanted, tasks


cdef void take_conquest(Conquest* work, Arena* arena, Py_ssize_t order, bint with_axes) noexcept nogil:
    work.values, work.off_diagonal = take_doubles(arena, order), take_doubles(arena, order)
    work.ranks = <Py_ssize_t*>take(arena, 4 * order * sizeof(Py_ssize_t))
    work.left, work.reach, work.places = work.ranks + order, work.ranks + 2 * order, work.ranks + 3 * order
    work.step = round_up(order, LANES) | LANES
    work.sweeps = take_sweeps(arena, min(order, <Py_ssize_t>LEAF_ORDER) if with_axes else order, 1, with_axes)
    if with_axes:
        work.vectors = take_doubles(arena, order * work.step + TILE_ROWS)
    if with_axes and order > LEAF_ORDER:
        work.z, work.packed[0] = take_doubles(arena, order), take_doubles(arena, order * (order + 2 * TILE_ROWS))
        take_secular(&work.secular, arena, order)


cdef bint _solve_leaf(Conquest* work, Span block) noexcept nogil:
    cdef Sweeps sweeps = work.sweeps
    if not diagonalise(work.values + block.start, work.off_diagonal + block.start, block.count, &sweeps, True):
        return False
    cdef Span whole = span(0, block.count), some = first_block(whole, even_share(block.count, STRIP, LANES))
    cdef vec* rows = work.strips.rows
    cdef double* corner = work.vectors + block.start * (work.step + 1)
    cdef Py_ssize_t j, vectors
    while some.count:
        vectors = vectors_in(some.count)
        for j in range(block.count * vectors):
            rows[j] = splat(0)
        for j in range(some.count):
            (<double*>(rows + (some.start + j) * vectors))[j] = 1
        if vectors == 1:
            rotate_back(1, False, &sweeps, some, rows)
        elif vectors == 2:
            rotate_back(2, False, &sweeps, some, rows)
        else:
            rotate_back(3, False, &sweeps, some, rows)
        store_axes(vectors, rows, some.count, block.count, corner + some.start * work.step, work.step, NULL)
        some = next_block(whole, some)
    return True


cdef bint _deflate_pair(Conquest* work, Span block, Py_ssize_t p, Py_ssize_t q) noexcept nogil:
    """If their values are close enough, rotate two vectors so that only q is touched by the term of rank one."""
    cdef double gap = work.values[q] - work.values[p], squares = work.z[p] * work.z[p] + work.z[q] * work.z[q]
    if fabs(gap * work.z[p] * work.z[q]) > work.tolerance * squares:
        return False
    cdef double length = sqrt(squares), cosine = work.z[q] / length, sine = work.z[p] / length
    cdef double* first = work.vectors + p * work.step
    cdef double* second = work.vectors + q * work.step
    cdef Py_ssize_t c
    for c in range(block.start, block.start + block.count):
        first[c], second[c] = cosine * first[c] - sine * second[c], sine * first[c] + cosine * second[c]
    work.values[p] += sine * sine * gap
    work.values[q] -= sine * sine * gap
    work.z[q], work.reach[q] = length, work.reach[p] | work.reach[q]
    return True


cdef void _deflate(Conquest* work, Span block, double coupling) noexcept nogil:
    """Set up the secular problem of the vectors that are left."""
    cdef Py_ssize_t i, j, count = 0, middle = work.halves[1].start
    cdef Span other
    cdef double* row
    rank_descending(work.values + block.start, block.count, work.ranks)
    for j in range(block.start, block.start + block.count):
        row, other = work.vectors + j * work.step, work.halves[j < middle]
        memset(row + other.start, 0, other.count * sizeof(double))
        work.z[j] = row[middle - 1] if j < middle else row[middle] * copysign(1, coupling)
        work.reach[j] = UPPER_HALF if j < middle else LOWER_HALF
        work.left[block.count - 1 - work.ranks[j - block.start]] = j
    for i in range(block.count):
        j = work.left[i]
        if fabs(coupling * work.z[j]) > work.tolerance:
            if count and _deflate_pair(work, block, work.left[count - 1], j):
                count -= 1
            work.left[count] = j
            count += 1
    work.secular.count = count
    for i in range(count):
        work.secular.poles[i] = work.values[work.left[i]]
        work.secular.z[i] = work.z[work.left[i]] * sqrt(fabs(coupling))


cdef void _place_by_reach(Conquest* work) noexcept nogil:
    """Those that reach both halves go between the others, so that the product can skip the zeros of either half."""
    cdef Py_ssize_t i, reach, count = work.secular.count
    cdef Py_ssize_t sizes[4]
    cdef Py_ssize_t following[4]
    sizes[1] = sizes[2] = sizes[3] = 0
    for i in range(count):
        sizes[work.reach[work.left[i]]] += 1
    work.members[0], work.members[1] = span(0, count - sizes[2]), span(sizes[1], count - sizes[1])
    following[1], following[3], following[2] = 0, sizes[1], count - sizes[2]
    for i in range(count):
        reach = work.reach[work.left[i]]
        work.places[i] = following[reach]
        following[reach] += 1
    work.packed[1] = work.packed[0] + round_up(work.halves[0].count, TILE_ROWS) * work.members[0].count


cdef int _find_merged_roots(void* argument, Py_ssize_t task) noexcept nogil:
    cdef Conquest* work = <Conquest*>argument
    cdef Span blocks = share(vectors_in(work.secular.count), work.tasks, task, 1)
    cdef Py_ssize_t block
    for block in range(blocks.start, blocks.start + blocks.count):
        if not find_secular_roots(&work.secular, block * LANES):
            return NOT_CONVERGED
    return OK


cdef int _prepare_product(void* argument, Py_ssize_t task) noexcept nogil:
    cdef Conquest* work = <Conquest*>argument
    cdef Span some = share(work.secular.count, work.tasks, task, LANES), members
    cdef Py_ssize_t i, half, block, place
    cdef const double* row
    for block in range(vectors_in(some.count)):
        fit_z_to_roots(&work.secular, some.start + block * LANES)
    for i in range(some.start, some.start + some.count):
        for half in range(2):
            members, row = work.members[half], work.vectors + work.left[i] * work.step + work.halves[half].start
            place = work.places[i] - members.start
            if 0 <= place < members.count:
                for block in range(ceil_div(work.halves[half].count, TILE_ROWS)):
                    memcpy(
                        work.packed[half] + (block * members.count + place) * TILE_ROWS, row + block * TILE_ROWS,
                        TILE_ROWS * sizeof(double),
                    )
    return OK


cdef int _merge_vectors(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const Conquest* work = <Conquest*>argument
    cdef Py_ssize_t half, block, i, start = work.halves[0].start, size = work.halves[0].count + work.halves[1].count
    cdef vec* weights = strips_of(work.strips, task)
    cdef vec* rows = weights + round_up(size, LANES) * STRIP_VECTORS
    cdef double* out
    cdef Span members, whole = share(work.secular.count - work.first_wanted, work.tasks, task, STRIP)
    whole.start += work.first_wanted
    cdef Span some = first_block(whole, STRIP)
    while some.count:
        secular_vectors(&work.secular, some.start, work.places, weights)
        for half in range(2):
            members, out = work.members[half], <double*>rows + (work.halves[half].start - start) * STRIP
            if members.count == 0:
                memset(out, 0, work.halves[half].count * STRIP * sizeof(double))
                continue
            for block in range(ceil_div(work.halves[half].count, TILE_ROWS)):
                i = block * TILE_ROWS
                multiply_strip(
                    OVERWRITE, by_rows(out + i * STRIP, STRIP),
                    by_columns(work.packed[half] + i * members.count, TILE_ROWS),
                    by_rows(<double*>weights + members.start * STRIP, STRIP),
                    min(work.halves[half].count - i, <Py_ssize_t>TILE_ROWS), members.count, NULL,
                )
        store_axes(STRIP_VECTORS, rows, some.count, size, work.vectors + start, work.step, work.left + some.start)
        some = next_block(whole, some)
    return OK


cdef bint _conquer(Conquest* work, Span block, Py_ssize_t wanted, const Arena* arena) noexcept nogil:
    """All the values of a block, and the vectors of at least the `wanted` largest."""
    if block.count <= LEAF_ORDER:
        return _solve_leaf(work, block)
    cdef Span upper = span(block.start, round_up(block.count // 2, LANES))
    cdef Span lower = span(upper.start + upper.count, block.count - upper.count)
    cdef double coupling = work.off_diagonal[lower.start - 1]
    work.values[lower.start - 1] -= fabs(coupling)
    work.values[lower.start] -= fabs(coupling)
    if not (_conquer(work, upper, upper.count, arena) and _conquer(work, lower, lower.count, arena)):
        return False
    work.halves[0], work.halves[1] = upper, lower
    _deflate(work, block, coupling)
    cdef Py_ssize_t i, count = work.secular.count
    if count == 0:
        return True
    start_secular(&work.secular)
    _place_by_reach(work)
    work.tasks, work.first_wanted = work.strips.tasks if count >= SHARED_MERGE else 1, max(count - wanted, 0)
    if share_out(arena, _find_merged_roots, work, work.tasks) != OK:
        return False
    share_out(arena, _prepare_product, work, work.tasks)
    share_out(arena, _merge_vectors, work, work.tasks)
    for i in range(count):
        # An unwanted root has no vector, so it must not tie with one that has.
        work.values[work.left[i]] = work.secular.origins[i] + work.secular.offsets[i]
        if i < work.first_wanted:
            work.values[work.left[i]] = -INFINITY
    return True


cdef bint divide_and_conquer(
    Conquest* work, const Tridiagonal* matrix, const EigenJob* job, double* values, const Arena* arena
) noexcept nogil:
    """The job's values, to `values`, and its axes. Values alone take only QR sweeps. False if it did not converge."""
    cdef Py_ssize_t i, rank, order = matrix.order
    cdef Sweeps sweeps = work.sweeps
    memcpy(work.values, matrix.diagonal, order * sizeof(double))
    memcpy(work.off_diagonal, matrix.off_diagonal, (order - 1) * sizeof(double))
    if job.axes == NULL:
        if not diagonalise(work.values, work.off_diagonal, order, &sweeps, False):
            return False
    else:
        if order > LEAF_ORDER:
            work.tolerance = DBL_EPSILON * max(
                largest_magnitude(work.values, order), largest_magnitude(work.off_diagonal, order - 1)
            )
        if not _conquer(work, span(0, order), job.count, arena):
            return False
    rank_descending(work.values, order, work.ranks)
    for i in range(order):
        rank = work.ranks[i]
        if rank < job.count:
            values[rank] = work.values[i]
            if job.axes != NULL:
                memcpy(job.axes + rank * order, work.vectors + i * work.step, order * sizeof(double))
    return True
