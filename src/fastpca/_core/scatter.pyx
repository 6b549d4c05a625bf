"""Runs the scatter and Gram kernels over a dense block, cut into tasks by its shape alone.

The summed axis is cut into parts with a matrix each, which are merged in order. A large matrix is also cut into
bands, and a task fills one block of one part's matrix.
"""

from fastpca._core.errors import raise_unsummable
from fastpca._core.threads import spread

cimport numpy as cnp
from libc.float cimport FLT_EPSILON
from libc.math cimport sqrt

from fastpca._core.dispatch cimport call, double_kernels, share, single_kernels, task_count
from fastpca._core.tables cimport centering_of, column_in, doubles, is_single, new_array, table_of
from fastpca._core.tally cimport Tally, new_tally
from fastpca._kernels.interface cimport OK, DenseKernels, GramJob, ScatterJob, Span, no_weights, span

cnp.import_array()

cdef enum:
    BAND = 528  # widest band; its panels stay in cache, and packing them twice costs a few percent
    BAND_MULTIPLE = 48  # of every build's strip width
    BLOCK_ROWS = 256  # the kernels' block
    MOST_PARTS = 32
    PARTS_BYTES = 12 * 1024 * 1024  # for all parts' matrices
    EVEN_TASKS = 12  # with fewer, threads finish far apart
    PART_ROWS = 512  # a shorter part costs more to start and merge than it saves
    SINGLE_NS = 30_000  # shorter calls gain too little from float32 products to risk doing them twice


cdef inline double _nanoseconds(Py_ssize_t depth, Py_ssize_t order, bint diagonal) noexcept:
    return depth * (order + 4.0) * (20 if diagonal else order + 20) / 50


cpdef double single_product_error(Py_ssize_t depth) noexcept:
    """Error of a sum of `depth` float32 products, relative to sqrt(S_ii * S_jj).

    A block errs by up to 128 eps on data with few distinct values. Dithering makes blocks independent, except for
    a small bias from terms too small to register. tests/test_accuracy.py checks this on such data.
    """
    cdef double blocks = max(<double>depth / BLOCK_ROWS, 1.0)
    return FLT_EPSILON * (0.5 + 64 / sqrt(blocks) + 160 / blocks)


cdef class _Plan:
    cdef Py_ssize_t depth, order, parts, bands
    cdef double nanoseconds
    cdef list blocks
    cdef const DenseKernels* kernels

    cdef lay_out(self, Py_ssize_t depth, Py_ssize_t order, bint diagonal, bint single):
        self.depth, self.order = depth, order
        self.kernels = single_kernels if single else double_kernels
        self.nanoseconds = _nanoseconds(depth, order, diagonal)
        self.bands = (order - 1) // BAND + 1
        cdef Py_ssize_t size = 8 * order * (5 if diagonal else order)
        cdef Py_ssize_t most = max(PARTS_BYTES // size, EVEN_TASKS // (self.bands * (self.bands + 1) // 2), 1)
        most = min(most, <Py_ssize_t>MOST_PARTS, max(depth // max(order, PART_ROWS), 1))
        self.parts = task_count(self.nanoseconds, most)
        if self.parts == 1 and self.bands == 1 and order >= 2 * BAND_MULTIPLE:
            self.bands = task_count(self.nanoseconds, 2)
        if diagonal:
            self.bands = min(self.bands, task_count(self.nanoseconds, self.bands) * 4)
            self.blocks = [(i, i) for i in range(self.bands)]
        else:
            # The half-size blocks on the diagonal go last, to even out the finish.
            self.blocks = [(i, j) for i in range(self.bands) for j in range(i + 1, self.bands)]
            self.blocks += [(i, i) for i in range(self.bands)]

    cdef Py_ssize_t locate(self, Py_ssize_t task, Span* summed, Span* left, Span* right) except -1:
        cdef Py_ssize_t part = task % self.parts
        i, j = self.blocks[task // self.parts]
        summed[0] = share(self.depth, self.parts, part, BLOCK_ROWS)
        left[0] = share(self.order, self.bands, i, BAND_MULTIPLE)
        right[0] = share(self.order, self.bands, j, BAND_MULTIPLE)
        return part


cdef class _ScatterPlan(_Plan):
    cdef ScatterJob job
    cdef list tallies
    cdef object operands  # kept alive for the tasks

    def __call__(self, Py_ssize_t task):
        cdef ScatterJob job = self.job
        cdef Tally tally = self.tallies[self.locate(task, &job.rows, &job.left, &job.right)]
        job.moments = tally.moments
        return call(self.kernels.scatter, &job, self.nanoseconds)


cdef class _GramPlan(_Plan):
    cdef GramJob job
    cdef cnp.ndarray sums
    cdef object operands

    def __call__(self, Py_ssize_t task):
        cdef GramJob job = self.job
        job.gram = doubles(self.sums) + self.locate(task, &job.cols, &job.left, &job.right) * self.order * self.order
        return call(self.kernels.gram, &job, self.nanoseconds)


cdef Tally _try_tally(block, cnp.ndarray weights, bint diagonal, bint single):
    """None if the moments are not finite."""
    cdef ScatterJob job
    job.table = table_of(block)
    job.weights = no_weights() if weights is None else column_in(weights)
    cdef Py_ssize_t n = job.table.rows, d = job.table.cols
    cdef double nanoseconds = _nanoseconds(n, d, diagonal)
    cdef Tally tally = new_tally(d, diagonal)
    if weights is not None and cnp.PyArray_DIM(weights, 0) != n:
        raise ValueError(f"sample_weight has {len(weights)} entries, but X has {n} rows")
    if task_count(nanoseconds, 2) == 1 and (d <= BAND or (diagonal and d <= 16 * BAND)):
        job.rows, job.moments = span(0, n), tally.moments
        job.left = job.right = span(0, d)
        if call((single_kernels if single else double_kernels).scatter, &job, nanoseconds) != OK:
            return None
        return tally

    cdef _ScatterPlan plan = _ScatterPlan()
    plan.lay_out(n, d, diagonal, single)
    plan.job, plan.operands = job, (block, weights)
    plan.tallies = [tally] + [new_tally(d, diagonal) for _ in range(1, plan.parts)]
    if plan.bands > 1 and not diagonal:
        for part in plan.tallies:
            _clear_below_blocks(part, plan.bands)
    if any(spread(plan, plan.parts * len(plan.blocks))):
        return None
    for part in plan.tallies[1:]:
        tally.merge(part)
    return tally


cdef _clear_below_blocks(Tally tally, Py_ssize_t bands):
    """Merging reads a little left of the diagonal, where no task writes."""
    cdef Span band
    scatter = tally.scatter
    for i in range(1, bands):
        band = share(tally.moments.d, bands, i, BAND_MULTIPLE)
        scatter[band.start : band.start + 8, band.start - 8 : band.start] = 0


cdef bint _weights_suit_single(cnp.ndarray weights) except -1:
    return weights is None or 1e-10 < weights.max() < 1e10


cpdef Tally dense_tally(block, cnp.ndarray weights, bint diagonal=False, bint allow_single=False):
    """The moments of an array or `Columns`. With `allow_single`, float32 data may be multiplied in float32."""
    cdef Tally tally = None
    if allow_single and is_single(block):
        n, d = block.shape
        if _nanoseconds(n, d, diagonal) > SINGLE_NS and _weights_suit_single(weights):
            tally = _try_tally(block, weights, diagonal, True)
        if tally is not None:
            tally.product_error = single_product_error(n if weights is None else _effective_rows(weights, tally))
    if tally is None:
        tally = _try_tally(block, weights, diagonal, False)
    if tally is None:
        raise_unsummable(block, weights)
    return tally


cdef Py_ssize_t _effective_rows(cnp.ndarray weights, Tally tally) except -1:
    return <Py_ssize_t>(tally.moments.weight[0] / <double>weights.max())


def dense_gram(block, tuple centering, bint single=False):
    """C @ C.T for the centred block, in float64; only its upper triangle is meaningful."""
    cdef _GramPlan plan = _GramPlan()
    plan.job.table, plan.job.centering, plan.operands = table_of(block), centering_of(centering), (block, centering)
    plan.lay_out(plan.job.table.cols, plan.job.table.rows, False, single)
    cdef cnp.npy_intp[3] shape = [plan.parts, plan.order, plan.order]
    plan.sums = new_array(3, shape, False, True)
    spread(plan, plan.parts * len(plan.blocks))
    return plan.sums[0] if plan.parts == 1 else plan.sums.sum(axis=0)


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
