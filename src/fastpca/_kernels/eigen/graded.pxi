# Eigenpairs of a large semidefinite matrix, each to its own precision, by splitting it by scale.
#
# As in jacobi.pxi, the rows of a Cholesky factor are rotated until they are orthogonal. Any orthogonal change of the
# rows keeps each column to its own precision, so here whole levels are rotated at once, by the eigenvectors of their
# Gram matrix from the tridiagonal solver. That finishes the rows of the top four decades or so of eigenvalues. The
# rest are made orthogonal to them, and form the next level. A few rows far above the others take Jacobi rotations.

cdef enum:
    FEW_ROWS_SHARE = 32  # Jacobi rotations are the faster for up to one in this many rows
    LEVEL_MARGIN = 50  # by which a finished eigenvalue beats the promised tolerance
    MOST_PROJECTIONS = 40  # each removes at least 20 decades of a row's squared length
    TRIANGLE_ROWS = 8 * STRIP

cdef double WIDE_GAP = 1e-4  # of squared lengths; each sweep across it shrinks the angles as much
cdef double LOOSEST = 1e-5  # tolerance that still leaves the rows so nearly orthogonal that one pass finishes them
cdef double LEAKY = 1e-4  # of a row's squared length; after removing more than this, rounding may have left some

cdef struct Levels:
    Factor* factor
    Py_ssize_t done, goal, total  # rows that are finished, wanted, and there
    double* gram
    double* values
    Arena solver_space


cdef void take_levels(Levels* levels, Arena* arena, const EigenJob* job) noexcept nogil:
    cdef EigenJob largest = job[0]
    cdef Solver solver
    levels.gram, levels.values = take_doubles(arena, job.order * job.order), take_doubles(arena, job.order)
    levels.solver_space = arena[0]
    largest.count, largest.axes = job.order, levels.gram
    take_solver(&solver, arena, &largest)


cdef inline double* _row_of(const Levels* levels, Py_ssize_t i) noexcept nogil:
    return levels.factor.rows + i * levels.factor.step


cdef void _row_products(const Levels* levels, Span left, Span right, const Arena* arena) noexcept nogil:
    """The inner products of these rows, to the factor's matrix. Of the same rows, only the lower triangle."""
    cdef const Factor* work = levels.factor
    multiply_matrices(MatrixProduct(
        OVERWRITE, by_rows(work.matrix, work.step), by_rows(_row_of(levels, left.start), work.step),
        by_columns(_row_of(levels, right.start), work.step), left.count, work.order, right.count,
        left.start == right.start,
    ), work.strips, arena)


cdef void _combine_rows(
    const Levels* levels, Update update, Span out, View weights, Span terms, const Arena* arena
) noexcept nogil:
    cdef const Factor* work = levels.factor
    multiply_matrices(MatrixProduct(
        update, by_rows(_row_of(levels, out.start), work.step), weights,
        by_rows(_row_of(levels, terms.start), work.step), out.count, terms.count, work.order, False,
    ), work.strips, arena)


cdef bint _rotate_few_rows(Levels* levels) noexcept nogil:
    """Finish the rows before a wide gap, if they are few. `values` has the squared lengths from each row on."""
    cdef Factor* work = levels.factor
    cdef Py_ssize_t i, stop, rest = levels.total - levels.done
    cdef double least = INFINITY, others = 0
    stop = levels.total if rest <= JACOBI_ORDER else 0
    for i in range(levels.done, levels.done + min(rest // FEW_ROWS_SHARE + 2, rest - 1)):
        least = min(least, work.remaining[i])
        if not stop and levels.values[i + 1] < WIDE_GAP * least:
            stop = i + 1
    if not (stop and rotate_rows_apart(work, span(levels.done, stop - levels.done), levels.total)):
        return False
    for i in range(stop, levels.total):
        others += work.remaining[i]
    for i in range(levels.done, stop):
        if work.remaining[i] < others:
            return False  # the rows were nearly dependent, so the gap was not one of eigenvalues
    levels.done = stop
    return True


cdef Py_ssize_t _solve_level_gram(Levels* levels, EigenJob* inner, double resolved) noexcept nogil:
    """How many of its values are at least `resolved` times the first; 0 if it did not converge."""
    cdef Solver solver
    cdef Arena arena = levels.solver_space
    cdef Py_ssize_t count = 0
    take_solver(&solver, &arena, inner)
    if solve_tridiagonal(&solver, &arena):
        while count < inner.count and inner.values[count] > resolved * inner.values[0]:
            count += 1
    return count


cdef bint _solve_level(Levels* levels, const EigenJob* job, const Arena* arena) noexcept nogil:
    """Finish the next rows by the tridiagonal solver. `values` is as for `_rotate_few_rows`."""
    cdef Factor* work = levels.factor
    cdef Py_ssize_t size = 1, found = 0, done = levels.done, wanted = levels.goal - done
    cdef double top = largest_magnitude(work.remaining + done, levels.total - done)
    cdef double error = SOLVER_ULPS * DBL_EPSILON * max(<double>LEVEL_MARGIN, tie_factor(levels.total - done))
    cdef double resolved = error / min(promised_tolerance(job.eps), LOOSEST)
    cdef bint with_axes = job.axes != NULL
    # Rows under the rounding of the least value that this level can finish have no bearing on it.
    while done + size < levels.total and levels.values[done + size] > job.eps * resolved * top:
        size += 1
    _row_products(levels, span(done, size), span(done, size), arena)
    cdef Table lower = strided_table(work.matrix, F64, size, size, work.step * sizeof(double), sizeof(double))
    read_symmetric(&lower, LOWER, levels.gram)
    cdef EigenJob inner = EigenJob(size, wanted, levels.gram, levels.values, NULL, AUTO, ABSOLUTE, DBL_EPSILON, 0)
    if wanted <= size and work.remaining[levels.goal - 1] > resolved * top and (wanted < size or not with_axes):
        # This level is likely to be the last, and then the other rows are not needed.
        inner.axes = work.matrix if with_axes else NULL
        found = _solve_level_gram(levels, &inner, resolved)
    if found < wanted:
        inner.count, inner.axes = size, work.matrix
        found = min(_solve_level_gram(levels, &inner, resolved), wanted)
    if inner.axes != NULL:
        _combine_rows(
            levels, OVERWRITE, span(done, found if found == wanted else size), by_rows(work.matrix, size),
            span(done, size), arena,
        )
    memcpy(work.remaining + done, levels.values, found * sizeof(double))
    levels.done += found
    return found > 0


cdef void _project_rest(const Levels* levels, const Arena* arena) noexcept nogil:
    """Make the unfinished rows orthogonal to the finished ones."""
    cdef Factor* work = levels.factor
    cdef Span head = span(0, levels.done), rest = span(levels.done, levels.total - levels.done)
    cdef Py_ssize_t _pass, i, j
    cdef double* angles
    cdef double before
    cdef bint leaky
    for i in range(rest.start, levels.total):
        measure_row(work, i)
    for _pass in range(MOST_PROJECTIONS):
        _row_products(levels, rest, head, arena)
        for i in range(rest.count):
            angles = work.matrix + i * work.step
            for j in range(head.count):
                angles[j] /= work.remaining[j]
        _combine_rows(levels, SUBTRACT, rest, by_rows(work.matrix, work.step), head, arena)
        leaky = False
        for i in range(rest.start, levels.total):
            before = work.remaining[i]
            measure_row(work, i)
            leaky |= work.remaining[i] < (1 - LEAKY) * before
        if not leaky:
            return


cdef void _orthonormalise_rows(const Levels* levels, const Arena* arena) noexcept nogil:
    """Gram and Schmidt on the finished rows, to first order: the squares of their cosines are under eps."""
    cdef const Factor* work = levels.factor
    cdef Py_ssize_t i, block, stop, count = levels.done
    for i in range(count):
        normalise_row(work, i)
    _row_products(levels, span(0, count), span(0, count), arena)
    for block in range(ceil_div(count, TRIANGLE_ROWS) - 1, -1, -1):
        stop = min((block + 1) * TRIANGLE_ROWS, count)
        for i in range(block * TRIANGLE_ROWS, stop):
            memset(work.matrix + i * work.step + i, 0, (stop - i) * sizeof(double))
        i = block * TRIANGLE_ROWS
        _combine_rows(
            levels, SUBTRACT, span(i, stop - i), by_rows(work.matrix + i * work.step, work.step), span(0, stop), arena
        )


cdef int solve_by_scale(EigenJob* job, Factor* work, Levels* levels, const Arena* arena) noexcept nogil:
    """From the Cholesky factor."""
    cdef Py_ssize_t i
    levels.factor, levels.done = work, 0
    levels.goal = job.count if job.axes != NULL else min(job.count, work.rank)
    levels.total = max(levels.goal, work.rank)
    complete_basis(work, levels.total)
    for i in range(levels.total):
        measure_row(work, i)
    while levels.done < levels.goal:
        for i in range(levels.total - 1, levels.done - 1, -1):
            levels.values[i] = work.remaining[i] + (levels.values[i + 1] if i + 1 < levels.total else 0)
        if _rotate_few_rows(levels):
            continue
        if not _solve_level(levels, job, arena):
            return NOT_CONVERGED
        if levels.done < levels.goal:
            _project_rest(levels, arena)
    if job.axes != NULL:
        _orthonormalise_rows(levels, arena)
    write_factor_pairs(job, work, levels.done)
    return OK
