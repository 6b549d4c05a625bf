# Runs the scatter and Gram kernels over a dense block, cut into tasks by its shape alone.
#
# The summed axis is cut into parts with a matrix each, which are merged in order. A large matrix is also cut into
# bands, and a task fills one block of one part's matrix.

from fastpca._linalg.moments.precision import FLOAT64, Precision, Products
from fastpca._runtime.errors import raise_unsummable

cimport numpy as cnp

from fastpca._kernels.abi.base cimport OK, Span, Table, no_weights, share
from fastpca._kernels.abi.moments cimport MomentsView
from fastpca._kernels.abi.syrk cimport (
    ERROR_ROWS, STRIP_MULTIPLE, SYRK_DEPTH, GramJob, ScatterJob, SyrkKernels, locate_square, scatter_nanoseconds,
    triangle_size,
)
from fastpca._runtime.native cimport (
    LoopBody, centering_of, column_in, doubles, is_single, new_array, parallel_for, run, table_of, task_count,
)

cdef enum:
    BAND = 528  # widest band; its panels stay in cache, and packing them twice costs a few percent
    MOST_PARTS = 32
    PARTS_BYTES = 12 * 1024 * 1024  # for all parts' matrices
    EVEN_TASKS = 12  # with fewer, threads finish far apart
    PART_ROWS = 384  # a shorter part costs more to start and merge than it saves
    FEWEST_QUANTIZED_TERMS = 256  # with fewer, the passes over the matrix cost more than the tiles save
    SINGLE_NS = 30_000  # shorter calls gain too little from float32 products to risk doing them twice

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


cdef inline Layout _lay_out(
    Py_ssize_t depth, Py_ssize_t order, bint diagonal, bint single, Py_ssize_t most_parts=MOST_PARTS
) noexcept:
    cdef double nanoseconds = scatter_nanoseconds(depth, order, diagonal)
    cdef Py_ssize_t most, parts = 1, bands = (order - 1) // BAND + 1
    if task_count(nanoseconds, 2) == 2:
        most = max(PARTS_BYTES // (8 * order * (5 if diagonal else order)), EVEN_TASKS // triangle_size(bands), 1)
        parts = task_count(nanoseconds, min(most, most_parts, depth // max(order, PART_ROWS)))
        if parts == 1 and bands == 1 and order >= 2 * STRIP_MULTIPLE:
            bands = 2
    if diagonal:
        bands = min(bands, task_count(nanoseconds, bands) * 4)
    cdef const SyrkKernels* kernels = syrk_kernels[single]
    cdef Py_ssize_t tasks = parts * (bands if diagonal else triangle_size(bands))
    return Layout(kernels, depth, order, parts, bands, tasks, nanoseconds, diagonal)


def scatter_cost(Py_ssize_t rows, Py_ssize_t columns):
    """In nanoseconds of one core, for float64 products."""
    return scatter_nanoseconds(rows, columns, False)


cdef Py_ssize_t _locate(const Layout* layout, Py_ssize_t task, Span* summed, Span* left, Span* right) noexcept nogil:
    """Returns the task's part."""
    if layout.tasks == 1:
        summed[0], left[0], right[0] = Span(0, layout.depth), Span(0, layout.order), Span(0, layout.order)
        return 0
    cdef Py_ssize_t part = task % layout.parts
    summed[0] = share(layout.depth, layout.parts, part, SYRK_DEPTH)
    if layout.diagonal:
        left[0] = right[0] = share(layout.order, layout.bands, task // layout.parts, STRIP_MULTIPLE)
    else:
        locate_square(layout.order, layout.bands, task // layout.parts, left, right)
    return part


cdef inline int _run_tasks(LoopBody body, void* plan, const Layout* layout) except -1:
    return parallel_for(body, plan, Span(0, layout.tasks), layout.tasks, 1, layout.nanoseconds)


cdef int _scatter_task(void* argument, Py_ssize_t task, Span _) noexcept nogil:
    cdef const ScatterPlan* plan = <ScatterPlan*>argument
    cdef ScatterJob job = plan.job
    cdef Py_ssize_t part = _locate(&plan.layout, task, &job.rows, &job.left, &job.right)
    job.moments = plan.parts[part]
    if job.errors != NULL:
        job.errors += part * ERROR_ROWS * job.table.cols
    return run(plan.layout.kernels.scatter, &job)


cdef int _gram_task(void* argument, Py_ssize_t task, Span _) noexcept nogil:
    cdef const GramPlan* plan = <GramPlan*>argument
    cdef GramJob job = plan.job
    cdef Py_ssize_t n = job.table.rows, part = _locate(&plan.layout, task, &job.cols, &job.left, &job.right)
    job.gram += part * n * n
    if job.errors != NULL:
        job.errors += part * ERROR_ROWS * n
    return run(plan.layout.kernels.gram, &job)


cdef Accumulator _try_moments(block, cnp.ndarray weights, bint diagonal, bint single, Py_ssize_t first_term=0):
    """None if the moments are not finite."""
    cdef ScatterPlan plan
    plan.job.table = table_of(block)
    plan.job.weights = no_weights() if weights is None else column_in(weights)
    cdef Py_ssize_t i, n = plan.job.table.rows, d = plan.job.table.cols
    if weights is not None and cnp.PyArray_DIM(weights, 0) != n:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows")
    plan.layout = _lay_out(n, d, diagonal, single)
    cdef Accumulator accumulator
    errors, accumulators = new_error_rows(plan.layout.parts, d) if single else None, []
    plan.job.errors, plan.job.first_term = doubles(errors) if single else NULL, first_term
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
        accumulator.product_errors = errors_of_parts(errors, first_term, n)
    return accumulator


cdef bint _weights_suit_single(cnp.ndarray weights) except -1:
    return weights is None or 1e-10 < weights.max() < 1e10


cpdef Accumulator dense_moments(block, cnp.ndarray weights, bint diagonal=False, precision=None):
    """The moments of an array or `Columns`. Float32 data is multiplied in the given `Precision`, or in a finer one."""
    cdef Accumulator accumulator = exact_moments(block) if weights is None and not diagonal else None
    if precision is not None and precision.products is not Products.FLOAT64 and is_single(block):
        n, d = block.shape
        if scatter_nanoseconds(n, d, diagonal) > SINGLE_NS and _weights_suit_single(weights):
            if precision.products is Products.INT16 and weights is None and n >= FEWEST_QUANTIZED_TERMS:
                return quantized_moments(block, precision)
            accumulator = _try_moments(block, weights, diagonal, True, precision.first_term)
    if accumulator is None:
        accumulator = _try_moments(block, weights, diagonal, False)
    if accumulator is None:
        raise_unsummable(block, weights)
    return accumulator


cdef ProductErrors _add_gram(block, tuple centering, precision, double* matrices, Layout layout):
    """Add to one matrix for each of the layout's parts."""
    cdef GramPlan plan
    cdef bint single = precision.products is not Products.FLOAT64
    errors = new_error_rows(layout.parts, layout.order) if single else None
    plan.layout, plan.job.gram, plan.job.errors = layout, matrices, doubles(errors) if single else NULL
    plan.job.table, plan.job.centering = table_of(block), centering_of(centering)
    plan.job.first_term = precision.first_term if single else 0
    _run_tasks(_gram_task, &plan, &plan.layout)
    return errors_of_parts(errors, plan.job.first_term, layout.depth) if single else None


def dense_gram(block, tuple centering):
    """C @ C.T for the centred block, in float64; only its upper triangle is meaningful."""
    return cheap_gram(block, centering, FLOAT64)[0]


cpdef tuple cheap_gram(block, tuple centering, precision):
    """The same in any `Precision`, with its `ProductErrors`, or None after float64 products."""
    cdef Table table = table_of(block)
    if precision.products is Products.INT16 and table.cols >= FEWEST_QUANTIZED_TERMS:
        return quantized_gram(block, centering, precision)
    cdef Layout layout = _lay_out(table.cols, table.rows, False, precision.products is not Products.FLOAT64)
    cdef cnp.npy_intp[3] shape = [layout.parts, layout.order, layout.order]
    sums = new_array(3, shape, False, True)
    errors = _add_gram(block, centering, precision, doubles(sums), layout)
    return sums[0] if layout.parts == 1 else sums.sum(axis=0), errors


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
