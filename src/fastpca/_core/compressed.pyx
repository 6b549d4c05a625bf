"""Runs the sparse kernels over checked compressed rows, cut into tasks by their shape alone."""

import numpy as np

from fastpca._core.threads import spread

cimport numpy as cnp
from libc.math cimport sqrt

from fastpca._core.dispatch cimport call, share, solvers, task_count
from fastpca._core.tables cimport doubles, new_array, new_matrix
from fastpca._kernels.interface cimport Kernel, SparseJob, span

cnp.import_array()

cdef enum:
    MOST_PARTS = 8
    PARTS_BYTES = 64 * 1024 * 1024
    LANE_MULTIPLE = 8  # dense operands are padded to whole vectors of any build


cdef class _Plan:
    cdef SparseJob job
    cdef Kernel kernel
    cdef Py_ssize_t tasks, part_size
    cdef bint by_bands
    cdef object operands  # kept alive for the tasks

    def __call__(self, Py_ssize_t task):
        cdef SparseJob job = self.job
        cdef Py_ssize_t start, stop
        if self.by_bands:
            # Bands of equal area of the upper triangle.
            start = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>task / self.tasks))
            stop = job.d - <Py_ssize_t>(job.d * sqrt(1 - <double>(task + 1) / self.tasks))
            job.cols = span(start, stop - start)
        else:
            job.rows = share(job.rows.count, self.tasks, task, 1)
            job.out += task * self.part_size
        call(self.kernel, &job, 1e9)


cdef cnp.ndarray _aligned_zeros(Py_ssize_t rows, Py_ssize_t width):
    """Rows that start on a cache line are read with the fewest of them."""
    cdef cnp.npy_intp size = rows * width + LANE_MULTIPLE
    storage = new_array(1, &size, False, True)
    cdef Py_ssize_t skip = (-<size_t>doubles(storage)) % 64 // 8
    return storage[skip : skip + rows * width].reshape(rows, width)


cdef cnp.ndarray _padded(matrix, last_row=0):
    rows, width = matrix.shape
    padded = _aligned_zeros(rows + 1, (width + LANE_MULTIPLE - 1) // LANE_MULTIPLE * LANE_MULTIPLE)
    padded[:rows, :width], padded[rows, :width] = matrix, last_row
    return padded


cdef class Compressed:
    """Rows whose offsets and indices are known to be in range.

    The arrays are contiguous: offsets and indices both int32 or both int64, and values float32 or float64.
    Offsets need not start at 0. Weights are contiguous float64, or None.
    """

    cdef SparseJob job
    cdef tuple arrays
    cdef readonly Py_ssize_t entries

    def __cinit__(self, cnp.ndarray offsets, cnp.ndarray indices, cnp.ndarray values, Py_ssize_t d):
        self.arrays = (offsets, indices, values)
        self.job.offsets, self.job.indices = cnp.PyArray_DATA(offsets), cnp.PyArray_DATA(indices)
        self.job.values = cnp.PyArray_DATA(values)
        self.job.wide, self.job.single = cnp.PyArray_ITEMSIZE(indices) == 8, cnp.PyArray_ITEMSIZE(values) == 4
        self.job.d, self.job.rows = d, span(0, len(offsets) - 1)
        self.entries = offsets[len(offsets) - 1] - offsets[0]

    cdef _Plan plan(self, Kernel kernel, cnp.ndarray operand, cnp.ndarray weights):
        cdef _Plan plan = _Plan()
        plan.job, plan.kernel, plan.operands = self.job, kernel, [self, operand, weights]
        plan.job.weights = NULL if weights is None else doubles(weights)
        if operand is not None:
            plan.job.operand, plan.job.width = doubles(operand), cnp.PyArray_DIM(operand, cnp.PyArray_NDIM(operand) - 1)
        return plan

    cdef run(self, _Plan plan, cnp.ndarray out, Py_ssize_t tasks):
        plan.job.out, plan.tasks = doubles(out), tasks
        plan.operands.append(out)
        spread(plan, tasks)
        return out

    cdef run_in_parts(self, _Plan plan, Py_ssize_t width):
        plan.part_size = (self.job.d + 1) * width
        cdef Py_ssize_t most = min(<Py_ssize_t>MOST_PARTS, max(PARTS_BYTES // (8 * plan.part_size + 1), 2))
        most = min(most, self.entries // (4 * self.job.d))  # else adding up the parts costs more than they save
        cdef Py_ssize_t parts = task_count(self.entries * (1 + 0.15 * width), most)
        return self.run(plan, _aligned_zeros(parts * (self.job.d + 1), width), parts).reshape(parts, self.job.d + 1, width)

    cdef summed_parts(self, _Plan plan, Py_ssize_t width):
        parts = self.run_in_parts(plan, plan.job.width)
        for part in parts[1:]:
            parts[0] += part
        return parts[0, : self.job.d, :width], parts[0, self.job.d, :width]

    def column_sums(self, weights):
        """For each column's entries: their weight, weighted sum, weighted sum of squares and largest magnitude."""
        parts = self.run_in_parts(self.plan(solvers.sparse_sums, None, weights), 4)[:, : self.job.d]
        with np.errstate(all="ignore"):
            return (*parts[:, :, :3].sum(axis=0).T, parts[:, :, 3].max(axis=0))

    def add_scatter(self, cnp.ndarray out, weights, cnp.ndarray correction):
        """out += X.T @ diag(weights) @ X - outer(correction, correction), in the upper triangle. Needs sorted rows."""
        cdef _Plan plan = self.plan(solvers.sparse_scatter, correction, weights)
        plan.by_bands = True
        cdef double per_row = self.entries / max(<double>self.job.rows.count, 1.0)
        cdef double nanoseconds = self.entries * (5 + 0.4 * per_row) + 0.3 * self.job.d * self.job.d
        # Every band reads all the entries.
        self.run(plan, out, task_count(nanoseconds, min(self.job.d, 2 + <Py_ssize_t>(per_row / 16))))

    def times(self, matrix, offset):
        """X @ matrix + offset."""
        cdef _Plan plan = self.plan(solvers.sparse_product, _padded(matrix, offset), None)
        cdef Py_ssize_t rows = self.job.rows.count, width = plan.job.width
        cdef Py_ssize_t tasks = task_count(self.entries * (0.5 + 0.1 * width) + rows * width, rows)
        return self.run(plan, new_matrix(rows, width), tasks)[:, : matrix.shape[1]]

    def transposed_times(self, matrix):
        """X.T @ matrix, and the sum of the matrix's rows."""
        return self.summed_parts(self.plan(solvers.sparse_transposed_product, _padded(matrix), None), matrix.shape[1])

    def both_times(self, matrix, offset, weights):
        """`transposed_times` of the weighted result of `times`, which is never stored."""
        return self.summed_parts(self.plan(solvers.sparse_both_products, _padded(matrix, offset), weights), len(offset))
