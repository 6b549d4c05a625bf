# Eigenpairs of a matrix with a few columns far wider than the rest, such as an income among one-hot answers.
#
# Steps of the QR algorithm on just those columns uncouple them, each by the ratio of the scales. The reflections are
# graded like the matrix, so every entry keeps its own precision. The two blocks are then solved apart, which spares
# the Cholesky factor and the Gram matrix of graded.pxi.

cdef enum:
    MOST_WIDE = 8
    MOST_UNCOUPLING = 40  # reflections; more would cost as much as they spare

cdef double NARROW_REST = 1e-2  # the most that the other diagonal entries may sum to, beside the last wide one
cdef double CANCELLED = 1e-8  # of a wide diagonal entry; with less left, it may be the rounding of dependent columns

cdef struct WideColumns:
    Py_ssize_t count, reflections
    Py_ssize_t swaps[MOST_WIDE]  # the index that row and column i were swapped with
    double widths[MOST_WIDE]
    double tau[MOST_UNCOUPLING]  # the reflectors are the factor's rows
    double rest  # the sum of the other diagonal entries


cdef void _move_wide_first(WideColumns* wide, const Factor* work) noexcept nogil:
    """Leaves a count of 0 if no few columns stand out."""
    cdef Py_ssize_t i, c, p, step = work.step
    cdef double* matrix = work.matrix
    cdef double rest
    wide.count = 0
    for i in range(MOST_WIDE):
        p, rest = i, 0
        for c in range(i, work.order):
            p = c if matrix[c * (step + 1)] > matrix[p * (step + 1)] else p
        for c in range(work.order):
            matrix[i * step + c], matrix[p * step + c] = matrix[p * step + c], matrix[i * step + c]
        for c in range(work.order):
            matrix[c * step + i], matrix[c * step + p] = matrix[c * step + p], matrix[c * step + i]
        for c in range(i + 1, work.order):
            rest += fabs(matrix[c * (step + 1)])
        wide.swaps[i], wide.widths[i] = p, matrix[i * (step + 1)]
        if 1e-100 < rest < NARROW_REST * wide.widths[i]:  # the squares of smaller entries could underflow
            wide.count, wide.rest = i + 1, rest


cdef void _reflect_column(WideColumns* wide, const Factor* work, Py_ssize_t p) noexcept nogil:
    """From both sides, by the reflection that clears column p below the diagonal."""
    cdef Py_ssize_t i, c, order = work.order, vectors = vectors_in(order)
    cdef double* reflector = work.rows + wide.reflections * work.step
    cdef double* update = work.remaining
    cdef double* row
    memcpy(reflector, work.matrix + p * work.step, vectors * sizeof(vec))
    memset(reflector, 0, p * sizeof(double))
    memset(update, 0, vectors * sizeof(vec))
    cdef double length = sqrt(dot(reflector, reflector, vectors))
    reflector[p] += length
    cdef double tau = 1 / (length * reflector[p])
    wide.tau[wide.reflections] = tau
    wide.reflections += 1
    for i in range(order):
        update[i] = tau * dot(work.matrix + i * work.step, reflector, vectors)
    subtract_multiple(update, 0.5 * tau * dot(update, reflector, vectors), reflector, order)
    for i in range(order):
        row = work.matrix + i * work.step
        for c in range(vectors):
            store(row + c * LANES, (
                load(row + c * LANES) - splat(reflector[i]) * load(update + c * LANES)
                - splat(update[i]) * load(reflector + c * LANES)
            ))


cdef bint _uncouple(WideColumns* wide, const Factor* work) noexcept nogil:
    """False if the wide columns are dependent, or it takes too long."""
    cdef Py_ssize_t p, narrow = work.order - wide.count
    cdef const double* row
    cdef double negligible = DBL_EPSILON * DBL_EPSILON * wide.rest
    cdef bint coupled = True
    wide.reflections = 0
    while coupled:
        coupled = False
        for p in range(wide.count):
            row = work.matrix + p * work.step
            if not row[p] > max(CANCELLED * wide.widths[p], wide.rest):
                return False
            if inner_product(row + wide.count, row + wide.count, narrow) > negligible * row[p]:
                if wide.reflections == min(<Py_ssize_t>MOST_UNCOUPLING, work.order):
                    return False
                _reflect_column(wide, work, p)
                coupled = True
    return True


cdef void _couple_again(const WideColumns* wide, const Factor* work, double* axis) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* reflector
    for i in range(wide.reflections - 1, -1, -1):
        reflector = work.rows + i * work.step
        subtract_multiple(axis, wide.tau[i] * inner_product(axis, reflector, work.order), reflector, work.order)
    for i in range(MOST_WIDE - 1, -1, -1):
        axis[i], axis[wide.swaps[i]] = axis[wide.swaps[i]], axis[i]


cdef EigenJob _block_job(
    const EigenJob* job, const Factor* work, Span block, double* matrix, double* values, double* axes
) noexcept nogil:
    """For a block on the diagonal, which is copied to `matrix`."""
    cdef Table table = strided_table(
        work.matrix + block.start * (work.step + 1), F64, block.count, block.count, work.step * sizeof(double), 8
    )
    read_symmetric(&table, LOWER, matrix)
    cdef EigenJob part = job[0]
    part.order, part.count = block.count, min(block.count, job.count - block.start)
    part.matrix, part.values, part.axes = matrix, values + block.start, axes if job.axes != NULL else NULL
    return part


cdef bint solve_around_wide_columns(EigenJob* job, const Factor* work, const Levels* scratch) noexcept nogil:
    """False, with the job untouched, unless the narrow block is one for the tridiagonal solver."""
    cdef WideColumns wide
    cdef Py_ssize_t i, order = job.order
    cdef int exponent = matrix_exponent(job)
    for i in range(order):
        copy_scaled(job.matrix + i * order, order, power_of_two(-exponent), work.matrix + i * work.step)
    _move_wide_first(&wide, work)
    if not (0 < wide.count < job.count and _uncouple(&wide, work)):
        return False

    cdef double head_matrix[MOST_WIDE * MOST_WIDE]
    cdef double head_axes[MOST_WIDE * MOST_WIDE]
    cdef EigenJob head = _block_job(job, work, span(0, wide.count), head_matrix, scratch.values, head_axes)
    cdef EigenJob tail = _block_job(
        job, work, span(wide.count, order - wide.count), scratch.gram, scratch.values, work.matrix
    )
    cdef Solver solver
    cdef Arena arena = scratch.solver_space
    head.accuracy = OWN_PRECISION
    if is_steeply_graded(&tail) or eigen(&head, &arena) != OK:
        return False
    arena = scratch.solver_space
    take_solver(&solver, &arena, &tail)
    if not (solve_tridiagonal(&solver, &arena) and tridiagonal_suffices(&solver, &arena)):
        return False
    if not head.values[wide.count - 1] > fabs(tail.values[0]):
        return False

    cdef double* axis
    for i in range(job.count):
        job.values[i] = scratch.values[i] * power_of_two(exponent)
        if job.axes != NULL:
            axis = job.axes + i * order
            memset(axis, 0, order * sizeof(double))
            if i < wide.count:
                memcpy(axis, head.axes + i * head.order, head.order * sizeof(double))
            else:
                memcpy(axis + wide.count, tail.axes + (i - wide.count) * tail.order, tail.order * sizeof(double))
            _couple_again(&wide, work, axis)
            orient(axis, order, job.eps)
    job.error = tail.error * power_of_two(exponent)
    return True
