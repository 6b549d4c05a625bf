# The PCA of one item with fewer rows than columns.
#
# With C its centred rows in solver units, the eigenpairs (w, u) of C @ C.T give the axes u @ C / sqrt(w). If they
# cannot resolve the variances that were asked for, C itself goes to the SVD.

cdef int _center_rows(
    const ItemRows* rows, Centering centering, double divisor, Table* centered, Arena* arena
) noexcept nogil:
    """A copy that is C itself. Rows of no weight are left out."""
    cdef Py_ssize_t r, c, count = 0, n = rows.table.rows, d = rows.table.cols
    cdef double* out = take_doubles(arena, n * d)
    cdef double root
    cdef ProductJob copy
    copy.left, copy.rows, copy.cols = rows.table, span(0, n), span(0, d)
    copy.left_centering = centering
    copy.out, copy.out_stride = <char*>out, d * sizeof(double)
    if centered_copy(&copy, arena) != OK:
        return NEEDS_WORKSPACE
    for r in range(n):
        root = sqrt(weight_at(rows.weights, r) / divisor)
        if root > 0:
            for c in range(d):
                out[count * d + c] = out[r * d + c] * root
            count += 1
    centered[0] = strided_table(out, F64, count, d, d * sizeof(double), sizeof(double))
    return OK


cdef void _orthonormalise(double* axes, Py_ssize_t i, Py_ssize_t d) noexcept nogil:
    """Make axis i a unit vector at right angles to the earlier ones."""
    cdef double* axis = axes + i * d
    cdef Py_ssize_t j, c
    cdef double overlap
    for j in range(i):
        overlap = inner_product(axis, axes + j * d, d)
        for c in range(d):
            axis[c] -= overlap * axes[j * d + c]
    overlap = 1 / sqrt(inner_product(axis, axis, d))
    for c in range(d):
        axis[c] *= overlap


cdef void _complete_axes(double* axes, Py_ssize_t rank, Py_ssize_t count, Py_ssize_t d, double* covered) noexcept nogil:
    """Add axes of no variance. Each starts from the column that the earlier axes cover least."""
    cdef Py_ssize_t i, c, least
    memset(covered, 0, d * sizeof(double))
    for i in range(count):
        if i >= rank:
            least = 0
            for c in range(d):
                axes[i * d + c], least = 0, c if covered[c] < covered[least] else least
            axes[i * d + least] = 1
            _orthonormalise(axes, i, d)
            if covered[least] > 0.5:
                _orthonormalise(axes, i, d)
        for c in range(d):
            covered[c] += axes[i * d + c] * axes[i * d + c]


cdef int _solve_gram(
    const Table* centered, Centering centering, double divisor, const Spectrum* spectrum, bint* resolved, Arena* arena
) noexcept nogil:
    """Fill the spectrum, unless a variance is not resolved. C is the table, centred, over the root of `divisor`."""
    cdef Py_ssize_t i, j, n = centered.rows, d = centered.cols, rank = min(spectrum.count, spectrum.possible)
    cdef double* matrix = take_doubles(arena, n * n)
    cdef double* combinations = take_doubles(arena, rank * n)
    cdef double* spare = take_doubles(arena, d)
    cdef double* axes = <double*>spectrum.axes
    cdef double eps = spectrum.units.eps, longest = 0, gain
    if exhausted(arena):
        return NEEDS_WORKSPACE
    memset(matrix, 0, n * n * sizeof(double))
    memset(spectrum.values, 0, spectrum.count * sizeof(double))
    cdef GramJob products = GramJob(centered[0], no_centering(), span(0, d), span(0, n), span(0, n), matrix, NULL, 0)
    products.centering = centering
    cdef int status = gram(&products, arena)
    if status != OK:
        return status
    for i in range(n):
        longest = max(longest, matrix[i * n + i])
        for j in range(i):
            matrix[i * n + j] = matrix[j * n + i]

    cdef EigenJob problem = EigenJob(n, rank, matrix, spectrum.values, combinations, AUTO, ABSOLUTE, eps, 0)
    cdef ProductJob mix
    if rank:
        if (status := eigen(&problem, arena)) != OK:
            return status
        resolved[0] = gram_is_resolved(spectrum.values[rank - 1], longest, problem.error, one_pass_tolerance(eps))
        if not resolved[0]:
            return OK
        for i in range(rank):
            gain = 1 / sqrt(spectrum.values[i])
            spectrum.values[i] /= divisor
            for j in range(n):
                combinations[i * n + j] *= gain
        mix = ProductJob(
            strided_table(combinations, F64, rank, n, n * sizeof(double), sizeof(double)), centered[0], no_centering(),
            no_centering(), no_centering(), span(0, rank), span(0, n), span(0, d), <char*>axes, d * sizeof(double),
            False,
        )
        mix.right_centering = centering
        if (status := product(&mix, arena)) != OK:
            return status
    for i in range(rank):
        if gram_axis_is_skewed(spectrum.values[i], spectrum.values[0], d, eps):
            _orthonormalise(axes, i, d)
    if rank < spectrum.count:
        _complete_axes(axes, rank, spectrum.count, d, spare)
    for i in range(spectrum.count):
        orient(axes + i * d, d, eps)
    return OK


cdef int gram_pca(StackJob* job, Py_ssize_t item, const ItemRows* rows, Arena* arena) noexcept nogil:
    cdef Py_ssize_t d = rows.table.cols
    cdef MomentsView moments = moments_at(take_doubles(arena, moments_size(d, True)), d, True)
    cdef Units units = take_units(arena, job, 0)
    cdef Table centered
    cdef int status = item_moments(job, rows, moments, arena)
    if status != OK:
        return status
    units.divisor = item_divisor(job, moments.weight[0])
    describe_columns(job, item, &moments, &units)
    if not units.divisor > 0:
        write_no_spectrum(job, item)
        return OK
    cdef Spectrum spectrum = take_spectrum(&units, d, max(job.count, rows.table.rows), rows_with_weight(rows), arena)
    cdef bint resolved = True
    spectrum.count = job.count
    cdef Centering centering = Centering(NULL, NULL, units.factor)
    if units.center:
        centering.mean_hi, centering.mean_lo = moments.mean_hi, moments.mean_lo
    if rows.weights.data == NULL:
        status = _solve_gram(&rows.table, centering, units.divisor, &spectrum, &resolved, arena)
    elif (status := _center_rows(rows, centering, units.divisor, &centered, arena)) == OK:
        status = _solve_gram(&centered, no_centering(), 1, &spectrum, &resolved, arena)
    if status != OK:
        return status
    if resolved:
        write_spectrum(job, item, &spectrum)
    elif is_left_to_a_fit(job, rows, True):
        mark(job, item)
    else:
        if (status := _center_rows(rows, centering, units.divisor, &centered, arena)) != OK:
            return status
        spectrum.count = max(job.count, centered.rows)
        return solve_factor(job, item, <double*>centered.data, centered.rows, &spectrum, 0, arena)
    return OK
