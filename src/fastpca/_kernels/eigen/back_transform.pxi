# From eigenvectors of the tridiagonal matrix to those of the full one, by applying the reduction's reflections.
#
# Each lane holds one vector, so a strip of them stays in cache while the reflectors stream by. Several reflections are
# applied in one pass, with the reflectors' inner products standing in for the passes between them (Puglisi, 1992).
# This file is built in both precisions: for float32 results, it narrows the reflectors in place.

from fastpca._kernels.abi.eigen cimport *

cdef enum:
    REFLECTIONS = (LANES >> SINGLE) // 2  # applied in one pass
    VECTOR_GROUP = 4  # the most registers of eigenvectors that are carried back together
    CHASED_ROWS = BAND + CHASED_SWEEPS - 1  # that one block of chased reflectors touches
    SHARED_PREPARATION = 200  # the order from which preparing the reflectors repays another core

# Reflection m is I - tau[m] * v @ v.T, where v is the first m entries of row m. The rest is zero for some way.
cdef struct Reflectors:
    Py_ssize_t order, step
    real* matrix
    real* tau
    real* overlaps  # of each reflector with those before it in its pass


cdef inline vec coefficient(const real* numbers, Py_ssize_t index, bint per_lane) noexcept nogil:
    """Each lane holds a vector of the same matrix or, if `per_lane`, of a matrix of its own."""
    return load(numbers + index * LANES) if per_lane else splat(numbers[index])


cdef inline void reflect_back(int vectors, bint per_lane, Reflectors work, vec* rows) noexcept nogil:
    """Entry i is at rows[i * vectors]. Each pass applies some reflections and takes the products with the next."""
    cdef int together = 1 if per_lane else REFLECTIONS
    cdef Py_ssize_t block, first, i, j, a, b, step = work.step, order = work.order
    cdef const real* reflectors
    cdef vec carried[VECTOR_GROUP * REFLECTIONS]
    cdef vec sums[VECTOR_GROUP * REFLECTIONS]
    cdef vec entries[VECTOR_GROUP]
    cdef vec factor
    for j in range(together * vectors):
        sums[j] = splat(0)
    for i in range(min(<Py_ssize_t>together, order) - 1):
        for a in range(together):
            for j in range(vectors):
                sums[a * vectors + j] = sums[a * vectors + j] + rows[i * vectors + j] * splat(work.matrix[a * step + i])
    for block in range(ceil_div(order, together)):
        first = block * together
        for a in range(together):
            for j in range(vectors):
                factor = sums[a * vectors + j]
                for b in range(a):
                    factor = factor - carried[b * vectors + j] * splat(work.overlaps[(first + a) * REFLECTIONS + b])
                carried[a * vectors + j] = factor * coefficient(work.tau, first + a, per_lane)
                sums[a * vectors + j] = splat(0)
        reflectors = work.matrix + first * step * (LANES if per_lane else 1)
        for i in range(min(first + 2 * together - 1, order)):
            if not per_lane:
                prefetch(reflectors + (2 * REFLECTIONS + <size_t>i % REFLECTIONS) * step + i)
            for j in range(vectors):
                entries[j] = rows[i * vectors + j]
            for a in range(together):
                factor = coefficient(reflectors, a * step + i, per_lane)
                for j in range(vectors):
                    entries[j] = entries[j] - carried[a * vectors + j] * factor
            for j in range(vectors):
                rows[i * vectors + j] = entries[j]
            for a in range(together):
                factor = coefficient(reflectors, (together + a) * step + i, per_lane)
                for j in range(vectors):
                    sums[a * vectors + j] = sums[a * vectors + j] + entries[j] * factor


cdef inline void _chased_row(
    int vectors, bint subtracts, int first, int stop, const real* block, Py_ssize_t i, vec* rows, vec* sums
) noexcept nogil:
    """Row i with the reflectors from `first` to `stop`: add to their products, or subtract their multiples."""
    cdef vec entries[STRIP_VECTORS]
    cdef vec factor
    cdef int a, j
    for j in range(vectors):
        entries[j] = in_register(rows[i * vectors + j])
    for a in range(CHASED_SWEEPS):
        if first <= a < stop:
            factor = splat(block[a * BAND + i - (CHASED_SWEEPS - 1 - a)])
            for j in range(vectors):
                if subtracts:
                    entries[j] = entries[j] - factor * sums[a * vectors + j]
                else:
                    sums[a * vectors + j] = sums[a * vectors + j] + factor * entries[j]
    if subtracts:
        for j in range(vectors):
            rows[i * vectors + j] = entries[j]


cdef inline void _chased_pass(int vectors, bint subtracts, const real* block, vec* rows, vec* sums) noexcept nogil:
    """Each reflector of the block starts one row above the one before it."""
    cdef Py_ssize_t i
    for i in range(CHASED_SWEEPS - 1):
        _chased_row(vectors, subtracts, CHASED_SWEEPS - 1 - i, CHASED_SWEEPS, block, i, rows, sums)
    for i in range(CHASED_SWEEPS - 1, BAND):
        if not subtracts:
            prefetch(<const char*>block + 4 * CHASED_BLOCK * sizeof(double) + i * 6 * sizeof(real))
        _chased_row(vectors, subtracts, 0, CHASED_SWEEPS, block, i, rows, sums)
    for i in range(BAND, CHASED_ROWS):
        _chased_row(vectors, subtracts, 0, CHASED_ROWS - i, block, i, rows, sums)


cdef inline void _chase_back(int vectors, const BackJob* job, vec* rows) noexcept nogil:
    """Apply the reflections of bulge_chasing.pxi. `rows` has CHASED_ROWS rows of zeros before it.

    A step of one sweep shares no row with the later steps of earlier sweeps. So each step is taken for all sweeps
    before the next, and the rows in use slide slowly enough to stay in L1.
    """
    cdef vec sums[CHASED_SWEEPS * STRIP_VECTORS]
    cdef const double* stored = job.chased
    cdef const real* factors
    cdef vec* window
    cdef Py_ssize_t group, step
    cdef int a, b, j
    for step in range(chased_steps(job.order, 0)):
        for group in range(chased_groups(job.order, step) - 1, -1, -1):
            window = rows + (job.order - 1 - group * CHASED_SWEEPS - step * BAND - CHASED_ROWS) * vectors
            factors = <const real*>stored + CHASED_SWEEPS * BAND
            clear_tile(CHASED_SWEEPS, vectors, sums)
            _chased_pass(vectors, False, <const real*>stored, window, sums)
            for a in range(CHASED_SWEEPS - 1, -1, -1):
                for j in range(vectors):
                    sums[a * vectors + j] = sums[a * vectors + j] * splat(factors[a * (CHASED_SWEEPS + 1)])
                    for b in range(a):
                        sums[b * vectors + j] = (
                            sums[b * vectors + j] - sums[a * vectors + j] * splat(factors[a * CHASED_SWEEPS + b])
                        )
            _chased_pass(vectors, True, <const real*>stored, window, sums)
            stored += CHASED_BLOCK


cdef inline vec _load_doubles(const double* source, Py_ssize_t count, double scale) noexcept nogil:
    """Up to LANES of them, times `scale`. What would slow float32 arithmetic as a subnormal becomes zero."""
    if not SINGLE:
        return load_first(<const real*>source, count) * splat(scale)
    cdef real narrowed[LANES]
    cdef Py_ssize_t i
    if count == LANES:
        for i in range(LANES):
            narrowed[i] = source[i] * scale
    else:
        for i in range(LANES):
            narrowed[i] = source[i] * scale if i < count else 0
    return masked(greater(magnitude(load(narrowed)), splat(1e-18)), load(narrowed))


cdef inline void _store_doubles(double* target, vec value, Py_ssize_t count) noexcept nogil:
    if not SINGLE:
        store_first(<real*>target, value, count)
        return
    cdef real narrowed[LANES]
    cdef Py_ssize_t i
    store(narrowed, value)
    if count == LANES:
        for i in range(LANES):
            target[i] = narrowed[i]
    else:
        for i in range(count):
            target[i] = narrowed[i]


cdef void load_axes(
    int vectors, const double* axes, Py_ssize_t step, Py_ssize_t count, Py_ssize_t order, vec* rows
) noexcept nogil:
    """Entry i of `count` rows, `step` apart, to the lanes at rows[i * vectors]. It writes whole squares."""
    cdef vec square[LANES]
    cdef Py_ssize_t block, i, j, lane, width
    for j in range(vectors):
        for block in range(vectors_in(order)):
            i = block * LANES
            width = min(order - i, <Py_ssize_t>LANES)
            for lane in range(LANES):
                square[lane] = splat(0)
                if j * LANES + lane < count:
                    square[lane] = _load_doubles(axes + (j * LANES + lane) * step + i, width, 1)
            transpose_square(square)
            for lane in range(LANES):
                rows[(i + lane) * vectors + j] = square[lane]


cdef void store_axes(
    int vectors, const vec* rows, Py_ssize_t count, Py_ssize_t order, double* axes, Py_ssize_t step,
    const Py_ssize_t* places,
) noexcept nogil:
    """The reverse of `load_axes`. Lane j goes to row places[j], or to row j if `places` is NULL."""
    cdef vec square[LANES]
    cdef Py_ssize_t block, i, j, lane, place
    for j in range(vectors):
        for block in range(vectors_in(order)):
            i = block * LANES
            for lane in range(LANES):
                square[lane] = rows[(i + lane) * vectors + j]
            transpose_square(square)
            for lane in range(LANES):
                place = j * LANES + lane
                if place < count:
                    place = place if places == NULL else places[place]
                    _store_doubles(axes + place * step + i, square[lane], min(order - i, <Py_ssize_t>LANES))


cdef inline void _narrow_in_place(double* numbers, Py_ssize_t count, double scale) noexcept nogil:
    cdef Py_ssize_t block, i
    for block in range(vectors_in(count)):
        i = block * LANES
        store(<real*>numbers + i, _load_doubles(numbers + i, min(count - i, <Py_ssize_t>LANES), scale))


cdef inline Reflectors _reflectors_of(const BackJob* job) noexcept nogil:
    """Their `tau` is followed by their `overlaps` in the job's scratch."""
    cdef real* tau = <real*>job.factors
    return Reflectors(job.reflectors, job.step << SINGLE, <real*>job.matrix, tau, tau + job.order + REFLECTIONS)


cdef int _prepare_reflectors(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const BackJob* job = <BackJob*>argument
    cdef Reflectors work = _reflectors_of(job)
    cdef Py_ssize_t block, m, b, first, tasks = job.tasks if job.order >= SHARED_PREPARATION else 1
    cdef real* row
    cdef Span blocks = share(ceil_div(work.order, REFLECTIONS), tasks, task, 1)
    for m in range(blocks.start * REFLECTIONS, (blocks.start + blocks.count) * REFLECTIONS):
        row, first = work.matrix + m * work.step, m // REFLECTIONS * REFLECTIONS
        work.tau[m] = job.tau[m] if 0 < m < work.order else 0
        if SINGLE and m < work.order:
            # A reflector may be too short for float32, and its tau too large.
            _narrow_in_place(<double*>row, m, sqrt(job.tau[m]))
            store(row + round_up(m, LANES), splat(0))
            work.tau[m] = m > 0
        elif m == 0:
            store(row, splat(0))
        for b in range(first, m):
            work.overlaps[m * REFLECTIONS + b - first] = dot(
                row, work.matrix + b * work.step, vectors_in(min(b, work.order))
            )
    if SINGLE:
        blocks = share(job.chased_blocks, tasks, task, 1)
        for block in range(blocks.start, blocks.start + blocks.count):
            _narrow_in_place(job.chased + block * CHASED_BLOCK, CHASED_BLOCK, 1)
    return OK


cdef inline void _carry_group(int vectors, const BackJob* job, Span ranks, vec* rows) noexcept nogil:
    cdef double* axes = job.axes + ranks.start * job.order
    cdef Py_ssize_t j
    if job.chased_blocks:
        memset(rows, 0, CHASED_ROWS * vectors * sizeof(vec))
        rows += CHASED_ROWS * vectors
    load_axes(vectors, axes, job.order, ranks.count, job.order, rows)
    if job.chased_blocks:
        _chase_back(vectors, job, rows)
    reflect_back(vectors, False, _reflectors_of(job), rows)
    for j in range(vectors):
        orient_lanes(rows + j, vectors, job.order, tie_ratio(job.eps))
    store_axes(vectors, rows, ranks.count, job.order, axes, job.order, NULL)


cdef int _carry_groups(void* argument, Py_ssize_t task) noexcept nogil:
    cdef const BackJob* job = <BackJob*>argument
    cdef vec* rows = <vec*>job.rows + task * job.rows_step
    cdef Span whole = share(job.count, job.tasks, task, LANES)
    cdef Span ranks = first_block(whole, even_share(whole.count, STRIP, LANES))
    while ranks.count:
        if ranks.count <= LANES:
            _carry_group(1, job, ranks, rows)
        elif ranks.count <= 2 * LANES:
            _carry_group(2, job, ranks, rows)
        else:
            _carry_group(3, job, ranks, rows)
        ranks = next_block(whole, ranks)
    return OK


cdef int back_transform(BackJob* job, Arena* arena) noexcept nogil:
    """It takes only threads from the arena."""
    share_out(arena, _prepare_reflectors, job, job.tasks if job.order >= SHARED_PREPARATION else 1)
    return share_out(arena, _carry_groups, job, job.tasks)


tables["back_transform"] = PyCapsule_New(<void*>back_transform, NULL, NULL)
