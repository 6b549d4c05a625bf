"""Runs the kernels for missing cells over dense blocks, cut into tasks by their shape alone.

`sentinel` is the value that marks a gap as NaN does, or NaN. The sums that are returned have no padding.
"""

import numpy as np

from fastpca._runtime.bfloat16 import is_bfloat16
from fastpca._runtime.errors import check_memory

cimport numpy as cnp
from libc.math cimport isnan
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from fastpca._kernels.abi.base cimport OK, Kernel, Span, Stack, no_weights, span
from fastpca._kernels.abi.gaps cimport (
    CENSUS_LINES, EMPTY_ROW, INFINITE_ROW, PAIR_LINES, USABLE_ROW, GapJob, GapKernels, padded_line, short_line,
)
from fastpca._runtime.native cimport (
    Columns, centering_of, column_in, doubles, fill_stack, kernel_table, parallel_for, run, table_of, task_count,
)

cdef const GapKernels* kernels = <GapKernels*>kernel_table("gaps", False)
cnp.import_array()

USABLE, EMPTY, INFINITE = USABLE_ROW, EMPTY_ROW, INFINITE_ROW

cdef enum:
    MOST_PARTS = 16
    PARTS_BYTES = 2 * 1024 * 1024  # for all parts' sums; larger ones cost more to clear and add than threads gain
    PART_ROWS = 32


cdef class _Call:
    """A job, with the arrays that it points to."""

    cdef GapJob job
    cdef Kernel kernel
    cdef Py_ssize_t part_size
    cdef list held

    def __cinit__(self, block, cnp.ndarray weights, double sentinel, tuple centering, marks):
        memset(&self.job, 0, sizeof(GapJob))
        self.held = [block, weights, centering]
        self.job.table, self.job.centering = table_of(block), centering_of(centering)
        self.job.weights = no_weights() if weights is None else column_in(weights)
        self.job.rows = span(0, self.job.table.rows)
        if weights is not None and len(weights) != self.job.table.rows:
            raise ValueError(f"sample_weight has {len(weights)} entries, but X has {self.job.table.rows} rows")
        if not isnan(sentinel):
            self.job.sentinels = <double*>self.hold(_sentinels(block, sentinel), np.float64)
        if marks is not None:
            self.job.marks = <uint8_t*>self.hold(marks, np.bool_)

    cdef void* hold(self, array, dtype) except NULL:
        array = np.require(array, dtype, "CA")
        self.held.append(array)
        return cnp.PyArray_DATA(array)

    cdef double* hold_padded(self, matrix, Py_ssize_t line) except NULL:
        padded = _aligned_zeros((len(matrix), line))
        padded[:, : matrix.shape[1]] = matrix
        return <double*>self.hold(padded, np.float64)

    cdef int spread(self, Kernel kernel, Py_ssize_t parts, double nanoseconds) except -1:
        self.kernel = kernel
        return parallel_for(_run_part, <void*>self, self.job.rows, parts, 8, nanoseconds)

    cdef int map(self, Kernel kernel, double nanoseconds) except -1:
        """For a kernel whose rows each have results of their own."""
        return self.spread(kernel, task_count(nanoseconds, self.job.rows.count // 8), nanoseconds)

    cdef parts(self, Kernel kernel, tuple shape, double nanoseconds):
        """The sums of each part of the rows, or None if the kernel met a bad value."""
        self.part_size = shape[0] * shape[1]
        cdef Py_ssize_t most = min(max(PARTS_BYTES // (8 * self.part_size), 2), <Py_ssize_t>MOST_PARTS)
        cdef Py_ssize_t count = task_count(nanoseconds, min(most, self.job.rows.count // PART_ROWS))
        check_memory(8.0 * count * self.part_size, f"a fit with gaps in {self.job.table.cols} columns")
        sums = _aligned_zeros((count, *shape))
        self.job.sums = doubles(sums)
        return sums if self.spread(kernel, count, nanoseconds) == OK else None

    cdef total(self, Kernel kernel, tuple shape, double nanoseconds):
        sums = self.parts(kernel, shape, nanoseconds)
        for part in sums[1:]:
            sums[0] += part
        return sums[0]

    cdef write_to(self, cnp.ndarray out):
        if (<object>out).shape != (self.job.table.rows, self.job.table.cols) or not cnp.PyArray_ISCARRAY(out):
            raise ValueError("a completed table must be contiguous, and have the shape of its block")
        self.job.out, self.job.single = cnp.PyArray_BYTES(out), cnp.PyArray_ITEMSIZE(out) == 4

    cdef cnp.ndarray new_states(self):
        cdef cnp.ndarray states = np.empty(self.job.rows.count, np.uint8)
        self.job.states = <uint8_t*>cnp.PyArray_DATA(states)
        return states


cdef int _run_part(void* context, Py_ssize_t part, Span rows) noexcept nogil:
    cdef GapJob job = (<_Call>context).job
    job.rows, job.sums = rows, job.sums + part * (<_Call>context).part_size
    return run((<_Call>context).kernel, &job)


cdef cnp.ndarray _aligned_zeros(tuple shape):
    """A vector that crosses two cache lines takes twice as long to load."""
    cdef Py_ssize_t size = 1
    for length in shape:
        size *= length
    cdef cnp.ndarray room = np.zeros(size + 8)
    cdef Py_ssize_t start = (64 - <size_t>cnp.PyArray_DATA(room) % 64) // 8
    return room[start : start + size].reshape(shape)


cdef _sentinels(block, double sentinel):
    """Each column holds the sentinel as its own type rounds it."""
    if type(block) is not Columns:
        return np.full(block.shape[block.ndim - 1], stored_sentinel(sentinel, block.dtype))
    dtypes = [array.dtype for array in (<Columns>block).arrays]
    stored = {dtype: stored_sentinel(sentinel, dtype) for dtype in set(dtypes)}
    return np.array([stored[dtype] for dtype in dtypes])


cpdef double stored_sentinel(double sentinel, dtype):
    """NaN if the type cannot hold it."""
    if is_bfloat16(dtype):
        bits = int(np.float32(stored_sentinel(sentinel, np.dtype(np.float32))).view(np.uint32))
        return np.uint32((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000).view(np.float32)  # to nearest, ties to even
    if dtype.kind != "f" or dtype.itemsize >= 8:
        return sentinel
    return float(dtype.type(sentinel)) if abs(sentinel) <= float(np.finfo(dtype).max) else np.nan


def census(block, weights, double sentinel):
    """A census, with padded lines, and each row's state. The census is None if a value is not allowed."""
    cdef _Call call = _Call(block, weights, sentinel, None, None)
    cdef Py_ssize_t n = call.job.table.rows, d = call.job.table.cols
    states = call.new_states()
    parts = call.parts(kernels.census, (CENSUS_LINES, padded_line(d)), 0.5 * n * (d + 8))
    if parts is None:
        return None, states
    total = parts[0].copy()
    for part in parts[1:]:
        merge_census(total, part, d)
    return total, states


def new_census(Py_ssize_t d):
    return np.zeros((CENSUS_LINES, padded_line(d)))


def merge_census(cnp.ndarray target, cnp.ndarray source, Py_ssize_t d):
    for array in (target, source):
        if np.shape(array) != (CENSUS_LINES, padded_line(d)) or not cnp.PyArray_ISCARRAY(array):
            raise ValueError(f"this is no census of {d} columns")
    kernels.merge_census(doubles(target), doubles(source), d)


def fill(block, double sentinel, cnp.ndarray means, cnp.ndarray out):
    """Copy the block to `out`, with each gap at its column's mean. Returns each row's state."""
    cdef _Call call = _Call(block, None, sentinel, (means, None, None), None)
    states = call.new_states()
    call.write_to(out)
    call.map(kernels.fill, 0.4 * call.job.table.rows * (call.job.table.cols + 8))
    return states


def pair_sums(block, weights, double sentinel, tuple centering, list_cells):
    """Four matrices of d + 1 lines; see pair_sums.pxi. `list_cells` marks the columns that have more gaps."""
    cdef _Call call = _Call(block, weights, sentinel, centering, list_cells)
    cdef Py_ssize_t n = call.job.table.rows, d = call.job.table.cols
    sums = call.total(kernels.pair_sums, (4 * (d + 1), padded_line(d)), n * (d + 8.0) * (d + 30) / 40)
    return sums.reshape(4, d + 1, -1)[:, :, : d + 1]


def pair_moments(block, weights, double sentinel, scale, pairs, Py_ssize_t first=0, Py_ssize_t items=1):
    """The moments of these `(2, count)` pairs, the columns' scales, and the state, of some tables of a stack.

    A table is a stack of one. The weights of a stack have its shape, less the last axis.
    """
    cdef bint stacked = type(block) is not Columns and block.ndim > 2
    cdef _Call call = _Call(block, None if stacked else weights, sentinel, (None, None, scale), None)
    cdef Py_ssize_t n = call.job.table.rows, d = call.job.table.cols, count = pairs.shape[1]
    cdef Stack stack, stack_weights
    if stacked:
        fill_stack(&stack, block, 2)
        call.job.stack = &stack
    if stacked and weights is not None:
        fill_stack(&stack_weights, weights, 1)
        call.job.stack_weights = &stack_weights
    cdef cnp.ndarray results = np.zeros((items, PAIR_LINES * count + d))
    call.job.rows, call.job.sums = span(0, items), doubles(results)
    call.job.first_item = first
    call.job.pairs, call.job.pair_count = <int32_t*>call.hold(pairs, np.int32), count
    states = call.new_states()
    call.map(kernels.pair_moments, items * (count + d) * (20 + 0.3 * n))
    return results[:, : PAIR_LINES * count].reshape(items, PAIR_LINES, count), results[:, PAIR_LINES * count :], states


def correct_gram(block, double sentinel, cnp.ndarray means, cnp.ndarray gram):
    """Turn the Gram matrix of the centred block, sentinels and all, into that of the filled and centred block."""
    cdef _Call call = _Call(block, None, sentinel, (means, None, None), None)
    cdef Py_ssize_t n = call.job.table.rows, d = call.job.table.cols
    if np.shape(gram) != (n, n) or call.job.sentinels == NULL:
        raise ValueError("a Gram matrix is corrected for the sentinels of its own block")
    call.job.rows = span(0, d)
    sums, room = call.total(kernels.gram_correction, (n, padded_line(n)), 0.5 * n * d), np.zeros(n)
    kernels.add_gram_correction(doubles(sums), n, doubles(room), doubles(gram))


def expect_by_precision(
    block, weights, double sentinel, tuple centering, used, precision, root, double row_nanoseconds, out=None
):
    """The scatter, of order d + 1, and the totals; see precision_step.pxi. With `out`, only its gaps are written."""
    cdef _Call call = _Call(block, weights, sentinel, centering, used)
    cdef Py_ssize_t d = call.job.table.cols
    cdef double nanoseconds = call.job.table.rows * row_nanoseconds
    call.job.precision = call.hold_padded(precision, padded_line(d))
    if root is not None:
        call.job.root = call.hold_padded(root, padded_line(d))
    if out is not None:
        call.write_to(out)
        call.map(kernels.expect_by_precision, nanoseconds)
        return None
    return call.total(kernels.expect_by_precision, (d + 2, padded_line(d)), nanoseconds)[:, : d + 1]


def expect_by_loadings(
    block, weights, double sentinel, tuple centering, used, basis, Py_ssize_t rank, sparse_columns,
    double row_nanoseconds, out=None,
):
    """The sums of loadings_step.pxi, for a `(d, width)` basis. With `out`, only its gaps are written."""
    cdef _Call call = _Call(block, weights, sentinel, centering, used)
    cdef Py_ssize_t d = call.job.table.cols, width = basis.shape[1]
    cdef double nanoseconds = call.job.table.rows * row_nanoseconds
    call.job.rank, call.job.width = rank, width
    call.job.sparse_columns = <int32_t*>call.hold(sparse_columns, np.int32)
    call.job.sparse_count = len(sparse_columns)
    call.job.basis = call.hold_padded(basis, short_line(width))
    call.job.loadings = call.hold_padded(basis[:, :rank].T, padded_line(d))
    if out is not None:
        call.write_to(out)
        call.map(kernels.expect_by_loadings, nanoseconds)
        return None
    cdef Py_ssize_t lines = d + 2 * rank + width + 2 + call.job.sparse_count * (rank + 1)
    return call.total(kernels.expect_by_loadings, (lines, short_line(width)), nanoseconds)[:, : width + 1]
