# Runs the exact kernels for tables of 8-bit and 16-bit integers, in the same tasks as the float kernels.

from fastpca._runtime.thread_limits import get_num_threads

from fastpca._kernels.abi.base cimport Span, Table, kind_size
from fastpca._kernels.abi.integer cimport ExactJob, ExactProducts, FinishJob, IntegerKernels, most_exact_terms
from fastpca._runtime.native cimport call, doubles, kernel_table, new_array, new_matrix, parallel_for, run, table_of

cdef enum:
    FEWEST_EXACT_TERMS = 32  # with fewer, the passes over the matrix cost more than the tiles save
    NARROWEST_BYTES = 8  # in a matrix of lower order, most lanes would be idle
    NARROWEST_SHORTS = 24

cdef const IntegerKernels* integer_kernels = <IntegerKernels*>kernel_table("integer", True)

cdef struct ExactPlan:
    Layout layout
    ExactProducts products
    const MomentsView* moments


cdef bint _plan_exactly(ExactPlan* plan, block, bint gram) except -1:
    """Returns whether the integer tiles serve this array or `Columns`."""
    cdef Table table = table_of(block)
    cdef int kind = table.kind if table.columns == NULL else table.columns[0].kind
    cdef Py_ssize_t c, speedup = integer_kernels.speedup(kind)
    cdef Py_ssize_t order = table.rows if gram else table.cols, terms = table.cols if gram else table.rows
    cdef Py_ssize_t narrowest = NARROWEST_BYTES if kind_size(kind) == 1 else NARROWEST_SHORTS
    if speedup == 0 or terms < FEWEST_EXACT_TERMS or order < narrowest:
        return False
    if table.columns != NULL:
        for c in range(table.cols):
            if table.columns[c].kind != kind:
                return False
    plan.layout = _lay_out(terms // speedup, order, False, True)
    plan.layout.depth = terms
    # Packing each band twice costs these quick tiles a tenth. Exact sums are the same however they are cut.
    if plan.layout.bands == 2 and plan.layout.parts > 1 and plan.layout.parts % get_num_threads() == 0:
        plan.layout.bands, plan.layout.tasks = 1, plan.layout.parts
    plan.products = ExactProducts(table, kind, gram, order, terms, plan.layout.parts, NULL, NULL, NULL)
    return True


cdef int _multiply_task(void* context, Py_ssize_t task, Span _) noexcept nogil:
    cdef const ExactPlan* plan = <ExactPlan*>context
    cdef ExactJob job
    job.products = &plan.products
    job.part = _locate(&plan.layout, task, &job.terms, &job.left, &job.right)
    return run(integer_kernels.multiply, &job)


cdef int _finish_task(void* context, Py_ssize_t _part, Span rows) noexcept nogil:
    cdef const ExactPlan* plan = <ExactPlan*>context
    cdef FinishJob job = FinishJob(&plan.products, rows, plan.moments)
    return run(integer_kernels.finish, &job)


cdef int _run_exactly(ExactPlan* plan, double* matrix, const MomentsView* moments) except -1:
    cdef Py_ssize_t order = plan.products.order, parts = plan.products.parts
    cdef cnp.npy_intp[2] shape = [parts, order]
    sums, others = new_array(2, shape, False, True), new_matrix((parts - 1) * order, order)
    plan.products.matrix, plan.products.other_matrices, plan.products.sums = matrix, doubles(others), doubles(sums)
    plan.moments = moments
    _run_tasks(_multiply_task, plan, &plan.layout)
    cdef double nanoseconds = 0.3 * parts * order * order
    return parallel_for(_finish_task, plan, Span(0, order), task_count(nanoseconds, order), 1, nanoseconds)


cdef Accumulator exact_moments(block):
    """The moments of an array or `Columns`, or None if the integer tiles do not serve it."""
    cdef ExactPlan plan
    if not _plan_exactly(&plan, block, False):
        return None
    cdef Py_ssize_t n = plan.products.terms
    if n > most_exact_terms(plan.products.kind, plan.products.order):
        return exact_moments(block[: n // 2]).merge(exact_moments(block[n // 2 :]))
    cdef Accumulator accumulator = new_accumulator(plan.products.order, False)
    _run_exactly(&plan, accumulator.moments.scatter, &accumulator.moments)
    accumulator.moments.weight[0] = n
    return accumulator


def exact_gram(block, bint center):
    """The upper triangle of block @ block.T, or None if the integer tiles do not serve it.

    With `center`, each column first loses its own mean.
    """
    cdef ExactPlan plan
    if not _plan_exactly(&plan, block, True):
        return None
    cdef Py_ssize_t n = plan.products.order, d = plan.products.terms
    if d > most_exact_terms(plan.products.kind, n):
        return exact_gram(block[:, : d // 2], center) + exact_gram(block[:, d // 2 :], center)
    cdef cnp.npy_intp[2] shape = [n, n]
    cdef cnp.ndarray matrix = new_array(2, shape, False, True)
    _run_exactly(&plan, doubles(matrix), NULL)
    if center:
        call(integer_kernels.center_gram, &plan.products, 0.5 * n * n)
    return matrix
