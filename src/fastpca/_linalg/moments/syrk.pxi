# Runs the scatter and Gram kernels over a dense block, cut into tasks by its shape alone.
#
# The summed axis is cut into parts with a matrix each, which are merged in order. A large matrix is also cut into
# bands, and a task fills one block of one part's matrix.

from fastpca._runtime.errors import raise_unsummable

cimport numpy as cnp
from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt

from fastpca._runtime.native cimport LoopBody, parallel_for, run, task_count
from fastpca._runtime.native cimport centering_of, column_in, doubles, is_single, new_array, new_vector, table_of
from fastpca._kernels.abi.base cimport OK, Span, no_weights, share
from fastpca._kernels.abi.moments cimport MomentsView
from fastpca._kernels.abi.syrk cimport STRIP_MULTIPLE, SYRK_DEPTH, GramJob, ScatterJob, SyrkKernels, scatter_nanoseconds

cdef enum:
    BAND = 528  # widest band; its panels stay in cache, and packing them twice costs a few percent
    MOST_PARTS = 32
    PARTS_BYTES = 12 * 1024 * 1024  # for all parts' matrices
    EVEN_TASKS = 12  # with fewer, threads finish far apart
    PART_ROWS = 384  # a shorter part costs more to start and merge than it saves
    SINGLE_NS = 30_000  # shorter calls gain too little from float32 products to risk doing them twice


cpdef double single_product_error(double depth) noexcept:
    """Error of a sum of `depth` float32 products, relative to sqrt(S_ii * S_jj).

    A block errs by up to 128 eps on data with few distinct values. Dithering makes blocks independent, except for
    a small bias from terms too small to register. tests/accuracy/test_accuracy.py checks this on such data.
    """
    cdef double blocks = max(depth / SYRK_DEPTH, 1.0)
    return FLT_EPSILON * (0.5 + 64 / sqrt(blocks) + 160 / blocks)


cpdef cnp.ndarray errors_by_column(cnp.ndarray squares, cnp.ndarray block_squares):
    """The same for each column, whose sum of `squares` may come from few blocks; see `add_block_squares`."""
    cdef Py_ssize_t c, d = len(block_squares)
    cdef cnp.ndarray errors = new_vector(d)
    cdef double total, lump
    for c in range(d):
        total, lump = (<double*>cnp.PyArray_GETPTR1(squares, c))[0], doubles(block_squares)[c]
        doubles(errors)[c] = single_product_error(SYRK_DEPTH * total * (total / lump)) if lump > 0 else 0
    return errors


cdef struct Layout:
    const SyrkKernels* kernels
    Py_ssize_t depth, order, parts, bands, tasks
    double nanoseconds
    bint diagonal

cdef struct ScatterPlan:
    Layout layout
    ScatterJob job
    MomentsView parts[MOST_PARTS]

cdef struct GramPlan:
    Layout layout
    GramJob job


cdef inline Layout _lay_out(Py_ssize_t depth, Py_ssize_t order, bint diagonal, bint single) noexcept:
    cdef double nanoseconds = scatter_nanoseconds(depth, order, diagonal)
    cdef Py_ssize_t most, parts = 1, bands = (order - 1) // BAND + 1
    if task_count(nanoseconds, 2) == 2:
        most = max(PARTS_BYTES // (8 * order * (5 if diagonal else order)), EVEN_TASKS // _triangle(bands), 1)
        parts = task_count(nanoseconds, min(most, <Py_ssize_t>MOST_PARTS, depth // max(order, PART_ROWS)))
        if parts == 1 and bands == 1 and order >= 2 * STRIP_MULTIPLE:
            bands = 2
    if diagonal:
        bands = min(bands, task_count(nanoseconds, bands) * 4)
    cdef const SyrkKernels* kernels = syrk_kernels[single]
    cdef Py_ssize_t tasks = parts * (bands if diagonal else _triangle(bands))
    return Layout(kernels, depth, order, parts, bands, tasks, nanoseconds, diagonal)


cdef inline Py_ssize_t _triangle(Py_ssize_t side) noexcept nogil:
    return side * (side + 1) // 2


cdef Py_ssize_t _locate(const Layout* layout, Py_ssize_t task, Span* summed, Span* left, Span* right) noexcept nogil:
    """Returns the task's part. The half-size blocks on the diagonal go last, to even out the finish."""
    if layout.tasks == 1:
        summed[0], left[0], right[0] = Span(0, layout.depth), Span(0, layout.order), Span(0, layout.order)
        return 0
    cdef Py_ssize_t part = task % layout.parts, i = task // layout.parts, j = layout.bands if layout.diagonal else 1
    while j < layout.bands and i >= j:
        i, j = i - j, j + 1
    summed[0] = share(layout.depth, layout.parts, part, SYRK_DEPTH)
    left[0] = share(layout.order, layout.bands, i, STRIP_MULTIPLE)
    right[0] = share(layout.order, layout.bands, j if j < layout.bands else i, STRIP_MULTIPLE)
    return part


cdef inline int _run_tasks(LoopBody body, void* plan, const Layout* layout) except -1:
    return parallel_for(body, plan, Span(0, layout.tasks), layout.tasks, 1, layout.nanoseconds)


cdef int _scatter_task(void* argument, Py_ssize_t task, Span _) noexcept nogil:
    cdef const ScatterPlan* plan = <ScatterPlan*>argument
    cdef ScatterJob job = plan.job
    cdef Py_ssize_t part = _locate(&plan.layout, task, &job.rows, &job.left, &job.right)
    job.moments, job.block_squares = plan.parts[part], job.block_squares + part * job.table.cols
    return run(plan.layout.kernels.scatter, &job)


cdef int _gram_task(void* argument, Py_ssize_t task, Span _) noexcept nogil:
    cdef const GramPlan* plan = <GramPlan*>argument
    cdef GramJob job = plan.job
    cdef Py_ssize_t n = job.table.rows, part = _locate(&plan.layout, task, &job.cols, &job.left, &job.right)
    job.gram, job.block_squares = job.gram + part * n * n, job.block_squares + part * n
    return run(plan.layout.kernels.gram, &job)


cdef cnp.ndarray _new_block_squares(const Layout* layout, bint single, double** place):
    cdef cnp.npy_intp[2] shape = [layout.parts, layout.order]
    cdef cnp.ndarray block_squares = new_array(2, shape, False, True) if single else None
    place[0] = doubles(block_squares) if single else NULL
    return block_squares


cdef Accumulator _try_moments(block, cnp.ndarray weights, bint diagonal, bint single):
    """None if the moments are not finite."""
    cdef ScatterPlan plan
    plan.job.table = table_of(block)
    plan.job.weights = no_weights() if weights is None else column_in(weights)
    cdef Py_ssize_t i, n = plan.job.table.rows, d = plan.job.table.cols
    if weights is not None and cnp.PyArray_DIM(weights, 0) != n:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows")
    plan.layout = _lay_out(n, d, diagonal, single)
    cdef Accumulator accumulator
    block_squares, accumulators = _new_block_squares(&plan.layout, single, &plan.job.block_squares), []
    for i in range(plan.layout.parts):
        accumulator = new_accumulator(d, diagonal)
        plan.parts[i] = accumulator.moments
        accumulators.append(accumulator)
    if _run_tasks(_scatter_task, &plan, &plan.layout) != OK:
        return None
    accumulator = accumulators[0]
    for i in range(1, plan.layout.parts):
        accumulator.merge(accumulators[i])
    if single:
        accumulator.column_errors = errors_by_column(accumulator.squares(), block_squares.sum(axis=0))
    return accumulator


cdef bint _weights_suit_single(cnp.ndarray weights) except -1:
    return weights is None or 1e-10 < weights.max() < 1e10


cpdef Accumulator dense_moments(block, cnp.ndarray weights, bint diagonal=False, bint allow_single=False):
    """The moments of an array or `Columns`. With `allow_single`, float32 data may be multiplied in float32."""
    cdef Accumulator accumulator = exact_moments(block) if weights is None and not diagonal else None
    if allow_single and is_single(block):
        n, d = block.shape
        if scatter_nanoseconds(n, d, diagonal) > SINGLE_NS and _weights_suit_single(weights):
            accumulator = _try_moments(block, weights, diagonal, True)
        if accumulator is not None:
            rows = n if weights is None else _effective_rows(weights, accumulator)
            accumulator.product_error = single_product_error(rows)
    if accumulator is None:
        accumulator = _try_moments(block, weights, diagonal, False)
    if accumulator is None:
        raise_unsummable(block, weights)
    return accumulator


cdef Py_ssize_t _effective_rows(cnp.ndarray weights, Accumulator accumulator) except -1:
    return <Py_ssize_t>(accumulator.moments.weight[0] / <double>weights.max())


def dense_gram(block, tuple centering, cnp.ndarray block_squares=None):
    """C @ C.T for the centred block, in float64; only its upper triangle is meaningful.

    With `block_squares`, which is added to for `errors_by_column`, the products are taken in float32.
    """
    cdef bint single = block_squares is not None
    cdef GramPlan plan
    plan.job.table, plan.job.centering = table_of(block), centering_of(centering)
    plan.layout = _lay_out(plan.job.table.cols, plan.job.table.rows, False, single)
    cdef cnp.npy_intp[3] shape = [plan.layout.parts, plan.layout.order, plan.layout.order]
    sums = new_array(3, shape, False, True)
    plan.job.gram = doubles(sums)
    parts_block_squares = _new_block_squares(&plan.layout, single, &plan.job.block_squares)
    _run_tasks(_gram_task, &plan, &plan.layout)
    if single:
        block_squares += parts_block_squares.sum(axis=0)
    return sums[0] if plan.layout.parts == 1 else sums.sum(axis=0)


def finish_gram(cnp.ndarray matrix, cnp.ndarray roots):
    """Mirror the upper triangle in place, with row and column i times roots[i] if those are given."""
    cdef Py_ssize_t first, i, j, n = len(matrix)
    cdef double* entries = doubles(matrix)
    cdef const double* factors = NULL if roots is None else doubles(roots)
    for first in range(0, n, 16):
        for j in range(first, n):
            for i in range(first, min(first + 16, j + 1)):
                if factors != NULL:
                    entries[i * n + j] *= factors[i] * factors[j]
                entries[j * n + i] = entries[i * n + j]
    return matrix
