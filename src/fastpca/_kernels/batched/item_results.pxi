# Writing the results of one item.

cdef inline void mark(const StackJob* job, Py_ssize_t item) noexcept nogil:
    """See `is_marked`."""
    put(job.results.values, item * job.count, -1, job.results.single)


cdef void describe_columns(
    const StackJob* job, Py_ssize_t item, const MomentsView* moments, Units* units
) noexcept nogil:
    """Choose the units if their divisor is positive, and write all the results that need no axes."""
    cdef const Results* results = &job.results
    cdef const Table* newest = &job.window.newest
    cdef Py_ssize_t c, d = moments.d
    cdef bint has_rows = moments.weight[0] > 0, solvable = units.divisor > 0
    cdef double high, low, whole, gain
    if solvable:
        choose_units(moments, units)
    if results.weights != NULL:
        results.weights[item] = moments.weight[0] if has_rows else 0
    for c in range(d):
        high = low = 0 if has_rows else NAN
        if has_rows and job.center:
            high, low = moments.mean_hi[c], moments.mean_lo[c]
        put(results.mean, item * d + c, high, results.single)
        gain = 1
        if job.standardize:
            gain = (units.factor[c] or 1) if solvable else NAN
            put(results.scale, item * d + c, 1 / gain, results.single)
        if results.newest != NULL:
            whole = rint(high) if is_wide_integer(newest.kind) else high
            low += high - whole
            high = element_minus(newest.data + item * newest.row_stride + c * newest.col_stride, newest.kind, whole)
            put(results.newest, item * d + c, (high - low) * gain, results.single)


cdef Spectrum take_spectrum(
    const Units* units, Py_ssize_t d, Py_ssize_t count, Py_ssize_t rows, Arena* arena
) noexcept nogil:
    cdef Py_ssize_t c, varying = 0
    for c in range(d):
        varying += units.factor[c] != 0
    return Spectrum(
        units, d, count, min(rows - units.center, varying), take_doubles(arena, count),
        <char*>take_doubles(arena, count * d), False, scatter_error(), 0,
    )


cdef void write_no_spectrum(const StackJob* job, Py_ssize_t item) noexcept nogil:
    fill_nan(job.results.values, item, job.count, job.results.single)
    fill_nan(job.results.ratios, item, job.count, job.results.single)
    fill_nan(job.results.axes, item, job.count * job.stack.item.cols, job.results.single)


cdef void write_spectrum(StackJob* job, Py_ssize_t item, const Spectrum* spectrum) noexcept nogil:
    cdef Py_ssize_t i, place, d = spectrum.d
    cdef bint single = job.results.single
    cdef double variance, total = 0, unit = power_of_two(spectrum.units.exponent)
    zero_input_noise(spectrum)
    for i in range(d):
        total += spectrum.units.variance[i]
    for i in range(job.count):
        place, variance = item * job.count + i, spectrum.values[i]
        put(job.results.values, place, variance * unit * unit, single)
        put(job.results.ratios, place, min(variance / total, 1.0) if variance > 0 else 0, single)
        job.overflowed |= variance * unit * unit > (FLT_MAX if single else DBL_MAX)
    for i in range(job.count * d):
        put(job.results.axes, item * job.count * d + i, (<const double*>spectrum.axes)[i], single)


cdef int solve_factor(
    StackJob* job, Py_ssize_t item, const double* factor, Py_ssize_t rows, const Spectrum* spectrum, double merges,
    Arena* arena,
) noexcept nogil:
    """Solve the covariance factor.T @ factor by an SVD. `merges` is about how many the factor has been through."""
    cdef SvdJob svd = SvdJob(
        rows, spectrum.d, factor, factor_error(min(rows, spectrum.d), merges), spectrum.count, spectrum.values,
        <double*>spectrum.axes, spectrum.units.eps,
    )
    cdef int status = jacobi_svd(&svd, arena)
    job.failed = item
    if status == OK:
        write_spectrum(job, item, spectrum)
    return status


cdef int solve_triangular(
    StackJob* job, Py_ssize_t item, const MomentsView* moments, double divisor, double merges, Arena* arena
) noexcept nogil:
    cdef size_t used = arena.used
    cdef Py_ssize_t c, d = moments.d
    cdef Units units = take_units(arena, job, divisor)
    cdef double* factor = take_doubles(arena, (d + 1) * d)
    if exhausted(arena):
        return NEEDS_WORKSPACE
    choose_units(moments, &units)
    write_factor(moments, &units, factor)
    if not job.center:
        for c in range(d):
            factor[d * d + c] = moments.mean_hi[c] * units.factor[c] * sqrt(moments.weight[0] / divisor)
    cdef Spectrum spectrum = take_spectrum(&units, d, d, d + 1, arena)
    cdef int status = solve_factor(job, item, factor, d + (not job.center), &spectrum, merges, arena)
    if status == OK:
        arena.used = used
    return status
